//! What the reconcilers share.

use std::time::Duration;

use azbind_api::Duration as DurationFlag;
use clap::builder::{RangedU64ValueParser, TypedValueParser};
use kube::Client;

use crate::{
    cache::{Cache, Pods},
    events::Events,
    metrics::Metrics,
    sessions::Sessions,
};

pub(crate) struct Context {
    /// Calls have deadlines, are not retried, and may write only while this replica leads.
    pub client: Client,
    pub cache: Cache,
    pub pods: Pods,
    pub events: Events,
    pub metrics: Metrics,
    pub sessions: Sessions,
    pub tuning: Tuning,
    /// The operator's own.
    pub namespace: String,
}

impl Context {
    /// Each cache, and whether its watch works.
    pub fn cache_health(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let pods = ("pods", self.pods.is_current());
        self.cache.health().into_iter().chain([pods])
    }
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Tuning")]
pub(crate) struct Tuning {
    /// Multiplies the rate at which Azure is called; below 1 leaves room for other clients
    #[arg(long, env = "AZBIND_PACE", default_value = "1", value_parser = positive)]
    pub pace: f64,

    /// For tests: shrinks waits on Azure to match a simulator whose clock runs this much faster
    #[arg(long, env = "AZBIND_CLOCK_SPEED", default_value = "1", value_parser = positive, hide = true)]
    pub clock_speed: f64,

    /// How long a grant outlives its policy under `onPolicyViolation: Revoke`
    #[arg(long, env = "AZBIND_REVOKE_GRACE", default_value = "5m", value_parser = duration())]
    pub revoke_grace: Duration,

    /// How long an identity that cannot be replaced stays without access after a quarantine's cut
    #[arg(long, env = "AZBIND_QUARANTINE_HOLD", default_value = "24h", value_parser = duration())]
    pub quarantine_hold: Duration,

    /// How long a profile or policy may be missing before a binding is Stalled
    #[arg(long, env = "AZBIND_STALL_GRACE", default_value = "30s", value_parser = duration())]
    pub stall_grace: Duration,

    /// How long a read that contradicts azbind's own write to Azure is taken for replication lag
    #[arg(long, env = "AZBIND_LAG_GRACE", default_value = "15s", value_parser = duration())]
    pub lag_grace: Duration,

    /// How many workloads may be restarting at once
    #[arg(long, env = "AZBIND_MAX_ROLLOUTS", default_value = "5")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=10_000))]
    pub max_rollouts: usize,

    /// Index the settled bindings of large namespaces, so that the guard need not read each
    #[arg(long, env = "AZBIND_GUARD_INDEX", default_value_t = true, action = clap::ArgAction::Set)]
    pub guard_index: bool,

    /// Leave IPv6 out of the NetworkPolicy of `nodeMetadata: Block`, as Azure NPM requires
    #[arg(long, env = "AZBIND_IPV4_ONLY")]
    pub ipv4_only: bool,
}

/// Bounded, so that adding it to a point in time cannot overflow.
pub(crate) fn duration() -> impl TypedValueParser<Value = Duration> {
    const YEAR: Duration = Duration::from_hours(365 * 24);
    |text: &str| match text.parse::<DurationFlag>()?.get() {
        duration if duration <= YEAR => Ok(duration),
        _ => Err("must be at most a year".to_owned()),
    }
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|pace| (0.01..=1e6).contains(pace))
        .ok_or("must be a number from 0.01 to 1000000, such as 0.5")
}
