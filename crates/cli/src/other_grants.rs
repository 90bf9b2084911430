//! The groups, Cosmos DB roles, vault permissions and app roles that identities have.

use std::collections::BTreeSet;

use azbind_core::{
    arm::{PrincipalId, Scope},
    discover::{self, Gap, Reader},
    grants::{Held, Kind, Place},
};

pub(crate) struct OtherGrants {
    /// Every principal's.
    pub in_resources: Vec<Held>,
    /// None while the profile has Graph off.
    in_graph: &'static [Place],
    pub gaps: Vec<Gap>,
}

impl OtherGrants {
    pub async fn search(
        reader: &impl Reader,
        has_graph: bool,
        subscriptions: &BTreeSet<Scope>,
    ) -> Self {
        let mut found = Self {
            in_resources: Vec::new(),
            in_graph: if has_graph {
                &[Place::Group, Place::AppRole]
            } else {
                &[]
            },
            gaps: Vec::new(),
        };
        for kind in [Kind::CosmosRole, Kind::VaultPolicy] {
            let listed = discover::resource_grants(reader, kind, subscriptions).await;
            found.in_resources.extend(listed.items);
            found.gaps.extend(listed.gaps);
        }
        (found.in_resources).retain(|held| held.as_ledger().is_some_and(|held| !held.is_ignored));
        found
    }

    pub async fn of(&mut self, reader: &impl Reader, principal: PrincipalId) -> Vec<Held> {
        let listed = discover::grants_of(reader, principal, self.in_graph).await;
        self.gaps.extend(listed.gaps);
        let own = (self.in_resources.iter()).filter(|held| held.principal() == principal);
        own.cloned().chain(listed.items).collect()
    }
}
