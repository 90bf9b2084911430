//! The groups, Cosmos DB roles, vault permissions and app roles that existing identities have.

use std::collections::BTreeSet;

use azbind_core::{
    arm::{PrincipalId, Scope},
    azure_profile::Profile,
    discover::{self, Gap, Reader},
    grants::{Held, Kind, Place},
};

pub(super) struct OtherGrants {
    /// Every principal's.
    in_resources: Vec<Held>,
    /// None while the profile has Graph off.
    in_graph: &'static [Place],
    gaps: Vec<Gap>,
}

impl OtherGrants {
    pub async fn search(
        reader: &impl Reader,
        profile: &Profile,
        subscriptions: &BTreeSet<Scope>,
    ) -> Self {
        let mut found = Self {
            in_resources: Vec::new(),
            in_graph: if profile.graph.is_some() {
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
        found
    }

    pub async fn of(&mut self, reader: &impl Reader, principal: PrincipalId) -> Vec<Held> {
        let listed = discover::grants_of(reader, principal, self.in_graph).await;
        self.gaps.extend(listed.gaps);
        let own = (self.in_resources.iter()).filter(|held| held.principal() == principal);
        let mut grants = Vec::from_iter(own.cloned().chain(listed.items));
        grants.retain(|held| held.as_ledger().is_some_and(|held| !held.is_ignored));
        grants
    }

    pub fn warnings(&self) -> Vec<String> {
        let gaps = BTreeSet::from_iter(self.gaps.iter().map(|gap| gap.listing.to_string()));
        let describe = |listing| format!("cannot list {listing}, so the identities may have more");
        gaps.iter().map(describe).collect()
    }
}
