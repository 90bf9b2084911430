//! The next step for one workload.

use azbind_api::{
    keys,
    v1alpha1::{RestartPolicy, RestartRecord},
};
use jiff::{RoundMode, SignedDuration, Timestamp, TimestampRound, Unit};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{
    pod::PodSummary,
    published::{Published, Verdict},
    state::{MAX_ATTEMPTS, PROGRESS_DEADLINE, State},
    workload::{Workload, WorkloadKind, controller},
    workload_pods::{Objects, WorkloadPods, count},
};
use crate::marks::digest;

/// Between attempts. It also lets the pod cache catch up with the last step.
const COOL_DOWN: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum Decision<'a> {
    /// Nothing is out of date, and no restart is under way.
    Done,
    Report(State, Option<RestartRecord>),
    /// Once a dry run shows that a pod like `like` would be admitted with the right id, store
    /// the record and take the step.
    Act {
        step: Step,
        like: &'a PodSummary,
        record: RestartRecord,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Set the template's restart annotation to this.
    Roll(String),
    /// Set a Rollout's `restartAt` to this.
    RestartAt(Timestamp),
    /// Evict the decision's pod.
    Evict,
}

impl<'a> WorkloadPods<'a> {
    /// `neighbours` are what the bindings of the namespace have published.
    #[doc(hidden)]
    pub fn next_step(
        &self,
        objects: &Objects,
        neighbours: &[Published],
        now: Timestamp,
    ) -> Decision<'a> {
        // Pods that run once are left to finish, and do not hold up their controller's others.
        let mut outdated = self.outdated(objects);
        if !outdated.iter().all(|pod| pod.runs_once) {
            outdated.retain(|pod| !pod.runs_once);
        }
        let pass = Pass {
            group: self,
            objects,
            object: objects.get(&self.workload),
            outdated,
            now,
        };
        if pass.outdated.is_empty() {
            return pass.finish();
        }
        let record = pass.record();
        if let Some(state) = pass.blocked_state(neighbours) {
            return Decision::Report(state, record);
        }
        match self.published.restart_policy {
            RestartPolicy::Never => Decision::Report(State::PolicyNever, record),
            RestartPolicy::Evict => pass.evict(record),
            RestartPolicy::Rolling => pass.roll(record),
        }
    }

    /// The record that status holds.
    pub fn record(&self) -> Option<&'a RestartRecord> {
        self.reported?.restart.as_ref()
    }
}

struct Pass<'p, 'a> {
    group: &'p WorkloadPods<'a>,
    objects: &'p Objects,
    object: Option<&'p Workload>,
    outdated: Vec<&'a PodSummary>,
    now: Timestamp,
}

impl<'a> Pass<'_, 'a> {
    /// A restart ends when the new pods are ready, not when the old ones are gone.
    fn finish(&self) -> Decision<'a> {
        if let Some(record) = self.group.record()
            && !self.is_overdue(record)
            && !self.has_settled(record)
        {
            Decision::Report(State::Restarting, Some(record.clone()))
        } else if self.group.not_current().next().is_some() {
            Decision::Report(State::Pinned, None)
        } else {
            Decision::Done
        }
    }

    fn blocked_state(&self, neighbours: &[Published]) -> Option<State> {
        let published = &self.group.published;
        let by_account = |pod: &&&PodSummary| !published.read_old_config(pod);
        let other = (self.outdated.iter().find(by_account))
            .and_then(|pod| published.restarted_by(&pod.account, neighbours));
        match (&self.group.workload.kind, other) {
            (WorkloadKind::Job, _) => Some(State::Job),
            (WorkloadKind::Pod, _) => Some(State::NoOwner),
            _ if self.outdated.iter().all(|pod| pod.runs_once) => Some(State::Job),
            _ if published.is_suspended => Some(State::Suspended),
            (_, Some(other)) => Some(State::OtherBinding(other.into())),
            _ => (self.object.is_some_and(|o| o.spec.paused)).then_some(State::Paused),
        }
    }

    fn roll(&self, record: Option<RestartRecord>) -> Decision<'a> {
        let kind = &self.group.workload.kind;
        let Some(object) = self.object.filter(|object| follows_template(kind, object)) else {
            return Decision::Report(State::NeedsEviction, record);
        };
        if let Some(owner) = controller(&object.metadata) {
            return Decision::Report(State::Controlled(owner.kind.clone()), record);
        }
        let mut reached = self.outdated.clone();
        reached.retain(|pod| !is_behind_partition(pod, object));
        if reached.is_empty() {
            return Decision::Report(State::Partitioned, record);
        }
        // Only a StatefulSet's controller says which revision is the latest.
        if *kind == WorkloadKind::StatefulSet && !is_observed(object) {
            return self.wait(record);
        }
        let left_alone = |pod: &&&PodSummary| !self.group.supersedes(pod, self.objects);
        if let Some(pod) = reached.iter().find(left_alone) {
            let step = match kind {
                WorkloadKind::Rollout => Step::RestartAt(next_second(self.now)),
                _ => Step::Roll(self.next_annotation(object)),
            };
            return self.attempt(step, pod, record);
        }
        // A StatefulSet replaces nothing while a pod is unready, not even that pod.
        if *kind == WorkloadKind::StatefulSet
            && let Some(pod) = self.next_to_evict(&reached, record.as_ref())
            && !pod.ready
        {
            return self.act(Step::Evict, pod, record, 0);
        }
        self.wait(record)
    }

    fn evict(&self, record: Option<RestartRecord>) -> Decision<'a> {
        match self.next_to_evict(&self.outdated, record.as_ref()) {
            Some(pod) => self.attempt(Step::Evict, pod, record),
            None => self.wait(record),
        }
    }

    /// The pod to evict, once the last one has a ready successor.
    fn next_to_evict(
        &self,
        candidates: &[&'a PodSummary],
        record: Option<&RestartRecord>,
    ) -> Option<&'a PodSummary> {
        let is_steady = |(pod, verdict): &(&PodSummary, Verdict)| {
            !pod.terminating && (pod.ready || *verdict != Verdict::Current)
        };
        if !self.group.pods.iter().all(is_steady) || record.is_some_and(|r| !self.is_refilled(r)) {
            return None;
        }
        let unready = candidates.iter().copied().filter(|pod| !pod.ready);
        // A StatefulSet recreates no pod while one with a lower number is unready.
        let in_order = self.group.workload.kind == WorkloadKind::StatefulSet;
        if in_order && let Some(first) = unready.clone().min_by_key(|pod| ordinal(pod)) {
            return Some(first);
        }
        // Newest first: if successors come out wrong too, only one place is ever disturbed.
        let newest = |pod: &&PodSummary| pod.created;
        let is_whole = self.desired().is_none_or(|n| self.replicas() >= n);
        let ready = candidates.iter().copied().filter(|_| is_whole);
        unready.max_by_key(newest).or(ready.max_by_key(newest))
    }

    fn attempt(
        &self,
        step: Step,
        pod: &'a PodSummary,
        last: Option<RestartRecord>,
    ) -> Decision<'a> {
        if let Some(record) = last.as_ref().filter(|record| record.attempts > 0) {
            if self.now.duration_since(record.progressed_at.0) < COOL_DOWN {
                return self.wait(last);
            }
            if record.attempts >= MAX_ATTEMPTS {
                return Decision::Report(State::GaveUp, last);
            }
        }
        // A successor that started within the second of the change would count as out of date.
        let changed = self.group.published.config_changed_at(pod);
        if changed.is_some_and(|at| self.now < next_second(at)) {
            return Decision::Report(State::Restarting, last);
        }
        self.act(step, pod, last, 1)
    }

    fn act(
        &self,
        step: Step,
        like: &'a PodSummary,
        last: Option<RestartRecord>,
        attempts: i32,
    ) -> Decision<'a> {
        let mut record = self.new_record();
        record.attempts = attempts;
        if let Some(last) = last {
            record.attempts += last.attempts;
            record.remaining = last.remaining;
        }
        Decision::Act { step, like, record }
    }

    /// Somebody else's rollout gets a record too, so that its deadline runs.
    fn wait(&self, record: Option<RestartRecord>) -> Decision<'a> {
        let record = record.unwrap_or_else(|| self.new_record());
        let state = if self.is_overdue(&record) {
            State::Stuck
        } else {
            State::Restarting
        };
        Decision::Report(state, Some(record))
    }

    /// The stored record, if it is about today's target, with any progress noted.
    fn record(&self) -> Option<RestartRecord> {
        let stored = self.group.record();
        let mut record = stored.filter(|r| r.target == self.target())?.clone();
        if count(self.outdated.len()) < record.remaining && self.is_refilled(&record) {
            record.remaining = count(self.outdated.len());
            record.progressed_at = stamp(self.now);
            if self.group.published.restart_policy == RestartPolicy::Evict {
                record.attempts = 0;
            }
        }
        Some(record)
    }

    fn new_record(&self) -> RestartRecord {
        RestartRecord {
            target: self.target(),
            attempts: 0,
            replicas: count(self.replicas()),
            remaining: count(self.outdated.len()),
            progressed_at: stamp(self.now),
        }
    }

    /// The reconcile annotation takes part, so that a person can ask for new attempts.
    fn target(&self) -> String {
        let published = &self.group.published;
        let changes = published.config_changes().map(|(.., at)| at);
        let changes = changes.chain(published.claims_changed_at);
        let mut parts = vec![published.client_id.to_string()];
        parts.extend(changes.map(|at| at.to_string()));
        parts.extend(published.last_handled_reconcile.cloned());
        digest(parts.iter().map(String::as_str), 12)
    }

    /// The client id, with a number after it if the template has been rolled for it before.
    fn next_annotation(&self, object: &Workload) -> String {
        let id = self.group.published.client_id.to_string();
        let meta = (object.spec.template.as_ref()).and_then(|t| t.metadata.as_ref());
        let value = meta.and_then(|meta| meta.annotations.as_ref()?.get(keys::RESTART));
        match value.and_then(|value| value.strip_prefix(&id)) {
            Some(rest) => {
                let last: u32 = rest.trim_start_matches('.').parse().unwrap_or(1);
                format!("{id}.{}", last.wrapping_add(1))
            }
            None => id,
        }
    }

    fn replicas(&self) -> usize {
        self.group.staying().count()
    }

    /// `None` where azbind cannot read the workload.
    fn desired(&self) -> Option<usize> {
        let object = self.object?;
        match self.group.workload.kind {
            WorkloadKind::DaemonSet => Some(object.status.as_ref()?.desired_number_scheduled),
            _ => Some(object.spec.replicas.unwrap_or(1)),
        }
    }

    /// Whether the pods that the last step removed have successors.
    fn is_refilled(&self, record: &RestartRecord) -> bool {
        let replicas = self.replicas();
        count(replicas) >= record.replicas || self.desired().is_some_and(|n| replicas >= n)
    }

    fn has_settled(&self, record: &RestartRecord) -> bool {
        let is_deleted = self.object.is_none() && self.group.workload.kind.resource().is_some();
        let is_steady = |(pod, _): &(&PodSummary, _)| pod.ready && !pod.terminating;
        self.group.pods.iter().all(is_steady) && (is_deleted || self.is_refilled(record))
    }

    fn is_overdue(&self, record: &RestartRecord) -> bool {
        self.now.duration_since(record.progressed_at.0) > PROGRESS_DEADLINE
    }
}

fn follows_template(kind: &WorkloadKind, object: &Workload) -> bool {
    *kind != WorkloadKind::ReplicaSet && object.spec.update_strategy.r#type != "OnDelete"
}

fn is_observed(object: &Workload) -> bool {
    let observed = (object.status.as_ref()).and_then(|s| s.observed_generation.as_i64());
    observed >= object.metadata.generation
}

fn is_behind_partition(pod: &PodSummary, object: &Workload) -> bool {
    let partition = object.spec.update_strategy.rolling_update.partition;
    partition > 0 && ordinal(pod).is_some_and(|n| n < object.spec.ordinals.start + partition)
}

fn ordinal(pod: &PodSummary) -> Option<usize> {
    pod.name.rsplit_once('-')?.1.parse().ok()
}

fn next_second(time: Timestamp) -> Timestamp {
    let up = TimestampRound::new().smallest(Unit::Second);
    time.round(up.mode(RoundMode::Ceil)).unwrap_or(time)
}

/// As it will be stored, so that it equals its stored self.
fn stamp(time: Timestamp) -> MicroTime {
    MicroTime(time.round(Unit::Microsecond).unwrap_or(time))
}
