//! What must hold once the faults have stopped: specs are met, and nothing else is left.

use azbind_api::binding::AccountMode;
use azbind_core::azure::Identity;

use crate::{
    azure::{MAX_CREDENTIALS, parent, role_of},
    cluster::{Binding, client_id, is_azbinds, is_helms},
    marks::{claim_of, claims, has_lost_every_mark},
    model::Model,
    spec::{AUDIENCE, BindingKey, BindingName, ClusterId, IdentityChoice, shared_identity},
    verdict::{Verdict, ensure},
};

pub fn judge_outcome(model: &mut Model) -> Verdict {
    let mut ready = 0;
    for (owner, binding) in model.bindings() {
        if binding.is_ready() {
            ready += 1;
            judge_ready(model, owner, binding)?;
        } else {
            let reason = binding.reason();
            ensure!(
                is_rightly_blocked(model, owner, binding),
                "{owner:?} is stuck at {reason:?}"
            );
        }
    }
    *model.counts.entry("bindings that ended ready").or_default() += ready;
    judge_assignments(model)?;
    judge_credentials(model)?;
    judge_identities(model)?;
    judge_objects(model)
}

fn identity_for<'a>(
    model: &'a Model,
    owner: BindingKey,
    binding: &Binding,
) -> Option<(&'a String, &'a Identity)> {
    model
        .azure
        .identities
        .all()
        .find(|(id, _)| binding.spec.names(owner, id))
}

fn judge_ready(model: &Model, owner: BindingKey, binding: &Binding) -> Verdict {
    let (spec, cluster) = (&binding.spec, model.cluster(owner.0));
    ensure!(
        cluster.restriction.allows(spec) && !spec.typo && !binding.object.is_deleting(),
        "{owner:?} is ready without a reason"
    );
    let (id, identity) =
        identity_for(model, owner, binding).ok_or("a ready binding has no identity")?;
    for (account, _) in &spec.accounts {
        let is_trusted = model.azure.credentials_of(id).any(|(_, c)| {
            c.subject == account.subject(owner)
                && c.issuer == owner.0.issuer()
                && c.audiences == [AUDIENCE]
        });
        ensure!(
            is_trusted,
            "{owner:?} is ready, but {account:?} is not trusted"
        );
    }
    for &role in &spec.roles {
        let is_assigned = model.azure.assignments.all().any(|(_, a)| {
            a.principal == identity.principal_id && (role_of(a), a.condition.as_deref()) == role
        });
        ensure!(is_assigned, "{owner:?} is ready without {role:?}");
    }
    for name in spec.outputs() {
        let object = cluster.objects.get(&(owner.namespace(), name.into()));
        ensure!(
            object.and_then(|o| client_id(&o.values)) == Some(&identity.client_id.to_string()),
            "{owner:?} is ready, but {name} does not show its id"
        );
    }
    if let Some(value) = spec.tag.filter(|_| spec.identity != IdentityChoice::Shared) {
        let is_contested = model
            .azure
            .credentials_of(id)
            .any(|(_, c)| c.issuer != owner.0.issuer());
        ensure!(
            identity
                .tags
                .get("team")
                .is_some_and(|found| found == value || is_contested),
            "{owner:?} is ready without its tag"
        );
    }
    Ok(())
}

/// Whether the reason that the binding gives is true.
fn is_rightly_blocked(model: &Model, owner: BindingKey, binding: &Binding) -> bool {
    let (spec, cluster, azure) = (&binding.spec, model.cluster(owner.0), &model.azure);
    let identity = identity_for(model, owner, binding);
    let mut neighbours = (cluster.bindings.iter())
        .filter(|(other, _)| **other != owner && other.namespace() == owner.namespace())
        .map(|(_, other)| other)
        .filter(|other| {
            other
                .spec
                .outputs()
                .any(|name| spec.outputs().any(|own| own == name))
        });
    // An edit is drift only while some binding has the object.
    let is_set_by_hand = |name: &str| {
        let object = cluster.objects.get(&(owner.namespace(), name.into()));
        object.is_some_and(|object| {
            client_id(&object.values).is_some_and(|id| id == "edited") && !is_azbinds(object)
        })
    };
    match binding.reason() {
        _ if spec.suspend => true,
        "PolicyDenied" => !cluster.restriction.allows(spec),
        "RoleNotFound" => spec.typo,
        "HandingOver" => neighbours.any(|other| !other.object.is_deleting() && !other.is_ready()),
        "ServiceAccountConflict" | "ConfigMapConflict" => {
            neighbours.next().is_some() || spec.outputs().any(is_set_by_hand)
        }
        "ServiceAccountNotFound" => spec.accounts.iter().any(|(account, mode)| {
            *mode == AccountMode::Annotate
                && !cluster
                    .objects
                    .contains_key(&(owner.namespace(), account.name().into()))
        }),
        "IdentityConflict" => identity.is_some_and(|(id, _)| has_lost_every_mark(model, id)),
        "CredentialLimit" => {
            identity.is_some_and(|(id, _)| azure.credentials_of(id).count() == MAX_CREDENTIALS)
        }
        "CredentialConflict" => identity.is_some_and(|(id, _)| {
            azure.credentials_of(id).any(|(key, c)| {
                c.audiences != [AUDIENCE] && azure.credentials.creator(key) != Some(owner)
            })
        }),
        "RoleConflict" => azure.assignments.all().any(|(key, a)| {
            let differs = |&(role, condition): &(_, _)| {
                role == role_of(a) && condition != a.condition.as_deref()
            };
            identity.is_some_and(|(_, identity)| identity.principal_id == a.principal)
                && spec.roles.iter().any(differs)
                && (azure.assignments.creator(key).is_none()
                    || claims(a).iter().any(|c| *c != claim_of(owner)))
        }),
        _ => false,
    }
}

/// Whether the binding accounts for something on this identity, given what its spec wants.
fn accounts_for(
    model: &Model,
    owner: BindingKey,
    identity: &str,
    wants: impl Fn(&Binding) -> bool,
) -> bool {
    model.abandoned.contains(&(owner, identity.into()))
        || model
            .cluster(owner.0)
            .bindings
            .get(&owner)
            .is_some_and(|binding| {
                !binding.is_ready()
                    || if binding.spec.names(owner, identity) {
                        wants(binding)
                    } else {
                        is_carried(model, owner, binding, identity)
                    }
            })
}

/// Whether pods keep a replaced identity from being retired.
fn is_carried(model: &Model, owner: BindingKey, binding: &Binding, id: &str) -> bool {
    let client_id = model
        .azure
        .identities
        .get(id)
        .map(|i| i.client_id.to_string());
    model
        .cluster(owner.0)
        .pods
        .iter()
        .any(|((namespace, name), carried)| {
            let is_own = binding.spec.accounts.iter().any(|(a, _)| a.name() == name);
            *namespace == owner.namespace()
                && Some(carried) == client_id.as_ref()
                && (is_own || id != shared_identity())
        })
}

fn judge_assignments(model: &Model) -> Verdict {
    let azure = &model.azure;
    for (key, assignment) in azure.assignments.all() {
        // With no description it is, for all that Azure shows, somebody else's.
        let claims = claims(assignment);
        let (role, identity) = (
            role_of(assignment),
            &azure.principals[&assignment.principal],
        );
        let is_alive = azure
            .identities
            .get(identity)
            .is_some_and(|i| i.principal_id == assignment.principal);
        for owner in all_binding_keys()
            .filter(|&owner| claims.contains(&claim_of(owner)) && !model.excused.contains(key))
        {
            ensure!(
                accounts_for(model, owner, identity, |b| is_alive
                    && b.spec.has_role(role)),
                "{owner:?} has leaked {role:?}"
            );
            let cluster = model.cluster(owner.0);
            ensure!(
                !(is_alive && cluster.revokes)
                    || cluster.restriction.allows_role(identity, role)
                    || model.abandoned.contains(&(owner, identity.clone())),
                "{owner:?} keeps {role:?} in spite of Revoke"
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
        let (identity, subject, cluster) =
            (parent(key), &credential.subject, model.cluster(creator.0));
        let sharers = || {
            all_binding_keys().filter(|owner| {
                owner.0 == creator.0 && (*owner == creator || identity == shared_identity())
            })
        };
        ensure!(
            sharers().any(|owner| accounts_for(model, owner, identity, |b| b
                .spec
                .trusts(owner, subject))),
            "{creator:?} has leaked its credential for {subject}"
        );
        ensure!(
            !cluster.revokes
                || cluster.restriction.allows_subject(identity, subject)
                || sharers().any(|owner| model.abandoned.contains(&(owner, identity.into()))),
            "{subject} stays trusted in spite of Revoke"
        );
    }
    Ok(())
}

fn judge_identities(model: &Model) -> Verdict {
    for (id, identity) in model.azure.identities.all() {
        let Some(BindingKey(_, name)) = model.azure.identities.creator(id) else {
            continue;
        };
        let is_held = |cluster_id| accounts_for(model, BindingKey(cluster_id, name), id, |_| true);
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
                || model.excused.contains(id)
                || has_lost_every_mark(model, id),
            "identity {id} has leaked"
        );
    }
    Ok(())
}

fn judge_objects(model: &Model) -> Verdict {
    for cluster_id in [ClusterId::Blue, ClusterId::Green] {
        for ((namespace, name), object) in &model.cluster(cluster_id).objects {
            let is_held = all_binding_keys()
                .filter(|owner| owner.0 == cluster_id && owner.namespace() == *namespace)
                .any(|owner| {
                    let wants =
                        |b: &Binding| !b.is_ready() || b.spec.outputs().any(|own| own == name);
                    model.abandoned.contains(&(owner, name.clone()))
                        || model
                            .cluster(cluster_id)
                            .bindings
                            .get(&owner)
                            .is_some_and(wants)
                });
            ensure!(
                is_held || (is_helms(object) && !is_azbinds(object)),
                "{namespace}/{name} has leaked"
            );
        }
    }
    Ok(())
}

fn all_binding_keys() -> impl Iterator<Item = BindingKey> {
    let slots = |cluster_id| {
        [BindingName::App, BindingName::Next, BindingName::Other]
            .map(|name| BindingKey(cluster_id, name))
    };
    [ClusterId::Blue, ClusterId::Green]
        .into_iter()
        .flat_map(slots)
}
