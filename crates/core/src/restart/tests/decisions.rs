use azbind_api::keys;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::*;

/// A StatefulSet `app`, and a binding whose status follows each decision as the operator's would.
struct Fixture {
    binding: WorkloadIdentityBinding,
    set: Workload,
    pods: Vec<PodSummary>,
}

impl Fixture {
    fn new(policy: &str, ids: &[&str]) -> Self {
        let set = json!({"spec": {"replicas": ids.len()}, "status": {"updateRevision": "first"}});
        let mut fixture = Self {
            binding: binding(json!({"spec": {"restart": {"policy": policy}}})),
            set: workload(set),
            pods: Vec::new(),
        };
        for (ordinal, id) in ids.iter().enumerate() {
            fixture.create(ordinal, id, 0.0);
        }
        fixture
    }

    /// Makes the pod with this number anew, from the latest revision.
    fn create(&mut self, ordinal: usize, id: &str, seconds: f64) -> &mut PodSummary {
        let meta = json!({"metadata": {
            "name": format!("app-{ordinal}"),
            "creationTimestamp": at(seconds),
            "ownerReferences": owned_by("apps/v1", "StatefulSet", "app"),
            "labels": {"controller-revision-hash": self.set.status.as_ref().unwrap().update_revision},
        }});
        let pod = PodSummary::of(&pod(id, meta)).unwrap();
        self.pods.retain(|other| other.name != pod.name);
        self.pods.push(pod);
        self.pods.last_mut().unwrap()
    }

    /// What is done or reported at this time.
    fn decide(&mut self, seconds: f64) -> String {
        let published = Published::new(&self.binding).unwrap();
        let Some(group) = WorkloadPods::find(&published, &self.pods).pop() else {
            return "nothing".into();
        };
        let objects = Objects::from([(group.workload.clone(), self.set.clone())]);
        let (said, entry) = match group.next_step(&objects, &[published], at(seconds)) {
            Decision::Done => ("done".into(), None),
            Decision::Report(state, record) => {
                (state.reason().into(), Some(group.entry(&state, record)))
            }
            Decision::Act { step, like, record } => {
                let said = if let Step::Roll(value) = step {
                    self.set = workload(json!({
                        "spec": {
                            "replicas": self.set.spec.replicas,
                            "template": {"metadata": {"annotations": {keys::RESTART: value}}},
                        },
                        "status": {"updateRevision": value},
                    }));
                    format!("roll {}", value.replace(NEW, "NEW"))
                } else {
                    format!("evict {}", like.name)
                };
                (said, Some(group.entry(&State::Restarting, Some(record))))
            }
        };
        self.binding.status.as_mut().unwrap().outdated_workloads = entry.into_iter().collect();
        said
    }
}

#[test]
fn one_change_is_one_rollout_which_ends_when_the_new_pods_are_ready() {
    let mut fixture = Fixture::new("Rolling", &[OLD]);
    assert_eq!(fixture.decide(0.0), "roll NEW");
    assert_eq!(fixture.decide(60.0), "Restarting");
    fixture.pods.clear();
    assert_eq!(fixture.decide(61.0), "Restarting");
    fixture.create(0, NEW, 62.0).ready = false;
    assert_eq!(fixture.decide(62.0), "Restarting");
    fixture.pods[0].ready = true;
    assert_eq!(fixture.decide(63.0), "done");
    assert_eq!(fixture.decide(64.0), "nothing");
}

#[test]
fn lost_status_repeats_no_rollout() {
    let mut fixture = Fixture::new("Rolling", &[OLD]);
    fixture.decide(0.0);
    fixture.binding = binding(json!({}));
    assert_eq!(fixture.decide(60.0), "Restarting");
}

#[test]
fn a_rollout_that_was_recorded_but_not_made_is_made_later() {
    let mut fixture = Fixture::new("Rolling", &[OLD]);
    let untouched = fixture.set.clone();
    fixture.decide(0.0);
    fixture.set = untouched;
    assert_eq!(fixture.decide(1.0), "Restarting");
    assert_eq!(fixture.decide(5.0), "roll NEW");
}

#[test]
fn rollouts_that_do_not_help_end_after_three() {
    let mut fixture = Fixture::new("Rolling", &[OLD]);
    for (seconds, said) in [
        (0.0, "roll NEW"),
        (4.0, "Restarting"),
        (5.0, "roll NEW.2"),
        (15.0, "roll NEW.3"),
        (30.0, "GaveUp"),
        (9999.0, "GaveUp"),
    ] {
        assert_eq!(fixture.decide(seconds), said);
        fixture.create(0, OLD, seconds);
    }
    let status = fixture.binding.status.as_mut().unwrap();
    status.last_handled_reconcile = Some("again".into());
    assert_eq!(fixture.decide(10_000.0), "roll NEW.4");
}

#[test]
fn a_rollout_is_stuck_only_once_no_pod_has_been_replaced_for_ten_minutes() {
    let mut fixture = Fixture::new("Rolling", &[OLD, OLD]);
    fixture.decide(0.0);
    fixture.create(1, NEW, 500.0);
    assert_eq!(fixture.decide(500.0), "Restarting");
    assert_eq!(fixture.decide(1100.0), "Restarting");
    assert_eq!(fixture.decide(1101.0), "Stuck");
}

#[test]
fn a_stateful_set_loses_its_unready_pods_from_the_lowest_number_up() {
    let mut fixture = Fixture::new("Rolling", &[OLD, OLD, OLD]);
    fixture.pods[1].ready = false;
    fixture.pods[2].ready = false;
    assert_eq!(fixture.decide(0.0), "roll NEW");
    assert_eq!(fixture.decide(1.0), "evict app-1");
    fixture.create(1, NEW, 2.0).ready = false;
    assert_eq!(fixture.decide(2.0), "Restarting");
    fixture.create(1, NEW, 2.0);
    assert_eq!(fixture.decide(3.0), "evict app-2");
    fixture.create(2, NEW, 4.0);
    assert_eq!(fixture.decide(4.0), "Restarting");
}

#[test]
fn the_next_eviction_waits_for_a_ready_successor() {
    let mut fixture = Fixture::new("Evict", &[OLD, OLD]);
    assert_eq!(fixture.decide(0.0), "evict app-1");
    assert_eq!(fixture.decide(0.1), "Restarting");
    fixture.pods[1].terminating = true;
    assert_eq!(fixture.decide(10.0), "Restarting");
    fixture.pods.pop();
    assert_eq!(fixture.decide(20.0), "Restarting");
    fixture.create(1, NEW, 30.0).ready = false;
    assert_eq!(fixture.decide(30.0), "Restarting");
    fixture.pods[1].ready = true;
    assert_eq!(fixture.decide(30.1), "evict app-0");
}

#[test]
fn evictions_that_do_not_help_disturb_one_place_three_times() {
    let mut fixture = Fixture::new("Evict", &[OLD, OLD, OLD]);
    for seconds in [100.0, 200.0, 300.0] {
        assert_eq!(fixture.decide(seconds), "evict app-2");
        fixture.create(2, OLD, seconds);
    }
    assert_eq!(fixture.decide(400.0), "GaveUp");
}

#[test]
fn the_template_decides_whether_an_id_is_pinned() {
    let mut restored = Fixture::new("Rolling", &[OLD]);
    restored.pods[0].ids = [pod::ContainerId::Declared(OLD.parse().ok())].into();
    assert_eq!(restored.decide(0.0), "roll NEW");

    let mut pinned = Fixture::new("Rolling", &[OLD]);
    let pods = json!({"containers": [container("main", OLD)]});
    pinned.set = workload(json!({"spec": {"template": {"spec": pods}}}));
    assert_eq!(pinned.decide(0.0), "Pinned");
}

#[test]
fn of_two_bindings_with_one_id_the_first_that_can_act_does() {
    let named =
        |name: &str, changes| build(json!(binding(changes)), json!({"metadata": {"name": name}}));
    let second: WorkloadIdentityBinding = named("b", json!({}));
    for (changes, yields) in [
        (json!({}), Some("a")),
        (json!({"spec": {"suspend": true}}), None),
        (json!({"metadata": {"deletionTimestamp": at(0.0)}}), None),
        (json!({"status": {"clientId": OLD}}), None),
    ] {
        let first = named("a", changes);
        let published = Published::new(&second).unwrap();
        assert_eq!(
            published.restarted_by(
                "app",
                &[&second, &first].map(|b| Published::new(b).unwrap())
            ),
            yields
        );
    }
}

#[test]
fn status_is_bounded_and_keeps_the_restarts_under_way() {
    let mut fixture = Fixture::new("Rolling", &[OLD]);
    fixture.decide(0.0);
    let published = Published::new(&fixture.binding).unwrap();
    let rolling = published.outdated_workloads[0].clone();
    let held = WorkloadPods::find(&published, &fixture.pods)[0].entry(&State::NoOwner, None);
    let mut entries = vec![held; 99];
    entries.push(rolling.clone());

    let report = published.report(entries, at(0.0));

    assert_eq!(report.workloads.len(), MAX_LISTED);
    assert_eq!(report.workloads[0], rolling);
    assert!(report.condition.message.contains("99 more"));
}

#[test]
fn a_full_quota_is_safe_only_on_the_guards_word() {
    let fixture = Fixture::new("Rolling", &[OLD]);
    let group = &WorkloadPods::find(&Published::new(&fixture.binding).unwrap(), &fixture.pods)[0];
    let objects = Objects::from([(group.workload.clone(), fixture.set.clone())]);
    let probe = Probe::from_template(group, &fixture.pods[0], &objects).unwrap();
    let judge = |probe: &Probe, refusal: &str| probe.judge(group, &fixture.pods[0], Err(refusal));
    let full = "exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1";
    assert_eq!(judge(&probe, full), Admission::AskGuard);

    let probe = probe.for_guard();
    let echo = |id| {
        judge(
            &probe,
            &format!("denied: azbind probe: main={NEW},sidecar={id}"),
        )
    };
    assert_eq!(judge(&probe, full), Admission::Hold(State::QuotaExceeded));
    assert_eq!(echo(NEW), Admission::Safe);
    assert!(matches!(echo(OLD), Admission::Hold(State::NotAdmitted(_))));
}

#[test]
fn a_pod_that_runs_once_is_never_evicted_whoever_controls_it() {
    let binding = binding(json!({"spec": {"restart": {"policy": "Evict"}}}));
    let spark = ("sparkoperator.k8s.io/v1beta2", "SparkApplication");
    for ((api_version, kind), restart_policies, expected) in [
        (spark, &["Never"][..], "Job"),
        (spark, &["OnFailure"], "Job"),
        (("v1", "Pod"), &["Never"], "Job"),
        (spark, &["Always", "Never"], "evict Always"),
        (
            ("jenkins.io/v1alpha2", "Jenkins"),
            &["Never"],
            "evict Never",
        ),
    ] {
        let summary = |policy: &&str| {
            let meta = json!({"name": policy, "ownerReferences": owned_by(api_version, kind, "x")});
            let changes = json!({"metadata": meta, "spec": {"restartPolicy": policy}});
            PodSummary::of(&pod(OLD, changes)).unwrap()
        };
        let pods: Vec<_> = restart_policies.iter().map(summary).collect();
        let group = &WorkloadPods::find(&Published::new(&binding).unwrap(), &pods)[0];
        let decided = match group.next_step(&Objects::new(), &[], at(0.0)) {
            Decision::Report(state, _) => state.reason().into(),
            Decision::Act { like, .. } => format!("evict {}", like.name),
            Decision::Done => "done".into(),
        };
        assert_eq!(decided, expected, "{kind} {restart_policies:?}");
    }
}

#[test]
fn pods_from_before_a_new_group_or_app_role_roll_once() {
    let mut fixture = Fixture::new("Rolling", &[NEW]);
    assert_eq!(fixture.decide(5.0), "nothing");
    fixture.binding.status.as_mut().unwrap().claims_changed_at = Some(Time(at(10.0)));
    assert_eq!(fixture.decide(11.0), "roll NEW");
    assert_eq!(fixture.decide(12.0), "Restarting");
    fixture.create(0, NEW, 13.0);
    assert_eq!(fixture.decide(14.0), "done");
    assert_eq!(fixture.decide(15.0), "nothing");
}
