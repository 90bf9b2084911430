//! What a search needs from Azure, and how it says where it could not look.

use std::fmt;

use crate::{
    arm::{IdentityId, PrincipalId, Scope},
    azure::{Failure, FailureKind, Read, Response},
    grants::{Held, Kind, Place},
};

/// Reads Azure as one credential. It has no way to write.
pub trait Reader: Sync {
    fn read(&self, read: &Read) -> impl Future<Output = Result<Response, Failure>> + Send;

    /// The principal's grants at, above and below the place.
    fn grants_of(
        &self,
        principal: PrincipalId,
        place: &Place,
    ) -> impl Future<Output = Result<Vec<Held>, Failure>> + Send;

    /// The vaults or the Cosmos DB accounts of a subscription.
    fn places(
        &self,
        kind: Kind,
        subscription: &Scope,
    ) -> impl Future<Output = Result<Vec<Place>, Failure>> + Send;

    /// Those of its own tenant that the credential can see.
    fn subscriptions(&self) -> impl Future<Output = Result<Vec<Scope>, Failure>> + Send;

    fn management_groups(&self) -> impl Future<Output = Result<Vec<Scope>, Failure>> + Send;
}

/// A listing that failed, so that a search may have missed something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot list {listing}: {failure}")]
pub struct Gap {
    pub listing: Listing,
    pub failure: Failure,
}

impl Gap {
    /// Whether the credential lacks a role there, as opposed to anything being wrong.
    pub fn is_forbidden(&self) -> bool {
        self.failure.kind == FailureKind::Forbidden
    }
}

impl From<Gap> for Failure {
    fn from(gap: Gap) -> Self {
        Self {
            detail: gap.to_string(),
            ..gap.failure
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listing {
    Subscriptions,
    ManagementGroups,
    Identities(Scope),
    Credentials(IdentityId),
    Grants(Place),
    Places(Kind, Scope),
}

impl Listing {
    pub(super) fn failed(self, failure: Failure) -> Gap {
        Gap {
            listing: self,
            failure,
        }
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subscriptions => f.write_str("the subscriptions"),
            Self::ManagementGroups => f.write_str("the management groups"),
            Self::Identities(scope) => write!(f, "the identities in {scope}"),
            Self::Credentials(id) => write!(f, "the credentials of {}", id.name()),
            Self::Grants(place) => place.fmt(f),
            Self::Places(kind, scope) => write!(f, "the {}s in {scope}", kind.names().resource),
        }
    }
}
