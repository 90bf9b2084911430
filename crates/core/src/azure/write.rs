//! What can be changed in Azure.

use std::fmt;

use uuid::Uuid;

use super::{
    read::IDENTITY_ROLE,
    resource::{Credential, Tags},
};
use crate::{
    arm::{IdentityId, PrincipalId, RoleId},
    grants::{GrantId, GrantKey, Held, Kind, LedgerGrant, LedgerKey, Maker, cosmos_role::DataRole},
};

/// A call that changes something. It gets `Response::Done` unless it says otherwise, and
/// deleting what is absent succeeds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// `Response::Created`, or `Response::Identity` if it existed after all.
    CreateIdentity {
        id: IdentityId,
        location: String,
        tags: Tags,
    },
    /// `Response::Identity`. Replaces the whole set, and never creates the identity.
    SetTags {
        id: IdentityId,
        tags: Tags,
    },
    DeleteIdentity(IdentityId),

    PutCredential {
        identity: IdentityId,
        credential: Credential,
    },
    DeleteCredential {
        identity: IdentityId,
        name: String,
    },

    /// `Response::Grant` where Azure says when it was created. This and those below may also get
    /// `Response::Accepted` or `Response::Queued`.
    PutGrant(Held),
    /// For a grant of the ledger, `Response::Absent` if there is none.
    DeleteGrant(GrantId),
    /// Such an assignment cannot be renamed or marked, so it keeps the name that it was given.
    DeleteAdoptedCosmosRole {
        principal: PrincipalId,
        role: DataRole<RoleId>,
        name: Uuid,
    },
}

impl Write {
    /// The built-in role that allows the write.
    pub fn needed_role(&self) -> &'static str {
        match self {
            Self::PutGrant(held) => held.id().place().kind().names().writer_role,
            Self::DeleteGrant(id) => id.place().kind().names().writer_role,
            Self::DeleteAdoptedCosmosRole { .. } => Kind::CosmosRole.names().writer_role,
            Self::CreateIdentity { .. }
            | Self::SetTags { .. }
            | Self::DeleteIdentity(_)
            | Self::PutCredential { .. }
            | Self::DeleteCredential { .. } => IDENTITY_ROLE,
        }
    }

    /// A name from a fixed set, for logs and metrics.
    pub fn operation(&self) -> &'static str {
        match self {
            Self::CreateIdentity { .. } => "create_identity",
            Self::SetTags { .. } => "set_tags",
            Self::DeleteIdentity(_) => "delete_identity",
            Self::PutCredential { .. } => "put_credential",
            Self::DeleteCredential { .. } => "delete_credential",
            Self::PutGrant(held) => held.id().place().kind().names().put,
            Self::DeleteGrant(id) => id.place().kind().names().delete,
            Self::DeleteAdoptedCosmosRole { .. } => Kind::CosmosRole.names().delete,
        }
    }

    pub fn is_deletion(&self) -> bool {
        matches!(
            self,
            Self::DeleteIdentity(_) | Self::DeleteCredential { .. }
        ) || self.deleted_grant().is_some()
    }

    pub fn deleted_grant(&self) -> Option<GrantId> {
        match self {
            Self::DeleteGrant(id) => Some(id.clone()),
            Self::DeleteAdoptedCosmosRole {
                principal, role, ..
            } => Some(GrantKey::Ledger(LedgerKey::CosmosRole(role.clone())).id(*principal)),
            _ => None,
        }
    }

    /// The write that deletes the grant, if it is one that only its own name leads to.
    pub fn delete_adopted(held: &Held) -> Option<Self> {
        let LedgerGrant { id, maker, .. } = held.as_ledger()?;
        let (LedgerKey::CosmosRole(role), &Maker::SomebodyElse(name)) = (&id.key, maker) else {
            return None;
        };
        Some(Self::DeleteAdoptedCosmosRole {
            principal: id.principal,
            role: role.clone(),
            name,
        })
    }
}

/// Completes "cannot ...".
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreateIdentity { id, .. } => write!(f, "create identity {}", id.name()),
            Self::SetTags { id, .. } => write!(f, "tag identity {}", id.name()),
            Self::DeleteIdentity(id) => write!(f, "delete identity {}", id.name()),
            Self::PutCredential {
                identity,
                credential: Credential { subject, .. },
            } => write!(f, "make identity {} trust {subject}", identity.name()),
            Self::DeleteCredential { identity, name } => {
                write!(f, "delete credential {name} of {}", identity.name())
            }
            Self::PutGrant(held) => write!(f, "assign {}", held.key().label()),
            Self::DeleteGrant(id) => write!(f, "delete {}", id.describe()),
            Self::DeleteAdoptedCosmosRole { role, name, .. } => {
                write!(
                    f,
                    "delete Cosmos DB role assignment {name} at {}",
                    role.scope
                )
            }
        }
    }
}
