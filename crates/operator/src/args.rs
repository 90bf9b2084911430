//! The operator's flags. Each is also an environment variable.

use std::net::SocketAddr;

use clap::{ArgAction, Parser, ValueEnum, builder::NonEmptyStringValueParser};
use tracing_subscriber::filter::{LevelFilter, Targets};

use crate::{context::Tuning, sessions::AzureArgs};

/// Gives Kubernetes workloads their Azure identities.
#[derive(Debug, Parser)]
#[command(name = "azbind-operator", version)]
pub(crate) struct Args {
    /// Where the lease and the Secrets of profiles live [default: the pod's or the kubeconfig's]
    #[arg(long, env = "AZBIND_NAMESPACE", value_parser = NonEmptyStringValueParser::new())]
    pub namespace: Option<String>,

    /// Where /healthz, /readyz and /metrics are served [default: port 8080 of every address]
    #[arg(long, env = "AZBIND_HTTP_ADDRESS")]
    pub http_address: Option<SocketAddr>,

    /// Work only while holding the lease; turn it off only for a single replica
    #[arg(long, env = "AZBIND_LEADER_ELECTION", default_value_t = true, action = ArgAction::Set)]
    pub leader_election: bool,

    /// What to log: a level, and levels for modules, as in info,azbind_operator=debug
    #[arg(long, env = "RUST_LOG", default_value = "info", value_parser = log_filter)]
    pub log_level: Targets,

    /// How to write the log, which goes to stderr
    #[arg(long, env = "AZBIND_LOG_FORMAT", default_value = "json")]
    pub log_format: LogFormat,

    #[command(flatten)]
    pub azure: AzureArgs,

    #[command(flatten)]
    pub tuning: Tuning,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum LogFormat {
    Json,
    Text,
}

/// A misspelt level would otherwise pass for a module's name, and silence the log.
fn log_filter(text: &str) -> Result<Targets, String> {
    let is_typo = |word: &&str| !word.contains('=') && word.parse::<LevelFilter>().is_err();
    if let Some(word) = text.split(',').find(is_typo) {
        return Err(format!(
            "{word:?} is neither a level (error, warn, info, debug, trace) nor module=level"
        ));
    }
    let targets: Targets = text.parse().map_err(|error| format!("{error}"))?;
    let default = targets.default_level().unwrap_or(LevelFilter::INFO);
    Ok(targets.with_default(default))
}
