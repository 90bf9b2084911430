use azbind_api::WorkloadIdentityBinding;

use crate::{
    arm::{IdentityId, RoleRef, Scope},
    azure::Tags,
    grants::Entry,
    marks::Account,
    profile::Profile,
    request::{Desired, Ownership, SpecError},
};

#[derive(Clone, Debug)]
pub struct Request {
    pub identity: IdentityId,
    pub existing: bool,
    pub tags: Tags,
    pub accounts: Vec<Account>,
    pub roles: Vec<Result<RoleRequest, SpecError>>,
}

#[derive(Clone, Debug)]
pub struct RoleRequest {
    pub role: RoleRef,
    pub scope: Scope,
    pub condition: Option<String>,
}

impl Request {
    pub fn new(binding: &WorkloadIdentityBinding, profile: &Profile) -> Result<Self, SpecError> {
        let desired = Desired::new(binding, profile)?;
        let role = |Entry::ArmRole(entry)| RoleRequest {
            role: entry.role,
            scope: entry.scope,
            condition: entry.condition.0,
        };
        let grants = desired.grants.into_iter();
        Ok(Self {
            identity: desired.identity,
            existing: desired.ownership == Ownership::Borrowed,
            tags: desired.tags,
            accounts: desired.accounts,
            roles: grants.map(|grant| grant.parsed.map(role)).collect(),
        })
    }

    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.roles.iter().flatten().map(|role| &role.scope)
    }
}
