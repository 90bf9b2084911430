//! Keeps azbind's NetworkPolicy in the namespaces that should have it, and in no others.

use std::{future, sync::Arc};

use azbind_api::v1alpha1::{Exposure, NodeMetadata, WorkloadIdentityPolicy};
use azbind_core::{
    node_metadata::{self, Desired, Egress, Families, NAME, Step},
    policy,
};
use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use k8s_openapi::api::{
    core::v1::{Namespace, Pod},
    networking::v1::NetworkPolicy,
};
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions},
    core::PartialObjectMeta,
};
use tokio::sync::SetOnce;
use tracing::{info, warn};

use crate::{cache::Watched, context::Context, watch};

pub(super) const MANAGER: &str = "azbind/policy";
pub(super) const WRITES_AT_ONCE: usize = 8;

const LIVE_ON_HOST_NETWORK: &str =
    "spec.hostNetwork=true,status.phase!=Succeeded,status.phase!=Failed";

pub(super) struct Blocker {
    cx: Arc<Context>,
    families: Families,
    egress: Watched<Egress>,
    /// The owner of each hostNetwork pod. Every node has some, so they are watched only once a
    /// policy blocks.
    host_network: Watched<String>,
    in_use: SetOnce<()>,
}

/// How things stand in a namespace.
pub(super) struct Outcome {
    namespace: Arc<PartialObjectMeta<Namespace>>,
    pub exposures: Vec<Exposure>,
    pub failure: Option<String>,
}

impl Outcome {
    pub fn concerns(&self, policy: &WorkloadIdentityPolicy) -> bool {
        blocks(policy) && selects(policy, &self.namespace)
    }

    pub fn failed(&self) -> bool {
        self.failure.is_some()
    }
}

impl Blocker {
    pub fn new(cx: Arc<Context>) -> Self {
        Self {
            families: if cx.tuning.ipv4_only {
                Families::Ipv4
            } else {
                Families::Both
            },
            cx,
            egress: Watched::default(),
            host_network: Watched::default(),
            in_use: SetOnce::new(),
        }
    }

    pub async fn watch(&self) {
        let policies = Api::<NetworkPolicy>::all(self.cx.client.clone());
        let summary = |policy: &NetworkPolicy| Egress::of(policy, self.families);
        let egress = self.egress.follow(policies, watch::config(), summary);
        let host_network = async {
            self.in_use.wait().await;
            let pods = Api::<PartialObjectMeta<Pod>>::all(self.cx.client.clone());
            let owner = |pod: &PartialObjectMeta<Pod>| {
                Some(node_metadata::host_network_owner(&pod.metadata))
            };
            self.host_network
                .follow(pods, watch::config().fields(LIVE_ON_HOST_NETWORK), owner)
                .await;
        };
        tokio::join!(egress, host_network);
    }

    pub fn changes(&self) -> BoxStream<'static, ()> {
        let (egress, host_network) = (self.egress.changes(), self.host_network.changes());
        stream::select(egress.map(drop), host_network.map(drop)).boxed()
    }

    /// The outcomes are in the order of the namespaces' names.
    pub async fn enforce(&self, policies: &[Arc<WorkloadIdentityPolicy>]) -> Vec<Outcome> {
        let blocking: Vec<_> = policies
            .iter()
            .map(Arc::as_ref)
            .filter(|p| blocks(p))
            .collect();
        self.egress.loaded().await;
        if !blocking.is_empty() {
            self.in_use.set(()).ok();
            self.host_network.loaded().await;
        }
        let mut namespaces = self.cx.cache.namespaces.all();
        // One that is being deleted refuses new objects, and takes its old ones with it.
        namespaces.retain(|namespace| namespace.metadata.deletion_timestamp.is_none());
        namespaces.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        stream::iter(namespaces)
            .map(|namespace| self.reconcile_namespace(namespace, &blocking))
            .buffered(WRITES_AT_ONCE)
            .filter_map(future::ready)
            .collect()
            .boxed()
            .await
    }

    fn desired(
        &self,
        namespace: &PartialObjectMeta<Namespace>,
        blocking: &[&WorkloadIdentityPolicy],
    ) -> Desired {
        let name = namespace.name_any();
        let named = || {
            blocking
                .iter()
                .any(|p| p.spec.namespaces.names.contains(&name))
        };
        let selected = blocking.iter().any(|policy| selects(policy, namespace));
        let spared = name == self.cx.namespace && self.cx.sessions.uses_node_identity() && !named();
        let unclear = || {
            blocking
                .iter()
                .any(|p| policy::has_malformed_selector(&p.spec))
        };
        match (selected, spared) {
            (true, true) => Desired::SpareOperator,
            (true, false) => Desired::Block,
            (false, false) if unclear() => Desired::Unclear,
            (false, _) => Desired::Allow,
        }
    }

    /// `None` where there is nothing to report.
    async fn reconcile_namespace(
        &self,
        namespace: Arc<PartialObjectMeta<Namespace>>,
        blocking: &[&WorkloadIdentityPolicy],
    ) -> Option<Outcome> {
        let (name, desired) = (namespace.name_any(), self.desired(&namespace, blocking));
        let (mut egress, mut failure) = (summaries(&self.egress, &name).collect::<Vec<_>>(), None);
        if node_metadata::step(desired, &egress).is_some() {
            match self.write(&name, desired).await {
                Ok(now) => egress = now,
                Err(error) => {
                    warn!(namespace = name, %error, "cannot write NetworkPolicy {NAME}");
                    let cause = match error {
                        kube::Error::Api(status) => status.message,
                        _ => "the API server did not answer".into(),
                    };
                    failure = Some(format!(
                        "cannot write NetworkPolicy {NAME} in {name}: {cause}"
                    ));
                }
            }
        }
        (desired != Desired::Allow || failure.is_some()).then(|| {
            let host_network = summaries(&self.host_network, &name).collect();
            Outcome {
                exposures: node_metadata::exposures(&name, desired, &egress, &host_network),
                namespace,
                failure,
            }
        })
    }

    /// Decides again from a fresh list: on a stale cache, a write could widen the namespace.
    /// Returns what the namespace holds afterwards.
    async fn write(&self, namespace: &str, desired: Desired) -> kube::Result<Vec<Egress>> {
        let api = Api::<NetworkPolicy>::namespaced(self.cx.client.clone(), namespace);
        let live = api.list(&ListParams::default()).await?.items;
        let summary = |policy: &NetworkPolicy| Egress::of(policy, self.families);
        let mut egress: Vec<_> = live.iter().filter_map(summary).collect();
        let Some(step) = node_metadata::step(desired, &egress) else {
            return Ok(egress);
        };
        egress.retain(|policy| !matches!(policy, Egress::Ours { .. }));
        let ours = live.iter().find(|policy| policy.name_any() == NAME);
        let resource_version = ours.and_then(ResourceExt::resource_version);
        match step {
            Step::Apply => {
                let mut wanted = node_metadata::network_policy(self.families);
                wanted.metadata.resource_version = resource_version;
                let params = PatchParams::apply(MANAGER).force();
                egress.extend(summary(
                    &api.patch(NAME, &params, &Patch::Apply(wanted)).await?,
                ));
                info!(namespace, "applied NetworkPolicy {NAME}");
            }
            Step::Remove => {
                let unchanged = Preconditions {
                    resource_version,
                    uid: None,
                };
                api.delete(NAME, &DeleteParams::default().preconditions(unchanged))
                    .await?;
                info!(namespace, "removed NetworkPolicy {NAME}");
            }
        }
        Ok(egress)
    }
}

fn blocks(policy: &WorkloadIdentityPolicy) -> bool {
    policy.spec.node_metadata == NodeMetadata::Block
}

fn selects(policy: &WorkloadIdentityPolicy, namespace: &PartialObjectMeta<Namespace>) -> bool {
    policy::selects(
        &policy.spec.namespaces,
        &namespace.name_any(),
        namespace.labels(),
    )
}

fn summaries<S: Clone + PartialEq>(
    cache: &Watched<S>,
    namespace: &str,
) -> impl Iterator<Item = S> + use<S> {
    let entries = cache.timestamped(namespace).into_iter();
    entries.map(|(summary, _)| S::clone(&summary))
}
