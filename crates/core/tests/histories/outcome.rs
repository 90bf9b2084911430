//! What must hold once the faults have stopped: each binding is ready, or says truly why not.

use std::collections::BTreeSet;

use azbind_api::v1alpha1::AccountMode;
use azbind_core::azure::{Identity, RoleAssignment};

use crate::{
    adoption,
    azure::{MAX_CREDENTIALS, condition_of, role_of},
    cluster::{Binding, client_id, is_azbinds},
    marks::{claims, has_lost_every_mark, holders},
    model::Model,
    spec::{AUDIENCE, BindingKey, IdentityChoice, Role},
    verdict::{Verdict, ensure},
};

pub fn judge_outcome(model: &mut Model) -> Verdict {
    let mut ready = 0;
    for (owner, binding) in model.bindings() {
        if binding.is_ready() {
            ready += 1;
            judge_ready(model, owner, binding)?;
            judge_unmanaged(model, owner, binding)?;
        } else {
            let reason = binding.reason("Ready");
            ensure!(
                is_rightly_blocked(model, owner, binding),
                "{owner:?} is stuck at {reason:?}"
            );
        }
    }
    *model.counts.entry("bindings that ended ready").or_default() += ready;
    Ok(())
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
        cluster.restriction.allows(spec)
            && !spec.typo
            && !spec.is_invalid()
            && !binding.object.is_deleting(),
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
            a.principal == identity.principal_id && (role_of(a), condition_of(a)) == role
        });
        ensure!(is_assigned, "{owner:?} is ready without {role:?}");
    }
    for &access in &spec.access {
        let held = (model.azure.services).held((identity.principal_id, access), model.now);
        ensure!(held.is_some(), "{owner:?} is ready without {access:?}");
    }
    for name in spec.outputs() {
        let object = cluster.objects.get(&(owner.namespace(), name.into()));
        ensure!(
            object.and_then(|o| client_id(&o.values)) == Some(&identity.client_id.to_string()),
            "{owner:?} is ready, but {name} does not show its id"
        );
    }
    if let Some(value) = spec.tag.filter(|_| !spec.is_existing()) {
        let is_contested = model.azure.credentials_of(id).any(|(key, _)| {
            model
                .azure
                .credentials
                .creator(key)
                .is_some_and(|by| by != owner)
        }) || model.azure.enforces_tag
            && binding.reason("Synced") == "TagConflict";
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

/// Status lists the roles that nobody manages or asks for, in the subscriptions that the spec names.
fn judge_unmanaged(model: &Model, owner: BindingKey, binding: &Binding) -> Verdict {
    let (id, identity) = identity_for(model, owner, binding).unwrap();
    let status = binding.object.status.as_ref().unwrap();
    let listed = status
        .unmanaged_grants
        .iter()
        .filter(|entry| entry.kind == "ArmRole");
    let mut listed = BTreeSet::from_iter(listed.map(|entry| &entry.id));
    let own = (model.azure.assignments.all()).filter(|(_, a)| a.principal == identity.principal_id);
    for (key, assignment) in own.filter(|(_, assignment)| claims(assignment).is_empty()) {
        let role = role_of(assignment);
        let is_asked_for = (model.cluster(owner.0).bindings.iter()).any(|(&other, b)| {
            let mut roles = b.object.status.iter().flat_map(|s| &s.role_assignments);
            b.spec.names(other, id) && b.spec.has_role(role)
                || roles.any(|r| r.id.as_ref() == Some(key))
        });
        let is_in_view = (binding.spec.roles.iter())
            .any(|&(wanted, _)| (wanted == Role::ReadHub) == (role == Role::ReadHub));
        if binding.spec.has_role(role) {
            continue;
        }
        ensure!(
            listed.remove(key) || is_asked_for || !is_in_view,
            "an unmanaged {role:?} is hidden"
        );
    }
    // One that is gone stays on the list until every place could be listed.
    ensure!(
        listed.is_empty() || model.azure.spare_is_down,
        "a role is wrongly called unmanaged"
    );
    Ok(())
}

/// Whether the reason that the binding gives is true.
fn is_rightly_blocked(model: &Model, owner: BindingKey, binding: &Binding) -> bool {
    let (spec, cluster, azure) = (&binding.spec, model.cluster(owner.0), &model.azure);
    let identity = identity_for(model, owner, binding);
    let mut in_namespace = (cluster.bindings.iter())
        .filter(|(other, _)| **other != owner && other.namespace() == owner.namespace())
        .map(|(_, other)| other);
    let shares_an_output =
        |other: &Binding| (other.spec.outputs()).any(|name| spec.outputs().any(|own| own == name));
    // An edit is drift only while some binding has the object.
    let is_set_by_hand = |name: &str| {
        let object = cluster.objects.get(&(owner.namespace(), name.into()));
        object.is_some_and(|object| {
            client_id(&object.values).is_some_and(|id| id == "edited") && !is_azbinds(object)
        })
    };
    match binding.reason("Ready") {
        _ if spec.suspend => true,
        "PolicyDenied" => !cluster.restriction.allows(spec),
        "InvalidSpec" => spec.is_invalid(),
        "RoleNotFound" => {
            let is_unknown =
                |role| azure.is_renamed(role) && !still_has(model, owner, binding, role);
            spec.typo || spec.roles.iter().any(|&(role, _)| is_unknown(role))
        }
        "AzureUnavailable" => {
            azure.spare_is_down && binding.object.is_deleting() && !binding.has_status
        }
        "HandingOver" => in_namespace.any(|other| {
            let published = binding
                .object
                .status
                .iter()
                .flat_map(|s| &s.service_accounts);
            let mut taken_over =
                published.filter(|own| other.spec.outputs().any(|n| n == own.name));
            taken_over.next().is_some() && !other.object.is_deleting() && !other.is_ready()
        }),
        "ServiceAccountConflict" | "ConfigMapConflict" => {
            in_namespace.any(shares_an_output) || spec.outputs().any(is_set_by_hand)
        }
        "ServiceAccountNotFound" => spec.accounts.iter().any(|(account, mode)| {
            *mode == AccountMode::Annotate
                && !cluster
                    .objects
                    .contains_key(&(owner.namespace(), account.name().into()))
        }),
        "IdentityNotFound" => {
            matches!(spec.identity, IdentityChoice::Legacy(_)) && identity.is_none()
        }
        "IdentityConflict" if spec.adopts() => adoption::is_taken(model, owner),
        "AdoptionContested" => spec.adopts() && adoption::has_been_reset_twice(model),
        "IdentityConflict" => identity.is_some_and(|(id, _)| has_lost_every_mark(model, id)),
        "CredentialLimit" => {
            identity.is_some_and(|(id, _)| azure.credentials_of(id).count() == MAX_CREDENTIALS)
        }
        "CredentialConflict" => identity.is_some_and(|(id, _)| {
            azure.credentials_of(id).any(|(key, c)| {
                c.audiences != [AUDIENCE] && azure.credentials.creator(key) != Some(owner)
            })
        }),
        "RoleConflict" => azure.assignments.all().any(|(key, assignment)| {
            identity.is_some_and(|(_, identity)| identity.principal_id == assignment.principal)
                && is_in_the_way(model, owner, binding, key, assignment)
        }),
        _ => false,
    }
}

/// Whether the role has worked under its old name, and its assignment is still as it was.
fn still_has(model: &Model, owner: BindingKey, binding: &Binding, role: Role) -> bool {
    let principal = identity_for(model, owner, binding).map(|(_, identity)| identity.principal_id);
    binding.resolved_roles.contains(&role)
        && (model.azure.assignments.all()).any(|(_, a)| {
            Some(a.principal) == principal && role_of(a) == role && holders(a).any(|h| h == owner)
        })
}

/// Whether the assignment has another condition than the binding wants, and may not be changed.
fn is_in_the_way(
    model: &Model,
    owner: BindingKey,
    binding: &Binding,
    key: &str,
    assignment: &RoleAssignment,
) -> bool {
    let mut roles = binding.spec.roles.iter();
    let Some(wanted) = roles.find(|(role, _)| *role == role_of(assignment)) else {
        return false;
    };
    let identity = &model.azure.principals[&assignment.principal];
    // Only this cluster's bindings can be asked what they want.
    let agrees = |holder| {
        (model.cluster(owner.0).bindings.get(&holder)).is_some_and(|other| {
            let spec = &other.spec;
            spec.names(holder, identity)
                && spec.roles.contains(wanted)
                && !spec.suspend
                && !other.object.is_deleting()
                && (!model.azure.is_renamed(wanted.0) || other.resolved_roles.contains(&wanted.0))
        })
    };
    wanted.1 != condition_of(assignment)
        && (model.azure.assignments.creator(key).is_none() || !holders(assignment).all(agrees))
}
