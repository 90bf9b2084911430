//! The planner as release 0.1.0 had it: the caller runs the loop.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use azbind_api::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy};
use jiff::Timestamp;

use super::{
    azure, cluster,
    profile::{Profile, ProfileError},
};
pub use crate::reconcile::{Check, Retry};
use crate::{
    arm::ClientId,
    cluster::ObjectKey,
    observed::Running,
    reconcile::{self, Event, GracePeriods, Input, Observed, Parsed, Read, Write},
    request::{References, wanted_outputs},
};

pub type Patience = GracePeriods;

#[derive(Clone, Debug)]
pub struct Situation {
    pub binding: WorkloadIdentityBinding,
    pub profiles: BTreeMap<String, ProfileState>,
    pub policies: Vec<Arc<WorkloadIdentityPolicy>>,
    pub namespace_labels: BTreeMap<String, String>,
    pub own_client_ids: BTreeSet<ClientId>,
    pub patience: Patience,
}

#[derive(Clone, Debug)]
pub struct ProfileState {
    pub parsed: Result<Profile, ProfileError>,
    pub protected: bool,
    pub frozen: bool,
    pub synced: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Knowledge(Observed);

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    pub steps: Vec<Step>,
    pub wake_at: Option<Timestamp>,
    pub retry: Option<Retry>,
    timers: Running,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    pub notice: Option<Notice>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Azure { profile: String, call: azure::Call },
    Cluster(cluster::Call),
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Azure(Result<azure::Reply, crate::azure::Failure>),
    Cluster(Result<cluster::Reply, crate::cluster::Failure>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub reason: &'static str,
    pub message: String,
    pub drifted: Option<&'static str>,
}

/// The next steps of a pass.
pub fn plan(situation: &Situation, knowledge: &Knowledge, now: Timestamp) -> Plan {
    let input = Input::from(situation.clone());
    let next = reconcile::plan(&input, &Parsed::new(&input), &knowledge.0, now);
    // A status that differs only in newer fields would be written for ever.
    let written = knowledge.0.history().written_status().cloned();
    let stored = (written.map(Into::into)).or_else(|| situation.binding.status.clone());
    let is_stored = |step: &Step| {
        matches!(&step.action, Action::Cluster(cluster::Call::WriteStatus(status))
            if Some(&**status) == stored.as_ref())
    };
    let steps = next.steps.into_iter().filter_map(Step::of);
    Plan {
        steps: steps.filter(|step| !is_stored(step)).collect(),
        wake_at: next.requeue.wake_at,
        retry: next.requeue.retry,
        timers: next.timers,
    }
}

pub fn output_keys(binding: &WorkloadIdentityBinding) -> Vec<ObjectKey> {
    let keys = wanted_outputs(&binding.clone().into()).into_iter();
    keys.filter_map(ObjectKey::of).collect()
}

impl ProfileState {
    pub fn new(object: &AzureProfile, parsed: Result<Profile, ProfileError>) -> Self {
        let unparsed = Err(ProfileError::IssuerUnknown);
        let current = reconcile::ProfileState::new(&object.clone().into(), unparsed);
        Self {
            parsed,
            protected: current.protected,
            frozen: current.frozen,
            synced: current.synced,
        }
    }

    fn current(self) -> reconcile::ProfileState {
        reconcile::ProfileState {
            parsed: self.parsed.map(|profile| profile.current()),
            protected: self.protected,
            frozen: self.frozen,
            synced: self.synced,
        }
    }
}

impl Knowledge {
    pub fn begin(&mut self, check: Check, lag: Duration, now: Timestamp) {
        self.0.begin_pass(check, lag, now);
    }

    pub fn finish(&mut self, plan: &Plan) {
        self.0.set_timers(plan.timers.clone());
        self.0.end_pass();
    }

    pub fn doubts_end(&self) -> Option<Timestamp> {
        self.0.recheck_at()
    }

    pub fn learn(&mut self, step: Step, outcome: Outcome, now: Timestamp) {
        let event = step.notice.map(|notice| Event {
            reason: notice.reason,
            message: notice.message,
            drift: notice.drifted.and_then(|kind| kind.parse().ok()),
        });
        let step = match step.action.into_read() {
            Ok(read) => reconcile::Step::Read(read),
            Err(write) => reconcile::Step::Write(write, event),
        };
        self.0.record(step, outcome.into(), now);
    }
}

impl Action {
    pub fn is_write(&self) -> bool {
        match self {
            Self::Azure { call, .. } => call.is_write(),
            Self::Cluster(call) => call.is_write(),
        }
    }

    /// The read that this is, or else the write.
    #[allow(clippy::result_large_err)]
    pub(super) fn into_read(self) -> Result<Read, Write> {
        match self {
            Self::Azure { profile, call } => match call.into_read() {
                Ok(read) => Ok(Read::Azure { profile, read }),
                Err(write) => Err(Write::Azure { profile, write }),
            },
            Self::Cluster(call) => call.into_read().map(Read::Cluster).map_err(Write::Cluster),
        }
    }
}

impl Outcome {
    pub fn succeeded(&self) -> bool {
        matches!(self, Self::Azure(Ok(_)) | Self::Cluster(Ok(_)))
    }
}

impl From<Situation> for Input {
    fn from(situation: Situation) -> Self {
        let (profiles, policies) = (situation.profiles.into_iter(), situation.policies.iter());
        let namespace = situation.binding.namespace();
        let references = References::of_namespace(namespace, situation.namespace_labels);
        Self {
            binding: situation.binding.into(),
            profiles: profiles
                .map(|(name, state)| (name, state.current()))
                .collect(),
            policies: policies.map(|p| Arc::new((**p).clone().into())).collect(),
            references: references.into(),
            own_client_ids: situation.own_client_ids,
            quarantine: None,
            holds: Vec::new(),
            is_reconcile_limited: false,
            grace: situation.patience,
        }
    }
}

impl From<Outcome> for reconcile::Outcome {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Azure(result) => Self::Azure(result.map(Into::into)),
            Outcome::Cluster(result) => Self::Cluster(result.map(Into::into)),
        }
    }
}

impl Step {
    fn of(step: reconcile::Step) -> Option<Self> {
        let (action, event) = match step {
            reconcile::Step::Read(read) => (Action::of_read(read)?, None),
            reconcile::Step::Write(write, event) => (Action::of_write(write)?, event),
        };
        let notice = event.map(|event| Notice {
            reason: event.reason,
            message: event.message,
            drifted: event.drift.map(Into::into),
        });
        Some(Self { action, notice })
    }
}

impl Action {
    pub(super) fn of_read(read: Read) -> Option<Self> {
        Some(match read {
            Read::Azure { profile, read } => Self::Azure {
                profile,
                call: azure::Call::of_read(read)?,
            },
            Read::Cluster(read) => Self::Cluster(cluster::Call::of_read(read)?),
        })
    }

    pub(super) fn of_write(write: Write) -> Option<Self> {
        Some(match write {
            Write::Azure { profile, write } => Self::Azure {
                profile,
                call: azure::Call::of_write(write)?,
            },
            Write::Cluster(write) => Self::Cluster(cluster::Call::of_write(write)?),
        })
    }
}
