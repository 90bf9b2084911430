//! From Resource Manager's status and error code to a class of failure.

use azbind_core::azure::{Failure, FailureKind};
use serde::Deserialize;

use crate::{http::Answer, scrub::scrub};

/// Why a request did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{failure}")]
pub(crate) struct Refusal {
    pub failure: Failure,
    /// Azure itself said that the thing, or something above it, does not exist.
    pub absent: bool,
}

pub(crate) type Outcome<T> = Result<T, Refusal>;

#[derive(Deserialize)]
struct Envelope {
    error: Complaint,
}

/// The body of an error from Resource Manager.
#[derive(Deserialize)]
pub(crate) struct Complaint {
    pub code: String,
    pub message: Option<String>,
}

impl Complaint {
    pub fn of(answer: &Answer) -> Option<Self> {
        let envelope: Envelope = serde_json::from_slice(&answer.body).ok()?;
        Some(envelope.error)
    }

    pub fn mentions(&self, text: &str) -> bool {
        let message = self.message.as_deref().unwrap_or_default();
        message.to_lowercase().contains(&text.to_lowercase())
    }

    fn kind(&self, status: u16) -> FailureKind {
        use FailureKind::*;
        match (status, self.code.as_str()) {
            (
                _,
                "ConcurrentFederatedIdentityCredentialsWritesForSingleManagedIdentity"
                | "RetryableErrorDueToAnotherOperation"
                | "AnotherOperationInProgress"
                | "PrincipalNotFound",
            ) => NotYet,
            (429, _) => Throttled,
            (401, _) => SignIn,
            (..=399 | 408 | 500.., _) => Unavailable,
            (_, "ScopeLocked") => Locked,
            (_, "RoleAssignmentExists") => Duplicate,
            (_, "RoleDefinitionDoesNotExist" | "RoleDefinitionNotFound") => RoleMissing,
            (_, "ResourceGroupNotFound" | "SubscriptionNotFound") => GroupMissing,
            (_, "InvalidResourceNamespace" | "InvalidResourceType") => ScopeMissing,
            (_, "RequestDisallowedByPolicy" | "MissingSubscription") => Rejected,
            (_, code) if code.ends_with("LimitExceeded") || code.ends_with("QuotaExceeded") => {
                Quota
            }
            // These two have the code BadRequest, so only the words tell them apart.
            _ if self.mentions("Directory_QuotaExceeded") => Quota,
            _ if self.mentions("subject combination already exists") => Duplicate,
            (403, _) => Forbidden,
            (404, _) => NotYet,
            _ => Rejected,
        }
    }
}

impl Refusal {
    pub fn of(answer: &Answer) -> Self {
        use FailureKind::*;
        let status = answer.status;
        let complaint = Complaint::of(answer);
        let kind = match (&complaint, status) {
            (Some(complaint), _) => complaint.kind(status),
            (None, 429) => Throttled,
            (None, 401) => SignIn,
            // A proxy's 403 or 404 says nothing about Azure.
            (None, _) => Unavailable,
        };
        let detail = match &complaint {
            None => format!("HTTP {status} without an error from Azure"),
            // Their words hold waits and counts, and tell a person nothing more.
            Some(Complaint { code, .. }) if matches!(kind, Throttled | Unavailable) => {
                format!("HTTP {status} ({code})")
            }
            Some(Complaint { code, message }) => {
                format!(
                    "{code}: {}",
                    message.as_deref().unwrap_or("no reason given")
                )
            }
        };
        Self {
            absent: matches!(kind, GroupMissing | ScopeMissing)
                || status == 404 && matches!(kind, NotYet | RoleMissing),
            failure: Failure {
                kind,
                detail: scrub(&detail),
                retry_after: answer.retry_after(),
            },
        }
    }

    /// Says what is missing, which depends on what was asked.
    pub fn missing(mut self, kind: FailureKind) -> Self {
        if self.absent && self.failure.kind != FailureKind::RoleMissing {
            self.failure.kind = kind;
        }
        self
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            absent: false,
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        refusal.failure
    }
}

/// Turns "it does not exist" into an answer.
pub(crate) fn if_present<T>(outcome: Outcome<T>) -> Result<Option<T>, Failure> {
    match outcome {
        Ok(found) => Ok(Some(found)),
        Err(refusal) if refusal.absent => Ok(None),
        Err(refusal) => Err(refusal.failure),
    }
}
