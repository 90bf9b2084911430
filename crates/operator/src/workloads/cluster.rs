//! The workload side's calls to Kubernetes.

use std::time::Duration;

use azbind_api::{keys, v1alpha1::WorkloadIdentityBinding};
use azbind_core::restart::{
    Admission, Objects, PodSummary, Probe, Report, Step, Workload, WorkloadPods, WorkloadRef,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, Error, Resource, ResourceExt, Result,
    api::{Patch, PatchParams, PostParams},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::context::Context;

// Flux removes the fields of kubectl's managers, which would roll a workload a second time.
// It leaves these alone.
const RESTART_MANAGER: &str = "azbind/restart";
const WAKE_MANAGER: &str = "azbind/wake";
const STATUS_MANAGER: &str = "azbind/workloads";

/// After a call that failed.
pub(super) const RETRY: Duration = Duration::from_secs(5);

/// One namespace.
pub(super) struct Cluster<'a> {
    client: &'a Client,
    namespace: &'a str,
}

impl<'a> Cluster<'a> {
    pub fn new(cx: &'a Context, namespace: &'a str) -> Self {
        let client = &cx.client;
        Self { client, namespace }
    }

    pub async fn read(&self, group: &WorkloadPods<'_>) -> Result<Objects> {
        let mut objects = Objects::new();
        for workload in group.reads() {
            if let Some((api, _)) = self.workloads(&workload)
                && let Some(object) = api.get_opt(&workload.name).await?
            {
                objects.insert(workload, object);
            }
        }
        Ok(objects)
    }

    /// Whether the successor of `like` would start with the right id.
    pub async fn dry_run(
        &self,
        group: &WorkloadPods<'_>,
        like: &PodSummary,
        objects: &Objects,
    ) -> Result<Admission> {
        let live = self.pods().get(&like.name).await?;
        let probe = Probe::from_template(group, like, objects)
            .unwrap_or_else(|| Probe::from_pod(&live))
            .created_like(&live);
        let ask = async |probe: &Probe| match self.pods().create(&post(true), &probe.pod).await {
            Ok(pod) => Ok(probe.judge(group, like, Ok(&pod))),
            Err(Error::Api(refusal)) => Ok(probe.judge(group, like, Err(&refusal.message))),
            Err(error) => Err(error),
        };
        match ask(&probe).await? {
            Admission::AskGuard => ask(&probe.for_guard()).await,
            admission => Ok(admission),
        }
    }

    /// `version` is that of the workload when the step was decided. Of two bindings that decide
    /// to roll it, only one succeeds.
    pub async fn take(&self, step: &Step, pod: &PodSummary, version: Option<&str>) -> Result<()> {
        let spec = match step {
            Step::Evict => return self.evict(pod, false).await,
            Step::RestartAt(time) => json!({"restartAt": time}),
            Step::Roll(value) => {
                json!({"template": {"metadata": {"annotations": {keys::RESTART: value}}}})
            }
        };
        let fields = json!({"metadata": {"resourceVersion": version}, "spec": spec});
        self.apply(&pod.workload, RESTART_MANAGER, fields).await
    }

    pub async fn evict(&self, pod: &PodSummary, dry_run: bool) -> Result<()> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            // A StatefulSet gives the successor the same name.
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        });
        let pods = self.pods();
        let _: IgnoredAny =
            (pods.create_subresource("eviction", &pod.name, &post(dry_run), &eviction)).await?;
        Ok(())
    }

    pub async fn wake(&self, workload: &WorkloadRef, value: &str) -> Result<()> {
        let fields = json!({"metadata": {"annotations": {keys::WAKE: value}}});
        self.apply(workload, WAKE_MANAGER, fields).await
    }

    /// Fails with a conflict unless `binding` is the latest version, so that no step is ever
    /// taken on the strength of an old record.
    pub async fn write(
        &self,
        binding: &WorkloadIdentityBinding,
        report: &Report,
    ) -> Result<WorkloadIdentityBinding> {
        let mut fields = json!({
            "apiVersion": WorkloadIdentityBinding::api_version(&()),
            "kind": WorkloadIdentityBinding::kind(&()),
            "metadata": {"uid": binding.uid(), "resourceVersion": binding.resource_version()},
            "status": {"conditions": [report.condition]},
        });
        // A restored binding's list has another manager, and leaving it out would not remove it.
        if (binding.status.iter()).any(|status| !status.outdated_workloads.is_empty())
            || !report.workloads.is_empty()
        {
            fields["status"]["outdatedWorkloads"] = json!(report.workloads);
        }
        let params = PatchParams::apply(STATUS_MANAGER).force();
        Api::namespaced(self.client.clone(), self.namespace)
            .patch_status(binding.name(), &params, &Patch::Apply(fields))
            .await
    }

    async fn apply(&self, workload: &WorkloadRef, manager: &str, mut fields: Value) -> Result<()> {
        if let Some((api, api_version)) = self.workloads(workload) {
            fields["apiVersion"] = api_version.into();
            fields["kind"] = workload.kind.as_str().into();
            let params = PatchParams::apply(manager).force();
            (api.patch(&workload.name, &params, &Patch::Apply(fields))).await?;
        }
        Ok(())
    }

    fn workloads(&self, like: &WorkloadRef) -> Option<(Api<Workload>, String)> {
        let resource = like.kind.resource()?;
        let api = Api::namespaced_with(self.client.clone(), self.namespace, &resource);
        Some((api, resource.api_version))
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), self.namespace)
    }
}

fn post(dry_run: bool) -> PostParams {
    PostParams {
        dry_run,
        field_manager: Some(RESTART_MANAGER.into()),
    }
}
