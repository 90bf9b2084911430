//! Finds pods that are created again and again under one name. Their Events are the evidence.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    time::Duration,
};

use futures::{TryStreamExt, future::try_join_all};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::{
    Api, ResourceExt,
    api::ListParams,
    runtime::{WatchStreamExt, watcher},
};

use crate::{
    cluster::{self, Cluster},
    doctor::observed::Read,
};

/// This many pods of one name within the window make a loop.
const REPEATS: usize = 3;
const WINDOW: SignedDuration = SignedDuration::from_mins(5);
/// How long to wait for the next pod, when the loop is between two.
const GAP: Duration = Duration::from_secs(3);

pub(super) async fn read(cluster: &Cluster, namespace: &str) -> Read<Vec<(Pod, usize)>> {
    let scheduled = ListParams::default().fields("involvedObject.kind=Pod,reason=Scheduled");
    let events = cluster::list_where::<Event>(&cluster.within(namespace), scheduled).await?;
    let now = Timestamp::now();
    let mut uids = BTreeMap::<_, BTreeSet<_>>::new();
    for event in events {
        if (event.creation_timestamp()).is_some_and(|at| now.duration_since(at.0) < WINDOW) {
            let pod = event.involved_object;
            uids.entry(pod.name.unwrap_or_default())
                .or_default()
                .insert(pod.uid);
        }
    }
    uids.retain(|_, uids| uids.len() >= REPEATS);

    let pods = try_join_all(
        uids.keys()
            .map(|name| current_or_next(cluster.within(namespace), name)),
    )
    .await?;
    let counted = pods.into_iter().zip(uids.values());
    Ok(counted
        .filter_map(|(pod, uids)| Some((pod?, uids.len())))
        .collect())
}

async fn current_or_next(pods: Api<Pod>, name: &str) -> anyhow::Result<Option<Pod>> {
    if let Some(pod) = cluster::get(&pods, name).await? {
        return Ok(Some(pod));
    }
    let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let mut next = pin!(watcher(pods, config).applied_objects());
    Ok(tokio::time::timeout(GAP, next.try_next())
        .await
        .unwrap_or(Ok(None))?)
}
