//! An owner that deletes its pod for differing from its spec, as the webhook makes it do each time.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    time::Duration,
};

use azbind_api::{WorkloadIdentityBinding, keys::azwi};
use futures::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{
    Api, ResourceExt,
    api::ListParams,
    runtime::{WatchStreamExt, watcher},
};

use super::{Checked, Finding};
use crate::cluster::{self, Cluster};

/// This many pods of one name within the window make a loop.
const REPEATS: usize = 3;
const WINDOW: SignedDuration = SignedDuration::from_mins(5);
/// A pod that has lived this long has left the loop.
const SETTLED: SignedDuration = SignedDuration::from_mins(2);
/// How long to wait for the next pod, when the loop is between two.
const GAP: Duration = Duration::from_secs(3);

/// The pods are gone, so their Events are the evidence.
pub(super) async fn check(cluster: &Cluster, binding: &WorkloadIdentityBinding) -> Checked {
    let (namespace, now) = (binding.namespace(), Timestamp::now());
    let about_pods = ListParams::default().fields("involvedObject.kind=Pod,reason=Scheduled");
    let events = cluster::list_where::<Event>(&cluster.within(namespace), about_pods).await?;
    let mut lives = BTreeMap::<_, BTreeSet<_>>::new();
    for event in events {
        if event
            .creation_timestamp()
            .is_some_and(|at| now.duration_since(at.0) < WINDOW)
        {
            let pod = event.involved_object;
            lives
                .entry(pod.name.unwrap_or_default())
                .or_default()
                .insert(pod.uid);
        }
    }
    lives.retain(|_, uids| uids.len() >= REPEATS);

    let pods = cluster.within(namespace);
    let caught = lives.keys().map(|name| catch(pods.clone(), name));
    let caught = futures::future::try_join_all(caught).await?;
    let looping = caught.iter().zip(lives.values());
    Ok(looping
        .filter_map(|(pod, uids)| judge(pod.as_ref()?, uids.len(), binding, now))
        .collect())
}

async fn catch(pods: Api<Pod>, name: &str) -> anyhow::Result<Option<Pod>> {
    if let Some(pod) = cluster::get(&pods, name).await? {
        return Ok(Some(pod));
    }
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let mut next = pin!(watcher(pods, config).applied_objects());
    Ok(tokio::time::timeout(GAP, next.try_next())
        .await
        .unwrap_or(Ok(None))?)
}

fn judge(
    pod: &Pod,
    lives: usize,
    binding: &WorkloadIdentityBinding,
    now: Timestamp,
) -> Option<Finding> {
    let owner = pod
        .owner_references()
        .iter()
        .find(|owner| owner.controller == Some(true))?;
    let account = pod.spec.as_ref()?.service_account_name.as_deref()?;
    let is_loop = !["apps/v1", "batch/v1"].contains(&&*owner.api_version)
        && pod
            .labels()
            .get(azwi::USE)
            .is_some_and(|value| value == "true")
        && binding.accounts().iter().any(|spec| spec.name == account)
        && now.duration_since(pod.creation_timestamp()?.0) < SETTLED;
    is_loop.then(|| {
        Finding::broken(
            format!(
                "{} {} has made pod {} {lives} times in {WINDOW:#}; it probably rejects what the webhook injects",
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
