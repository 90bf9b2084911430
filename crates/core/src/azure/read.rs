//! What can be read from Azure.

use std::{fmt, time::Duration};

use super::{
    resource::{Credential, Identity},
    target::{Target, TargetId},
};
use crate::{
    arm::{IdentityId, PrincipalId, RoleId, Scope},
    grants::{GrantId, Held, Kind, Place},
    marks::Owner,
};

/// The built-in role that allows every call about identities and their credentials.
pub(super) const IDENTITY_ROLE: &str = "Managed Identity Contributor";

/// A call that changes nothing. Each variant names the [`Response`] that it gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    /// [`Response::Location`], or a failure of kind `GroupMissing`.
    Location { group: Scope, freshness: Freshness },
    /// [`Response::Role`]. Names ignore case and are unique within a tenant.
    Role {
        name: String,
        scope: Scope,
        freshness: Freshness,
    },

    /// [`Response::Target`].
    Target { id: TargetId, freshness: Freshness },

    /// [`Response::Identity`]; absent also when its group is.
    Identity(IdentityId),
    /// [`Response::Identities`] of a group or subscription; none when the group is absent.
    Identities {
        scope: Scope,
        concern: Concern,
        freshness: Freshness,
    },

    /// [`Response::Credentials`]; none when the identity is absent.
    Credentials(IdentityId),
    /// [`Response::OwnedCredentials`]: those that the owner made on any of the identities. One
    /// that is absent, or that azbind may not read, has none.
    OwnedCredentials {
        among: Vec<IdentityId>,
        owner: Owner,
        freshness: Freshness,
    },

    /// [`Response::Grant`]; absent also when the resource that it is on is.
    Grant(GrantId),
    /// [`Response::Grants`] at, above and below the place; none when the place is absent.
    Grants {
        place: Place,
        concern: Concern,
        freshness: Freshness,
    },
    /// [`Response::Grants`]: the role assignments that the owner claims at these scopes, and
    /// perhaps around them. A scope that is absent, or that azbind may not read, has none.
    ClaimedRoles {
        scopes: Vec<Scope>,
        owner: Owner,
        freshness: Freshness,
    },
}

/// How old an answer may be. One listing serves every binding that accepts its age.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Freshness(pub Duration);

impl Freshness {
    /// Only an answer that Azure gives after the call was made.
    pub const NOW: Self = Self(Duration::ZERO);

    /// The same for what a principal holds. The rest of a listing may be shared, since after a
    /// restore every binding asks for it.
    #[doc(hidden)]
    pub const PRINCIPAL_NOW: Self = Self(Duration::from_nanos(1));
}

/// Which entries of a shared listing the caller wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Concern {
    Everything,
    /// What bears no binding's mark.
    Foreign,
    /// Identities tagged for the owner and grants that it claims, and both where they belong to
    /// one of the principals.
    Binding {
        owner: Owner,
        principals: Vec<PrincipalId>,
    },
}

/// Azure's answer to a read or a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    Done,
    Location(String),
    Role(Option<RoleId>),
    Target(Option<Target>),
    Identity(Option<Identity>),
    /// Azure answered 201, so the identity has no credentials or grants yet.
    Created(Identity),
    Identities(Vec<Identity>),
    Credentials(Vec<Credential>),
    OwnedCredentials(Vec<(IdentityId, Credential)>),
    Grant(Option<Held>),
    Grants(Vec<Held>),
    /// Azure has begun a long-running operation. The same write, made again after this long, asks
    /// for its result.
    Accepted(Duration),
    /// Another operation is in the way, or this one is still running. Ask again after this long.
    Queued(Duration),
    /// There was nothing to delete. With `may_lag`, a replica that lacks a recent grant would have
    /// said the same.
    Absent {
        may_lag: bool,
    },
}

impl Read {
    /// Whether both are the same listing, however fresh each has to be.
    pub(crate) fn lists_the_same_as(&self, other: &Self) -> bool {
        use Read::{Grants, Identities};
        match (self, other) {
            (
                Identities { scope, concern, .. },
                Identities {
                    scope: other_scope,
                    concern: other_concern,
                    ..
                },
            ) => (scope, concern) == (other_scope, other_concern),
            (
                Grants { place, concern, .. },
                Grants {
                    place: other_place,
                    concern: other_concern,
                    ..
                },
            ) => (place, concern) == (other_place, other_concern),
            _ => false,
        }
    }

    /// The built-in role that allows the read.
    pub fn needed_role(&self) -> &'static str {
        match self {
            Self::Role { .. } | Self::ClaimedRoles { .. } => Kind::ArmRole.names().reader_role,
            Self::Target { id, .. } => match id {
                // Graph refuses an owner an absent group too, and may refuse it its own.
                TargetId::Group(_) => {
                    "of a group's owner, which `azbind bootstrap --entra-group` gives; check too \
                     that this is the group's object id, and if azbind owns the group already, \
                     give it the Graph permission GroupMember.Read.All"
                }
                TargetId::CosmosAccount(_) => Kind::CosmosRole.names().reader_role,
                TargetId::Vault(_) => Kind::VaultPolicy.names().reader_role,
                TargetId::Api(_) | TargetId::ServicePrincipal(_) => {
                    Kind::AppRole.names().reader_role
                }
            },
            Self::Grant(id) => id.place().kind().names().reader_role,
            Self::Grants { place, .. } => place.kind().names().reader_role,
            Self::Location { .. }
            | Self::Identity(_)
            | Self::Identities { .. }
            | Self::Credentials(_)
            | Self::OwnedCredentials { .. } => IDENTITY_ROLE,
        }
    }

    /// A name from a fixed set, for logs and metrics.
    pub fn operation(&self) -> &'static str {
        match self {
            Self::Location { .. } => "get_group",
            Self::Role { .. } => "find_role",
            Self::Target { id, .. } => match id {
                TargetId::Group(_) => "get_directory_group",
                TargetId::CosmosAccount(_) => "list_cosmos_roles",
                TargetId::Vault(_) => Kind::VaultPolicy.names().get,
                TargetId::Api(_) | TargetId::ServicePrincipal(_) => "get_service_principal",
            },
            Self::Identity(_) => "get_identity",
            Self::Identities { .. } => "list_identities",
            Self::Credentials(_) | Self::OwnedCredentials { .. } => "list_credentials",
            Self::Grant(id) => id.place().kind().names().get,
            Self::Grants { place, .. } => place.kind().names().list,
            Self::ClaimedRoles { .. } => Kind::ArmRole.names().list,
        }
    }
}

/// Completes "cannot ...".
impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Location { group, .. } => write!(f, "read resource group {group}"),
            Self::Role { name, scope, .. } => write!(f, "look up role {name:?} at {scope}"),
            Self::Target { id, .. } => write!(f, "read {id}"),
            Self::Identity(id) => write!(f, "read identity {}", id.name()),
            Self::Identities { scope, .. } => write!(f, "list the identities in {scope}"),
            Self::Credentials(id) => write!(f, "list the credentials of {}", id.name()),
            Self::OwnedCredentials { .. } => {
                f.write_str("look for leftover credentials on existing identities")
            }
            Self::Grant(id) => write!(f, "read {}", id.place()),
            Self::Grants { place, .. } => write!(f, "list {place}"),
            Self::ClaimedRoles { .. } => f.write_str("look for leftover role assignments"),
        }
    }
}
