//! `azbind issuer`: publishing the token issuer of a cluster that has no public one.

pub(crate) mod aks;
mod export;
mod keys;
mod source;
mod verify;

use self::source::Source;
pub(crate) use self::verify::check;
use crate::{args::Global, exit::Outcome};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write the discovery document and the key set, for static hosting
    Export(export::Args),

    /// Compare what is published with what the cluster signs
    Verify(Source),
}

pub(crate) async fn run(global: &Global, command: Command) -> Outcome {
    match command {
        Command::Export(args) => export::run(global, args).await,
        Command::Verify(source) => verify::run(global, source).await,
    }
}
