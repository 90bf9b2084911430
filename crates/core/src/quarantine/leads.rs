//! Where the access of quarantined bindings may be. Status can be forged, so a lead proves nothing.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join, join_all};

use super::{
    executor::Executor,
    marks::{Holder, Marks},
    remaining::Remaining,
};
use crate::{
    arm::{AssignmentId, IdentityId, Scope},
    azure::Identity,
    discover::{self, Gap},
    grants::{GrantId, GrantKey, LedgerKey, Place, RuleParser},
    inventory::Inventory,
    request::{Desired, Ownership},
};

/// What one identity may hold.
#[derive(Clone, Debug, Default)]
pub(super) struct Lead {
    pub role_assignments: BTreeSet<AssignmentId>,
    /// What status says of its ledger: each key, and whether azbind has seen its grant in Azure.
    pub grants: BTreeMap<LedgerKey, bool>,
    pub places: BTreeSet<Place>,
}

/// `None` has the role assignments whose identity is gone, or out of sight.
pub(super) type Leads = BTreeMap<Option<IdentityId>, Lead>;

impl Lead {
    fn add_role(&mut self, id: AssignmentId) {
        self.places.insert(Place::ArmRole(id.scope.clone()));
        self.role_assignments.insert(id);
    }
}

/// From specs, statuses and holds. This needs no call, so the first removal need not wait for one.
pub(super) fn known(Marks { round, profile }: Marks) -> Leads {
    let mut leads = Leads::new();
    for binding in round.covered() {
        let inventory = Inventory::of(binding);
        let desired = Desired::new(binding, profile, &round.references).ok();
        let desired = desired.filter(|_| binding.spec.profile == profile.name);
        for record in inventory.identities.iter() {
            if record.profile != profile.name || record.principal.is_none() {
                continue;
            }
            let lead = leads.entry(Some(record.id.clone())).or_default();
            for key in record.grant_keys() {
                match (key, record.id_of(key)) {
                    (_, Some(GrantId::ArmRole(id))) => lead.add_role(id),
                    (GrantKey::Ledger(entry), _) => {
                        lead.places.insert(entry.place());
                        lead.grants.insert(entry.clone(), record.is_confirmed(key));
                    }
                    (GrantKey::ArmRole(_), _) => {}
                }
            }
        }
        // A spec may name any existing identity, and so is a lead only to one that azbind creates.
        if let Some(desired) = desired.filter(|it| it.ownership == Ownership::Created) {
            let scopes = desired.role_scopes().cloned().map(Place::ArmRole);
            let lead = leads.entry(Some(desired.identity.clone())).or_default();
            lead.places.extend(scopes);
        }
    }
    for hold in round
        .own_holds()
        .filter(|hold| hold.profile == profile.name)
    {
        let lead = leads.entry(hold.identity.clone()).or_default();
        (hold.role_assignments.iter()).for_each(|id| lead.add_role(id.clone()));
        lead.places.extend(hold.grants.iter().map(LedgerKey::place));
    }
    leads
}

/// The scopes in which azbind may have written for the bindings.
pub(super) fn scopes(Marks { round, profile }: Marks, known: &Leads) -> BTreeSet<Scope> {
    let mut scopes = discover::named_scopes(profile, round.possible_policies());
    let roles = known.values().flat_map(|lead| &lead.role_assignments);
    scopes.extend(roles.filter_map(|id| id.scope.subscription().map(Scope::of_subscription)));
    scopes
}

/// Finds by their marks what the `known` leads have missed.
pub(super) async fn search(
    marks: Marks<'_>,
    azure: &impl Executor,
    scopes: &BTreeSet<Scope>,
    known: &Leads,
) -> Leads {
    let (identities, grants) = join(
        discover::identities(azure, scopes),
        discover::grants(azure, scopes),
    )
    .await;
    report_gaps(azure, identities.gaps);
    report_gaps(azure, grants.gaps);

    let mut leads = Leads::new();
    for held in &grants.items {
        let GrantId::ArmRole(id) = held.id() else {
            continue;
        };
        let is_known = || {
            known
                .values()
                .any(|lead| lead.role_assignments.contains(&id))
        };
        if !marks.claimants(held).is_empty() && !is_known() {
            let mut listed = identities.items.iter();
            let holder = listed.find(|identity| identity.principal_id == held.principal());
            let holder = holder.map(|identity| identity.id.clone());
            leads.entry(holder).or_default().add_role(id);
        }
    }

    // Labels change, and go with their namespace.
    let variables = (marks.round.references).variables(marks.profile, marks.round.namespace());
    let variables = variables.with_any_label("*");
    let mut parser = RuleParser::new(variables.context());
    let mut lent = Vec::new();
    for spec in marks.round.possible_policies() {
        lent.extend(parser.patterns("existingIdentities", &spec.existing_identities));
        lent.extend(parser.patterns("adoptableIdentities", &spec.adoptable_identities));
    }
    let mut unmarked = Vec::new();
    for identity in &identities.items {
        let id = Some(identity.id.clone());
        // Its tags may have been stripped, or never have been azbind's.
        let may_be_theirs = || {
            lent.iter()
                .any(|pattern| pattern.covers(identity.id.scope()))
                || has_derived_name(marks, identity)
        };
        if known.contains_key(&id) || leads.contains_key(&id) {
            continue;
        } else if marks.owner_of(identity).is_some() {
            leads.insert(id, Lead::default());
        } else if may_be_theirs() {
            unmarked.push(trusts_the_quarantined(marks, azure, identity));
        }
    }
    let trusting = join_all(unmarked).await.into_iter().flatten();
    leads.extend(trusting.map(|id| (Some(id), Lead::default())));
    leads
}

pub(super) fn has_derived_name(Marks { round, profile }: Marks, identity: &Identity) -> bool {
    let names = round.quarantine.spec.bindings.iter().map(String::as_str);
    let mut names = names.chain(round.covered().map(|binding| binding.name()));
    names.any(|name| (profile.owner(round.namespace(), name)).named_identity(identity.id.name()))
}

async fn trusts_the_quarantined(
    marks: Marks<'_>,
    azure: &impl Executor,
    identity: &Identity,
) -> Option<IdentityId> {
    let listed = discover::credentials(azure, &identity.id).await;
    let credentials = listed.map_err(|gap| report_gaps(azure, [gap])).ok()?;
    let holder = |credential| marks.holder_of_credential(credential, identity, &BTreeSet::new());
    let mut holders = credentials.iter().map(holder);
    (holders.any(|holder| matches!(holder, Holder::Quarantined(_)))).then(|| identity.id.clone())
}

/// azbind cannot have written where it may not read, so that is no gap in its search.
pub(super) fn report_gaps(azure: &impl Executor, gaps: impl IntoIterator<Item = Gap>) {
    for gap in gaps {
        if !gap.failure.kind.is_forbidden() {
            azure.remains(Remaining::unsearched(&gap.listing, &gap.failure));
        }
    }
}
