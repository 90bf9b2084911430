//! One pass over a binding's workloads: decide, store the decisions in status, then act.

use std::{sync::Arc, time::Duration};

use azbind_api::v1alpha1::{OutdatedWorkload, WorkloadIdentityBinding};
use azbind_core::restart::{
    Admission, Decision, MAX_LISTED, PodSummary, Published, Report, State, Step, WorkloadPods,
    is_rolling,
};
use jiff::Timestamp;
use kube::{Error, Resource, ResourceExt, runtime::events::EventType};
use tracing::{info, warn};

use super::{
    cluster::{Cluster, RETRY},
    limiter::Slots,
};
use crate::context::Context;

/// Deployments, budgets and webhooks are not watched, so a wait on them is polled: quickly at
/// first, and more slowly as it lasts.
const POLL: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

/// Enough for the cache to show the version that a write collided with.
const AFTER_CONFLICT: Duration = Duration::from_millis(200);

/// The `method` label of the restart metric.
#[derive(strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Method {
    Rolling,
    Evict,
}

/// What becomes of one workload in this pass.
struct Outcome<'a> {
    group: WorkloadPods<'a>,
    state: State,
    entry: OutdatedWorkload,
    action: Option<Action<'a>>,
}

struct Action<'a> {
    step: Step,
    pod: &'a PodSummary,
    version: Option<String>,
}

/// Says when to look again, if nothing that is watched would tell.
pub(super) async fn pass(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    published: &Published<'_>,
    slots: &mut Slots<'_>,
) -> Option<Duration> {
    let pods = cx.pods.in_namespace(binding.namespace());
    let groups = WorkloadPods::find(published, pods.iter().map(Arc::as_ref));
    let mut pass = Pass {
        cx,
        cluster: Cluster::new(cx, binding.namespace()),
        neighbours: if groups.is_empty() {
            Vec::new()
        } else {
            cx.cache.bindings.in_namespace(binding.namespace())
        },
        records: groups.iter().filter(|c| c.record().is_some()).count(),
        slots,
    };
    let mut outcomes = Vec::new();
    for group in groups {
        outcomes.extend(pass.decide(group).await);
    }
    match pass.execute(binding, published, &mut outcomes).await {
        Ok(report) => next_poll(&outcomes, &report),
        Err(error) if is_conflict(&error) => Some(AFTER_CONFLICT),
        Err(error) => {
            warn!(%error, "cannot write the workloads' status");
            Some(RETRY)
        }
    }
}

struct Pass<'p, 't> {
    cx: &'p Context,
    cluster: Cluster<'p>,
    neighbours: Vec<Arc<WorkloadIdentityBinding>>,
    /// How many restart records status has to hold.
    records: usize,
    slots: &'p mut Slots<'t>,
}

impl Pass<'_, '_> {
    async fn decide<'a>(&mut self, group: WorkloadPods<'a>) -> Option<Outcome<'a>> {
        let objects = match self.cluster.read(&group).await {
            Ok(objects) => objects,
            Err(error) => return Some(Outcome::held(group, failure(&error))),
        };
        let neighbours: Vec<_> = self
            .neighbours
            .iter()
            .filter_map(|b| Published::new(b))
            .collect();
        let (step, pod, record) = match group.next_step(&objects, &neighbours, Timestamp::now()) {
            Decision::Done => return None,
            Decision::Report(state, record) => {
                let entry = group.entry(&state, record);
                return Some(Outcome::new(group, state, entry, None));
            }
            Decision::Act { step, like, record } => (step, like, record),
        };

        let needs_slot = !group.reported.is_some_and(is_rolling);
        let needs_record = group.record().is_none();
        if needs_record && self.records >= MAX_LISTED || needs_slot && !self.slots.acquire() {
            return Some(Outcome::held(group, State::Queued));
        }
        let blocked = match self.cluster.dry_run(&group, pod, &objects).await {
            Ok(Admission::Safe) if step == Step::Evict => {
                (self.cluster.evict(pod, true).await.err()).map(|error| failure(&error))
            }
            Ok(Admission::Safe) => None,
            Ok(Admission::Hold(state)) => Some(state),
            Ok(Admission::AskGuard) => Some(State::QuotaExceeded),
            Err(error) => Some(failure(&error)),
        };
        if let Some(state) = blocked {
            if needs_slot {
                self.slots.release();
            }
            return Some(Outcome::held(group, state));
        }
        self.records += usize::from(needs_record);
        let version = (objects.get(&group.workload)).and_then(ResourceExt::resource_version);
        let entry = group.entry(&State::Restarting, Some(record));
        let action = Action { step, pod, version };
        Some(Outcome::new(group, State::Restarting, entry, Some(action)))
    }

    async fn execute(
        &mut self,
        binding: &WorkloadIdentityBinding,
        published: &Published<'_>,
        outcomes: &mut [Outcome<'_>],
    ) -> Result<Report, Error> {
        let report_on = |outcomes: &[Outcome]| {
            let entries = outcomes.iter().map(|outcome| outcome.entry.clone());
            published.report(entries.collect(), Timestamp::now())
        };
        let mut report = report_on(outcomes);
        if published.shows(&report) {
            return Ok(report);
        }
        let stored = self.store(binding, &report).await?;

        let mut events = Vec::new();
        for outcome in outcomes.iter_mut() {
            events.extend(self.act(outcome).await);
        }
        // A step that failed is no attempt.
        let corrected = report_on(outcomes);
        if corrected.workloads != report.workloads {
            report = corrected;
            self.store(&stored, &report).await?;
        }

        let warnings = outcomes.iter().filter(|o| o.is_newly_blocked(&report));
        let warnings = warnings.map(|Outcome { group, entry, .. }| {
            let note = format!("{}: {}", group.workload, entry.message);
            (EventType::Warning, entry.reason.as_str(), note)
        });
        events.extend(warnings);
        let about = binding.object_ref(&());
        for (kind, reason, note) in events {
            self.cx.events.publish(&about, kind, reason, &note).await;
        }
        Ok(report)
    }

    async fn store(
        &mut self,
        binding: &WorkloadIdentityBinding,
        report: &Report,
    ) -> Result<WorkloadIdentityBinding, Error> {
        let stored = self.cluster.write(binding, report).await?;
        let rolling = report.workloads.iter().filter(|entry| is_rolling(entry));
        self.slots.commit(rolling.count());
        Ok(stored)
    }

    /// Takes the outcome's step, if it has one, and returns the Event that tells of it.
    async fn act<'e>(&self, outcome: &mut Outcome<'_>) -> Option<(EventType, &'e str, String)> {
        let Action { step, pod, version } = outcome.action.take()?;
        let workload = &pod.workload;
        if let Err(error) = self.cluster.take(&step, pod, version.as_deref()).await {
            info!(%workload, %error, "a restart step failed");
            *outcome = Outcome::held(outcome.group.clone(), failure(&error));
            return None;
        }
        let (method, reason, note) = match step {
            Step::Evict => (
                Method::Evict,
                "Evicted",
                format!("Evicted pod {} of {workload}", pod.name),
            ),
            Step::Roll(to) => (
                Method::Rolling,
                "Restarted",
                format!("Restarted {workload} for {to}"),
            ),
            Step::RestartAt(at) => (
                Method::Rolling,
                "Restarted",
                format!("Restarted {workload} at {at}"),
            ),
        };
        let method: &'static str = method.into();
        info!(%workload, method, "restarted");
        self.cx.metrics.restarted(method);
        Some((EventType::Normal, reason, note))
    }
}

impl<'a> Outcome<'a> {
    fn new(
        group: WorkloadPods<'a>,
        state: State,
        entry: OutdatedWorkload,
        action: Option<Action<'a>>,
    ) -> Self {
        Self {
            group,
            state,
            entry,
            action,
        }
    }

    /// No step is taken, so the record stays as it was.
    fn held(group: WorkloadPods<'a>, state: State) -> Self {
        let entry = group.entry(&state, group.record().cloned());
        Self::new(group, state, entry, None)
    }

    /// Whether the workload has just run into something that a person may want to know of.
    fn is_newly_blocked(&self, report: &Report) -> bool {
        !matches!(self.state, State::Restarting | State::Queued)
            && (self.group.reported).is_none_or(|before| before.reason != self.entry.reason)
            && report.workloads.contains(&self.entry)
    }
}

fn next_poll(outcomes: &[Outcome], report: &Report) -> Option<Duration> {
    let (soonest, latest) = POLL;
    let lasted = Timestamp::now().duration_since(report.condition.last_transition_time.0);
    let polled = outcomes.iter().filter(|outcome| outcome.state.may_pass());
    let waits = polled.map(|outcome| match outcome.state {
        // It is requeued when a slot is free.
        State::Queued => latest,
        _ => (lasted.unsigned_abs() / 8).clamp(soonest, latest),
    });
    waits.min()
}

fn failure(error: &Error) -> State {
    match error {
        Error::Api(status) if status.message.contains("disruption budget") => {
            State::DisruptionBudget
        }
        _ if is_conflict(error) => State::Restarting,
        Error::Api(status) => State::KubernetesError(status.message.clone()),
        _ => State::KubernetesError(error.to_string()),
    }
}

/// The object changed or went away since it was read.
fn is_conflict(error: &Error) -> bool {
    matches!(error, Error::Api(status) if matches!(status.code, 404 | 409))
}
