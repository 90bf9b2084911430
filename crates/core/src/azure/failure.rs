use std::time::Duration;

use azbind_api::conditions::reason;

/// Why a call did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Failure {
    pub kind: FailureKind,
    /// Azure's code and words. They go into status, so they hold no time, trace id or secret.
    pub detail: String,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn new(kind: FailureKind, detail: impl Into<String>) -> Self {
        Self {
            kind,
            detail: detail.into(),
            retry_after: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FailureKind {
    Throttled,
    /// A time-out, a broken connection, a 5xx or a reply that makes no sense.
    /// A write may have taken effect.
    Unavailable,
    /// Something just written is not visible yet, or another write is in the way.
    NotYet,
    /// The credential is missing, or Entra or ARM refuses it.
    SignIn,
    /// The caller lacks a role.
    Forbidden,
    Locked,
    /// The group or subscription of an identity does not exist.
    GroupMissing,
    /// The scope of an assignment does not exist.
    ScopeMissing,
    RoleMissing,
    /// The same assignment or credential exists under another name.
    Duplicate,
    Quota,
    /// Any other refusal.
    Rejected,
    /// A deny assignment overrides the caller's roles.
    DenyAssignment,
    /// A restriction of Microsoft's own, such as a region that is closed to the subscription.
    DisallowedByAzure,
}

impl FailureKind {
    /// Whether trying again is enough. Otherwise a person must act.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::Throttled
                | Self::Unavailable
                | Self::NotYet
                | Self::ScopeMissing
                | Self::Duplicate
        )
    }

    /// Whether Azure keeps the caller out, for want of a role or in spite of one.
    #[doc(hidden)]
    pub fn is_forbidden(self) -> bool {
        matches!(
            self,
            Self::Forbidden | Self::DenyAssignment | Self::DisallowedByAzure
        )
    }

    /// The reason of a condition that this failure makes false.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Throttled => reason::AZURE_THROTTLED,
            Self::Unavailable => reason::AZURE_UNAVAILABLE,
            Self::NotYet | Self::Duplicate => reason::PROGRESSING,
            Self::SignIn => reason::SIGN_IN_FAILED,
            Self::Forbidden | Self::DenyAssignment | Self::DisallowedByAzure => {
                reason::AZURE_FORBIDDEN
            }
            Self::Locked => reason::AZURE_LOCKED,
            Self::GroupMissing => reason::RESOURCE_GROUP_NOT_FOUND,
            Self::ScopeMissing => reason::SCOPE_NOT_FOUND,
            Self::RoleMissing => reason::ROLE_NOT_FOUND,
            Self::Quota => reason::AZURE_QUOTA_EXCEEDED,
            Self::Rejected => reason::AZURE_REJECTED,
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Throttled | Self::Unavailable | Self::NotYet | Self::Duplicate => {
                "azbind will try again"
            }
            Self::SignIn => "check the credential of the profile or the operator",
            Self::Forbidden => "give azbind's identity the missing right there",
            Self::DenyAssignment => {
                "a deny assignment overrides every role, so have the deployment stack or managed \
                 application that owns it exclude this principal, or use a scope outside it"
            }
            Self::DisallowedByAzure => {
                "Azure itself restricts this and no role lifts that, so meet the condition that it \
                 names, most often by choosing a location that is open to the subscription"
            }
            Self::Locked => "remove the lock",
            Self::GroupMissing => "create the resource group, or correct the profile",
            Self::ScopeMissing => "azbind waits for the scope; check its spelling",
            Self::RoleMissing => "check the role, and that it is assignable at this scope",
            Self::Quota => "free up or raise the quota in Azure",
            Self::Rejected => "correct what Azure names",
        }
    }
}
