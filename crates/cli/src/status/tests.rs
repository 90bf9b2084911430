use azbind_api::v1alpha1::WorkloadIdentityBinding;
use insta::assert_snapshot;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::report::{Report, lines};
use crate::{
    fixtures::{OTHER, OWNER, binding, parse, pod, set_condition, set_env},
    ui,
};

fn report(bindings: &[Value], pods: &[Value]) -> Report {
    let bindings: Vec<WorkloadIdentityBinding> = bindings.iter().map(parse).collect();
    let pods: Vec<Pod> = pods.iter().map(parse).collect();
    Report::new(&bindings, Some(&pods))
}

fn text(bindings: &[Value], pods: &[Value]) -> String {
    ui::unstyled(&lines(&report(bindings, pods)))
}

#[test]
fn ready() {
    assert_snapshot!(text(&[binding()], &[pod(), pod()]));
}

#[test]
fn ready_as_json() {
    assert_snapshot!(serde_json::to_string_pretty(&report(&[binding()], &[pod()])).unwrap());
}

#[test]
fn denied_and_with_an_outdated_pod() {
    let (mut denied, mut outdated) = (binding(), pod());
    set_condition(
        &mut denied,
        "Ready",
        "PolicyDenied",
        "no policy allows Reader",
    );
    denied["status"]["roleAssignments"][0]["state"] = json!("Denied");
    set_env(&mut outdated, "AZURE_CLIENT_ID", OTHER);
    let unseen =
        json!({"metadata": {"name": "new", "namespace": "shop", "generation": 1}, "spec": {}});
    assert_snapshot!(text(&[unseen, denied], &[pod(), outdated]));
}

#[test]
fn health_follows_the_conditions() {
    for (kind, reason, expected) in [
        ("Ready", "Succeeded", "ok"),
        ("Ready", "Propagating", "pending"),
        ("Ready", "Suspended", "pending"),
        ("Ready", "AzureForbidden", "broken"),
        ("Synced", "AzureUnavailable", "warning"),
        ("WorkloadsCurrent", "OutOfDate", "warning"),
    ] {
        let mut binding = binding();
        set_condition(&mut binding, kind, reason, "");
        assert_eq!(
            json!(report(&[binding], &[]))["bindings"][0]["health"],
            expected,
            "{reason}"
        );
    }
}

#[test]
fn adopted_and_with_unmanaged_grants() {
    let mut binding = binding();
    let status = &mut binding["status"];
    status["inventory"][0]["adopted"] = true.into();
    status["unmanagedGrants"] = json!([
        {"kind": "ArmRole", "role": OWNER, "target": status["roleAssignments"][0]["scope"], "id": "1"},
        {"kind": "FederatedCredential", "target": "repo:shop of https://ci.example.com", "id": "2"},
    ]);
    status["moreUnmanagedGrants"] = 3.into();
    assert_snapshot!(text(&[binding], &[]));
}
