//! Where the restart of one workload stands, with the reason and remedy that status shows.

use azbind_api::{conditions::reason, keys};
use jiff::SignedDuration;

pub(super) const MAX_ATTEMPTS: i32 = 3;

/// A restart that replaces no pod for this long gives up its slot.
pub(super) const PROGRESS_DEADLINE: SignedDuration = SignedDuration::from_mins(10);

/// What is quoted from the API server is cut to this.
const MAX_QUOTE_BYTES: usize = 512;

pub(super) const QUEUED: &str = "Queued";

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
    /// The pods run once, under a Job or any other controller.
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

    pub(super) fn explanation(&self) -> String {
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
            Self::Job => {
                "azbind never interrupts a pod that runs once. Let it finish, or create it again"
                    .into()
            }
            Self::NoOwner => "Nothing would replace this pod, so create it again yourself".into(),
            Self::Pinned => "A restart would not help. Remove AZURE_CLIENT_ID from the spec".into(),
        }
    }
}
