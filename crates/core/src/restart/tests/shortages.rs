use azbind_api::keys;

use super::{WorkloadKind::*, *};

fn next_wake(
    kind: &WorkloadKind,
    changes: Value,
    binding: &WorkloadIdentityBinding,
) -> Option<Wake> {
    Shortage::of(kind, &workload(changes))?.next_wake(&Published::new(binding)?, at(0.0))
}

#[test]
fn only_a_workload_that_may_have_been_refused_is_woken() {
    let holds = |kind: &str| json!({"status": {"conditions": [{"type": kind, "status": "True"}]}});
    let two =
        |ready| json!({"spec": {"replicas": 2}, "status": {"replicas": 1, "readyReplicas": ready}});
    let nodes = |n| json!({"status": {"desiredNumberScheduled": 2, "currentNumberScheduled": n}});
    let other_account = json!({"spec": {"template": {"spec": {"serviceAccountName": "other"}}}});
    for (kind, changes, woken) in [
        (ReplicaSet, holds("ReplicaFailure"), true),
        (ReplicaSet, json!({}), false),
        (StatefulSet, two(1), true),
        (StatefulSet, two(0), false),
        (DaemonSet, nodes(1), true),
        (DaemonSet, nodes(2), false),
        (Job, json!({}), true),
        (Job, json!({"status": {"active": 1}}), false),
        (Job, json!({"status": {"succeeded": 1}}), false),
        (Job, json!({"spec": {"suspend": true}}), false),
        (Job, holds("Failed"), false),
        (Job, other_account, false),
    ] {
        let wake = next_wake(&kind, changes.clone(), &binding(json!({})));
        assert_eq!(wake.is_some(), woken, "{kind:?} {changes}");
    }
}

#[test]
fn wakes_slow_down_and_end_until_the_next_publication() {
    let (mut job, mut waits) = (json!({}), Vec::new());
    while let Some(wake) = next_wake(&Job, job.clone(), &binding(json!({}))) {
        waits.push(wake.due.as_second());
        job = json!({"metadata": {"annotations": {keys::WAKE: wake.value}}});
    }
    assert_eq!(waits, [1, 1, 2, 4, 8, 16, 32, 64]);
    assert!(next_wake(&Job, job, &binding(json!({"status": {"clientId": OLD}}))).is_some());
}
