//! What a grant gives access to, where azbind must know more of it than its id.

use std::fmt;

use crate::arm::{AppId, CosmosAccountId, GroupId, PrincipalId, RoleId, VaultId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TargetId {
    Group(GroupId),
    CosmosAccount(CosmosAccountId),
    Vault(VaultId),
    Api(AppId),
    /// Read only to see whether it still exists.
    ServicePrincipal(PrincipalId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Group(GroupType),
    /// With its custom roles, and perhaps the built-in ones.
    CosmosAccount(Vec<DefinedRole>),
    Vault(AccessModel),
    Api(Vec<DefinedRole>),
    ServicePrincipal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupType {
    Security,
    /// It can hold directory roles.
    RoleAssignable,
    Microsoft365,
    Dynamic,
    /// Exchange manages it.
    MailEnabled,
    /// It is synchronised from Active Directory.
    OnPremises,
}

/// Who decides on access to a vault's contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessModel {
    AccessPolicies,
    AzureRbac,
    /// The vault trusts another tenant than azbind's.
    OtherTenant,
}

/// A role that an API or a Cosmos DB account defines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefinedRole {
    pub id: RoleId,
    pub name: String,
    pub is_enabled: bool,
    pub is_for_applications: bool,
}

impl Target {
    pub fn roles(&self) -> &[DefinedRole] {
        match self {
            Self::CosmosAccount(roles) | Self::Api(roles) => roles,
            Self::Group(_) | Self::Vault(_) | Self::ServicePrincipal => &[],
        }
    }

    pub fn role(&self, id: RoleId) -> Option<&DefinedRole> {
        self.roles().iter().find(|role| role.id == id)
    }

    /// Case counts only where it tells two roles apart.
    pub fn role_named(&self, name: &str) -> Option<RoleId> {
        let alike = (self.roles().iter()).filter(|role| role.name.eq_ignore_ascii_case(name));
        let best = alike.min_by_key(|role| (role.name != name, !role.is_for_applications));
        best.map(|role| role.id)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Group(id) => write!(f, "group {id}"),
            Self::CosmosAccount(id) => write!(f, "Cosmos DB account {id}"),
            Self::Vault(id) => write!(f, "vault {id}"),
            Self::Api(id) => write!(f, "API {id}"),
            Self::ServicePrincipal(id) => write!(f, "service principal {id}"),
        }
    }
}
