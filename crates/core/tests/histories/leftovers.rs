//! Follows what a binding may leave behind: what it orphans or retains, and what only a lost
//! status knew about.

use azbind_api::v1alpha1::{BindingStatus, DeletionPolicy};
use azbind_core::cluster::Write;

use crate::{
    adoption,
    azure::{parent, role_of},
    cluster::client_id,
    marks::{identity_with, issuer_mark},
    model::{Model, READ_LAG},
    pass::Pass,
    spec::{BindingKey, Restriction, Role, legacy_identity, shared_identity},
    verdict::{Verdict, ensure},
};

/// Status is about to be lost. Its identities are abandoned until they can be found again.
pub fn lose_hints(model: &mut Model, owner: BindingKey) {
    let binding = model.cluster(owner.0).bindings.get(&owner);
    let status = binding.and_then(|binding| binding.object.status.as_ref());
    let relied_on = status.map(|status| hard_to_find_in(model, owner, status));
    let relied_on = relied_on.into_iter().flatten().map(|key| (owner, key));
    model.forgotten.extend(relied_on);
    for id in hints(model, owner) {
        if id.starts_with('/') {
            abandon(model, owner, id);
        }
    }
}

/// Of what status records, the credentials that other bindings made and the roles in another
/// subscription.
fn hard_to_find_in(model: &Model, owner: BindingKey, status: &BindingStatus) -> Vec<String> {
    let mut keys = Vec::new();
    for record in &status.inventory {
        let mut roles = record.grants.iter();
        if roles.any(|role| role.scope == Role::ReadHub.scope()) {
            let on_it = model.azure.assignments.all().filter(|(_, assignment)| {
                role_of(assignment) == Role::ReadHub
                    && model.azure.principals[&assignment.principal] == record.id
            });
            keys.extend(on_it.map(|(key, _)| key.clone()));
        }
        for (key, credential) in model.azure.credentials_of(&record.id) {
            let is_for =
                |account: &String| credential.subject.ends_with(&account.replace('/', ":"));
            if model.azure.credentials.creator(key) != Some(owner)
                && record.accounts.iter().any(is_for)
            {
                keys.push(key.clone());
            }
        }
    }
    keys
}

fn abandon(model: &mut Model, owner: BindingKey, hint: String) {
    model.once_abandoned.insert((owner, hint.clone()));
    model.abandoned.insert((owner, hint));
}

pub fn note_hints(model: &mut Model, pass: &Pass, write: &Write) -> Verdict {
    let after = match write {
        Write::Apply { fields, .. } => {
            note_published(model, pass.owner, client_id(fields));
            return Ok(());
        }
        Write::Status(status) => {
            note_published(model, pass.owner, status.client_id.as_ref());
            for key in hard_to_find_in(model, pass.owner, status) {
                model.forgotten.remove(&(pass.owner, key));
            }
            hints_in(status)
        }
        Write::RemoveFinalizer => Vec::new(),
        _ => return Ok(()),
    };
    let (owner, spec) = (pass.owner, &pass.spec);
    for hint in &after {
        let retained = model.retained.remove(&(owner, hint.clone()));
        // Another cluster's write of the tags has brought the binding's mark back.
        let is_raced = (model.azure.identities.get(hint))
            .is_some_and(|identity| model.raced_ledgers.contains(&identity.principal_id));
        ensure!(
            retained.is_none_or(|at| model.now < at + READ_LAG * 2)
                || is_raced
                || spec.names(owner, hint),
            "{owner:?} takes up {hint}, which it had retained"
        );
    }

    let mut dropped = hints(model, owner);
    dropped.retain(|hint| !after.contains(hint));
    match spec.deletion {
        DeletionPolicy::Orphan => {
            // A lost status may have named more of them.
            let objects = model.cluster(owner.0).objects.keys();
            let objects = objects.filter(|(namespace, _)| *namespace == owner.namespace());
            dropped.extend(objects.map(|(_, name)| name.clone()));
            // While the binding lives, it answers for every identity that it has left.
            dropped.retain(|hint| *write == Write::RemoveFinalizer || !hint.starts_with('/'));
            dropped
                .into_iter()
                .for_each(|hint| abandon(model, owner, hint));
        }
        DeletionPolicy::RetainIdentity => {
            let own = dropped
                .iter()
                .filter(|id| model.azure.identities.creator(id).is_some());
            model
                .retained
                .extend(own.map(|id| ((owner, id.clone()), model.now)));
            let is_leaving = *write == Write::RemoveFinalizer;
            // What status has forgotten is retained as well.
            let retained = model
                .azure
                .identities
                .all()
                .map(|(id, _)| id.clone())
                .filter(|id| {
                    spec.names(owner, id)
                        || is_leaving && model.abandoned.contains(&(owner, id.clone()))
                });
            model
                .excused
                .extend(retained.chain(dropped).collect::<Vec<_>>());
        }
        DeletionPolicy::Delete => {}
    }
    if *write == Write::RemoveFinalizer {
        expect_recovery(model, pass);
    }
    Ok(())
}

fn note_published(model: &mut Model, owner: BindingKey, client_id: Option<&String>) {
    if let Some(identity) = client_id.and_then(|id| identity_with(model, id)) {
        model.published.insert((owner, identity.id.to_string()));
    }
}

/// The pass was a deletion or a full check, so it must have found whatever can be found.
pub fn expect_recovery(model: &mut Model, pass: &Pass) {
    let (owner, spec, azure) = (pass.owner, &pass.spec, &model.azure);
    if spec.deletion == DeletionPolicy::Orphan && pass.is_deleting() || spec.suspend {
        return;
    }
    let has_adopted = adoption::is_adopted_by(model, owner);
    let can_be_found = |id: &str| {
        let mut credentials = azure.credentials_of(id);
        let is_trusted = credentials.any(|(key, _)| azure.credentials.creator(key) == Some(owner));
        let tag = |key| {
            azure
                .identities
                .get(id)
                .and_then(|found| found.tags.get(key))
                .map(String::as_str)
        };
        let is_taken_over = azure.has_foreign_credential(id);
        if id == shared_identity() {
            return is_trusted && pass.restriction.allows_identity(id);
        }
        if id == legacy_identity() {
            return has_adopted && pass.restriction.allows_adoption();
        }
        (pass.restriction != Restriction::Everything
            || id.contains(&format!("Groups/{}/", spec.profile)))
            && tag("azbind-binding").is_some()
            && (is_trusted || tag("azbind-issuer") == Some(issuer_mark(owner.0)) && !is_taken_over)
    };
    let is_hub_named = spec.has_role(Role::ReadHub)
        || ![Restriction::Everything, Restriction::OfRole(Role::ReadHub)]
            .contains(&pass.restriction);
    let is_in_reach = |key: &str| {
        azure.credentials.get(key).map_or(is_hub_named, |found| {
            spec.names(owner, parent(key))
                && spec.trusts(owner, &found.subject)
                && pass.restriction.allows_subject(parent(key), &found.subject)
        })
    };
    (model.forgotten).retain(|(other, key)| !(*other == owner && is_in_reach(key)));
    model.abandoned.retain(|(other, hint)| {
        let is_named = spec.names(owner, hint) || spec.outputs().any(|name| name == hint);
        !(*other == owner && (is_named || can_be_found(hint)))
    });
}

fn hints(model: &Model, owner: BindingKey) -> Vec<String> {
    let binding = model.cluster(owner.0).bindings.get(&owner);
    binding
        .and_then(|b| b.object.status.as_ref())
        .map(hints_in)
        .unwrap_or_default()
}

/// The ids of the identities and the names of the objects that status knows.
fn hints_in(status: &BindingStatus) -> Vec<String> {
    let outputs = status.service_accounts.iter().chain(&status.config_maps);
    let identities = status.inventory.iter().map(|record| record.id.clone());
    identities
        .chain(outputs.map(|output| output.name.clone()))
        .collect()
}
