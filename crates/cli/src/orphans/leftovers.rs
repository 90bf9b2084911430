//! Cosmos DB role assignments that azbind made for an identity which has been deleted.
//!
//! The ledger went with the identity, but the name of such an assignment is still azbind's. A vault's
//! entry has no such mark, and groups and app roles go with their principal.

use azbind_core::{
    arm::Scope,
    azure::{Freshness, Identity, Read, Response, TargetId},
    discover::{self, Gap, Reader},
    grants::{Held, Kind, LedgerId, Maker},
};

pub(super) struct Leftover {
    pub id: LedgerId,
    /// Graph says so. Otherwise the identity may be out of sight, or too new for ARM's listing.
    pub is_deleted: bool,
}

pub(super) async fn search(
    reader: &impl Reader,
    subscriptions: &[Scope],
    identities: &[Identity],
    has_graph: bool,
) -> (Vec<Leftover>, Vec<Gap>) {
    let found = discover::resource_grants(reader, Kind::CosmosRole, subscriptions).await;
    let mut leftovers = Vec::new();
    for held in found.items.iter().filter_map(Held::as_ledger) {
        let principal = held.id.principal;
        if held.maker != Maker::Azbind || identities.iter().any(|i| i.principal_id == principal) {
            continue;
        }
        let read = Read::Target {
            id: TargetId::ServicePrincipal(principal),
            freshness: Freshness::NOW,
        };
        let answer = if has_graph {
            reader.read(&read).await.ok()
        } else {
            None
        };
        if !matches!(answer, Some(Response::Target(Some(_)))) {
            leftovers.push(Leftover {
                id: held.id.clone(),
                is_deleted: answer.is_some(),
            });
        }
    }
    (leftovers, found.gaps)
}
