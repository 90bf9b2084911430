//! The steps of a plan, and what came of them.

use crate::{azure, cluster};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Read(Read),
    /// With what to tell users once it has succeeded.
    Write(Write, Option<Event>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    Azure { profile: String, read: azure::Read },
    Cluster(cluster::Read),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Azure {
        profile: String,
        write: azure::Write,
    },
    Cluster(cluster::Write),
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Azure(Result<azure::Response, azure::Failure>),
    Cluster(Result<cluster::Answer, cluster::Failure>),
}

impl Outcome {
    /// Whether the step did what it was for, so that its Event is due.
    pub fn succeeded(&self) -> bool {
        use azure::Response::{Absent, Queued};
        match self {
            Self::Azure(result) => !matches!(result, Err(_) | Ok(Queued(_) | Absent { .. })),
            Self::Cluster(result) => result.is_ok(),
        }
    }
}

/// The content of a Kubernetes Event on the binding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub reason: &'static str,
    pub message: String,
    /// Set where the step is a repair.
    pub drift: Option<Drift>,
}

/// What somebody had changed behind azbind's back. Its name is a metric's label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Drift {
    Identity,
    Tag,
    Credential,
    Assignment,
    /// The marks of an adoption were stripped.
    Mark,
    /// A ServiceAccount or ConfigMap, or one of its values, was removed.
    Object,
    /// A published value was edited.
    Value,
}

impl Event {
    pub(crate) fn new(reason: &'static str, message: String) -> Self {
        Self {
            reason,
            message,
            drift: None,
        }
    }

    pub(crate) fn repair(drift: Drift, found: String) -> Self {
        Self {
            reason: "DriftRepaired",
            message: format!("{found}; repaired"),
            drift: Some(drift),
        }
    }
}
