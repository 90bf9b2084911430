//! Waking workloads whose pods were refused.
//!
//! Kubernetes retries a refused pod with a back-off that grows to minutes, but retries at once
//! when the object that makes the pod changes. An annotation on that object causes no rollout.

use azbind_api::{
    conditions::{self, kind},
    keys,
};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{
    pod_spec,
    published::Published,
    workload::{Status, Workload, WorkloadKind, WorkloadRef},
};
use crate::marks::digest;

/// The last of them comes about two minutes after the first.
const MAX_WAKES: u32 = 8;

/// Every workload is short for a moment when it grows, and its own back-off is still brief.
const GRACE: SignedDuration = SignedDuration::from_secs(1);

/// A ReplicaSet, StatefulSet, DaemonSet or Job that has fewer pods than it wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    pub workload: WorkloadRef,
    pub account: Box<str>,
    /// It may have been refused a pod, as opposed to not having asked yet.
    refused: bool,
    last_wake: Option<Box<str>>,
}

/// Set the wake annotation to `value`, no earlier than `due`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wake {
    pub value: String,
    pub due: Timestamp,
}

impl Shortage {
    /// `None` if the workload has all of its pods.
    pub fn of(kind: &WorkloadKind, workload: &Workload) -> Option<Self> {
        let (spec, unreported) = (&workload.spec, Status::default());
        let status = workload.status.as_ref().unwrap_or(&unreported);
        let replicas = spec.replicas.unwrap_or(1);
        let (wanted, refused) = match kind {
            WorkloadKind::ReplicaSet => (replicas, status.holds("ReplicaFailure")),
            WorkloadKind::StatefulSet => {
                let in_order = spec.pod_management_policy != "Parallel";
                let awaits_readiness = in_order && status.ready_replicas < status.replicas;
                (replicas, !awaits_readiness)
            }
            WorkloadKind::DaemonSet => (status.desired_number_scheduled, true),
            WorkloadKind::Job => (wanted_by_job(workload, status), true),
            _ => return None,
        };
        if status.replicas >= wanted || workload.metadata.deletion_timestamp.is_some() {
            return None;
        }
        Some(Self {
            workload: WorkloadRef::new(kind.clone(), &workload.name_any()),
            account: pod_spec::account(spec.template.as_ref()?.spec.as_ref()?).into(),
            refused,
            last_wake: (workload.annotations().get(keys::WAKE)).map(|v| v.as_str().into()),
        })
    }

    /// The next wake-up for a shortage that has looked like this `since` then.
    ///
    /// The annotation counts the wake-ups for one publication, so the bound outlives the operator.
    pub fn next_wake(&self, published: &Published, since: Timestamp) -> Option<Wake> {
        if !self.refused || !published.is_on(&self.account) {
            return None;
        }
        // An account that comes back with the same id is a new publication too.
        let at = conditions::find(published.conditions, kind::SERVICE_ACCOUNT_READY)
            .map(|condition| condition.last_transition_time.0.to_string());
        let id = published.client_id.to_string();
        let publication = digest([id.as_str(), at.as_deref().unwrap_or_default()], 8);
        let done: u32 = (self.last_wake.as_deref())
            .and_then(|value| value.strip_prefix(&publication)?.strip_prefix('.'))
            .and_then(|count| count.parse().ok())
            .unwrap_or(0);
        (done < MAX_WAKES).then(|| Wake {
            value: format!("{publication}.{}", done + 1),
            due: since + GRACE * (1 << done.saturating_sub(1)),
        })
    }
}

fn wanted_by_job(job: &Workload, status: &Status) -> usize {
    let ends = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
    if job.spec.suspend || ends.iter().any(|end| status.holds(end)) {
        return 0;
    }
    let parallelism = job.spec.parallelism.unwrap_or(1);
    match job.spec.completions {
        Some(completions) => parallelism.min(completions.saturating_sub(status.succeeded)),
        None if status.succeeded > 0 => 0,
        None => parallelism,
    }
}
