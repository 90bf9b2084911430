//! What status says about out-of-date workloads.

use azbind_api::{
    conditions::{Condition, Stamper, kind, reason},
    v1alpha1::{OutdatedWorkload, RestartRecord},
};
use jiff::Timestamp;

use super::{
    published::{Published, Verdict},
    state::{QUEUED, State},
    workload_pods::{WorkloadPods, count},
};

/// The most workloads that status lists, and so the most that one binding restarts at once.
pub const MAX_LISTED: usize = 50;

impl WorkloadPods<'_> {
    /// The workload's entry in status.
    pub fn entry(&self, state: &State, restart: Option<RestartRecord>) -> OutdatedWorkload {
        let verdicts = self.not_current().map(|(_, verdict)| verdict);
        let old_config = (self.not_current()).find_map(|(pod, _)| self.published.old_config(pod));
        let cause = match verdicts.min_by_key(|verdict| !verdict.is_outdated()) {
            _ if *state == State::Pinned => "A container's own spec sets another client id".into(),
            Some(Verdict::MissingId) => "A container has no client id".into(),
            Some(Verdict::WrongId(id)) => format!("A container has the client id {id}"),
            Some(Verdict::OldConfig) => match old_config {
                Some(kind) => format!("A container read the {kind} before it changed"),
                None => "A pod may hold a token that lacks a new group or app role".into(),
            },
            Some(Verdict::Pinned) => "A container has another client id".into(),
            Some(Verdict::Current) | None => "No pod is out of date any more".into(),
        };
        OutdatedWorkload {
            kind: self.workload.kind.as_str().into(),
            name: self.workload.name.to_string(),
            pods: count(self.not_current().count()),
            reason: state.reason().into(),
            message: format!("{cause}. {}", state.explanation()),
            restart,
        }
    }
}

/// Whether the workload counts towards the limit on restarts at once.
pub fn is_rolling(entry: &OutdatedWorkload) -> bool {
    entry.restart.is_some() && entry.reason == reason::RESTARTING
}

/// The workload side's part of a binding's status.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub workloads: Vec<OutdatedWorkload>,
    pub condition: Condition,
}

impl Published<'_> {
    pub fn report(&self, mut workloads: Vec<OutdatedWorkload>, now: Timestamp) -> Report {
        let stamper = Stamper {
            previous: self.conditions,
            generation: self.metadata.generation,
            now,
        };
        let is_held = |w: &&OutdatedWorkload| ![reason::RESTARTING, QUEUED].contains(&&*w.reason);
        let held = workloads.iter().find(is_held);
        let (reason, message) = match held.or(workloads.first()) {
            None => (reason::SUCCEEDED, "No pod is out of date".into()),
            Some(first) => {
                let others = match workloads.len() - 1 {
                    0 => String::new(),
                    n => format!(" (and {n} more in status.outdatedWorkloads)"),
                };
                let reason = held.map_or(reason::RESTARTING, |_| reason::OUT_OF_DATE);
                let OutdatedWorkload { kind, name, .. } = first;
                (reason, format!("{kind} {name}{others}: {}", first.message))
            }
        };
        let current = workloads.is_empty();
        let condition = stamper.condition(kind::WORKLOADS_CURRENT, current, reason, &message);
        // A record that fell off the list would forget its attempts.
        workloads.sort_by_key(|w| (w.restart.is_none(), !is_rolling(w)));
        workloads.truncate(MAX_LISTED);
        Report {
            workloads,
            condition,
        }
    }

    /// Whether status already says this.
    pub fn shows(&self, report: &Report) -> bool {
        self.outdated_workloads == report.workloads && self.conditions.contains(&report.condition)
    }
}
