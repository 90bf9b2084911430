use azbind_api::WorkloadIdentityBinding;

use super::profile::Profile;
use crate::{
    arm::{IdentityId, RoleRef, Scope},
    azure::Tags,
    grants::{Entry, arm_role::RoleEntry},
    marks::Account,
    request::{Desired, Ownership, References, SpecError},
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
        let desired = Desired::new(
            &binding.clone().into(),
            &profile.current(),
            &References::default(),
        )?;
        let role = |entry: Entry| {
            let RoleEntry {
                role,
                scope,
                condition,
            } = entry.as_role()?.clone();
            let condition = condition.0;
            Some(RoleRequest {
                role,
                scope,
                condition,
            })
        };
        let grants = desired.grants.into_iter();
        Ok(Self {
            identity: desired.identity,
            existing: desired.ownership == Ownership::Borrowed,
            tags: desired.tags,
            accounts: desired.accounts,
            roles: grants
                .filter_map(|grant| grant.parsed.map(role).transpose())
                .collect(),
        })
    }

    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        self.roles.iter().flatten().map(|role| &role.scope)
    }
}
