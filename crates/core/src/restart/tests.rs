mod decisions;
mod pods;
mod shortages;

use azbind_api::{keys::azwi, v1alpha1::WorkloadIdentityBinding};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

const OLD: &str = "00000000-0000-4000-8000-000000000001";
const NEW: &str = "00000000-0000-4000-8000-000000000002";

fn at(seconds: f64) -> Timestamp {
    Timestamp::UNIX_EPOCH + SignedDuration::from_secs_f64(seconds)
}

/// `base` with `changes` merged into it.
fn build<T: DeserializeOwned>(mut base: Value, changes: Value) -> T {
    fn merge(base: &mut Value, changes: Value) {
        match changes {
            Value::Object(fields) if base.is_object() => {
                for (key, value) in fields {
                    merge(&mut base[key], value);
                }
            }
            other => *base = other,
        }
    }
    merge(&mut base, changes);
    serde_json::from_value(base).unwrap()
}

/// It has published `NEW` on the account `app`, and at 100.5 s in the ConfigMap `azure`.
fn binding(changes: Value) -> WorkloadIdentityBinding {
    let changed_at = "1970-01-01T00:01:40.500000Z";
    let base = json!({
        "apiVersion": "azbind.dev/v1alpha1",
        "kind": "WorkloadIdentityBinding",
        "metadata": {"name": "app"},
        "spec": {},
        "status": {
            "clientId": NEW,
            "serviceAccounts": [{"name": "app", "state": "Published"}],
            "configMaps": [{"name": "azure", "state": "Published", "changedAt": changed_at}],
        },
    });
    build(base, changes)
}

fn container(name: &str, id: &str) -> Value {
    json!({"name": name, "env": [{"name": "AZURE_CLIENT_ID", "value": id}]})
}

/// Ready, on the account `app`, and injected with `id`.
fn pod(id: &str, changes: Value) -> Pod {
    let base = json!({
        "metadata": {"name": "app-0", "labels": {azwi::USE: "true"}},
        "spec": {"serviceAccountName": "app", "containers": [container("main", id)]},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    build(base, changes)
}

fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": "", "controller": true}])
}

fn workload(changes: Value) -> Workload {
    let pods = json!({"serviceAccountName": "app", "containers": [{"name": "main"}]});
    let base = json!({"metadata": {"name": "app"}, "spec": {"template": {"spec": pods}}});
    build(base, changes)
}
