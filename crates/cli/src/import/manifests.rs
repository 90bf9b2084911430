//! The objects that describe what is there already, and ask for nothing more.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::{
    keys::azwi,
    v1alpha1::{
        AccountMode, DeletionPolicy, RestartPolicy, WorkloadIdentityBinding, WorkloadIdentityPolicy,
    },
};
use azbind_core::{azure_profile::Profile, grants::Held};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{
    existing::Existing,
    other_kinds::{self, role_reference},
};
use crate::cloud::relative;

/// Of a policy's grants, and of a grant's scopes.
const MAX_ENTRIES: usize = 50;

/// Each binding follows a policy of its own, so a later import never replaces an earlier one's.
pub(super) fn write(
    imported: &[Existing],
    profile: &Profile,
    present: &[WorkloadIdentityBinding],
) -> Vec<Value> {
    let mut taken: BTreeSet<_> =
        (present.iter().map(|b| (b.namespace(), b.name().to_owned()))).collect();
    let mut objects = Vec::new();
    for existing in imported {
        let namespace = existing.group.namespace.as_str();
        let mut name = existing
            .group
            .accounts
            .first()
            .map(ResourceExt::name_any)
            .unwrap_or_default();
        while !taken.insert((namespace, name.clone())) {
            name += "-imported";
        }
        objects.extend(policies(existing, &name, profile));
        let metadata = json!({"name": name, "namespace": namespace});
        objects.push(object::<WorkloadIdentityBinding>(
            metadata,
            spec(existing, profile),
        ));
    }
    objects
}

fn spec(existing: &Existing, profile: &Profile) -> Value {
    let accounts = existing.group.accounts.iter().map(|account| {
        // Whoever made the account goes on owning it.
        let mut entry = json!({"name": account.name_any(), "mode": AccountMode::Annotate});
        let tenant = account.annotations().get(azwi::TENANT_ID);
        if tenant != Some(&existing.identity.tenant_id.to_string()) {
            entry["omitTenantId"] = true.into();
        }
        entry
    });
    let roles = roles(existing).map(|role| {
        let mut entry = json!({"role": role.reference, "scope": role.scope});
        if let Some(condition) = role.condition {
            entry["condition"] = condition.into();
        }
        entry
    });
    let mut spec = json!({
        "profile": profile.name,
        "identity": {"existing": {"id": identity_id(existing, profile)}},
        "serviceAccounts": accounts.collect::<Vec<_>>(),
        "roleAssignments": roles.collect::<Vec<_>>(),
    });
    if existing.adopts {
        spec["identity"]["existing"]["adopt"] = true.into();
        spec["deletionPolicy"] = json!(DeletionPolicy::RetainIdentity);
        other_kinds::add_entries(&mut spec, existing, profile);
    }
    if existing.outdated_pod.is_some() {
        spec["restart"] = json!({"policy": RestartPolicy::Never});
    }
    spec
}

pub(super) fn identity_id<'a>(existing: &'a Existing, profile: &Profile) -> &'a str {
    relative(existing.identity.id.scope(), profile.subscription)
}

/// A role assignment as a manifest spells it.
pub(super) struct Role<'a> {
    pub reference: String,
    pub scope: &'a str,
    condition: Option<&'a str>,
}

pub(super) fn roles(existing: &Existing) -> impl Iterator<Item = Role<'_>> {
    existing
        .grants
        .iter()
        .filter_map(|(label, held)| match held {
            Held::Ledger(_) => None,
            Held::ArmRole(assignment) => Some(Role {
                reference: role_reference(label, assignment.role),
                scope: &label.target,
                condition: assignment.condition.as_deref(),
            }),
        })
}

fn policies(existing: &Existing, binding: &str, profile: &Profile) -> Vec<Value> {
    let mut scopes = BTreeMap::<_, Vec<_>>::new();
    for role in roles(existing) {
        let terms = (role.reference, role.condition);
        scopes.entry(terms).or_default().push(role.scope);
    }
    let grants = scopes.iter().flat_map(|((role, condition), scopes)| {
        scopes.chunks(MAX_ENTRIES).map(move |scopes| {
            let mut grant = json!({"roles": [role], "scopes": scopes});
            if let Some(condition) = *condition {
                grant["condition"] = condition.into();
            }
            grant
        })
    });
    let grants: Vec<_> = grants.collect();
    // No binding has so many roles that they need a third.
    let (first, overflow) = grants.split_at(grants.len().min(MAX_ENTRIES));
    let identities = if existing.adopts {
        "adoptableIdentities"
    } else {
        "existingIdentities"
    };
    let policy = |prefix: &str, grants: &[Value]| {
        let spec = json!({
            "namespaces": {"names": [existing.group.namespace]},
            "profiles": [profile.name],
            identities: [identity_id(existing, profile)],
            "grants": grants,
        });
        // A namespace has no dot, so two bindings never share a name.
        let name = format!("{prefix}.{}.{binding}", existing.group.namespace);
        object::<WorkloadIdentityPolicy>(json!({"name": name}), spec)
    };
    let second = (!overflow.is_empty()).then(|| policy("imported-2", overflow));
    let mut first = policy("imported", first);
    other_kinds::add_rules(&mut first["spec"], existing, profile);
    [first].into_iter().chain(second).collect()
}

fn object<K: Resource<DynamicType = ()>>(metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata, "spec": spec})
}
