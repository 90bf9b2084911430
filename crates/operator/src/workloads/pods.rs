//! The pods that may depend on a binding, and the workloads that are short of pods.

use std::sync::Arc;

use azbind_api::WorkloadIdentityBinding;
use azbind_core::{
    restart::{PodSummary, Shortage, Workload, WorkloadKind},
    usage::Usage,
};
use futures::{Stream, StreamExt, future::join_all, stream::select_all};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};

use super::index::{Index, Touched};

/// The kinds that create pods themselves.
const POD_MAKERS: [WorkloadKind; 4] = [
    WorkloadKind::ReplicaSet,
    WorkloadKind::StatefulSet,
    WorkloadKind::DaemonSet,
    WorkloadKind::Job,
];

#[derive(Clone, Default)]
pub(crate) struct Pods {
    live: Arc<Index<PodSummary>>,
    short: Arc<[Index<Shortage>; POD_MAKERS.len()]>,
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
        join_all(self.short.iter().map(Index::loaded)).await;
    }

    pub fn usage(&self, binding: &WorkloadIdentityBinding) -> Usage {
        let pods = self.in_namespace(binding.namespace());
        let shortages = self.shortages(binding.namespace());
        Usage::of(
            binding,
            pods.iter().map(Arc::as_ref),
            shortages.iter().map(|(shortage, _)| shortage.as_ref()),
        )
    }

    pub(super) fn in_namespace(&self, namespace: &str) -> Vec<Arc<PodSummary>> {
        let pods = self.live.in_namespace(namespace);
        pods.into_iter().map(|(pod, _)| pod).collect()
    }

    /// Each shortage, and since when it has been as it is.
    pub(super) fn shortages(&self, namespace: &str) -> Vec<(Arc<Shortage>, Timestamp)> {
        let kinds = self.short.iter();
        kinds.flat_map(|i| i.in_namespace(namespace)).collect()
    }

    pub(super) fn changes(&self) -> impl Stream<Item = Touched<PodSummary>> + use<> {
        self.live.changes()
    }

    pub(super) fn shortage_changes(&self) -> impl Stream<Item = Touched<Shortage>> + use<> {
        select_all(self.short.iter().map(|index| index.changes().boxed()))
    }

    async fn follow(self, client: Client) {
        let unfinished = "status.phase!=Succeeded,status.phase!=Failed";
        let pods = Api::<Pod>::all(client.clone());
        let pods = self.live.follow(pods, unfinished, PodSummary::of);
        let makers = POD_MAKERS.into_iter().zip(&*self.short);
        let makers = makers.filter_map(|(kind, index)| {
            let api = Api::<Workload>::all_with(client.clone(), &kind.resource()?);
            Some(index.follow(api, "", move |workload| Shortage::of(&kind, workload)))
        });
        tokio::join!(pods, join_all(makers));
    }
}
