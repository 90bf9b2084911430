//! The azbind command line.
//!
//! Each command is a module with its `Args` and a `run`. They reach the world through
//! `cluster` and `cloud`, read manifests through `input`, and print only through `ui`.
#![allow(dead_code)]

mod args;
mod cloud;
mod cluster;
mod doctor;
mod exit;
mod input;
mod issuer;
mod pod_spec;
mod ui;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use crate::{
    args::{Cli, Command},
    exit::{Exit, Outcome},
};

/// Runs the process. `invoked_as` is what help and usage call it.
pub fn main(invoked_as: &'static str) -> ExitCode {
    let matches = Cli::command().bin_name(invoked_as).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    // This fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let outcome = (runtime.map_err(Into::into)).and_then(|runtime| runtime.block_on(run(cli)));
    outcome.unwrap_or_else(|error| Exit::report(&error)).into()
}

async fn run(Cli { global, command }: Cli) -> Outcome {
    match command {
        Command::Doctor(args) => doctor::run(&global, args).await,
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
