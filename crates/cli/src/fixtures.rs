//! A ready binding and its pod, as JSON that a test edits before it parses them.

pub mod azure;

use azbind_api::v1alpha1::AzureProfile;
use azbind_core::{arm::Scope, azure_profile::Profile};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub const SUBSCRIPTION: &str = "50000000-0000-0000-0000-000000000000";
pub const TENANT: &str = "70000000-0000-0000-0000-000000000000";
pub const CLIENT: &str = "c0000000-0000-0000-0000-000000000000";
/// Nobody's client or tenant id.
pub const OTHER: &str = "99999999-9999-9999-9999-999999999999";
pub const AUDIENCE: &str = "api://AzureADTokenExchange";
pub const ISSUER: &str = "https://issuer.example.com/";
pub const READER: &str = "acdd72a7-3385-48ef-bd42-f606fba81ae7";
pub const OWNER: &str = "8e3af657-a8ff-443c-a75c-2fe8c4bcb635";
pub const NOW: &str = "2026-01-01T00:00:00Z";

pub fn parse<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap()
}

pub fn profile() -> Profile {
    let spec =
        json!({"clusterName": "prod", "subscriptionId": SUBSCRIPTION, "resourceGroup": "ids"});
    Profile::new(&AzureProfile::new("default", parse(&spec)), Some(ISSUER)).unwrap()
}

/// No policy names `ELSEWHERE`.
pub fn scope(short: &str) -> Scope {
    let id = (short.replace("HOME", &format!("/subscriptions/{SUBSCRIPTION}")))
        .replace("ELSEWHERE", &format!("/subscriptions/{OTHER}"))
        .replace("ROOT", &format!("GROUPS/{TENANT}"))
        .replace("GROUPS", "/providers/Microsoft.Management/managementGroups");
    id.parse().unwrap()
}

pub fn identity_id() -> String {
    format!(
        "/subscriptions/{SUBSCRIPTION}/resourceGroups/ids/providers/Microsoft.ManagedIdentity/userAssignedIdentities/app"
    )
}

pub fn condition(kind: &str, reason: &str, message: &str) -> Value {
    let status = if reason == "Succeeded" {
        "True"
    } else {
        "False"
    };
    json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": NOW})
}

pub fn binding() -> Value {
    let scope = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/dns");
    let assignment = format!("{scope}/providers/Microsoft.Authorization/roleAssignments/{OTHER}");
    let kinds = [
        "Ready",
        "Authorized",
        "IdentityReady",
        "FederationReady",
        "RolesAssigned",
        "ServiceAccountReady",
    ];
    json!({
        "metadata": {"name": "app", "namespace": "shop", "generation": 1},
        "spec": {"roleAssignments": [{"role": "Reader", "scope": "resourceGroups/dns"}]},
        "status": {
            "observedGeneration": 1,
            "conditions": kinds.map(|kind| condition(kind, "Succeeded", &format!("{kind} holds"))),
            "clientId": CLIENT,
            "tenantId": TENANT,
            "identityId": identity_id(),
            "inventory": [{"profile": "default", "id": identity_id(), "clientId": CLIENT}],
            "roleAssignments": [{"role": "Reader", "scope": scope, "state": "Assigned", "id": assignment}],
            "serviceAccounts": [{"name": "app", "state": "Published"}],
        },
    })
}

/// Replaces the binding's condition of this type.
pub fn set_condition(binding: &mut Value, kind: &str, reason: &str, message: &str) {
    let conditions = binding["status"]["conditions"].as_array_mut().unwrap();
    conditions.retain(|condition| condition["type"] != kind);
    conditions.push(condition(kind, reason, message));
}

/// A pod of the Deployment `app`, as the webhook leaves it.
pub fn pod() -> Value {
    let env = [
        ("AZURE_CLIENT_ID", CLIENT),
        ("AZURE_TENANT_ID", TENANT),
        ("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com/"),
        ("AZURE_FEDERATED_TOKEN_FILE", "/wi/token"),
    ];
    let token = json!({"serviceAccountToken": {"path": "token", "audience": AUDIENCE}});
    json!({
        "metadata": {
            "name": "app-1-a",
            "namespace": "shop",
            "labels": {"azure.workload.identity/use": "true", "pod-template-hash": "1"},
            "ownerReferences": [
                {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app-1", "uid": "1", "controller": true},
            ],
        },
        "spec": {
            "serviceAccountName": "app",
            "containers": [{
                "name": "main",
                "env": env.map(|(name, value)| json!({"name": name, "value": value})),
                "volumeMounts": [{"name": "wi", "mountPath": "/wi"}],
            }],
            "volumes": [{"name": "wi", "projected": {"sources": [token]}}],
        },
    })
}

/// Replaces a variable of the pod's first container. An empty value removes it.
pub fn set_env(pod: &mut Value, name: &str, value: &str) {
    let env = pod["spec"]["containers"][0]["env"].as_array_mut().unwrap();
    env.retain(|entry| entry["name"] != name);
    env.extend((!value.is_empty()).then(|| json!({"name": name, "value": value})));
}
