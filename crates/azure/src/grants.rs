//! Reads and writes grants. Each kind has a file in `grants/` with these six methods, and one arm
//! in each `match` here.

mod arm_role;

use azbind_core::{
    arm::PrincipalId,
    azure::{Concern, Failure, Freshness},
    grants::{GrantId, Held, Kind, Place},
    marks::Owner,
};

use self::arm_role::RoleAssignments;
use crate::transport::Api;

#[derive(Default)]
pub(crate) struct Grants {
    pub arm_roles: RoleAssignments,
}

impl Grants {
    pub async fn get(&self, api: Api<'_>, id: &GrantId) -> Result<Option<Held>, Failure> {
        Ok(match id {
            GrantId::ArmRole(id) => self.arm_roles.get(api, id).await?.map(Held::ArmRole),
        })
    }

    pub async fn list(
        &self,
        api: Api<'_>,
        place: &Place,
        concern: &Concern,
        freshness: Freshness,
    ) -> Result<Vec<Held>, Failure> {
        Ok(match place {
            Place::ArmRole(scope) => {
                let listed = self.arm_roles.list(api, scope, concern, freshness).await?;
                listed.into_iter().map(Held::ArmRole).collect()
            }
        })
    }

    pub async fn list_of(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
        place: &Place,
    ) -> Result<Vec<Held>, Failure> {
        Ok(match place {
            Place::ArmRole(scope) => {
                let listed = self.arm_roles.list_of(api, principal, scope).await?;
                listed.into_iter().map(Held::ArmRole).collect()
            }
        })
    }

    pub async fn find_claimed(
        &self,
        api: Api<'_>,
        kind: Kind,
        places: &[Place],
        owner: &Owner,
        freshness: Freshness,
    ) -> Result<Vec<Held>, Failure> {
        Ok(match kind {
            Kind::ArmRole => {
                let scopes: Vec<_> = places
                    .iter()
                    .map(|Place::ArmRole(scope)| scope.clone())
                    .collect();
                let found = self.arm_roles.find_claimed(api, &scopes, owner, freshness);
                found.await?.into_iter().map(Held::ArmRole).collect()
            }
        })
    }

    pub async fn put(&self, api: Api<'_>, held: &Held) -> Result<(), Failure> {
        match held {
            Held::ArmRole(assignment) => self.arm_roles.put(api, assignment).await,
        }
    }

    pub async fn delete(&self, api: Api<'_>, id: &GrantId) -> Result<(), Failure> {
        match id {
            GrantId::ArmRole(id) => self.arm_roles.delete(api, id).await,
        }
    }
}
