//! The Azure resources that azbind manages.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::{
    arm::{AssignmentId, ClientId, IdentityId, PrincipalId, RoleId, Scope, TenantId},
    marks::Claims,
};

pub type Tags = BTreeMap<String, String>;

/// A user-assigned managed identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub id: IdentityId,
    pub client_id: ClientId,
    pub principal_id: PrincipalId,
    pub tenant_id: TenantId,
    pub tags: Tags,
}

/// A federated identity credential.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credential {
    pub name: String,
    pub issuer: String,
    /// Empty for a flexible credential, which matches by an expression.
    pub subject: String,
    pub audiences: Vec<String>,
}

impl Credential {
    /// Who may sign in by it, for a message.
    pub(crate) fn trusted(&self) -> String {
        let subject = match &*self.subject {
            "" => "whoever matches an expression",
            subject => subject,
        };
        format!("{subject} of {}", self.issuer)
    }
}

/// A role at a scope. Azure allows a principal one assignment of each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScopedRole {
    pub role: RoleId,
    pub scope: Scope,
}

/// A role assignment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoleAssignment {
    pub id: AssignmentId,
    pub role: RoleId,
    pub principal: PrincipalId,
    /// `None` where Azure gives null or an empty string.
    pub condition: Option<String>,
    /// Stored as the description.
    pub claims: Claims,
    /// To the second. `None` for one that Azure has not stored yet.
    pub created_at: Option<Timestamp>,
}

impl RoleAssignment {
    pub fn grant(&self) -> ScopedRole {
        ScopedRole {
            role: self.role,
            scope: self.id.scope.clone(),
        }
    }
}
