//! Decides what to do about one binding.
//!
//! ```text
//!              ┌──────────── Knowledge::learn ◀──────────┐
//!              ▼                                         │
//! Situation + Knowledge ──▶ plan ──▶ steps ──▶ the caller performs them
//! ```
//!
//! A *pass* repeats this until a plan has no steps. Reads are steps too, so the caller has no
//! choices: the operator performs every step, and `azbind plan` performs the reads and pretends
//! the writes. The steps of one plan do not depend on each other and may run side by side.
//!
//! Two rules hold throughout. Remembered facts and shared listings can show that all is well, but
//! a write needs a read of that very object in the same pass. And status names whatever is about
//! to be written, before it is written.

mod authorize;
mod converge;
mod credentials;
mod desired;
mod enforce;
mod holding;
mod identity;
mod knowledge;
mod observe;
mod obstacle;
mod output;
mod planner;
mod publish;
mod recover;
mod report;
mod retire;
mod revoke;
mod roles;
mod teardown;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use azbind_api::{
    AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy,
    conditions::{self, kind},
    keys,
};
use jiff::Timestamp;
use kube::ResourceExt;

use self::planner::Planner;
pub use self::{
    desired::output_keys,
    knowledge::{Check, Knowledge},
};
use crate::{
    arm::ClientId,
    azure, cluster,
    profile::{Profile, ProfileError},
};

/// What stays the same during a pass.
#[derive(Clone, Debug)]
pub struct Situation {
    pub binding: WorkloadIdentityBinding,
    /// At least those that the binding's spec, its inventory and its namespace's policies name,
    /// where they exist.
    pub profiles: BTreeMap<String, ProfileState>,
    pub policies: Vec<Arc<WorkloadIdentityPolicy>>,
    pub namespace_labels: BTreeMap<String, String>,
    /// The identities as which azbind itself acts, which no binding may have.
    pub own_client_ids: BTreeSet<ClientId>,
    pub patience: Patience,
}

#[derive(Clone, Debug)]
pub struct ProfileState {
    pub parsed: Result<Profile, ProfileError>,
    /// It has the finalizer, or is being deleted and can no longer get it.
    pub protected: bool,
    pub frozen: bool,
    /// Its last check against Azure succeeded.
    pub synced: bool,
}

impl ProfileState {
    pub fn new(object: &AzureProfile, parsed: Result<Profile, ProfileError>) -> Self {
        let status = object.status.as_ref();
        Self {
            parsed,
            protected: has_finalizer(object) || object.metadata.deletion_timestamp.is_some(),
            frozen: status.is_some_and(|status| status.frozen),
            synced: status.is_some_and(|s| conditions::is_true(&s.conditions, kind::SYNCED)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// How long a missing profile or policy may be on its way before the binding is stalled.
    pub stall: Duration,
    /// How long a grant may violate policy before `Revoke` removes it.
    pub revoke: Duration,
    /// How long a read that contradicts azbind's own write is taken for replication lag.
    pub lag: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            stall: Duration::from_secs(30),
            revoke: Duration::from_secs(300),
            lag: Duration::from_secs(15),
        }
    }
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Plan {
    /// The pass is over when there are none.
    pub steps: Vec<Step>,
    /// When a delay ends, and another pass is due.
    pub wake_at: Option<Timestamp>,
    /// Set when something failed, or is awaited in Azure, which raises no event.
    pub retry: Option<Retry>,
    /// The states whose duration matters, for [`Knowledge::finish`].
    timers: Vec<(String, Timestamp)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// Nothing will change until a person acts.
    pub slowly: bool,
    /// Azure's `Retry-After`.
    pub not_before: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    /// What to tell users once the step has succeeded.
    pub notice: Option<Notice>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Azure { profile: String, call: azure::Call },
    Cluster(cluster::Call),
}

impl Action {
    pub fn is_write(&self) -> bool {
        match self {
            Self::Azure { call, .. } => call.is_write(),
            Self::Cluster(call) => call.is_write(),
        }
    }
}

/// What came of an [`Action`].
#[derive(Clone, Debug)]
pub enum Outcome {
    Azure(Result<azure::Reply, azure::Failure>),
    Cluster(Result<cluster::Reply, cluster::Failure>),
}

impl Outcome {
    pub fn succeeded(&self) -> bool {
        matches!(self, Self::Azure(Ok(_)) | Self::Cluster(Ok(_)))
    }
}

/// The content of an Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub reason: &'static str,
    pub message: String,
    /// The kind of thing that had drifted, where the step is a repair.
    pub drifted: Option<&'static str>,
}

impl Notice {
    fn new(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            drifted: None,
        }
    }

    fn repair(kind: &'static str, found: String) -> Self {
        Self {
            reason: "DriftRepaired",
            message: format!("{found}; repaired"),
            drifted: Some(kind),
        }
    }
}

/// The next steps of a pass.
pub fn plan(situation: &Situation, knowledge: &Knowledge, now: Timestamp) -> Plan {
    let mut planner = Planner::new(situation, knowledge, now);
    if situation.binding.is_deleting() {
        planner.tear_down();
    } else {
        planner.converge();
    }
    planner.finish()
}

fn has_finalizer(object: &impl ResourceExt) -> bool {
    object
        .finalizers()
        .iter()
        .any(|finalizer| finalizer == keys::FINALIZER)
}
