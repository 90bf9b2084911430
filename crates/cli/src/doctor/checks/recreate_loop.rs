//! An owner that deletes its pod for differing from its spec, as the webhook makes it do each time.

use azbind_api::keys::azwi;
use azbind_core::restart::pod_spec;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::{
    doctor::observed::{Binding, ObservedBinding},
    findings::{Checked, Finding},
};

/// A pod that has lived this long has left the loop.
const SETTLED: SignedDuration = SignedDuration::from_mins(2);

pub(super) fn check(observed: &ObservedBinding, now: Timestamp) -> Checked {
    let recreated = observed.recreated.as_ref()?.iter();
    Ok(recreated
        .filter_map(|(pod, times)| check_pod(pod, *times, &observed.binding, now))
        .collect())
}

fn check_pod(pod: &Pod, times: usize, binding: &Binding, now: Timestamp) -> Option<Finding> {
    let owner = (pod.owner_references().iter()).find(|owner| owner.controller == Some(true))?;
    let account = pod_spec::account(pod.spec.as_ref()?);
    let is_loop = !["apps/v1", "batch/v1"].contains(&&*owner.api_version)
        && pod_spec::is_labelled(&pod.metadata)
        && binding.accounts().iter().any(|spec| spec.name == account)
        && now.duration_since(pod.creation_timestamp()?.0) < SETTLED;
    is_loop.then(|| {
        Finding::broken(
            format!(
                "{} {} has made pod {} {times} times within minutes; it probably rejects what the webhook injects",
                owner.kind,
                owner.name,
                pod.name_any()
            ),
            format!(
                "remove the label {}, and declare what `azbind pod-spec -n {} {}` prints",
                azwi::USE,
                binding.namespace(),
                binding.name()
            ),
        )
    })
}
