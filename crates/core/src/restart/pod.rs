//! The little that decisions need to know about a pod.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod, PodCondition, PodSpec, Volume};
use kube::ResourceExt;

use super::{
    pod_spec::{self, CLIENT_ID, DirectSignIn, account, client_id_entry, containers},
    workload::{WorkloadKind, WorkloadRef, controller},
};
use crate::{arm::ClientId, cluster::ObjectKind};

/// Kubernetes mounts this ConfigMap into every pod.
const ROOT_CA: &str = "kube-root-ca.crt";

/// Controllers whose pods have `restartPolicy: Never` only because they replace each one that ends.
const ALWAYS_RECREATES: [&str; 1] = ["Jenkins.jenkins.io"];

/// A live pod that may depend on a binding. The operator keeps one for each, so it is small.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodSummary {
    pub name: Box<str>,
    pub uid: Box<str>,
    pub account: Box<str>,
    /// The pod itself, if nothing controls it.
    pub workload: WorkloadRef,
    pub ready: bool,
    pub terminating: bool,
    /// It asks for the webhook's injection.
    pub(super) labelled: bool,
    /// If it is evicted, its work is lost.
    pub(super) runs_once: bool,
    pub(crate) created: Timestamp,
    /// Names the template that it was made from: its ReplicaSet, or its controller's revision.
    pub(super) revision: Option<Box<str>>,
    pub(super) ids: Box<[ContainerId]>,
    pub(super) config_reads: Box<[ConfigRead]>,
    pub(crate) direct_sign_in: Option<DirectSignIn>,
    pub(crate) secret_provider_classes: Box<[Box<str>]>,
}

/// The `AZURE_CLIENT_ID` of one or more containers. `None` is absent, empty or not a GUID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ContainerId {
    /// Left to the webhook.
    Injected(Option<ClientId>),
    /// Written by the pod's author.
    Declared(Option<ClientId>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ConfigRead {
    /// A ConfigMap or a SecretProviderClass.
    pub kind: ObjectKind,
    pub name: Box<str>,
    /// `None` while the container waits to start.
    pub at: Option<Timestamp>,
}

impl PodSummary {
    /// `None` for a pod that has finished, or that no binding could concern.
    ///
    /// The pod needs its `managedFields`: they tell an id that its author set from an injected one.
    pub fn of(pod: &Pod) -> Option<Self> {
        let spec = pod.spec.as_ref()?;
        if pod_spec::has_finished(pod) {
            return None;
        }
        let labelled = pod_spec::is_labelled(&pod.metadata);
        let ids = distinct(containers(spec).filter_map(|c| container_id(pod, c, labelled)));
        let config_reads = distinct(containers(spec).flat_map(|c| config_reads(pod, spec, c)));
        let direct_sign_in = pod_spec::direct_sign_in(&pod.metadata, spec);
        if !labelled && ids.is_empty() && config_reads.is_empty() && direct_sign_in.is_none() {
            return None;
        }
        let (workload, revision) = lineage(pod);
        let runs_once = matches!(spec.restart_policy.as_deref(), Some("Never" | "OnFailure"))
            && !ALWAYS_RECREATES.contains(&workload.kind.as_str());
        Some(Self {
            runs_once,
            name: pod.name_any().into(),
            uid: pod.uid().unwrap_or_default().into(),
            account: account(spec).into(),
            workload,
            ready: holds(pod, "Ready").is_some(),
            terminating: pod.metadata.deletion_timestamp.is_some(),
            labelled,
            created: pod.creation_timestamp().map(|t| t.0).unwrap_or_default(),
            revision: revision.map(Box::from),
            ids,
            config_reads,
            direct_sign_in,
            secret_provider_classes: distinct(
                pod_spec::secret_provider_classes(spec).map(Box::from),
            ),
        })
    }

    /// The client ids in its containers' environments, wherever they came from.
    pub fn client_ids(&self) -> impl Iterator<Item = ClientId> {
        self.ids
            .iter()
            .filter_map(|&(ContainerId::Injected(id) | ContainerId::Declared(id))| id)
    }

    pub(super) fn reads_of(
        &self,
        kind: ObjectKind,
        name: &str,
    ) -> impl Iterator<Item = &ConfigRead> {
        let reads = self.config_reads.iter();
        reads.filter(move |read| read.kind == kind && *read.name == *name)
    }
}

fn container_id(pod: &Pod, container: &Container, labelled: bool) -> Option<ContainerId> {
    let injectable = labelled && !pod_spec::is_skipped(&pod.metadata, container);
    let Some(entry) = client_id_entry(container) else {
        return injectable.then_some(ContainerId::Injected(None));
    };
    if entry.value_from.is_some() {
        return None;
    }
    let id = entry.value.as_deref().and_then(|id| id.parse().ok());
    Some(if injectable && !declares_id(pod, &container.name) {
        ContainerId::Injected(id)
    } else {
        ContainerId::Declared(id)
    })
}

fn declares_id(pod: &Pod, container: &str) -> bool {
    let (container, entry) = (item("name", container), item("name", CLIENT_ID));
    let lists = ["f:containers", "f:initContainers"];
    (lists.into_iter()).any(|list| declares(pod, &[list, &container, "f:env", &entry]))
}

/// Whether the pod's author set this field of its spec. The API server records who set what
/// before it calls webhooks, so what they add has no manager.
pub(super) fn declares(pod: &Pod, path: &[&str]) -> bool {
    let managed = pod.managed_fields().iter();
    managed.filter_map(|m| m.fields_v1.as_ref()).any(|fields| {
        let field = path.iter().fold(&fields.0["f:spec"], |at, step| &at[step]);
        !field.is_null()
    })
}

/// How `managedFields` names an item of a list.
pub(super) fn item(key: &str, value: &str) -> String {
    format!("k:{}", serde_json::json!({key: value}))
}

fn config_reads(pod: &Pod, spec: &PodSpec, container: &Container) -> Vec<ConfigRead> {
    let status = pod
        .status
        .iter()
        .flat_map(|s| [&s.init_container_statuses, &s.container_statuses])
        .flatten()
        .flatten()
        .find(|status| status.name == container.name);
    let started = status.and_then(|status| {
        let state = status.state.as_ref()?;
        let running = state.running.as_ref().map(|s| &s.started_at);
        let time = running.or(state.terminated.as_ref().map(|s| &s.started_at))?;
        Some(time.as_ref()?.0)
    });
    // A restarted container gets a fresh environment, but its volumes can lag by minutes.
    let mounted = status
        .filter(|status| status.restart_count > 0)
        .and_then(|_| holds(pod, "PodReadyToStartContainers"))
        .and_then(|condition| Some(condition.last_transition_time.as_ref()?.0))
        .or(started);

    let keys = container.env.iter().flatten();
    let keys = keys.filter_map(|e| Some(&e.value_from.as_ref()?.config_map_key_ref.as_ref()?.name));
    let whole = container.env_from.iter().flatten();
    let whole = whole.filter_map(|source| Some(&source.config_map_ref.as_ref()?.name));
    let mounts = |volume: &&Volume| {
        let mut mounts = container.volume_mounts.iter().flatten();
        mounts.any(|mount| mount.name == volume.name)
    };
    let files = spec.volumes.iter().flatten().filter(mounts);
    let classes = files.clone().filter_map(pod_spec::secret_provider_class);
    (keys.chain(whole).map(|name| (name, started)))
        .chain(files.flat_map(config_maps_in).map(|name| (name, mounted)))
        .filter(|(name, _)| *name != ROOT_CA)
        .map(|(name, at)| (ObjectKind::ConfigMap, name.as_str(), at))
        .chain(classes.map(|name| (ObjectKind::SecretProviderClass, name, mounted)))
        .map(|(kind, name, at)| ConfigRead {
            kind,
            name: name.into(),
            at,
        })
        .collect()
}

fn config_maps_in(volume: &Volume) -> impl Iterator<Item = &String> {
    let projected = volume.projected.iter().flat_map(|p| &p.sources).flatten();
    let projected = projected.filter_map(|source| Some(&source.config_map.as_ref()?.name));
    volume.config_map.iter().map(|c| &c.name).chain(projected)
}

/// The pod's workload and revision. A ReplicaSet is named after its Deployment or Rollout and
/// the hash in its pods' labels, which saves reading it.
fn lineage(pod: &Pod) -> (WorkloadRef, Option<&str>) {
    let label = |key: &str| pod.labels().get(key).map(String::as_str);
    // A static pod's mirror is owned by its Node, which would not replace it.
    let Some(owner) = controller(&pod.metadata).filter(|owner| owner.kind != "Node") else {
        return (WorkloadRef::new(WorkloadKind::Pod, &pod.name_any()), None);
    };
    let kind = WorkloadKind::of(&owner.api_version, &owner.kind);
    let revision = match kind {
        WorkloadKind::ReplicaSet => Some(owner.name.as_str()),
        WorkloadKind::StatefulSet => label("controller-revision-hash"),
        WorkloadKind::DaemonSet => label("pod-template-generation"),
        _ => None,
    };
    let parent = |(parent, hash)| {
        let name = owner.name.strip_suffix(label(hash)?)?.strip_suffix('-')?;
        (kind == WorkloadKind::ReplicaSet).then(|| WorkloadRef::new(parent, name))
    };
    let parents = [
        (WorkloadKind::Deployment, "pod-template-hash"),
        (WorkloadKind::Rollout, "rollouts-pod-template-hash"),
    ];
    let parent = parents.into_iter().find_map(parent);
    let workload = parent.unwrap_or_else(|| WorkloadRef::new(kind, &owner.name));
    (workload, revision)
}

fn holds<'a>(pod: &'a Pod, condition: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|c| c.type_ == condition && c.status == "True")
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Box<[T]> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items.into()
}
