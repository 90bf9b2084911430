//! Advice on replacing a workload's pods that fits its kind and the binding's restart policy.

use azbind_api::{conditions::reason, v1alpha1::RestartPolicy};
use azbind_core::restart::{WorkloadKind, WorkloadRef};

use crate::doctor::observed::{Binding, UpdateStrategy};

pub(super) const PINNED: &str = "Pinned";

/// For pods that are out of date. `reason` is from the workload's entry in
/// `status.outdatedWorkloads`, and `strategy` is `None` if the workload cannot be read.
pub(super) fn advice(
    binding: &Binding,
    workload: &WorkloadRef,
    strategy: Option<UpdateStrategy>,
    reason: Option<&str>,
) -> String {
    let by_hand = by_hand(binding.namespace(), workload, strategy);
    let would_restart = operator_would_restart(binding.restart_policy(), &workload.kind, strategy);
    match reason {
        Some(PINNED) => format!(
            "remove AZURE_CLIENT_ID from the spec of {workload}, which overrides the injected one"
        ),
        Some(reason::RESTARTING | "Queued") => format!("wait: azbind is restarting {workload}"),
        Some(
            "NotAdmitted"
            | "QuotaExceeded"
            | "DisruptionBudget"
            | "Stuck"
            | "GaveUp"
            | reason::KUBERNETES_ERROR,
        ) => {
            format!(
                "clear what the operator names, since a restart of {workload} by hand may meet the same trouble"
            )
        }
        Some("Job") if workload.kind != WorkloadKind::Job => {
            format!("let the pods of {workload} finish, since they run only once")
        }
        Some("OtherBinding") => "run `azbind doctor` on the binding that the operator names".into(),
        Some(reason::SUSPENDED) | None if would_restart && binding.spec.suspend => {
            format!("clear spec.suspend so that azbind restarts it, or {by_hand}")
        }
        None if would_restart && !binding.is_deleting() => {
            format!("wait: while the operator runs, it restarts {workload} by itself")
        }
        _ => by_hand,
    }
}

fn operator_would_restart(
    policy: RestartPolicy,
    kind: &WorkloadKind,
    strategy: Option<UpdateStrategy>,
) -> bool {
    use WorkloadKind::*;
    match (policy, kind, strategy) {
        (RestartPolicy::Never, ..) | (_, Job | Pod, _) | (_, _, Some(UpdateStrategy::Paused)) => {
            false
        }
        // Whether it replaces an evicted pod is for the operator to find out.
        (_, Other(_), _) => false,
        (RestartPolicy::Evict, ..) => true,
        (RestartPolicy::Rolling, ReplicaSet, _) | (_, _, Some(UpdateStrategy::Manual)) => false,
        (RestartPolicy::Rolling, ..) => true,
    }
}

/// How a person gets new pods.
pub(super) fn by_hand(
    namespace: &str,
    workload: &WorkloadRef,
    strategy: Option<UpdateStrategy>,
) -> String {
    use WorkloadKind::*;
    let name = &workload.name;
    let object = format!("{}/{name}", workload.kind.as_str().to_lowercase());
    match (&workload.kind, strategy) {
        (Job, _) => format!("let {workload} finish, or delete it and create it again"),
        (Pod, _) => format!("delete {workload} and create it again, since nothing else would"),
        (Other(_), _) => format!(
            "have the controller of {workload} replace its pods; a deleted one may not come back"
        ),
        (_, Some(UpdateStrategy::Paused)) => {
            format!("resume {workload}, which replaces no pod while it is paused")
        }
        (ReplicaSet, _) | (_, Some(UpdateStrategy::Manual)) => {
            format!(
                "delete the pods of {workload} one at a time, since a rollout would not replace them"
            )
        }
        (Rollout, _) => format!("run `kubectl argo rollouts restart {name} -n {namespace}`"),
        (Deployment | StatefulSet | DaemonSet, _) => {
            format!("run `kubectl -n {namespace} rollout restart {object}`")
        }
    }
}

#[cfg(test)]
mod tests {
    use azbind_core::restart::WorkloadKind::*;
    use serde_json::json;

    use super::{UpdateStrategy::*, *};

    #[test]
    fn advice_fits_the_workload_and_the_policy() {
        let spark = || Other("SparkApplication.sparkoperator.k8s.io".into());
        #[rustfmt::skip]
        let table = [
            ("Rolling", Deployment, Rolling, None, "wait: while the operator runs"),
            ("Rolling", Deployment, Rolling, Some("Queued"), "wait: azbind is restarting"),
            ("Rolling", Deployment, Rolling, Some("NotAdmitted"), "clear what the operator names"),
            ("Rolling", Deployment, Rolling, Some("Pinned"), "remove AZURE_CLIENT_ID"),
            ("Rolling", Deployment, Rolling, Some("OtherBinding"), "run `azbind doctor`"),
            ("Rolling", Deployment, Paused, Some("Paused"), "resume Deployment app"),
            ("Rolling", DaemonSet, Manual, None, "delete the pods"),
            ("Rolling", ReplicaSet, Rolling, Some("NeedsEviction"), "delete the pods"),
            ("Rolling", Job, Rolling, None, "let Job app finish"),
            ("Evict", DaemonSet, Manual, None, "wait: while the operator runs"),
            ("Evict", Pod, Rolling, Some("NoOwner"), "delete Pod app and create it again"),
            ("Evict", spark(), Rolling, None, "have the controller"),
            ("Evict", spark(), Rolling, Some("Job"), "let the pods of SparkApplication"),
            ("Never", StatefulSet, Rolling, None, "run `kubectl -n shop rollout restart statefulset/app`"),
            ("Never", StatefulSet, Manual, Some("PolicyNever"), "delete the pods"),
            ("Never", Rollout, Rolling, Some("PolicyNever"), "run `kubectl argo rollouts restart app -n shop`"),
            ("Rolling, suspended", Deployment, Rolling, Some("Suspended"), "clear spec.suspend"),
            ("Never, suspended", Deployment, Rolling, Some("Suspended"), "run `kubectl"),
        ];
        for (policy, kind, strategy, reason, expected) in table {
            let spec = json!({
                "restart": {"policy": policy.trim_end_matches(", suspended")},
                "suspend": policy.ends_with("suspended"),
            });
            let binding = json!({"metadata": {"namespace": "shop"}, "spec": spec});
            let binding = serde_json::from_value(binding).unwrap();
            let workload = WorkloadRef::new(kind, "app");
            let advice = advice(&binding, &workload, Some(strategy), reason);
            assert!(
                advice.starts_with(expected),
                "{policy}, {workload}: {advice}"
            );
        }
    }
}
