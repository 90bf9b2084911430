//! Why a stage has no result yet. It is a value, which ends up in a condition, a retry, or both.

use std::{fmt, time::Duration};

use crate::{
    azure::{self, FailureKind},
    cluster,
    request::SpecError,
};

/// A result, or why there is none yet.
pub(crate) type Progress<T = ()> = Result<T, Blocked>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Blocked {
    pub state: State,
    pub severity: Severity,
    pub reason: Reason,
    pub cause: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// A step of this plan has yet to be performed.
    Planned(Access),
    /// Nothing failed, but something is not as it must be.
    Waiting(Source),
    /// A call was made and failed.
    Failed {
        access: Access,
        /// `None` for a call to Kubernetes.
        azure: Option<FailureKind>,
        retry_after: Option<Duration>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// What a binding waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// The cluster or the clock, which trigger a pass by themselves.
    Watched,
    /// Azure, which has to be asked again.
    Polled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Severity {
    /// It will pass by itself.
    Transient,
    /// The fix may be on its way in the same apply, so it stalls only after a grace period.
    StalledAfterGrace,
    /// A person must act.
    Stalled,
}

/// The `reason` of a binding's condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[cfg_attr(test, derive(strum::VariantNames))]
pub(crate) enum Reason {
    Progressing,
    Propagating,
    Suspended,
    Deleting,
    HandingOver,

    ProfileNotFound,
    ProfileInvalid,
    IssuerUnknown,
    InvalidSpec,
    PolicyDenied,
    TemplateNotFound,
    TemplateInvalid,
    Quarantined,

    IdentityNotFound,
    IdentityConflict,
    AdoptionContested,
    ReplacementLimit,
    TagConflict,
    CredentialLimit,
    CredentialConflict,
    RoleNotFound,
    RoleConflict,
    GrantUnsupported,
    LedgerFull,

    ServiceAccountNotFound,
    ServiceAccountConflict,
    ConfigMapConflict,
    KubernetesError,

    /// Each kind of failure has a reason of its own.
    Azure(FailureKind),
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Azure(kind) => kind.reason(),
            other => other.into(),
        }
    }
}

impl Blocked {
    fn waiting(severity: Severity, reason: Reason, cause: impl Into<String>) -> Self {
        Self {
            state: State::Waiting(Source::Watched),
            severity,
            reason,
            cause: cause.into(),
            remedy: None,
        }
    }

    pub fn transient(reason: Reason, cause: impl Into<String>) -> Self {
        Self::waiting(Severity::Transient, reason, cause)
    }

    pub fn stalled_after_grace(reason: Reason, cause: impl Into<String>) -> Self {
        Self::waiting(Severity::StalledAfterGrace, reason, cause)
    }

    pub fn stalled(reason: Reason, cause: impl Into<String>) -> Self {
        Self::waiting(Severity::Stalled, reason, cause)
    }

    /// Adds to what the reader can do, or can expect.
    pub fn remedy(mut self, remedy: impl fmt::Display) -> Self {
        self.remedy = Some(match self.remedy {
            Some(earlier) => format!("{earlier}; {remedy}"),
            None => remedy.to_string(),
        });
        self
    }

    /// Marks a wait for something in Azure, which raises no event when it changes.
    pub fn polled(self) -> Self {
        Self {
            state: State::Waiting(Source::Polled),
            ..self
        }
    }

    /// `call` completes "about to ...".
    pub fn planned(access: Access, call: impl fmt::Display) -> Self {
        Self {
            state: State::Planned(access),
            ..Self::transient(Reason::Progressing, format!("about to {call}"))
        }
    }

    /// `call` completes "cannot ...", and `needed_role` is the built-in role that allows it.
    pub fn azure_failed(
        access: Access,
        call: impl fmt::Display,
        needed_role: &str,
        failure: &azure::Failure,
    ) -> Self {
        let kind = failure.kind;
        Self {
            state: State::Failed {
                access,
                azure: Some(kind),
                retry_after: failure.retry_after,
            },
            severity: if kind.is_transient() {
                Severity::Transient
            } else {
                Severity::Stalled
            },
            reason: Reason::Azure(kind),
            cause: format!("cannot {call}: {}", failure.detail.trim_end_matches('.')),
            remedy: Some(match kind {
                FailureKind::Forbidden => {
                    format!("{}, as in the role {needed_role}", kind.remedy())
                }
                _ => kind.remedy().into(),
            }),
        }
    }

    pub fn cluster_failed(
        access: Access,
        call: impl fmt::Display,
        failure: &cluster::Failure,
    ) -> Self {
        let reason = match failure {
            cluster::Failure::Changed => Reason::Progressing,
            cluster::Failure::Other(_) => Reason::KubernetesError,
        };
        Self {
            state: State::Failed {
                access,
                azure: None,
                retry_after: None,
            },
            ..Self::transient(reason, format!("cannot {call}: {failure}"))
                .remedy("azbind will try again")
        }
    }

    /// An entry names something that does not exist. It may be on its way from another tool.
    pub fn target_missing(id: &azure::TargetId) -> Self {
        let reason = Reason::Azure(FailureKind::ScopeMissing);
        let check = match id {
            azure::TargetId::Group(_) => "that this is its object id",
            azure::TargetId::Api(_) => {
                "that this is its application id, and that it has a service principal in this tenant"
            }
            _ => "its spelling",
        };
        Self::transient(reason, format!("{id} does not exist"))
            .remedy(format!("azbind waits for it; check {check}"))
            .polled()
    }

    /// Whoever performed a step gave the wrong kind of response.
    pub fn unexpected_response() -> Self {
        let reason = Reason::Azure(FailureKind::Unavailable);
        Self::transient(reason, "a reply did not fit its call").polled()
    }

    pub fn is_planned(&self) -> bool {
        matches!(self.state, State::Planned(_))
    }

    /// Whether the work is going its normal way, and only needs time.
    pub fn is_progressing(&self) -> bool {
        self.reason.as_str() == Reason::Progressing.as_str()
    }

    /// Whether all that is missing is a read. Nothing is then known to be wrong.
    pub fn is_unobserved(&self) -> bool {
        matches!(
            self.state,
            State::Planned(Access::Read)
                | State::Failed {
                    access: Access::Read,
                    ..
                }
        )
    }

    pub fn azure_failure(&self) -> Option<FailureKind> {
        match self.state {
            State::Failed { azure, .. } => azure,
            State::Planned(_) | State::Waiting(_) => None,
        }
    }

    /// Whether Azure refused, and would refuse again.
    pub fn is_refusal(&self) -> bool {
        self.azure_failure()
            .is_some_and(|kind| !kind.is_transient())
    }

    /// The one to report: the more severe, then a known fault, then a failed call, then the first.
    pub fn worse(self, other: Self) -> Self {
        let rank = |b: &Self| (b.severity, !b.is_unobserved(), b.azure_failure().is_some());
        if rank(&other) > rank(&self) {
            other
        } else {
            self
        }
    }
}

/// The message of a condition.
impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        match &self.remedy {
            Some(sentence) if sentence.starts_with(char::is_uppercase) => write!(f, ". {sentence}"),
            Some(clause) => write!(f, "; {clause}"),
            None => Ok(()),
        }
    }
}

impl From<SpecError> for Blocked {
    fn from(error: SpecError) -> Self {
        // A variable may be on its way to the profile.
        Self::stalled_after_grace(Reason::InvalidSpec, error.to_string())
    }
}

/// Succeeds if all do, and otherwise gives the worst. Every result is evaluated, so that one
/// blocked item does not keep the others from planning their steps.
pub(crate) fn all(results: impl IntoIterator<Item = Progress>) -> Progress {
    let blocked = results.into_iter().filter_map(Result::err);
    blocked.reduce(Blocked::worse).map_or(Ok(()), Err)
}

pub(crate) trait ProgressExt {
    /// Treats a refusal by Azure as success, for work that was only a precaution.
    fn ignore_refusal(self) -> Self;

    /// Waits for a planned step, but goes on without one that failed.
    fn ignore_failure(self) -> Self;
}

impl ProgressExt for Progress {
    fn ignore_refusal(self) -> Self {
        match self {
            Err(blocked) if blocked.is_refusal() => Ok(()),
            other => other,
        }
    }

    fn ignore_failure(self) -> Self {
        match self {
            Err(blocked) if !blocked.is_planned() => Ok(()),
            other => other,
        }
    }
}
