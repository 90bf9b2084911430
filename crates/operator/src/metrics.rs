//! Prometheus metrics. Every label value is a `&'static str`, which keeps their number bounded.

use std::{fmt, sync::Arc, time::Duration};

use azbind_api::{
    Reconciled,
    conditions::{self, kind},
    v1alpha1::{BindingStatus, WorkloadIdentityBinding},
};
use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram, info::Info},
    registry::{Registry, Unit},
};
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::cache::Cache;

type By<const N: usize, M> = Family<[(&'static str, &'static str); N], M>;

const READY_BUCKETS: [f64; 12] = [
    1., 2.5, 5., 10., 20., 35., 45., 60., 120., 300., 900., 3600.,
];
const CALL_BUCKETS: [f64; 9] = [0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30.];

#[derive(Clone, Copy, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum BindingState {
    Ready,
    Progressing,
    Stalled,
    Suspended,
    Deleting,
}

#[derive(Clone, Copy, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum ProfileState {
    Ready,
    Unready,
}

#[derive(Clone, Copy, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum QuarantineState {
    Ready,
    Progressing,
    Stalled,
}

#[derive(Clone)]
pub(crate) struct Metrics {
    time_to_ready: Histogram,
    azure_calls: By<2, Counter>,
    azure_call_duration: By<1, Histogram>,
    drift_repairs: By<1, Counter>,
    restarts: By<1, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            time_to_ready: Histogram::new(READY_BUCKETS),
            azure_calls: Family::default(),
            azure_call_duration: Family::new_with_constructor(|| Histogram::new(CALL_BUCKETS)),
            drift_repairs: Family::default(),
            restarts: Family::default(),
        }
    }
}

impl Metrics {
    /// A binding became ready for the first time, this long after it was created.
    pub fn ready_after(&self, time: Duration) {
        self.time_to_ready.observe(time.as_secs_f64());
    }

    pub fn drift_repaired(&self, kind: &'static str) {
        self.drift_repairs.get_or_create(&[("kind", kind)]).inc();
    }

    pub fn restarted(&self, method: &'static str) {
        self.restarts.get_or_create(&[("method", method)]).inc();
    }

    /// The shipped alerts and dashboard count on the results `ok` and `throttled`.
    pub fn azure_call(&self, operation: &'static str, result: &'static str, time: Duration) {
        let operation = ("operation", operation);
        self.azure_calls
            .get_or_create(&[operation, ("result", result)])
            .inc();
        self.azure_call_duration
            .get_or_create(&[operation])
            .observe(time.as_secs_f64());
    }

    /// In the OpenMetrics text format. Only the leader passes its cache and so reports on the
    /// cluster: a sum over replicas counts each binding once.
    pub fn render(
        &self,
        leading: Option<&Cache>,
        cache_health: impl Iterator<Item = (&'static str, bool)>,
    ) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("azbind");
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The running version", version);
        let leader = gauge(usize::from(leading.is_some()));
        registry.register("leader", "1 on the replica that does the work", leader);
        let stale = By::<1, Gauge>::default();
        for (kind, is_current) in cache_health {
            stale
                .get_or_create(&[("kind", kind)])
                .set((!is_current).into());
        }
        registry.register(
            "cache_stale",
            "1 while the watch on this kind is failing",
            stale,
        );
        self.register_work(&mut registry);
        if let Some(cache) = leading {
            register_bindings(&mut registry, &cache.bindings.all());
            register_profiles(&mut registry, cache);
            register_quarantines(&mut registry, cache);
        }
        let mut page = String::new();
        text::encode(&mut page, &registry)?;
        Ok(page)
    }

    fn register_work(&self, registry: &mut Registry) {
        registry.register_with_unit(
            "binding_time_to_ready",
            "From a binding's creation until it was ready",
            Unit::Seconds,
            self.time_to_ready.clone(),
        );
        registry.register("azure_calls", "Calls to Azure", self.azure_calls.clone());
        registry.register_with_unit(
            "azure_call_duration",
            "How long calls to Azure took",
            Unit::Seconds,
            self.azure_call_duration.clone(),
        );
        registry.register(
            "drift_repairs",
            "Objects put right after somebody else changed or deleted them",
            self.drift_repairs.clone(),
        );
        registry.register(
            "restarts",
            "Workloads restarted and pods evicted to pick up an identity",
            self.restarts.clone(),
        );
    }
}

fn register_bindings(registry: &mut Registry, bindings: &[Arc<WorkloadIdentityBinding>]) {
    let by_state = count_by_state(bindings.iter().map(|b| state(b)));
    registry.register("bindings", "Bindings by state", by_state);

    let statuses = || bindings.iter().filter_map(|b| b.status.as_ref());
    let unsynced = statuses()
        .filter_map(|status| conditions::find(&status.conditions, kind::SYNCED))
        .filter(|synced| synced.status == "False");
    registry.register(
        "unsynced_bindings",
        "Bindings whose last check against Azure failed",
        gauge(unsynced.count()),
    );

    let outdated = statuses()
        .flat_map(|status| &status.outdated_workloads)
        .map(|workload| usize::try_from(workload.pods).unwrap_or_default());
    registry.register(
        "outdated_pods",
        "Pods that do not carry their binding's published identity",
        gauge(outdated.sum()),
    );

    registry.register(
        "unmanaged_grants",
        "Grants and credentials on the bindings' identities that no binding asks for",
        gauge(statuses().map(BindingStatus::unmanaged_count).sum()),
    );
}

fn register_profiles(registry: &mut Registry, cache: &Cache) {
    let states = cache.profiles.all().into_iter().map(|profile| {
        match conditions::is_true(profile.conditions(), kind::READY) {
            true => ProfileState::Ready,
            false => ProfileState::Unready,
        }
    });
    let by_state = count_by_state(states);
    registry.register("profiles", "Profiles by state", by_state);
}

fn register_quarantines(registry: &mut Registry, cache: &Cache) {
    let states = cache.quarantines.all().into_iter().map(|quarantine| {
        let holds = |kind| (quarantine.current_condition(kind)).is_some_and(|c| c.status == "True");
        match (holds(kind::READY), holds(kind::STALLED)) {
            (true, _) => QuarantineState::Ready,
            (false, true) => QuarantineState::Stalled,
            (false, false) => QuarantineState::Progressing,
        }
    });
    registry.register(
        "quarantines",
        "Quarantines by state",
        count_by_state(states),
    );
}

fn state(binding: &WorkloadIdentityBinding) -> BindingState {
    if binding.spec.suspend && binding.quarantine().is_none() {
        BindingState::Suspended
    } else if binding.holds(kind::STALLED) {
        BindingState::Stalled
    } else if binding.is_deleting() {
        BindingState::Deleting
    } else if binding.holds(kind::READY) {
        BindingState::Ready
    } else {
        BindingState::Progressing
    }
}

/// With a zero for each state that does not occur.
fn count_by_state<S: IntoEnumIterator + Into<&'static str>>(
    states: impl Iterator<Item = S>,
) -> By<1, Gauge> {
    let family = By::<1, Gauge>::default();
    for state in S::iter() {
        family.get_or_create(&[("state", state.into())]).set(0);
    }
    for state in states {
        family.get_or_create(&[("state", state.into())]).inc();
    }
    family
}

fn gauge(value: usize) -> Gauge {
    let gauge = Gauge::default();
    gauge.set(i64::try_from(value).unwrap_or(i64::MAX));
    gauge
}
