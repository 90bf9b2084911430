//! The azbind command line.
//!
//! Each command is a module with its `Args` and a `run`. They reach the world through
//! `cluster` and `cloud`, read manifests through `input`, and print only through `ui`.

mod access;
mod allowed;
mod args;
mod bootstrap;
mod cloud;
mod cluster;
mod commands;
mod doctor;
mod exit;
mod findings;
#[cfg(test)]
mod fixtures;
mod grant_names;
mod import;
mod input;
mod issuer;
mod orphans;
mod other_grants;
mod plan;
mod pod_spec;
mod quarantine;
mod reconcile;
mod release;
mod roles;
mod rotate;
mod status;
mod ui;
mod validate;
mod wait;

use std::{env, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches};

use crate::{commands::Cli, exit::Exit};

/// Runs the process.
pub fn main() -> ExitCode {
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    let is_plugin = program
        .file_stem()
        .is_some_and(|name| name == "kubectl-azbind");
    let invoked_as = if is_plugin {
        "kubectl azbind"
    } else {
        "azbind"
    };
    let matches = Cli::command().bin_name(invoked_as).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // This fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let outcome =
        (runtime.map_err(Into::into)).and_then(|runtime| runtime.block_on(commands::run(cli)));
    outcome.unwrap_or_else(|error| Exit::report(&error)).into()
}
