use std::sync::Arc;

use azbind_api::{keys, v1alpha1::WorkloadIdentityBinding};
use azbind_core::restart::{Objects, PodSummary, Published, WorkloadPods};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    report::{self, BindingPlan, Change, Report, Verb},
    restarts,
    state::{ClusterState, Edit},
};
use crate::{
    cluster::full_name,
    input::Input,
    validate::{Manifests, Schemas},
};

const OLD: &str = "00000000-0000-4000-8000-000000000001";
const NEW: &str = "00000000-0000-4000-8000-000000000002";

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn object(kind: &str, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": "azbind.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
}

fn binding(namespace: &str, spec: Value) -> Value {
    object(
        "WorkloadIdentityBinding",
        json!({"name": "app", "namespace": namespace}),
        spec,
    )
}

fn policy(namespaces: Value) -> Value {
    object(
        "WorkloadIdentityPolicy",
        json!({"name": "teams"}),
        json!({"namespaces": namespaces}),
    )
}

fn profile(group: &str) -> Value {
    let spec = json!({"clusterName": "a", "subscriptionId": OLD, "resourceGroup": group});
    object(
        "AzureProfile",
        json!({"name": "other", "finalizers": [keys::FINALIZER]}),
        spec,
    )
}

fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// The policy selects `a`. `b` uses the profile, and `c` trusts an account of `a`.
fn cluster() -> ClusterState {
    let mut a = namespace(
        "a",
        json!({"team": "yes", "kubernetes.io/metadata.name": "a"}),
    );
    let fields = json!({"f:metadata": {"f:labels": {"f:team": {}}}});
    a["metadata"]["managedFields"] = json!([{"operation": "Apply", "fieldsV1": fields}]);
    let foreign = json!([{"name": "app", "namespace": "a", "mode": "FederateOnly"}]);
    let bindings = [
        binding("a", json!({})),
        binding("b", json!({"profile": "other"})),
        binding("c", json!({"serviceAccounts": foreign})),
    ];
    let selecting = policy(json!({"selector": {"matchLabels": {"team": "yes"}}}));
    ClusterState {
        profiles: [("other".into(), parse(profile("ids")))].into(),
        policies: [("teams".into(), parse(selecting))].into(),
        namespaces: [("a".into(), parse(a))].into(),
        bindings: bindings
            .map(parse)
            .map(|b| (full_name(&b), Arc::new(b)))
            .into(),
        ..ClusterState::default()
    }
}

type Operation = fn(&mut ClusterState, &Manifests) -> Vec<(WorkloadIdentityBinding, Edit)>;

/// The state afterwards, and the namespace of each binding to plan.
fn run(operation: Operation, manifest: &Value) -> (ClusterState, Vec<(String, Edit)>) {
    let input = Input::piped(manifest.to_string()).unwrap();
    let manifests = Manifests::applied(&input.documents, &Schemas::load(), "default");
    assert_eq!(manifests.problems, []);
    let mut state = cluster();
    let planned = operation(&mut state, &manifests).into_iter();
    let planned = planned.map(|(binding, edit)| (binding.namespace().into(), edit));
    (state, planned.collect())
}

#[test]
fn every_binding_that_may_lose_something_is_planned() {
    use Edit::{Absent, Changed, Deleted, New};
    let (apply, delete): (Operation, Operation) = (ClusterState::apply, ClusterState::delete);
    let table: [(_, _, &[_]); _] = [
        // What counts is the cluster's policy, not the file's.
        (delete, policy(json!({"names": ["b"]})), &[("a", Absent)]),
        (delete, profile("ids"), &[("b", Absent)]),
        (
            delete,
            namespace("a", json!({})),
            &[("a", Deleted), ("c", Absent)],
        ),
        (delete, binding("b", json!({})), &[("b", Deleted)]),
        (delete, binding("d", json!({})), &[]),
        (
            apply,
            policy(json!({"names": ["b"]})),
            &[("a", Absent), ("b", Absent)],
        ),
        (apply, profile("elsewhere"), &[("b", Absent)]),
        (apply, profile("ids"), &[]),
        (apply, namespace("a", json!({})), &[("a", Absent)]),
        (apply, namespace("a", json!({"team": "yes"})), &[]),
        (apply, binding("b", json!({})), &[("b", Changed)]),
        (apply, binding("d", json!({})), &[("d", New)]),
    ];
    for (operation, manifest, expected) in table {
        let (_, planned) = run(operation, &manifest);
        let planned: Vec<_> = planned
            .iter()
            .map(|(name, edit)| (&**name, *edit))
            .collect();
        assert_eq!(planned, expected, "{manifest}");
    }
}

#[test]
fn a_profile_in_use_outlasts_its_deletion() {
    let (state, _) = run(ClusterState::delete, &profile("ids"));
    let reason = |name: &str| Some(report::blocked(&state.bindings[name], &state)?.reason);
    assert_eq!(
        (reason("b/app"), reason("a/app")),
        (Some("InUse".into()), None)
    );
}

/// What becomes of a workload whose one pod has the old client id.
fn restart(kind: &str, mut spec: Value, policy: &str) -> Change {
    let mut binding = binding("a", json!({"restart": {"policy": policy}}));
    let accounts = json!([{"name": "app", "state": "Published"}]);
    binding["status"] = json!({"clientId": NEW, "serviceAccounts": accounts});
    let binding: WorkloadIdentityBinding = parse(binding);
    let (api_version, owner, name) = match kind {
        "Deployment" => ("apps/v1", "ReplicaSet", "app-1"),
        "Job" => ("batch/v1", kind, "app"),
        _ => ("apps/v1", kind, "app"),
    };
    let owner = json!({"apiVersion": api_version, "kind": owner, "name": name, "uid": "", "controller": true});
    let labels = json!({keys::azwi::USE: "true", "pod-template-hash": "1"});
    let container = json!({"name": "main", "env": [{"name": "AZURE_CLIENT_ID", "value": OLD}]});
    let pod = PodSummary::of(&parse(json!({
        "metadata": {"name": "app-0", "labels": labels, "ownerReferences": [owner]},
        "spec": {"serviceAccountName": "app", "containers": [container]},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    })));
    spec["template"] = json!({"spec": {"containers": [{"name": "main"}]}});
    let outdated = WorkloadPods::find(&Published::new(&binding).unwrap(), &pod).remove(0);
    let workload = json!({"metadata": {}, "spec": spec});
    let objects: Objects = (outdated.reads().into_iter())
        .map(|read| (read, parse(workload.clone())))
        .collect();
    restarts::decide(&outdated, &objects, &[], true).unwrap()
}

#[test]
fn a_restart_is_announced_only_if_the_operator_would_make_it() {
    let on_delete = json!({"updateStrategy": {"type": "OnDelete"}});
    let partitioned = json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}});
    let table = [
        ("Deployment", json!({}), "Rolling", Verb::Restart),
        ("StatefulSet", on_delete.clone(), "Evict", Verb::Restart),
        (
            "Deployment",
            json!({"paused": true}),
            "Rolling",
            Verb::Leave,
        ),
        ("Deployment", json!({}), "Never", Verb::Leave),
        ("StatefulSet", on_delete.clone(), "Rolling", Verb::Leave),
        ("StatefulSet", partitioned, "Rolling", Verb::Leave),
        ("DaemonSet", on_delete, "Rolling", Verb::Leave),
        ("ReplicaSet", json!({}), "Rolling", Verb::Leave),
        ("Job", json!({}), "Evict", Verb::Leave),
    ];
    let changes = table.map(|(kind, spec, policy, expected)| {
        let change = restart(kind, spec, policy);
        assert_eq!(change.action, expected, "{}", change.summary);
        change
    });
    insta::assert_snapshot!(text(changes.into()));
}

#[test]
fn delays_and_values_are_shown() {
    let after = std::time::Duration::from_secs;
    let mut retired = Change::new(
        Verb::Delete,
        "role",
        "id",
        "Reader at resourceGroups/dns, on old",
    );
    retired.on_old_identity = true;
    let values = [("client-id", Some(NEW)), ("tenant-id", None)];
    insta::assert_snapshot!(text(vec![
        Change::new(
            Verb::Create,
            "identity",
            "id",
            "new in identities (westeurope)"
        ),
        Change::new(Verb::Update, "account", "app", "app")
            .with(values)
            .after(after(30)),
        retired.after(after(630)),
    ]));
}

fn text(changes: Vec<Change>) -> String {
    let bindings = vec![BindingPlan {
        binding: "a/app".into(),
        manifest: Edit::Changed,
        changes,
        blocked: None,
    }];
    let lines = report::lines(&Report { bindings });
    let lines: Vec<_> = lines.iter().map(ToString::to_string).collect();
    anstream::adapter::strip_str(&lines.join("\n")).to_string()
}
