//! What may be left in Azure and in the clusters: only what some binding has a reason to keep.

use azbind_api::v1alpha1::DeletionPolicy;

use crate::{
    azure::{parent, role_of},
    cluster::{Binding, client_id, is_azbinds, is_helms},
    marks::{claims, has_lost_every_mark, holders},
    model::Model,
    pass::Pass,
    spec::{BindingKey, ClusterId, Role, legacy_identity, shared_identity},
    verdict::{Verdict, ensure},
};

/// How many replaced identities a binding may keep.
const MAX_REPLACED: usize = 10;

/// Asked once the faults have stopped and the pods have rolled.
pub fn judge_leaks(model: &Model) -> Verdict {
    judge_assignments(model)?;
    judge_credentials(model)?;
    judge_identities(model)?;
    judge_objects(model)
}

/// Asked after each pass in which nothing failed: renaming must not pile up identities.
pub fn judge_replaced(model: &Model, pass: &Pass) -> Verdict {
    let (owner, azure) = (pass.owner, &model.azure);
    let is_at_work =
        !pass.spec.suspend && !pass.is_deleting() && pass.restriction.allows(&pass.spec);
    if !is_at_work || pass.spec.deletion == DeletionPolicy::Orphan {
        return Ok(());
    }
    let recorded = pass.binding().inventory().iter().map(|record| &record.id);
    for id in recorded.filter(|id| !pass.spec.names(owner, id)) {
        let mut credentials = azure.credentials_of(id);
        let is_trusted = credentials.any(|(key, _)| azure.credentials.creator(key) == Some(owner));
        ensure!(
            !is_trusted || may_have_been_published(model, owner, id),
            "an identity that was never published is kept"
        );
    }
    Ok(())
}

/// Asked before an identity is created. The published one is about to be replaced too.
pub fn judge_room(model: &Model, pass: &Pass, new: &str) -> Verdict {
    let others = pass
        .binding()
        .inventory()
        .iter()
        .filter(|record| record.id != new);
    let is_recorded = pass
        .binding()
        .inventory()
        .iter()
        .any(|record| record.id == new);
    let kept = others.filter(|record| model.azure.identities.get(&record.id).is_some());
    ensure!(
        is_recorded || kept.count() <= MAX_REPLACED,
        "replaced identities pile up"
    );
    Ok(())
}

/// Azure does not show the past of an identity that is found again. The record of an existing one
/// that has got no role yet looks the same.
fn may_have_been_published(model: &Model, owner: BindingKey, id: &str) -> bool {
    let key = (owner, id.into());
    model.published.contains(&key)
        || model.once_abandoned.contains(&key)
        || [shared_identity(), legacy_identity()].contains(&key.1)
}

/// Nothing is taken from a binding that is suspended, or that waits for its successor.
fn is_frozen(binding: &Binding) -> bool {
    binding.spec.suspend || binding.reason("Ready") == "HandingOver"
}

/// The spec cannot be applied and may be a mistake, so what the last good one made keeps working.
/// `outcome` checks that the reason is true.
pub fn is_held_back(binding: &Binding) -> bool {
    ["PolicyDenied", "IdentityConflict", "ReplacementLimit"].contains(&binding.reason("Ready"))
}

/// Whether the binding accounts for something on this identity, given what it still wants.
pub fn accounts_for(
    model: &Model,
    owner: BindingKey,
    identity: &str,
    wants: impl Fn(&Binding) -> bool,
) -> bool {
    if model.abandoned.contains(&(owner, identity.into())) {
        return true;
    }
    (model.cluster(owner.0).bindings.get(&owner)).is_some_and(|binding| {
        let is_recorded = || binding.object.inventory().iter().any(|r| r.id == identity);
        if is_frozen(binding) {
            true
        } else if binding.object.is_deleting() {
            false
        } else if binding.spec.names(owner, identity) {
            wants(binding)
        } else if is_held_back(binding) || binding.spec.deletion == DeletionPolicy::Orphan {
            is_recorded()
        } else {
            wants(binding) && is_still_needed(model, owner, binding, identity)
        }
    })
}

/// Whether a replaced identity is still shown or carried, or its successor is not published yet.
fn is_still_needed(model: &Model, owner: BindingKey, binding: &Binding, id: &str) -> bool {
    let (cluster, namespace) = (model.cluster(owner.0), owner.namespace());
    let published = (binding.object.status.as_ref()).and_then(|s| s.client_id.as_ref());
    let is_replaced = model.azure.identities.all().any(|(id, identity)| {
        binding.spec.names(owner, id) && published == Some(&identity.client_id.to_string())
    });
    if !is_replaced {
        return may_have_been_published(model, owner, id);
    }
    let Some(own) = (model.azure.identities.get(id)).map(|i| i.client_id.to_string()) else {
        return false;
    };
    let is_shown = binding.spec.outputs().any(|name| {
        let object = cluster.objects.get(&(namespace, name.into()));
        object.and_then(|object| client_id(&object.values)) == Some(&own)
    });
    is_shown
        || cluster.pods.iter().any(|((place, name), carried)| {
            let is_own = binding.spec.accounts.iter().any(|(a, _)| a.name() == name);
            *place == namespace && *carried == own && (is_own || id != shared_identity())
        })
}

/// Whether an entry that cannot be granted now has the role's scope or name. It may be a typo of
/// the role, or its successor.
fn may_be_meant(model: &Model, owner: BindingKey, binding: &Binding, role: Role) -> bool {
    let is_denied = !model.cluster(owner.0).restriction.allows(&binding.spec);
    binding.spec.may_misspell(role)
        || binding.spec.roles.iter().any(|&(entry, _)| {
            (entry.scope() == role.scope() || entry.definition() == role.definition())
                && (is_denied || model.azure.is_renamed(entry))
        })
}

fn judge_assignments(model: &Model) -> Verdict {
    let azure = &model.azure;
    for (key, assignment) in azure.assignments.all() {
        if model.excused.contains(key) {
            continue;
        }
        let role = role_of(assignment);
        let identity = &azure.principals[&assignment.principal];
        let is_alive = (azure.identities.get(identity))
            .is_some_and(|i| i.principal_id == assignment.principal);
        // With no claims it is, for all that Azure shows, somebody else's.
        for owner in holders(assignment) {
            if model.forgotten.contains(&(owner, key.clone())) {
                continue;
            }
            let cluster = model.cluster(owner.0);
            ensure!(
                !(is_alive && cluster.revokes)
                    || cluster.restriction.allows_role(identity, role)
                    || model.abandoned.contains(&(owner, identity.clone())),
                "a role stays in spite of Revoke"
            );
            let wants = |binding: &Binding| {
                if is_alive {
                    binding.spec.has_role(role) || may_be_meant(model, owner, binding, role)
                } else {
                    // A principal that only a lost status knew may be a live orphan's.
                    let is_unknown = model.once_abandoned.contains(&(owner, identity.clone()));
                    let was_adopted =
                        (binding.object.inventory().iter()).any(|r| r.adopted && r.id == *identity);
                    is_held_back(binding)
                        || binding.reason("Ready") == "IdentityNotFound"
                            && (is_unknown || !was_adopted)
                        || is_unknown && binding.spec.deletion == DeletionPolicy::Orphan
                }
            };
            ensure!(
                accounts_for(model, owner, identity, wants),
                "a role has leaked {}",
                circumstances(model, owner)
            );
        }
    }
    Ok(())
}

fn judge_credentials(model: &Model) -> Verdict {
    for (key, credential) in model.azure.credentials.all() {
        let Some(creator) = model.azure.credentials.creator(key) else {
            continue;
        };
        let (identity, subject) = (parent(key), &credential.subject);
        let cluster = model.cluster(creator.0);
        let can_be_borrowed = identity == shared_identity() || identity == legacy_identity();
        let sharers = || {
            BindingKey::all()
                .filter(|owner| owner.0 == creator.0 && (*owner == creator || can_be_borrowed))
        };
        if sharers().any(|owner| model.forgotten.contains(&(owner, key.clone()))) {
            continue;
        }
        ensure!(
            !cluster.revokes
                || cluster.restriction.allows_subject(identity, subject)
                || sharers().any(|owner| model.abandoned.contains(&(owner, identity.into()))),
            "an account stays trusted in spite of Revoke"
        );
        let is_held = |owner| {
            let wants = |b: &Binding| is_held_back(b) || b.spec.trusts(owner, subject);
            accounts_for(model, owner, identity, wants)
        };
        ensure!(
            sharers().any(is_held),
            "a credential has leaked {}",
            circumstances(model, creator)
        );
    }
    Ok(())
}

fn judge_identities(model: &Model) -> Verdict {
    for (id, identity) in model.azure.identities.all() {
        let Some(creator) = model.azure.identities.creator(id) else {
            continue;
        };
        let is_held = |cluster_id| {
            let owner = BindingKey(cluster_id, creator.1);
            // It stays, with no access, while a deletion waits. `outcome` judges the wait.
            let binding = model.cluster(cluster_id).bindings.get(&owner);
            binding.is_some_and(|b| b.object.is_deleting())
                || accounts_for(model, owner, id, |_| true)
        };
        // A claim that a race brought back looks like a cluster that still needs it.
        let is_claimed = model.azure.assignments.all().any(|(key, assignment)| {
            assignment.principal == identity.principal_id
                && model.excused.contains(key)
                && !claims(assignment).is_empty()
        });
        ensure!(
            is_held(ClusterId::Blue)
                || is_held(ClusterId::Green)
                || is_claimed
                || model.raced_ledgers.contains(&identity.principal_id)
                    && identity.tags.keys().any(|key| key.contains(':'))
                || model.excused.contains(id)
                || model.azure.has_foreign_credential(id)
                || has_lost_every_mark(model, id),
            "an identity has leaked {}",
            circumstances(model, creator)
        );
    }
    Ok(())
}

fn judge_objects(model: &Model) -> Verdict {
    for cluster_id in [ClusterId::Blue, ClusterId::Green] {
        let cluster = model.cluster(cluster_id);
        for ((namespace, name), object) in &cluster.objects {
            let wants = |b: &Binding| {
                is_frozen(b) || is_held_back(b) || b.spec.outputs().any(|own| own == name)
            };
            let is_held = BindingKey::all()
                .filter(|owner| owner.0 == cluster_id && owner.namespace() == *namespace)
                .any(|owner| {
                    model.abandoned.contains(&(owner, name.clone()))
                        || cluster.bindings.get(&owner).is_some_and(wants)
                });
            ensure!(
                is_held || (is_helms(object) && !is_azbinds(object)),
                "{namespace}/{name} has leaked"
            );
        }
    }
    Ok(())
}

/// Tells leaks with different causes apart in the report.
pub fn circumstances(model: &Model, owner: BindingKey) -> String {
    match model.cluster(owner.0).bindings.get(&owner) {
        Some(b) => format!("at {} under {:?}", b.reason("Ready"), b.spec.deletion),
        None => "after its binding".into(),
    }
}
