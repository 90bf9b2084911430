//! The commands, and the flags that all of them share.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::ui::Format;

/// Set up, preview, explain and migrate Azure workload identity.
#[derive(Parser)]
#[command(name = "azbind", version, after_help = crate::exit::HELP)]
pub(crate) struct Cli {
    #[command(flatten)]
    pub global: Global,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The kubeconfig file [default: $KUBECONFIG or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,

    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,

    /// Print data for programs in place of text
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Create the operator's identity and roles, and print the Helm values
    Bootstrap(crate::bootstrap::Args),

    /// Check manifests offline: schema, rules, and any policies beside them
    Validate(crate::validate::Args),

    /// Show what applying manifests would create, change, revoke and restart
    Plan(crate::plan::Args),

    /// Show each binding's identity, credentials, roles, accounts and workloads
    Status(crate::status::Args),

    /// Check each link of the chain, and name the broken one with its fix
    Doctor(crate::doctor::Args),

    /// Make the operator check a binding now, and wait for the result
    Reconcile(crate::reconcile::Args),

    /// Write bindings and policies for accounts that were annotated without azbind
    Import(crate::import::Args),

    /// Let go of bindings, and leave Azure and the accounts working
    Release(crate::release::Args),

    /// List what this cluster name owns in Azure with no binding behind it
    Orphans(crate::orphans::Args),

    /// Publish and check the token issuer of a cluster that has no public one
    #[command(subcommand)]
    Issuer(crate::issuer::Command),

    /// Print the volume, mount and variables with which a pod needs no webhook
    PodSpec(crate::pod_spec::Args),

    /// Print a shell's completion script
    Completion { shell: clap_complete::Shell },
}
