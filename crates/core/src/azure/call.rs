use std::{fmt, time::Duration};

use super::{Assignment, Credential, Identity, Tags};
use crate::{
    arm::{AssignmentId, IdentityId, PrincipalId, RoleId, Scope},
    marks::Owner,
};

/// One thing to ask of Azure. Each variant names the [`Reply`] that it gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    /// [`Reply::Location`], or a failure of kind `GroupMissing`.
    GetGroup { group: Scope, freshness: Freshness },
    /// [`Reply::Role`]. Names ignore case and are unique within a tenant.
    FindRole {
        name: String,
        scope: Scope,
        freshness: Freshness,
    },

    /// [`Reply::Identity`]; absent also when its group is.
    GetIdentity(IdentityId),
    /// [`Reply::Identities`] of a group or subscription; none when the group is absent.
    ListIdentities {
        scope: Scope,
        concern: Concern,
        freshness: Freshness,
    },
    /// [`Reply::Created`], or [`Reply::Identity`] if it existed after all.
    CreateIdentity {
        id: IdentityId,
        location: String,
        tags: Tags,
    },
    /// [`Reply::Identity`]. Replaces the whole set, and never creates the identity.
    SetTags { id: IdentityId, tags: Tags },
    /// [`Reply::Done`], also when it was absent.
    DeleteIdentity(IdentityId),

    /// [`Reply::Credentials`]; none when the identity is absent.
    ListCredentials(IdentityId),
    /// [`Reply::Found`]: those that the owner made on any of the identities. One that is absent,
    /// or that azbind may not read, has none.
    FindCredentials {
        among: Vec<IdentityId>,
        owner: Owner,
        freshness: Freshness,
    },
    /// [`Reply::Done`].
    PutCredential {
        identity: IdentityId,
        credential: Credential,
    },
    /// [`Reply::Done`], also when it or its identity was absent.
    DeleteCredential { identity: IdentityId, name: String },

    /// [`Reply::Assignment`]; absent also when its scope is.
    GetAssignment(AssignmentId),
    /// [`Reply::Assignments`] at, above and below the scope; none when the scope is absent.
    ListAssignments {
        scope: Scope,
        concern: Concern,
        freshness: Freshness,
    },
    /// [`Reply::Assignments`] that the owner claims at these scopes, and perhaps around them.
    /// A scope that is absent, or that azbind may not read, has none.
    FindClaims {
        scopes: Vec<Scope>,
        owner: Owner,
        freshness: Freshness,
    },
    /// [`Reply::Done`].
    PutAssignment(Assignment),
    /// [`Reply::Done`], also when it or its scope was absent.
    DeleteAssignment(AssignmentId),
}

/// How old an answer may be. One listing serves every binding that accepts its age.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Freshness(pub Duration);

impl Freshness {
    /// Only an answer that Azure gives after the call was made.
    pub const NOW: Self = Self(Duration::ZERO);
}

/// Which entries of a shared listing the caller wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Concern {
    Everything,
    /// What bears no binding's mark.
    Foreign,
    /// Identities tagged for the owner and assignments that it claims, and both kinds where
    /// they belong to one of the principals.
    Binding {
        owner: Owner,
        principals: Vec<PrincipalId>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Done,
    Location(String),
    Role(Option<RoleId>),
    Identity(Option<Identity>),
    /// Azure answered 201, so the identity has no credentials or roles yet.
    Created(Identity),
    Identities(Vec<Identity>),
    Credentials(Vec<Credential>),
    Found(Vec<(IdentityId, Credential)>),
    Assignment(Option<Assignment>),
    Assignments(Vec<Assignment>),
}

impl Call {
    pub fn is_write(&self) -> bool {
        matches!(
            self,
            Self::CreateIdentity { .. }
                | Self::SetTags { .. }
                | Self::DeleteIdentity(_)
                | Self::PutCredential { .. }
                | Self::DeleteCredential { .. }
                | Self::PutAssignment(_)
                | Self::DeleteAssignment(_)
        )
    }

    /// The built-in role that allows the call.
    pub fn needed_role(&self) -> &'static str {
        match self {
            Self::FindRole { .. }
            | Self::GetAssignment(_)
            | Self::ListAssignments { .. }
            | Self::FindClaims { .. } => "Role Based Access Control Administrator",
            Self::PutAssignment(_) | Self::DeleteAssignment(_) => {
                "Role Based Access Control Administrator, whose condition must list this role"
            }
            _ => "Managed Identity Contributor",
        }
    }

    /// A name from a fixed set, for logs and metrics.
    pub fn operation(&self) -> &'static str {
        match self {
            Self::GetGroup { .. } => "get_group",
            Self::FindRole { .. } => "find_role",
            Self::GetIdentity(_) => "get_identity",
            Self::ListIdentities { .. } => "list_identities",
            Self::CreateIdentity { .. } => "create_identity",
            Self::SetTags { .. } => "set_tags",
            Self::DeleteIdentity(_) => "delete_identity",
            Self::ListCredentials(_) | Self::FindCredentials { .. } => "list_credentials",
            Self::PutCredential { .. } => "put_credential",
            Self::DeleteCredential { .. } => "delete_credential",
            Self::GetAssignment(_) => "get_assignment",
            Self::ListAssignments { .. } | Self::FindClaims { .. } => "list_assignments",
            Self::PutAssignment(_) => "put_assignment",
            Self::DeleteAssignment(_) => "delete_assignment",
        }
    }
}

/// Completes "cannot ...".
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::GetGroup { group, .. } => write!(f, "read resource group {group}"),
            Self::FindRole { name, scope, .. } => write!(f, "look up role {name:?} at {scope}"),
            Self::GetIdentity(id) => write!(f, "read identity {}", id.name()),
            Self::ListIdentities { scope, .. } => write!(f, "list the identities in {scope}"),
            Self::CreateIdentity { id, .. } => write!(f, "create identity {}", id.name()),
            Self::SetTags { id, .. } => write!(f, "tag identity {}", id.name()),
            Self::DeleteIdentity(id) => write!(f, "delete identity {}", id.name()),
            Self::ListCredentials(id) => write!(f, "list the credentials of {}", id.name()),
            Self::FindCredentials { .. } => {
                f.write_str("look for leftover credentials on existing identities")
            }
            Self::PutCredential {
                identity,
                credential,
            } => {
                write!(
                    f,
                    "make identity {} trust {}",
                    identity.name(),
                    credential.subject
                )
            }
            Self::DeleteCredential { identity, name } => {
                write!(f, "delete credential {name} of {}", identity.name())
            }
            Self::GetAssignment(id) => write!(f, "read role assignments at {}", id.scope),
            Self::ListAssignments { scope, .. } => write!(f, "list role assignments at {scope}"),
            Self::FindClaims { .. } => f.write_str("look for leftover role assignments"),
            Self::PutAssignment(assignment) => {
                write!(
                    f,
                    "assign role {} at {}",
                    assignment.role, assignment.id.scope
                )
            }
            Self::DeleteAssignment(id) => {
                write!(f, "delete role assignment {} at {}", id.name, id.scope)
            }
        }
    }
}
