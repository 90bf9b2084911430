use std::fmt;

use crate::{
    arm::{AssignmentId, IdentityId, PrincipalId, RoleId, Scope},
    azure::{
        Concern, Credential, Freshness, Identity, Read, Response, RoleAssignment, ScopedRole, Tags,
        Write,
    },
    grants::{GrantId, Held, Place},
    marks::{Claims, Owner},
};

pub type Grant = ScopedRole;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub id: AssignmentId,
    pub role: RoleId,
    pub principal: PrincipalId,
    pub condition: Option<String>,
    pub claims: Claims,
}

impl Assignment {
    pub fn grant(&self) -> Grant {
        RoleAssignment::from(self.clone()).grant()
    }

    pub(super) fn of(held: Held) -> Option<Self> {
        held.into_assignment().map(Into::into)
    }

    pub(super) fn held(self) -> Held {
        Held::ArmRole(self.into())
    }
}

#[rustfmt::skip]
impl From<Assignment> for RoleAssignment {
    fn from(Assignment { id, role, principal, condition, claims }: Assignment) -> Self {
        Self { id, role, principal, condition, claims, created_at: None }
    }
}

#[rustfmt::skip]
impl From<RoleAssignment> for Assignment {
    fn from(RoleAssignment { id, role, principal, condition, claims, .. }: RoleAssignment) -> Self {
        Self { id, role, principal, condition, claims }
    }
}

/// A read or a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    GetGroup {
        group: Scope,
        freshness: Freshness,
    },
    FindRole {
        name: String,
        scope: Scope,
        freshness: Freshness,
    },

    GetIdentity(IdentityId),
    ListIdentities {
        scope: Scope,
        concern: Concern,
        freshness: Freshness,
    },
    CreateIdentity {
        id: IdentityId,
        location: String,
        tags: Tags,
    },
    SetTags {
        id: IdentityId,
        tags: Tags,
    },
    DeleteIdentity(IdentityId),

    ListCredentials(IdentityId),
    FindCredentials {
        among: Vec<IdentityId>,
        owner: Owner,
        freshness: Freshness,
    },
    PutCredential {
        identity: IdentityId,
        credential: Credential,
    },
    DeleteCredential {
        identity: IdentityId,
        name: String,
    },

    GetAssignment(AssignmentId),
    ListAssignments {
        scope: Scope,
        concern: Concern,
        freshness: Freshness,
    },
    FindClaims {
        scopes: Vec<Scope>,
        owner: Owner,
        freshness: Freshness,
    },
    PutAssignment(Assignment),
    DeleteAssignment(AssignmentId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Done,
    Location(String),
    Role(Option<RoleId>),
    Identity(Option<Identity>),
    Created(Identity),
    Identities(Vec<Identity>),
    Credentials(Vec<Credential>),
    Found(Vec<(IdentityId, Credential)>),
    Assignment(Option<Assignment>),
    Assignments(Vec<Assignment>),
}

impl Call {
    pub fn is_write(&self) -> bool {
        self.clone().into_read().is_err()
    }

    pub fn needed_role(&self) -> &'static str {
        (self.clone().into_read()).map_or_else(|w| w.needed_role(), |r| r.needed_role())
    }

    pub fn operation(&self) -> &'static str {
        (self.clone().into_read()).map_or_else(|w| w.operation(), |r| r.operation())
    }

    /// The read that this is, or else the write.
    #[doc(hidden)]
    #[allow(clippy::result_large_err)]
    #[rustfmt::skip]
    pub fn into_read(self) -> Result<Read, Write> {
        match self {
            Self::GetGroup { group, freshness } => Ok(Read::Location { group, freshness }),
            Self::FindRole { name, scope, freshness } => Ok(Read::Role { name, scope, freshness }),
            Self::GetIdentity(id) => Ok(Read::Identity(id)),
            Self::ListIdentities { scope, concern, freshness } => {
                Ok(Read::Identities { scope, concern, freshness })
            }
            Self::ListCredentials(id) => Ok(Read::Credentials(id)),
            Self::FindCredentials { among, owner, freshness } => {
                Ok(Read::OwnedCredentials { among, owner, freshness })
            }
            Self::GetAssignment(id) => Ok(Read::Grant(GrantId::ArmRole(id))),
            Self::ListAssignments { scope, concern, freshness } => {
                Ok(Read::Grants { place: Place::ArmRole(scope), concern, freshness })
            }
            Self::FindClaims { scopes, owner, freshness } => {
                Ok(Read::ClaimedRoles { scopes, owner, freshness })
            }
            Self::CreateIdentity { id, location, tags } => {
                Err(Write::CreateIdentity { id, location, tags })
            }
            Self::SetTags { id, tags } => Err(Write::SetTags { id, tags }),
            Self::DeleteIdentity(id) => Err(Write::DeleteIdentity(id)),
            Self::PutCredential { identity, credential } => {
                Err(Write::PutCredential { identity, credential })
            }
            Self::DeleteCredential { identity, name } => {
                Err(Write::DeleteCredential { identity, name })
            }
            Self::PutAssignment(assignment) => Err(Write::PutGrant(assignment.held())),
            Self::DeleteAssignment(id) => Err(Write::DeleteGrant(GrantId::ArmRole(id))),
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.clone().into_read() {
            Ok(read) => read.fmt(f),
            Err(write) => write.fmt(f),
        }
    }
}

/// The only grants that a call can express are role assignments.
#[rustfmt::skip]
impl Call {
    pub(super) fn of_read(read: Read) -> Option<Self> {
        Some(match read {
            Read::Location { group, freshness } => Self::GetGroup { group, freshness },
            Read::Role { name, scope, freshness } => Self::FindRole { name, scope, freshness },
            Read::Identity(id) => Self::GetIdentity(id),
            Read::Identities { scope, concern, freshness } => {
                Self::ListIdentities { scope, concern, freshness }
            }
            Read::Credentials(id) => Self::ListCredentials(id),
            Read::OwnedCredentials { among, owner, freshness } => {
                Self::FindCredentials { among, owner, freshness }
            }
            Read::Grant(GrantId::ArmRole(id)) => Self::GetAssignment(id),
            Read::Grants { place: Place::ArmRole(scope), concern, freshness } => {
                Self::ListAssignments { scope, concern, freshness }
            }
            Read::ClaimedRoles { scopes, owner, freshness } => {
                Self::FindClaims { scopes, owner, freshness }
            }
            Read::Target { .. } | Read::Grant(_) | Read::Grants { .. } => return None,
        })
    }

    pub(super) fn of_write(write: Write) -> Option<Self> {
        Some(match write {
            Write::CreateIdentity { id, location, tags } => {
                Self::CreateIdentity { id, location, tags }
            }
            Write::SetTags { id, tags } => Self::SetTags { id, tags },
            Write::DeleteIdentity(id) => Self::DeleteIdentity(id),
            Write::PutCredential { identity, credential } => {
                Self::PutCredential { identity, credential }
            }
            Write::DeleteCredential { identity, name } => Self::DeleteCredential { identity, name },
            Write::PutGrant(held) => Self::PutAssignment(Assignment::of(held)?),
            Write::DeleteGrant(GrantId::ArmRole(id)) => Self::DeleteAssignment(id),
            Write::DeleteGrant(_) | Write::DeleteAdoptedCosmosRole { .. } => return None,
        })
    }
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        match reply {
            Reply::Done => Self::Done,
            Reply::Location(location) => Self::Location(location),
            Reply::Role(role) => Self::Role(role),
            Reply::Identity(identity) => Self::Identity(identity),
            Reply::Created(identity) => Self::Created(identity),
            Reply::Identities(listed) => Self::Identities(listed),
            Reply::Credentials(listed) => Self::Credentials(listed),
            Reply::Found(found) => Self::OwnedCredentials(found),
            Reply::Assignment(found) => Self::Grant(found.map(Assignment::held)),
            Reply::Assignments(listed) => {
                Self::Grants(listed.into_iter().map(Assignment::held).collect())
            }
        }
    }
}

impl From<Response> for Reply {
    fn from(response: Response) -> Self {
        match response {
            Response::Done
            | Response::Target(_)
            | Response::Accepted(_)
            | Response::Queued(_)
            | Response::Absent { .. } => Self::Done,
            Response::Location(location) => Self::Location(location),
            Response::Role(role) => Self::Role(role),
            Response::Identity(identity) => Self::Identity(identity),
            Response::Created(identity) => Self::Created(identity),
            Response::Identities(listed) => Self::Identities(listed),
            Response::Credentials(listed) => Self::Credentials(listed),
            Response::OwnedCredentials(found) => Self::Found(found),
            Response::Grant(found) => Self::Assignment(found.and_then(Assignment::of)),
            Response::Grants(listed) => {
                Self::Assignments(listed.into_iter().filter_map(Assignment::of).collect())
            }
        }
    }
}
