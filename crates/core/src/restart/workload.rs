//! The objects that make pods, read through one type.

use std::fmt;

use k8s_openapi::{
    api::core::v1::PodTemplateSpec,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
};
use kube::core::{ApiResource, GroupVersionKind, Object};
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    ReplicaSet,
    Job,
    /// Of Argo Rollouts.
    Rollout,
    /// A pod without an owner.
    Pod,
    /// A kind that azbind knows nothing about, with its API group, as in `Jenkins.jenkins.io`.
    Other(Box<str>),
}

impl WorkloadKind {
    pub(super) fn of(api_version: &str, kind: &str) -> Self {
        let group = api_version.split_once('/').map(|(group, _)| group);
        match (group, kind) {
            (Some("apps"), "Deployment") => Self::Deployment,
            (Some("apps"), "StatefulSet") => Self::StatefulSet,
            (Some("apps"), "DaemonSet") => Self::DaemonSet,
            (Some("apps"), "ReplicaSet") => Self::ReplicaSet,
            (Some("batch"), "Job") => Self::Job,
            (Some("argoproj.io"), "Rollout") => Self::Rollout,
            (Some(group), _) => Self::Other(format!("{kind}.{group}").into()),
            (None, _) => Self::Other(kind.into()),
        }
    }

    /// The inverse of `as_str`.
    pub(super) fn named(name: &str) -> Self {
        match name {
            "Pod" => Self::Pod,
            "Job" => Self::Job,
            "Rollout" => Self::Rollout,
            "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => Self::of("apps/v1", name),
            _ => Self::Other(name.into()),
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Deployment => "Deployment",
            Self::StatefulSet => "StatefulSet",
            Self::DaemonSet => "DaemonSet",
            Self::ReplicaSet => "ReplicaSet",
            Self::Job => "Job",
            Self::Rollout => "Rollout",
            Self::Pod => "Pod",
            Self::Other(kind) => kind,
        }
    }

    /// Where objects of this kind are, if they can be read as a [`Workload`].
    pub fn resource(&self) -> Option<ApiResource> {
        let (group, version) = match self {
            Self::Deployment | Self::StatefulSet | Self::DaemonSet | Self::ReplicaSet => {
                ("apps", "v1")
            }
            Self::Job => ("batch", "v1"),
            Self::Rollout => ("argoproj.io", "v1alpha1"),
            Self::Pod | Self::Other(_) => return None,
        };
        let kind = GroupVersionKind::gvk(group, version, self.as_str());
        Some(ApiResource::from_gvk(&kind))
    }
}

/// A workload within a namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkloadRef {
    pub kind: WorkloadKind,
    pub name: Box<str>,
}

impl WorkloadRef {
    pub fn new(kind: WorkloadKind, name: &str) -> Self {
        let name = name.into();
        Self { kind, name }
    }
}

impl fmt::Display for WorkloadRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.as_str(), self.name)
    }
}

/// A Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or Rollout. Each has some of the fields.
pub type Workload = Object<Spec, Status>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub(super) template: Option<PodTemplateSpec>,
    pub(super) replicas: Option<usize>,
    pub(super) paused: bool,
    pub(super) update_strategy: UpdateStrategy,
    pub(super) pod_management_policy: String,
    pub(super) ordinals: Ordinals,
    pub(super) volume_claim_templates: Vec<Claim>,
    pub(super) restart_at: Option<Time>,
    pub(super) suspend: bool,
    pub(super) parallelism: Option<usize>,
    pub(super) completions: Option<usize>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct UpdateStrategy {
    pub r#type: String,
    pub rolling_update: RollingUpdate,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct RollingUpdate {
    pub partition: usize,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Ordinals {
    pub start: usize,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Claim {
    pub metadata: ObjectMeta,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// A number, but a string in a Rollout.
    pub(super) observed_generation: serde_json::Value,
    #[serde(alias = "currentNumberScheduled", alias = "active")]
    pub(super) replicas: usize,
    pub(super) ready_replicas: usize,
    #[serde(alias = "updatedNumberScheduled")]
    pub(super) updated_replicas: usize,
    pub(super) desired_number_scheduled: usize,
    pub(super) update_revision: Option<String>,
    pub(super) succeeded: usize,
    pub(super) conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Condition {
    r#type: String,
    status: String,
}

impl Status {
    pub(super) fn holds(&self, condition: &str) -> bool {
        let mut conditions = self.conditions.iter().flatten();
        conditions.any(|c| c.r#type == condition && c.status == "True")
    }
}

pub(super) fn controller(meta: &ObjectMeta) -> Option<&OwnerReference> {
    let mut owners = meta.owner_references.iter().flatten();
    owners.find(|owner| owner.controller == Some(true))
}
