//! What status says about out-of-date workloads.

use azbind_api::{
    binding::{OutdatedWorkload, RestartRecord},
    conditions::{Condition, Stamper, kind, reason},
    keys,
};
use jiff::Timestamp;

use super::{
    Case, Published, Verdict,
    decide::{MAX_ATTEMPTS, PROGRESS_DEADLINE, count},
};

/// The most workloads that status lists, and so the most that one binding restarts at once.
pub const MAX_LISTED: usize = 50;

/// What is quoted from the API server is cut to this.
const MAX_QUOTE_BYTES: usize = 512;

const QUEUED: &str = "Queued";

/// What azbind is doing about a workload, or why it does nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Restarting,
    Queued,
    /// The dry run failed, for this reason.
    NotAdmitted(String),
    QuotaExceeded,
    DisruptionBudget,
    Stuck,
    GaveUp,
    KubernetesError(String),
    Paused,
    Partitioned,
    NeedsEviction,
    /// The workload has a controller, of this kind.
    Controlled(String),
    PolicyNever,
    Suspended,
    /// The binding of this name publishes on the same account, and does the restarting.
    OtherBinding(String),
    Job,
    NoOwner,
    Pinned,
}

impl State {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Restarting => reason::RESTARTING,
            Self::Queued => QUEUED,
            Self::NotAdmitted(_) => "NotAdmitted",
            Self::QuotaExceeded => "QuotaExceeded",
            Self::DisruptionBudget => "DisruptionBudget",
            Self::Stuck => "Stuck",
            Self::GaveUp => "GaveUp",
            Self::KubernetesError(_) => reason::KUBERNETES_ERROR,
            Self::Paused | Self::Partitioned => "Paused",
            Self::NeedsEviction | Self::Controlled(_) => "NeedsEviction",
            Self::PolicyNever => "PolicyNever",
            Self::Suspended => reason::SUSPENDED,
            Self::OtherBinding(_) => "OtherBinding",
            Self::Job => "Job",
            Self::NoOwner => "NoOwner",
            Self::Pinned => "Pinned",
        }
    }

    /// Whether it can end without a change to the binding or to a pod, and so must be polled.
    pub fn may_pass(&self) -> bool {
        use State::{GaveUp, Job, NoOwner, OtherBinding, Pinned, PolicyNever, Suspended};
        !matches!(
            self,
            GaveUp | PolicyNever | Suspended | OtherBinding(_) | Job | NoOwner | Pinned
        )
    }

    fn explanation(&self) -> String {
        let quote = |text: &str| text[..text.floor_char_boundary(MAX_QUOTE_BYTES)].to_owned();
        let evict = "Set restart.policy to Evict, or delete the pods";
        let again = format!(
            "give the binding's {} annotation a new value",
            keys::RECONCILE
        );
        match self {
            Self::Restarting => "The pods are being replaced".into(),
            Self::Queued => "The restart waits for other workloads to finish theirs".into(),
            Self::NotAdmitted(why) => format!(
                "The restart waits until a new pod would start with the right id. A dry run says: {}",
                quote(why)
            ),
            Self::QuotaExceeded => "The namespace's quota is full, so without the guard a dry run \
                cannot show which id a new pod would get. Make room for one pod, or delete the pods"
                .into(),
            Self::DisruptionBudget => "A PodDisruptionBudget allows no eviction at present".into(),
            Self::Stuck => format!(
                "No pod has been replaced for {} minutes. Find out why the workload's new pods \
                 are missing or unready",
                PROGRESS_DEADLINE.as_mins()
            ),
            Self::GaveUp => format!(
                "{MAX_ATTEMPTS} restarts did not help. Check what changes the new pods, then {again}"
            ),
            Self::KubernetesError(error) => {
                format!("The restart will be retried: {}", quote(error))
            }
            Self::Paused => "The workload is paused, and restarts once it is resumed".into(),
            Self::Partitioned => "The rollout's partition holds these pods back. Lower it".into(),
            Self::NeedsEviction => {
                format!("A change to the workload's template would replace no pod. {evict}")
            }
            Self::Controlled(kind) => {
                format!("A {kind} controls the workload, and would undo a restart. {evict}")
            }
            Self::PolicyNever => "restart.policy is Never, so restart the workload yourself".into(),
            Self::Suspended => "The binding is suspended. Clear spec.suspend".into(),
            Self::OtherBinding(name) => {
                format!(
                    "Binding {name} publishes on the same account, and its restart policy applies"
                )
            }
            Self::Job => "azbind never reruns a Job. Let it finish, or create it again".into(),
            Self::NoOwner => "Nothing would replace this pod, so create it again yourself".into(),
            Self::Pinned => "A restart would not help. Remove AZURE_CLIENT_ID from the spec".into(),
        }
    }
}

impl Case<'_> {
    /// The workload's entry in status.
    pub fn entry(&self, state: &State, restart: Option<RestartRecord>) -> OutdatedWorkload {
        let verdicts = self.flawed().map(|(_, verdict)| verdict);
        let cause = match verdicts.min_by_key(|verdict| !verdict.is_outdated()) {
            _ if *state == State::Pinned => "A container's own spec sets another client id".into(),
            Some(Verdict::MissingId) => "A container has no client id".into(),
            Some(Verdict::WrongId(id)) => format!("A container has the client id {id}"),
            Some(Verdict::OldConfig) => "A container read the ConfigMap before it changed".into(),
            Some(Verdict::Pinned) => "A container has another client id".into(),
            Some(Verdict::Current) | None => "No pod is out of date any more".into(),
        };
        OutdatedWorkload {
            kind: self.workload.kind.as_str().into(),
            name: self.workload.name.to_string(),
            pods: count(self.flawed().count()),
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
            previous: &self.status.conditions,
            generation: self.binding.metadata.generation,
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
        self.status.outdated_workloads == report.workloads
            && self.status.conditions.contains(&report.condition)
    }
}
