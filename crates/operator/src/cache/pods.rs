//! The pods that may depend on a binding, and the workloads that are short of pods.

use std::sync::Arc;

use azbind_core::restart::{PodSummary, Shortage, Workload, WorkloadKind};
use futures::{Stream, future::join_all, stream::select_all};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};

use super::watched::{Change, Watched};
use crate::watch;

/// A page is held whole, as text and parsed, and a parsed pod takes tens of kilobytes.
const PAGE_SIZE: u32 = 50;

/// The kinds that create pods themselves.
const POD_CONTROLLERS: [WorkloadKind; 4] = [
    WorkloadKind::ReplicaSet,
    WorkloadKind::StatefulSet,
    WorkloadKind::DaemonSet,
    WorkloadKind::Job,
];

#[derive(Clone, Default)]
pub(crate) struct Pods {
    live: Watched<PodSummary>,
    short: [Watched<Shortage>; POD_CONTROLLERS.len()],
}

impl Pods {
    /// The cache fills and stays current for as long as the returned future runs.
    pub fn new(client: &Client) -> (Self, impl Future<Output = ()> + use<>) {
        let pods = Self::default();
        (pods.clone(), pods.follow(client.clone()))
    }

    /// No reconciler may start before this: an empty cache reads as "no pod needs that identity".
    pub async fn loaded(&self) {
        self.live.loaded().await;
        join_all(self.short.iter().map(Watched::loaded)).await;
    }

    pub fn is_current(&self) -> bool {
        self.live.is_current() && self.short.iter().all(Watched::is_current)
    }

    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<PodSummary>> {
        let pods = self.live.timestamped(namespace);
        pods.into_iter().map(|(pod, _)| pod).collect()
    }

    /// Each shortage, and since when it has been as it is.
    pub fn shortages(&self, namespace: &str) -> Vec<(Arc<Shortage>, Timestamp)> {
        let kinds = self.short.iter();
        kinds
            .flat_map(|cache| cache.timestamped(namespace))
            .collect()
    }

    pub fn changes(&self) -> impl Stream<Item = Change<PodSummary>> + use<> {
        self.live.changes()
    }

    pub fn shortage_changes(&self) -> impl Stream<Item = Change<Shortage>> + use<> {
        select_all(self.short.iter().map(Watched::changes))
    }

    async fn follow(self, client: Client) {
        let config = watch::config().page_size(PAGE_SIZE);
        let unfinished = (config.clone()).fields("status.phase!=Succeeded,status.phase!=Failed");
        let pods = Api::<Pod>::all(client.clone());
        let pods = self.live.follow(pods, unfinished, PodSummary::of);
        let controllers = POD_CONTROLLERS.into_iter().zip(&self.short);
        let controllers = controllers.filter_map(|(kind, cache)| {
            let api = Api::<Workload>::all_with(client.clone(), &kind.resource()?);
            let shortage = move |workload: &Workload| Shortage::of(&kind, workload);
            Some(cache.follow(api, config.clone(), shortage))
        });
        tokio::join!(pods, join_all(controllers));
    }
}
