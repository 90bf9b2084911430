//! Being blocked is a value. Every obstacle ends up in a condition, a retry, or both.

use std::time::Duration;

use azbind_api::conditions::reason;

use crate::{
    azure::{self, FailureKind},
    cluster,
    request::SpecError,
};

/// A result, or why there is none yet.
pub(super) type Progress<T = ()> = Result<T, Obstacle>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Obstacle {
    pub severity: Severity,
    pub cause: Cause,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    /// It will pass by itself.
    Passing,
    /// The fix may be on its way in the same apply, so it stalls only after a while.
    Suspect,
    /// A person must act.
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// A step of this plan has yet to be performed.
    Step {
        write: bool,
    },
    AzureFailed {
        write: bool,
        kind: FailureKind,
        retry_after: Option<Duration>,
    },
    ClusterFailed {
        write: bool,
    },
    /// The state of Azure, which must be polled.
    AzureState,
    /// The state of the cluster or the clock, which wakes the binding by itself.
    State,
}

impl Obstacle {
    pub fn new(severity: Severity, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            severity,
            cause: Cause::State,
            reason,
            message: message.into(),
        }
    }

    pub fn passing(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Severity::Passing, reason, message)
    }

    pub fn suspect(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Severity::Suspect, reason, message)
    }

    pub fn stalled(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Severity::Stalled, reason, message)
    }

    pub fn in_azure(self) -> Self {
        Self {
            cause: Cause::AzureState,
            ..self
        }
    }

    pub fn step(write: bool, what: impl std::fmt::Display) -> Self {
        let waiting = Self::passing(reason::PROGRESSING, format!("about to {what}"));
        Self {
            cause: Cause::Step { write },
            ..waiting
        }
    }

    pub fn azure(call: &azure::Call, failure: &azure::Failure) -> Self {
        let azure::Failure {
            kind,
            retry_after,
            ref detail,
        } = *failure;
        let remedy = match kind {
            FailureKind::Forbidden => {
                format!("{}, as in the role {}", kind.remedy(), call.needed_role())
            }
            _ => kind.remedy().into(),
        };
        Self {
            severity: if kind.is_transient() {
                Severity::Passing
            } else {
                Severity::Stalled
            },
            cause: Cause::AzureFailed {
                write: call.is_write(),
                kind,
                retry_after,
            },
            reason: kind.reason(),
            message: format!("cannot {call}: {}; {remedy}", detail.trim_end_matches('.')),
        }
    }

    pub fn cluster(call: &cluster::Call, failure: &cluster::Failure) -> Self {
        let reason = match failure {
            cluster::Failure::Changed => reason::PROGRESSING,
            cluster::Failure::Other(_) => reason::KUBERNETES_ERROR,
        };
        let failed = Self::passing(
            reason,
            format!("cannot {call}: {failure}; azbind will try again"),
        );
        Self {
            cause: Cause::ClusterFailed {
                write: call.is_write(),
            },
            ..failed
        }
    }

    /// The executor answered with the wrong kind of reply.
    pub fn mismatch() -> Self {
        Self::passing(reason::AZURE_UNAVAILABLE, "a reply did not fit its call").in_azure()
    }

    pub fn is_step(&self) -> bool {
        matches!(self.cause, Cause::Step { .. })
    }

    /// Nothing is known to be wrong: azbind just cannot see.
    pub fn is_blindness(&self) -> bool {
        matches!(
            self.cause,
            Cause::Step { write: false }
                | Cause::AzureFailed { write: false, .. }
                | Cause::ClusterFailed { write: false }
        )
    }

    pub fn azure_failure(&self) -> Option<FailureKind> {
        match self.cause {
            Cause::AzureFailed { kind, .. } => Some(kind),
            _ => None,
        }
    }

    /// Azure refused, and would refuse again.
    pub fn is_refusal(&self) -> bool {
        self.azure_failure()
            .is_some_and(|kind| !kind.is_transient())
    }
}

impl From<SpecError> for Obstacle {
    fn from(error: SpecError) -> Self {
        // A variable may be on its way to the profile.
        Self::suspect(reason::INVALID_SPEC, error.to_string())
    }
}

/// Succeeds if all do, and otherwise gives the worst obstacle. Every result is evaluated, so
/// that one blocked item does not keep the others from planning their steps.
pub(super) fn all(results: impl IntoIterator<Item = Progress>) -> Progress {
    let obstacles: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    let rank = |o: &Obstacle| (o.severity, !o.is_blindness(), o.azure_failure().is_some());
    let worst = obstacles
        .into_iter()
        .reduce(|a, b| if rank(&b) > rank(&a) { b } else { a });
    worst.map_or(Ok(()), Err)
}

/// Treats a refusal as success, for work that was only a precaution.
pub(super) fn unless_refused(result: Progress) -> Progress {
    result.or_else(|obstacle| {
        if obstacle.is_refusal() {
            Ok(())
        } else {
            Err(obstacle)
        }
    })
}
