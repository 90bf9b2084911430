//! From Azure's status and error code to a class of failure.

use azbind_core::{
    arm::PrincipalId,
    azure::{Failure, FailureKind},
};
use serde::Deserialize;

use crate::{
    http::{HttpResponse, malformed},
    scrub::scrub,
};

/// Why a request did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{failure}")]
pub(crate) struct ArmError {
    pub failure: Failure,
    /// Azure itself said that the thing, or something above it, does not exist.
    pub not_found: bool,
}

pub(crate) type ArmResult<T> = Result<T, ArmError>;

#[derive(Deserialize)]
struct Envelope {
    error: ErrorBody,
}

/// The body of an error from Resource Manager or Graph.
#[derive(Deserialize)]
pub(super) struct ErrorBody {
    pub code: String,
    pub message: Option<String>,
}

impl ErrorBody {
    pub fn of(response: &HttpResponse) -> Option<Self> {
        let envelope: Envelope = serde_json::from_slice(&response.body).ok()?;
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
                | "PrincipalNotFound"
                | "PreconditionFailed"
                | "ConflictError"
                | "Directory_ConcurrencyViolation",
            ) => NotYet,
            (429, _) => Throttled,
            (_, "RequestDisallowedByAzure") => DisallowedByAzure,
            (401, _) => SignIn,
            (..=399 | 408 | 500.., _) => Unavailable,
            (_, "ScopeLocked") => Locked,
            (_, "RoleAssignmentExists" | "Request_MultipleObjectsWithSameKeyValue") => Duplicate,
            (_, "Request_BadRequest") if self.mentions("already exist") => Duplicate,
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
            (_, "DenyAssignmentAuthorizationFailed") => DenyAssignment,
            // A check of a linked scope reports a deny assignment under its own code.
            (403, _) if self.mentions("because of the deny assignment") => DenyAssignment,
            (403, _) => Forbidden,
            (404, _) => NotYet,
            _ => Rejected,
        }
    }
}

impl ArmError {
    pub fn of(response: &HttpResponse) -> Self {
        Self::with_status(response, response.status)
    }

    /// A long-running operation reports its failure with 200.
    pub fn of_operation(response: &HttpResponse) -> Self {
        Self::with_status(response, 400)
    }

    fn with_status(response: &HttpResponse, status: u16) -> Self {
        use FailureKind::*;
        let body = ErrorBody::of(response);
        let kind = match (&body, status) {
            (Some(body), _) => body.kind(status),
            (None, 429) => Throttled,
            (None, 401) => SignIn,
            // A proxy's 403 or 404 says nothing about Azure.
            (None, _) => Unavailable,
        };
        let detail = match &body {
            None => format!("HTTP {status} without an error from Azure"),
            // Their words hold waits and counts, and tell a person nothing more.
            Some(ErrorBody { code, .. }) if matches!(kind, Throttled | Unavailable) => {
                format!("HTTP {status} ({code})")
            }
            Some(ErrorBody { code, message }) => {
                format!(
                    "{code}: {}",
                    message.as_deref().unwrap_or("no reason given")
                )
            }
        };
        Self {
            not_found: matches!(kind, GroupMissing | ScopeMissing)
                || status == 404 && matches!(kind, NotYet | RoleMissing),
            failure: Failure {
                kind,
                detail: scrub(&detail),
                retry_after: response.retry_after(),
            },
        }
    }

    /// A service that has not heard of a new principal yet refuses it by name.
    pub fn unless_unreplicated(mut self, principal: PrincipalId) -> Self {
        let Failure { kind, detail, .. } = &mut self.failure;
        if *kind == FailureKind::Rejected && detail.contains(&principal.to_string()) {
            *kind = FailureKind::NotYet;
        }
        self
    }

    /// Says what is missing, which depends on what was asked.
    pub fn missing(mut self, kind: FailureKind) -> Failure {
        if self.not_found && self.failure.kind != FailureKind::RoleMissing {
            self.failure.kind = kind;
        }
        self.failure
    }
}

impl From<Failure> for ArmError {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            not_found: false,
        }
    }
}

impl From<ArmError> for Failure {
    fn from(error: ArmError) -> Self {
        error.failure
    }
}

/// Turns "it does not exist" into an answer.
pub(crate) fn if_present<T>(outcome: ArmResult<T>) -> Result<Option<T>, Failure> {
    match outcome {
        Ok(found) => Ok(Some(found)),
        Err(error) if error.not_found => Ok(None),
        Err(error) => Err(error.failure),
    }
}

/// Takes a list whose scope does not exist for an empty one.
pub(crate) fn or_empty<T>(outcome: ArmResult<Vec<T>>) -> Result<Vec<T>, Failure> {
    if_present(outcome).map(Option::unwrap_or_default)
}

/// Fails where a successful response does not hold the resource that was asked for.
pub(crate) fn expected<T>(parsed: Option<T>) -> ArmResult<T> {
    parsed.ok_or_else(|| malformed("it is not what was asked for").into())
}

#[cfg(test)]
mod tests {
    use azbind_core::azure::FailureKind::*;

    use super::*;

    #[test]
    fn only_a_missing_role_is_put_down_to_a_missing_role() {
        let denied = "however, the access is denied because of the deny assignment with name 'x'";
        for (status, code, message, expected) in [
            (403, "AuthorizationFailed", "no authorization", Forbidden),
            (403, "LinkedAuthorizationFailed", "no permission", Forbidden),
            (403, "DenyAssignmentAuthorizationFailed", "", DenyAssignment),
            (403, "LinkedAuthorizationFailed", denied, DenyAssignment),
            (403, "RequestDisallowedByAzure", "region", DisallowedByAzure),
            (401, "RequestDisallowedByAzure", "MFA", DisallowedByAzure),
            (403, "RequestDisallowedByPolicy", "tags", Rejected),
            (409, "ScopeLocked", "", Locked),
        ] {
            let body = ErrorBody {
                code: code.into(),
                message: Some(message.into()),
            };
            assert_eq!(body.kind(status), expected, "{status} {code}");
        }
    }

    #[test]
    fn refusals_that_no_role_lifts_share_a_reason_and_have_their_own_remedy() {
        for kind in [DenyAssignment, DisallowedByAzure] {
            assert_eq!(kind.reason(), "AzureForbidden");
            assert_ne!(kind.remedy(), Forbidden.remedy());
            assert!(kind.is_forbidden() && !kind.is_transient());
        }
    }
}
