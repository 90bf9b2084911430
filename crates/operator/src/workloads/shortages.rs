//! One pass over the workloads that are short of pods on a binding's accounts.

use std::time::Duration;

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::restart::{Published, Wake, WorkloadRef};
use futures::future::join_all;
use jiff::Timestamp;
use kube::{Resource, runtime::events::EventType};
use tracing::{info, warn};

use super::cluster::{Cluster, RETRY};
use crate::context::Context;

/// Enough that the workloads of one account start together, and no burst for the API server.
const AT_ONCE: usize = 16;

const SLOWEST_RETRY: Duration = Duration::from_mins(10);

/// Wakes the workloads that are due, and says when the next one is.
pub(super) async fn pass(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    published: &Published<'_>,
) -> Option<Duration> {
    let mut shortages = cx.pods.shortages(binding.namespace());
    shortages.retain(|(shortage, _)| published.is_on(&shortage.account));
    if shortages.is_empty() || binding.spec.suspend {
        return None;
    }
    let neighbours = cx.cache.bindings.in_namespace(binding.namespace());
    let neighbours: Vec<_> = neighbours
        .iter()
        .filter_map(|b| Published::new(b))
        .collect();
    shortages.retain(|(short, _)| {
        published
            .restarted_by(&short.account, &neighbours)
            .is_none()
    });

    let mut waits = Vec::new();
    for batch in shortages.chunks(AT_ONCE) {
        let wakes = batch.iter().filter_map(|(shortage, since)| {
            let next = shortage.next_wake(published, *since)?;
            Some(wake(cx, binding, &shortage.workload, next))
        });
        waits.extend(join_all(wakes).await.into_iter().flatten());
    }
    waits.into_iter().min()
}

/// After a wake-up there is nothing to wait for: the changed workload starts the next pass.
async fn wake(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    workload: &WorkloadRef,
    wake: Wake,
) -> Option<Duration> {
    let late = Timestamp::now().duration_since(wake.due);
    if late.is_negative() {
        return Some(late.unsigned_abs());
    }
    let cluster = Cluster::new(cx, binding.namespace());
    if let Err(error) = cluster.wake(workload, &wake.value).await {
        warn!(%workload, %error, "cannot wake a workload");
        // Another policy may forbid it for good, so the retries slow down.
        return Some((late.unsigned_abs() / 8).clamp(RETRY, SLOWEST_RETRY));
    }
    info!(%workload, "woke a workload that is short of pods");
    let about = binding.object_ref(&());
    let note = format!("Woke {workload}, which is short of pods");
    (cx.events.publish(&about, EventType::Normal, "Woke", &note)).await;
    None
}
