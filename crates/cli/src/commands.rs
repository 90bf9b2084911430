//! The list of commands, and the dispatch to each.

use clap::{CommandFactory, Parser, Subcommand};

use crate::{
    access, allowed,
    args::Global,
    bootstrap, doctor,
    exit::{self, Exit, Outcome},
    import, issuer, orphans, plan, pod_spec, quarantine, reconcile, release, rotate, status,
    ui::{self, Format},
    validate,
};

/// Set up, preview, explain and migrate Azure workload identity.
#[derive(Parser)]
#[command(name = "azbind", version, after_help = exit::HELP)]
pub(crate) struct Cli {
    #[command(flatten)]
    global: Global,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create the operator's identity and roles, and print the Helm values
    Bootstrap(Box<bootstrap::Args>),

    /// Check manifests offline: schema, rules, and any policies beside them
    Validate(validate::Args),

    /// Show what applying manifests would create, change, revoke and restart
    Plan(plan::Args),

    /// Show each binding's identity, credentials, roles, accounts and workloads
    Status(status::Args),

    /// List all that each workload can reach, managed or not
    Access(access::Args),

    /// List the templates, roles and scopes that a namespace may ask for
    Allowed,

    /// Check each link of the chain, and name the broken one with its fix
    Doctor(doctor::Args),

    /// Make the operator check a binding now, and wait for the result
    Reconcile(reconcile::Args),

    /// Cut a binding's access off at once, and keep it off
    Quarantine(quarantine::Args),

    /// Give a binding a new principal, at the price of a short outage
    Rotate(rotate::Args),

    /// Write bindings and policies for accounts that were annotated without azbind
    Import(import::Args),

    /// Let go of bindings, and leave Azure and the accounts working
    Release(release::Args),

    /// List what this cluster name owns in Azure with no binding behind it
    Orphans(orphans::Args),

    /// Publish and check the token issuer of a cluster that has no public one
    #[command(subcommand)]
    Issuer(issuer::Command),

    /// Print the volume, mount and variables with which a pod needs no webhook
    PodSpec(pod_spec::Args),

    /// Print a shell's completion script
    Completion { shell: clap_complete::Shell },
}

pub(crate) async fn run(Cli { global, command }: Cli) -> Outcome {
    match command {
        Command::Access(args) => access::run(&global, args).await,
        // Before the command has changed anything.
        _ if matches!(global.output, Some(Format::Csv | Format::Mermaid)) => {
            Err(ui::only_for_access())
        }
        Command::Bootstrap(args) => bootstrap::run(&global, *args).await,
        Command::Validate(args) => validate::run(&global, &args),
        Command::Plan(args) => plan::run(&global, args).await,
        Command::Status(args) => status::run(&global, args).await,
        Command::Allowed => allowed::run(&global).await,
        Command::Doctor(args) => doctor::run(&global, args).await,
        Command::Reconcile(args) => reconcile::run(&global, args).await,
        Command::Quarantine(args) => quarantine::run(&global, args).await,
        Command::Rotate(args) => rotate::run(&global, args).await,
        Command::Import(args) => import::run(&global, args).await,
        Command::Release(args) => release::run(&global, args).await,
        Command::Orphans(args) => orphans::run(&global, args).await,
        Command::Issuer(command) => issuer::run(&global, command).await,
        Command::PodSpec(args) => pod_spec::run(&global, args).await,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "azbind", &mut script);
            ui::verbatim(&String::from_utf8_lossy(&script))?;
            Ok(Exit::Success)
        }
    }
}
