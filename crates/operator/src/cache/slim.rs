//! What the cache keeps of a binding: only what is read of *other* bindings, and by triggers,
//! metrics and the workload reconciler. A pass reads its own binding from the API server.

use azbind_api::{
    conditions::kind,
    keys,
    v1alpha1::{BindingSpec, BindingStatus, WorkloadIdentityBinding},
};
use azbind_core::marks::digest;
use kube::{ResourceExt, api::ObjectMeta};
use serde::Serialize;

/// A larger spec keeps its grants only once policy has allowed them.
const SMALL_SPEC: usize = 8 << 10;
/// A pass holds several copies, so few passes run at once for bindings that are larger, and denied.
const LARGE_OBJECT: usize = 64 << 10;
/// Marks those. It exists only in the cache.
const LARGE: &str = "azbind.dev/large";

const CONDITIONS: [&str; 6] = [
    kind::READY,
    kind::STALLED,
    kind::SYNCED,
    kind::ROLES_ASSIGNED,
    kind::WORKLOADS_CURRENT,
    kind::RECONCILE_LIMITED,
];

pub(crate) fn is_large(cached: &WorkloadIdentityBinding) -> bool {
    cached.annotations().contains_key(LARGE)
}

pub(super) fn binding(mut binding: WorkloadIdentityBinding) -> WorkloadIdentityBinding {
    let is_allowed = binding.is_observed() && binding.holds(kind::AUTHORIZED);
    let is_large = !is_allowed && size(&binding) > LARGE_OBJECT;
    if !is_allowed && size(&binding.spec) > SMALL_SPEC {
        drop_grants(&mut binding.spec);
    }
    binding.metadata = metadata(binding.metadata, is_large);
    binding.status.iter_mut().for_each(status);
    // The parser's lists and texts have room to spare, and a copy's do not.
    binding.clone()
}

fn metadata(mut meta: ObjectMeta, is_large: bool) -> ObjectMeta {
    let request = meta
        .annotations
        .and_then(|mut all| all.remove_entry(keys::RECONCILE));
    let request = request.map(|(key, value)| (key, shorten(value)));
    let annotations = request
        .into_iter()
        .chain(is_large.then(|| (LARGE.into(), String::new())));
    meta.finalizers
        .iter_mut()
        .for_each(|all| all.retain(|name| name == keys::FINALIZER));
    // As a label it would take a map of its own, which is half a kilobyte.
    let is_indexed = (meta.labels.iter()).any(|labels| labels.contains_key(keys::INDEXED));
    ObjectMeta {
        name: meta.name,
        namespace: meta.namespace,
        uid: meta.uid,
        resource_version: meta.resource_version,
        generation: meta.generation,
        creation_timestamp: meta.creation_timestamp,
        deletion_timestamp: meta.deletion_timestamp,
        finalizers: meta.finalizers,
        annotations: Some(annotations.collect()),
        labels: is_indexed.then(Default::default),
        ..ObjectMeta::default()
    }
}

/// Whether the binding has the label [`keys::INDEXED`].
pub(crate) fn is_indexed(cached: &WorkloadIdentityBinding) -> bool {
    cached.metadata.labels.is_some()
}

fn drop_grants(spec: &mut BindingSpec) {
    spec.role_assignments.clear();
    spec.groups.clear();
    spec.cosmos_roles.clear();
    spec.key_vault_policies.clear();
    spec.app_roles.clear();
    spec.access
        .iter_mut()
        .for_each(|access| access.with.clear());
    spec.config_map.iter_mut().for_each(|map| map.data.clear());
    spec.identity
        .iter_mut()
        .for_each(|identity| identity.tags.clear());
}

fn status(status: &mut BindingStatus) {
    status
        .conditions
        .retain(|condition| CONDITIONS.contains(&&*condition.type_));
    // It is only counted, and only when it is false.
    (status.conditions).retain(|synced| synced.type_ != kind::SYNCED || synced.status == "False");
    for condition in &mut status.conditions {
        if condition.type_ != kind::WORKLOADS_CURRENT {
            condition.message.clear();
        }
    }
    status.last_handled_reconcile = status.last_handled_reconcile.take().map(shorten);
    // Of the grants, only which states, policies and templates occur. The inventory has the rest.
    for role in &mut status.role_assignments {
        (role.role, role.scope, role.id, role.since, role.message) = Default::default();
    }
    for grant in &mut status.grants {
        (
            grant.kind,
            grant.target,
            grant.role,
            grant.ids,
            grant.since,
            grant.message,
        ) = Default::default();
    }
    status.role_assignments.dedup();
    status.grants.dedup();
    status.more_unmanaged_grants = status.unmanaged_count().try_into().ok();
    status.unmanaged_grants.clear();
    status.other_credentials.clear();
}

/// Such values are only compared.
fn shorten(value: String) -> String {
    match value.len() {
        ..=128 => value,
        _ => digest([&*value], 32),
    }
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn huge(is_authorized: &str) -> WorkloadIdentityBinding {
        let (text, long) = ("x".repeat(8000), "y".repeat(100_000));
        let condition = |kind, status| {
            json!({"type": kind, "status": status, "reason": "PolicyDenied", "message": text,
                   "lastTransitionTime": "2026-01-01T00:00:00Z"})
        };
        let roles = vec![
            json!({"role": "Reader", "scope": text, "condition": text, "state": "Denied"});
            100
        ];
        let object = json!({
            "metadata": {"generation": 1, "annotations": {keys::RECONCILE: long, "note": long}},
            "spec": {"roleAssignments": roles, "access": [{"template": "t", "with": {&long: "a"}}]},
            "status": {
                "observedGeneration": 1, "lastHandledReconcile": long, "roleAssignments": roles,
                "conditions": [condition("Ready", "False"), condition("Authorized", is_authorized)],
            },
        });
        binding(serde_json::from_value(object).unwrap())
    }

    #[test]
    fn a_denied_binding_is_small_whatever_it_holds() {
        let denied = huge("False");
        assert!(size(&denied) < 1000, "{}", json!(denied));
        assert!(is_large(&denied) && denied.spec.uses_template("t"));
        assert_eq!(denied.requested_reconcile(), None);

        let allowed = huge("True");
        assert_eq!(
            (allowed.spec.role_assignments.len(), is_large(&allowed)),
            (100, false)
        );
    }
}
