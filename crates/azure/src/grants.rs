//! Reads and writes grants. Each kind has a file in `grants/`, and one arm in each `match` here.

mod app_role;
mod arm_role;
mod cosmos_role;
mod group;
mod vault_policy;

use azbind_core::{
    arm::PrincipalId,
    azure::{Concern, Failure, FailureKind, Freshness, Response, Target, TargetId},
    grants::{GrantId, Held, LedgerGrant, LedgerId, LedgerKey, Place},
};
use serde::de::IgnoredAny;

use self::{
    app_role::AppRoles, arm_role::RoleAssignments, cosmos_role::CosmosRoles, group::Groups,
    vault_policy::VaultPolicies,
};
pub(crate) use self::{
    cosmos_role::VERSION as COSMOS_VERSION, vault_policy::VERSION as VAULT_VERSION,
};
use crate::transport::{Api, Graph, if_present};

#[derive(Default)]
pub(crate) struct Grants {
    pub arm_roles: RoleAssignments,
    groups: Groups,
    pub cosmos_roles: CosmosRoles,
    vault_policies: VaultPolicies,
    pub app_roles: AppRoles,
}

impl Grants {
    pub async fn get(&self, api: Api<'_>, id: &GrantId) -> Result<Option<Held>, Failure> {
        match id {
            GrantId::ArmRole(id) => Ok(self.arm_roles.get(api, id).await?.map(Held::ArmRole)),
            // None of these can be read by itself.
            GrantId::Ledger(LedgerId { principal, key }) => {
                let listed = self.list_of(api, *principal, &key.place()).await?;
                Ok(listed.into_iter().find(|held| held.id() == *id))
            }
        }
    }

    pub async fn list(
        &self,
        api: Api<'_>,
        place: &Place,
        concern: &Concern,
        freshness: Freshness,
    ) -> Result<Vec<Held>, Failure> {
        let principals = match concern {
            Concern::Binding { principals, .. } => Some(&principals[..]),
            Concern::Everything | Concern::Foreign => None,
        };
        let concerns =
            |held: &LedgerGrant| principals.is_none_or(|of| of.contains(&held.id.principal));
        let mut found = Vec::new();
        match place {
            Place::ArmRole(scope) => {
                let listed = self.arm_roles.list(api, scope, concern, freshness).await?;
                return Ok(listed.into_iter().map(Held::ArmRole).collect());
            }
            Place::CosmosRole(account) => {
                let listed = self.cosmos_roles.list(api, account, freshness).await?;
                found.extend(listed.iter().filter(|held| concerns(held)).cloned());
            }
            Place::VaultPolicy(vault) => {
                let listed = self.vault_policies.list(api, vault, freshness).await?;
                found.extend(listed.iter().filter(|held| concerns(held)).cloned());
            }
            Place::Group => {
                for &principal in principals.unwrap_or_default() {
                    found.extend(self.groups.list(api, principal).await?);
                }
            }
            Place::AppRole => {
                for &principal in principals.unwrap_or_default() {
                    found.extend(self.app_roles.list(api, principal).await?);
                }
            }
        }
        Ok(found.into_iter().map(Held::Ledger).collect())
    }

    /// The principal's grants as they are now.
    pub async fn list_of(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
        place: &Place,
    ) -> Result<Vec<Held>, Failure> {
        let listed = match place {
            Place::ArmRole(scope) => {
                let listed = self.arm_roles.list_of(api, principal, scope).await?;
                return Ok(listed.into_iter().map(Held::ArmRole).collect());
            }
            Place::Group => self.groups.list(api, principal).await?.into(),
            Place::CosmosRole(account) => {
                self.cosmos_roles.list(api, account, Freshness::NOW).await?
            }
            Place::VaultPolicy(vault) => {
                self.vault_policies.list(api, vault, Freshness::NOW).await?
            }
            Place::AppRole => self.app_roles.list(api, principal).await?.into(),
        };
        let own = listed.iter().filter(|held| held.id.principal == principal);
        Ok(own.cloned().map(Held::Ledger).collect())
    }

    pub async fn target(
        &self,
        api: Api<'_>,
        id: &TargetId,
        freshness: Freshness,
    ) -> Result<Option<Target>, Failure> {
        match id {
            TargetId::Group(group) => self.groups.target(api, *group, freshness).await,
            TargetId::CosmosAccount(account) => {
                self.cosmos_roles.target(api, account, freshness).await
            }
            TargetId::Vault(vault) => self.vault_policies.target(api, vault, freshness).await,
            TargetId::Api(app) => self.app_roles.target(api, *app, freshness).await,
            TargetId::ServicePrincipal(id) => {
                let found = Graph::of(api)?
                    .get::<IgnoredAny>(&format!("servicePrincipals/{id}"))
                    .await;
                Ok(if_present(found)?.map(|_| Target::ServicePrincipal))
            }
        }
    }

    pub async fn put(&self, api: Api<'_>, held: &Held) -> Result<Response, Failure> {
        let stored = |held| Response::Grant(Some(held));
        let LedgerId { principal, ref key } = match held {
            Held::ArmRole(assignment) => {
                let result = self.arm_roles.put(api, assignment).await;
                return result.map(Held::ArmRole).map(stored);
            }
            Held::Ledger(held) => held.id.clone(),
        };
        let result = match key {
            LedgerKey::CosmosRole(role) => {
                return self.cosmos_roles.put(api, principal, role).await;
            }
            LedgerKey::VaultPolicy(key) => {
                return self.vault_policies.put(api, principal, key).await;
            }
            LedgerKey::Group(group) => {
                (self.groups.put(api, principal, *group).await).map(|()| Response::Done)
            }
            LedgerKey::AppRole(role) => {
                let result = self.app_roles.put(api, principal, *role).await;
                result.map(Held::Ledger).map(stored)
            }
        };
        match result {
            // Graph has one code for "it is there already" and "that has not replicated yet".
            Err(failure) if failure.kind == FailureKind::Rejected => {
                let kind = match self.get(api, &held.id()).await {
                    Ok(Some(_)) => FailureKind::Duplicate,
                    _ => FailureKind::NotYet,
                };
                Err(Failure { kind, ..failure })
            }
            other => other,
        }
    }

    pub async fn delete(&self, api: Api<'_>, id: &GrantId) -> Result<Response, Failure> {
        let &LedgerId { principal, ref key } = match id {
            GrantId::ArmRole(id) => {
                return self
                    .arm_roles
                    .delete(api, id)
                    .await
                    .map(|()| Response::Done);
            }
            GrantId::Ledger(id) => id,
        };
        let was_there = match key {
            LedgerKey::CosmosRole(role) => {
                let name = role.assignment_name(principal);
                return self
                    .cosmos_roles
                    .delete(api, &role.scope.account, name)
                    .await;
            }
            LedgerKey::VaultPolicy(key) => {
                return self.vault_policies.delete(api, principal, key).await;
            }
            LedgerKey::Group(group) => self.groups.delete(api, principal, *group).await?,
            LedgerKey::AppRole(role) => self.app_roles.delete(api, principal, *role).await?,
        };
        Ok(match was_there {
            true => Response::Done,
            false => Response::Absent { may_lag: true },
        })
    }
}
