//! The judges of the grants that the ledger keeps, and of the ledger itself.

use azbind_api::v1alpha1::DeletionPolicy;
use azbind_core::{
    azure::{Tags, Write},
    grants::{GrantId, Held, LedgerGrant, LedgerKey},
};
use jiff::Timestamp;

use crate::{
    access::{Access, Holding, Service, holding, key_of},
    adoption,
    cluster::Binding,
    leaks::{accounts_for, circumstances, is_held_back},
    marks::{has_lost_every_mark, issuer_mark},
    model::Model,
    pass::Pass,
    spec::{BindingKey, ClusterId, legacy_identity},
    table::{Actor, is_outside},
    verdict::{Verdict, ensure},
};

const CLUSTERS: [ClusterId; 2] = [ClusterId::Blue, ClusterId::Green];

/// Whether the tags record that the cluster needs the access.
pub fn has_entry(tags: &Tags, access: Access, cluster_id: ClusterId) -> bool {
    let (tag, item) = access.entry();
    let mut parts = tags
        .get(&tag)
        .into_iter()
        .flat_map(|value| value.split(';'));
    parts.any(|part| {
        let (items, issuers) = part.split_once('@').unwrap();
        items.split(',').any(|found| found == item) && issuers.contains(issuer_mark(cluster_id))
    })
}

/// The clusters that the living identity's ledger names.
fn claimants(model: &Model, (principal, access): Holding) -> Vec<ClusterId> {
    let identity = model
        .azure
        .identities
        .get(&model.azure.principals[&principal]);
    let tags = identity
        .filter(|found| found.principal_id == principal)
        .map(|found| &found.tags);
    let has_it =
        |&cluster_id: &ClusterId| tags.is_some_and(|tags| has_entry(tags, access, cluster_id));
    CLUSTERS.into_iter().filter(has_it).collect()
}

/// For each status that has the grant, whether it has seen it in Azure.
fn hints(model: &Model, (principal, access): Holding) -> Vec<bool> {
    let principal = principal.to_string();
    let records = model
        .bindings()
        .flat_map(|(_, binding)| binding.object.inventory());
    let own = records.filter(|record| {
        record.principal_id.as_ref() == Some(&principal)
            || record.former_principal_ids.contains(&principal)
    });
    let entries = own.flat_map(|record| &record.ledger);
    entries
        .filter(|e| e.entry == access.text())
        .map(|e| e.confirmed)
        .collect()
}

pub fn note_external(model: &mut Model, write: &Write) {
    match write {
        Write::PutGrant(Held::Ledger(new)) => {
            let holding = holding(&new.id);
            if !claimants(model, holding).is_empty() || hints(model, holding).contains(&true) {
                model.contested.insert(key_of(holding, false));
            }
        }
        _ => note_unrecorded(model),
    }
}

/// Call it when somebody has destroyed a ledger or a status.
pub fn note_unrecorded(model: &mut Model) {
    let mut unrecorded = Vec::new();
    for (key, &holding) in model.azure.services.grants.all() {
        let hints = hints(model, holding);
        let is_known = match model.azure.was_alive(holding.0, Timestamp::MAX) {
            true => !claimants(model, holding).is_empty() || hints.contains(&true),
            false => !hints.is_empty(),
        };
        unrecorded.extend((!is_known).then(|| key.clone()));
    }
    model.unrecorded.extend(unrecorded);
}

pub fn judge_write(model: &mut Model, pass: &Pass, write: &Write) -> Verdict {
    match write {
        Write::SetTags { id, tags } | Write::CreateIdentity { id, tags, .. } => {
            judge_tags(model, pass, &id.to_string(), tags)
        }
        Write::PutGrant(Held::Ledger(new)) => judge_grant(model, pass, holding(&new.id)),
        Write::DeleteGrant(GrantId::Ledger(id)) => judge_removal(model, pass, holding(id), false),
        Write::DeleteAdoptedCosmosRole {
            principal, role, ..
        } => {
            let access = Access::of(&LedgerKey::CosmosRole(role.clone()));
            judge_removal(model, pass, (*principal, access), true)
        }
        Write::DeleteIdentity(id) => {
            // Its ledger goes with it, and may have an entry that the read did not show.
            let principal = model
                .azure
                .identities
                .get(&id.to_string())
                .map(|found| found.principal_id);
            if is_raced(model, pass, &id.to_string()) {
                model.raced_ledgers.extend(principal);
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Whether somebody outside the cluster has written the identity since the moment that the pass saw.
pub fn is_raced(model: &Model, pass: &Pass, id: &str) -> bool {
    outside_writers(model, pass, id).next().is_some()
}

fn outside_writers<'a>(
    model: &'a Model,
    pass: &'a Pass,
    id: &'a str,
) -> impl Iterator<Item = Actor> {
    let since = pass.read.get(id).into_iter();
    let writers = since.flat_map(move |&since| model.azure.identities.writers_since(id, since));
    writers.filter(|&writer| is_outside(writer, pass.owner.0))
}

fn judge_tags(model: &mut Model, pass: &Pass, id: &str, after: &Tags) -> Verdict {
    let Some(identity) = model.azure.identities.get(id).cloned() else {
        return Ok(());
    };
    let (principal, own) = (identity.principal_id, pass.owner.0);
    if outside_writers(model, pass, id).any(|writer| writer.is_some()) {
        model.raced_ledgers.insert(principal);
    }
    for access in Access::ALL {
        let key = key_of((principal, access), false);
        let grants = &model.azure.services.grants;
        let changes =
            |cluster_id| [&identity.tags, after].map(|tags| has_entry(tags, access, cluster_id));
        let is_shared = CLUSTERS
            .iter()
            .any(|&other| other != own && changes(other)[1]);
        if changes(own) == [false, true] {
            let id = GrantId::Ledger(LedgerGrant::new(principal, access.key().clone()).id);
            let seen_at = pass.read.get(&id.to_string()).copied().or(pass.created_at);
            if seen_at.is_some_and(|at| grants.writers_since(&key, at).any(|by| by.is_none())) {
                model.contested.insert(key.clone());
            }
        }
        if is_raced(model, pass, id) {
            continue;
        }
        for other in CLUSTERS.into_iter().filter(|&other| other != own) {
            let [before, after] = changes(other);
            ensure!(
                before == after,
                "another cluster's entry for {access:?} is changed"
            );
        }
        match changes(own) {
            [false, true] => {
                ensure!(
                    pass.may_grant(id) && pass.spec.access.contains(&access),
                    "{access:?} is recorded without a reason"
                );
            }
            [true, false] => {
                ensure!(
                    is_shared
                        || adoption::is_handing_back(pass, id)
                        || [&key, &key_of((principal, access), true)]
                            .iter()
                            .all(|key| grants.creator(key).is_none())
                        || is_late(model, pass, &key)
                        || model.unrecorded.contains(&key),
                    "the entry for {access:?} goes before the grant"
                );
            }
            _ => {}
        }
    }
    Ok(())
}

/// The other cluster has made the grant, and its own entry for it was lost in a race.
fn is_late(model: &Model, pass: &Pass, key: &str) -> bool {
    let grants = &model.azure.services.grants;
    is_outside(grants.creator(key), pass.owner.0)
        && grants
            .get(key)
            .is_some_and(|(principal, _)| model.raced_ledgers.contains(principal))
}

fn judge_grant(model: &mut Model, pass: &Pass, holding @ (principal, access): Holding) -> Verdict {
    let identity = &model.azure.principals[&principal];
    ensure!(
        pass.may_grant(identity) && pass.spec.access.contains(&access) && !pass.spec.is_invalid(),
        "{access:?} is granted without a reason"
    );
    if claimants(model, holding).contains(&pass.owner.0) {
        return Ok(());
    }
    ensure!(
        is_raced(model, pass, identity),
        "{access:?} is granted before it is recorded"
    );
    if model.azure.was_alive(principal, Timestamp::MAX) {
        model.unrecorded.insert(key_of(holding, false));
    }
    Ok(())
}

fn judge_removal(
    model: &mut Model,
    pass: &Pass,
    holding @ (principal, access): Holding,
    is_twin: bool,
) -> Verdict {
    let (key, azure) = (key_of(holding, is_twin), &model.azure);
    let identity = &azure.principals[&principal];
    if azure.services.grants.get(&key).is_none() || !azure.was_alive(principal, Timestamp::MAX) {
        return Ok(());
    }
    ensure!(
        azure.services.grants.creator(&key).is_some() || model.contested.contains(&key),
        "somebody else's {access:?} is removed"
    );
    ensure!(
        claimants(model, holding)
            .iter()
            .all(|&other| other == pass.owner.0)
            || is_raced(model, pass, identity),
        "{access:?} is removed while another cluster needs it"
    );
    let is_revoked = pass.revokes
        && (!pass.restriction.allows_access(access) || has_lost_every_mark(model, identity));
    let is_dropped = match pass.spec.access.contains(&access) {
        true => pass.may_take(identity, true),
        false => pass.may_drop(identity, false),
    };
    ensure!(
        is_revoked || is_dropped,
        "{access:?} is removed without a reason"
    );
    Ok(())
}

/// Asked once the faults have stopped and the pods have rolled.
pub fn judge_leaks(model: &Model) -> Verdict {
    let azure = &model.azure;
    for (key, &holding) in azure.services.grants.all() {
        let (principal, access) = holding;
        let Some(creator) = azure.services.grants.creator(key) else {
            continue;
        };
        if model.unrecorded.contains(key) || model.raced_ledgers.contains(&principal) {
            continue;
        }
        let mut owners = CLUSTERS
            .map(|cluster_id| BindingKey(cluster_id, creator.1))
            .into_iter();
        ensure!(
            owners.any(|owner| may_keep(model, owner, holding)),
            "{access:?} has leaked {}",
            circumstances(model, creator)
        );
    }
    for (id, identity) in azure.identities.all() {
        let principal = identity.principal_id;
        let creator = azure.identities.creator(id);
        for (creator, access) in creator
            .into_iter()
            .flat_map(|c| Access::ALL.map(|a| (c, a)))
        {
            for cluster_id in claimants(model, (principal, access)) {
                let owner = BindingKey(cluster_id, creator.1);
                ensure!(
                    may_keep(model, owner, (principal, access))
                        || model.raced_ledgers.contains(&principal),
                    "the entry for {access:?} has leaked {}",
                    circumstances(model, owner)
                );
            }
        }
    }
    Ok(())
}

fn may_keep(model: &Model, owner: BindingKey, (principal, access): Holding) -> bool {
    let (identity, cluster) = (&model.azure.principals[&principal], model.cluster(owner.0));
    if model.abandoned.contains(&(owner, identity.clone())) {
        return true;
    }
    if !model.azure.was_alive(principal, Timestamp::MAX) {
        let is_orphaning = |b: &Binding| {
            b.spec.deletion == DeletionPolicy::Orphan && !b.spec.names(owner, identity)
        };
        return accounts_for(model, owner, identity, |b| {
            is_held_back(b) || is_orphaning(b)
        });
    }
    // An entry that cannot be granted now may be the successor of another of its kind.
    let wants = |binding: &Binding| {
        let spec = &binding.spec;
        let is_stuck = spec.is_invalid() || !cluster.restriction.allows(spec);
        spec.access.contains(&access)
            || is_stuck
                && spec
                    .access
                    .iter()
                    .any(|other| other.manifests().0 == access.manifests().0)
    };
    (!cluster.revokes || cluster.restriction.allows_access(access))
        && accounts_for(model, owner, identity, wants)
}

/// Only policy vouches for a vault's entry whose identity has been deleted, and for any grant of an
/// adopted identity whose tags have been stripped. Handing that back gives them up.
pub fn note_unvouched(model: &mut Model, pass: &Pass) {
    let unvouched = model
        .azure
        .services
        .grants
        .all()
        .filter(|&(_, &(principal, access))| {
            let identity = &model.azure.principals[&principal];
            let is_allowed = pass.restriction.allows_access(access);
            let is_unvouched = match model.azure.was_alive(principal, Timestamp::MAX) {
                false => access.service() == Service::Vault && !is_allowed,
                true => {
                    *identity == legacy_identity()
                        && claimants(model, (principal, access)).is_empty()
                        && (adoption::is_handing_back(pass, identity)
                            || !(is_allowed && pass.restriction.allows_adoption()))
                }
            };
            is_unvouched && pass.has_lock_on(identity)
        });
    let keys = Vec::from_iter(unvouched.map(|(key, _)| key.clone()));
    model.unrecorded.extend(keys);
}
