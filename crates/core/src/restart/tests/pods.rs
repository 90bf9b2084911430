use super::*;
use crate::usage::Usage;

fn judge(pod: &Pod) -> Option<Verdict> {
    let binding = binding(json!({}));
    Published::new(&binding)?.judge(&PodSummary::of(pod)?)
}

fn declaring_id() -> Value {
    let env = json!({"f:env": {r#"k:{"name":"AZURE_CLIENT_ID"}"#: {}}});
    json!([{"fieldsV1": {"f:spec": {"f:containers": {r#"k:{"name":"main"}"#: env}}}}])
}

#[test]
fn every_container_must_carry_the_published_id() {
    let wrong = Verdict::WrongId(OLD.parse().unwrap());
    let init = |container: Value| json!({"spec": {"initContainers": [container]}});
    for (pod, verdict) in [
        (pod(NEW, json!({})), Verdict::Current),
        (pod(&NEW.to_uppercase(), json!({})), Verdict::Current),
        (pod(OLD, json!({})), wrong),
        (pod("", json!({})), Verdict::MissingId),
        (pod(NEW, init(container("setup", OLD))), wrong),
        (pod(NEW, init(json!({"name": "setup"}))), Verdict::MissingId),
    ] {
        assert_eq!(judge(&pod), Some(verdict), "{:?}", pod.spec);
    }
}

#[test]
fn a_skipped_container_needs_no_id() {
    let changes = json!({
        "metadata": {"annotations": {azwi::SKIP_CONTAINERS: "proxy; setup"}},
        "spec": {"initContainers": [{"name": "setup"}]},
    });
    assert_eq!(judge(&pod(NEW, changes)), Some(Verdict::Current));
}

#[test]
fn an_id_that_the_author_set_is_pinned() {
    let declared = json!({"metadata": {"managedFields": declaring_id()}});
    let unlabelled = json!({"metadata": {"labels": null}});
    assert_eq!(judge(&pod(OLD, declared.clone())), Some(Verdict::Pinned));
    assert_eq!(judge(&pod(OLD, unlabelled)), Some(Verdict::Pinned));
    assert_eq!(judge(&pod(NEW, declared)), Some(Verdict::Current));
}

#[test]
fn finished_and_unrelated_pods_are_not_kept_or_judged() {
    let finished = pod(OLD, json!({"status": {"phase": "Succeeded"}}));
    let root_ca = json!({"sources": [{"configMap": {"name": "kube-root-ca.crt"}}]});
    let plain = json!({
        "metadata": {"labels": null},
        "spec": {
            "containers": [{"name": "main", "volumeMounts": [{"name": "api", "mountPath": "/"}]}],
            "volumes": [{"name": "api", "projected": root_ca}],
        },
    });
    assert_eq!(PodSummary::of(&finished), None);
    assert_eq!(PodSummary::of(&pod(OLD, plain)), None);
    let elsewhere = json!({"spec": {"serviceAccountName": "other"}});
    assert_eq!(judge(&pod(OLD, elsewhere)), None);
}

fn reader(container: Value, state: Value, restarts: u32) -> Pod {
    let status = json!({"name": "main", "state": state, "restartCount": restarts});
    let mounted = json!({"type": "PodReadyToStartContainers", "status": "True", "lastTransitionTime": at(1.0)});
    let changes = json!({
        "metadata": {"labels": null},
        "spec": {
            "serviceAccountName": "other",
            "containers": [build::<Value>(json!({"name": "main"}), container)],
            "volumes": [{"name": "files", "configMap": {"name": "azure"}}],
        },
        "status": {"containerStatuses": [status], "conditions": [mounted]},
    });
    pod("", changes)
}

#[test]
fn a_container_that_started_before_the_config_map_changed_is_out_of_date() {
    let key = json!({"configMapKeyRef": {"name": "azure", "key": "AZURE_CLIENT_ID"}});
    let by_key = json!({"env": [{"name": "AZURE_CLIENT_ID", "valueFrom": key}]});
    let whole = json!({"envFrom": [{"configMapRef": {"name": "azure"}}]});
    let mounted = json!({"volumeMounts": [{"name": "files", "mountPath": "/etc"}]});
    let since = |seconds| json!({"running": {"startedAt": at(seconds)}});
    for how in [&by_key, &whole, &mounted] {
        for (state, verdict) in [
            (since(99.0), Verdict::OldConfig),
            (since(100.0), Verdict::OldConfig),
            (since(101.0), Verdict::Current),
            (json!({"waiting": {}}), Verdict::Current),
        ] {
            let pod = reader(how.clone(), state.clone(), 0);
            assert_eq!(judge(&pod), Some(verdict), "{how} {state}");
        }
    }
    let restarted = |how| judge(&reader(how, since(101.0), 1));
    assert_eq!(restarted(whole), Some(Verdict::Current));
    assert_eq!(restarted(mounted), Some(Verdict::OldConfig));
    assert_eq!(judge(&reader(json!({}), since(99.0), 0)), None);
}

#[test]
fn a_pod_belongs_to_the_workload_at_the_top() {
    let set = owned_by("apps/v1", "ReplicaSet", "web-abc");
    for (owners, label, workload) in [
        (set.clone(), "pod-template-hash", "Deployment web"),
        (set.clone(), "rollouts-pod-template-hash", "Rollout web"),
        (set, "other", "ReplicaSet web-abc"),
        (owned_by("batch/v1", "Job", "x"), "other", "Job x"),
        (
            owned_by("apps.kruise.io/v1", "DaemonSet", "x"),
            "other",
            "DaemonSet.apps.kruise.io x",
        ),
        (owned_by("v1", "Node", "x"), "other", "Pod app-0"),
        (json!([]), "other", "Pod app-0"),
    ] {
        let meta = json!({"metadata": {"ownerReferences": owners, "labels": {label: "abc"}}});
        let found = PodSummary::of(&pod(NEW, meta)).unwrap().workload;
        assert_eq!(found.to_string(), workload);
        assert_eq!(WorkloadKind::named(found.kind.as_str()), found.kind);
    }
}

#[test]
fn a_terminating_pod_still_uses_its_identity() {
    let leaving = json!({"metadata": {"deletionTimestamp": at(1.0)}, "status": null});
    let [leaving, ready, unready] = [
        pod(OLD, leaving),
        pod(NEW, json!({})),
        pod(NEW, json!({"status": null})),
    ]
    .map(|pod| PodSummary::of(&pod).unwrap());
    let binding = binding(json!({}));

    let usage = Usage::new(&binding, [&leaving, &ready], [], &Default::default());
    let carried = |id: &str| usage.carried.contains_key(&id.parse().unwrap());
    assert!(carried(OLD) && carried(NEW) && usage.carried.len() == 2);
    assert!(!usage.starting);
    assert!(Usage::new(&binding, [&unready], [], &Default::default()).starting);
}

#[test]
fn the_copy_of_a_pod_has_nothing_that_a_webhook_added() {
    let mut main = container("main", OLD);
    main["volumeMounts"] = json!([{"name": "token", "mountPath": "/token"}]);
    let changes = json!({
        "metadata": {"managedFields": declaring_id()},
        "spec": {"containers": [main, container("sidecar", OLD)], "volumes": [{"name": "token"}]},
    });
    let copy = serde_json::to_value(Probe::from_pod(&pod(OLD, changes)).pod).unwrap();
    let declared = build::<Value>(container("main", OLD), json!({"volumeMounts": []}));
    assert_eq!(copy["spec"]["containers"], json!([declared]));
    assert_eq!(copy["spec"]["volumes"], json!([]));
}

#[test]
fn a_pod_that_signs_in_without_azwi_keeps_the_identity_that_it_may_use() {
    let replaced_at = "1970-01-01T00:01:40.500000Z";
    let old =
        json!({"id": "old", "profile": "default", "clientId": OLD, "retiringSince": replaced_at});
    let binding = binding(json!({"status": {"inventory": [old]}}));
    let class = json!({"secretProviderClass": "vault"});
    let csi = json!({"name": "v", "csi": {"driver": "secrets-store.csi.k8s.io", "volumeAttributes": class}});
    let source =
        json!({"serviceAccountToken": {"path": "t", "audience": "api://AzureADTokenExchange"}});
    let token = json!({"name": "v", "projected": {"sources": [source]}});
    let (bare, with_new_id) = (json!({"name": "main"}), container("main", NEW));
    for (volume, container, account, created, class_names, keeps_old) in [
        (&csi, &bare, "app", 100.0, None, true),
        (&csi, &bare, "app", 101.0, None, false),
        (&csi, &bare, "other", 100.0, None, false),
        (&csi, &with_new_id, "app", 101.0, Some(OLD), true),
        (&csi, &bare, "app", 100.0, Some(NEW), false),
        (&csi, &bare, "app", 100.0, Some("another provider"), false),
        (&token, &bare, "app", 100.0, None, true),
        (&token, &with_new_id, "app", 100.0, None, false),
    ] {
        let changes = json!({
            "metadata": {"labels": null, "creationTimestamp": at(created)},
            "spec": {"serviceAccountName": account, "containers": [container], "volumes": [volume]},
        });
        let pod = PodSummary::of(&pod("", changes.clone())).unwrap();
        let classes = class_names.map(|id| ("vault".into(), id.parse().ok()));
        let usage = Usage::new(&binding, [&pod], [], &classes.into_iter().collect());
        let kept = usage.carried.contains_key(&OLD.parse().unwrap());
        assert_eq!(kept, keeps_old, "{changes} {class_names:?}");
    }
}
