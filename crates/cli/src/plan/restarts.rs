//! What the operator would do about the pods that a change leaves out of date.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Context as _;
use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::restart::{
    Decision, Objects, PodSummary, Published, State, WorkloadPods, WorkloadRef,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::DynamicObject};
use serde_json::{Value, json};

use super::{
    report::{Change, Verb},
    state::ClusterState,
};
use crate::{
    cluster::{Cluster, is_forbidden, list},
    input::Document,
    ui::count,
};

/// The fields of a workload's spec that decide whether it can be restarted.
const DECIDING_FIELDS: [&str; 2] = ["paused", "updateStrategy"];

pub(super) struct Restarts<'a> {
    cluster: &'a Cluster,
    /// The manifests that are applied together with the bindings.
    applied: &'a [Document],
    /// By namespace.
    pods: BTreeMap<String, Vec<PodSummary>>,
}

impl<'a> Restarts<'a> {
    pub fn new(cluster: &'a Cluster, applied: &'a [Document]) -> Self {
        let pods = BTreeMap::new();
        Self {
            cluster,
            applied,
            pods,
        }
    }

    /// `binding` is as the preview left it, and `published_after` is set if the preview published.
    pub async fn predict(
        &mut self,
        binding: &WorkloadIdentityBinding,
        state: &ClusterState,
        published_after: Option<Duration>,
    ) -> anyhow::Result<Vec<Change>> {
        let is_active = !binding.is_deleting() && !binding.spec.suspend;
        let Some(published) = Published::new(binding).filter(|_| is_active) else {
            return Ok(Vec::new());
        };
        let namespace = binding.namespace();
        if !self.pods.contains_key(namespace) {
            let pods: Vec<Pod> = list(&self.cluster.within(namespace)).await?;
            self.pods.insert(
                namespace.into(),
                pods.iter().filter_map(PodSummary::of).collect(),
            );
        }
        let neighbours = state.bindings.values().map(|other| &**other);
        let neighbours: Vec<_> = neighbours
            .filter(|b| b.namespace() == namespace)
            .filter_map(Published::new)
            .collect();
        let mut changes = Vec::new();
        for outdated in
            WorkloadPods::find(&published, self.pods.get(namespace).into_iter().flatten())
        {
            let change = match self.read_workloads(&outdated, namespace).await {
                Ok(objects) => decide(&outdated, &objects, &neighbours, published_after.is_some()),
                Err(error) if is_forbidden(&error) => Some(change(
                    Verb::Leave,
                    &outdated.workload,
                    "out of date. You may not read it, so plan cannot tell whether it restarts",
                )),
                Err(error) => return Err(error),
            };
            changes.extend(change.map(|change| change.after(published_after.unwrap_or_default())));
        }
        Ok(changes)
    }

    async fn read_workloads(
        &self,
        outdated: &WorkloadPods<'_>,
        namespace: &str,
    ) -> anyhow::Result<Objects> {
        let mut objects = Objects::new();
        for workload in outdated.reads() {
            let Some(resource) = workload.kind.resource() else {
                continue;
            };
            let api = Api::<DynamicObject>::namespaced_with(
                self.cluster.client.clone(),
                namespace,
                &resource,
            );
            let found = api.get_opt(&workload.name).await;
            if let Some(found) = found.with_context(|| format!("cannot read {workload}"))? {
                let mut found = json!(found);
                self.overlay_manifest(&workload, namespace, &mut found);
                let parsed = serde_json::from_value(found);
                let parsed = parsed.with_context(|| format!("cannot understand {workload}"))?;
                objects.insert(workload, parsed);
            }
        }
        Ok(objects)
    }

    /// The same apply may pause or resume the workload.
    fn overlay_manifest(&self, workload: &WorkloadRef, namespace: &str, object: &mut Value) {
        let manifest = self.applied.iter().rfind(|document| {
            (document.kind(), document.name()) == (workload.kind.as_str(), &*workload.name)
                && document.namespace().unwrap_or(&self.cluster.namespace) == namespace
        });
        let spec = object.get_mut("spec").and_then(Value::as_object_mut);
        if let (Some(manifest), Some(spec)) = (manifest, spec) {
            let fields = DECIDING_FIELDS.map(|field| (field, &manifest.value["spec"][field]));
            let set = fields.into_iter().filter(|(_, value)| !value.is_null());
            spec.extend(set.map(|(field, value)| (field.into(), value.clone())));
        }
    }
}

/// The operator's own decision, as a line of the plan.
pub(super) fn decide(
    outdated: &WorkloadPods<'_>,
    objects: &Objects,
    neighbours: &[Published],
    publishes: bool,
) -> Option<Change> {
    let state = match outdated.next_step(objects, neighbours, Timestamp::now()) {
        Decision::Done => return None,
        // A pod that pins another id is news only when the binding's id changes.
        Decision::Report(State::Pinned, _) if !publishes => return None,
        Decision::Report(state, _) => state,
        Decision::Act { .. } => State::Restarting,
    };
    let entry = outdated.entry(&state, None);
    let pods = count(usize::try_from(entry.pods).ok().filter(|&n| n > 0)?, "pod");
    Some(match state {
        State::Restarting => change(Verb::Restart, &outdated.workload, &pods),
        _ => {
            let detail = format!("{pods} out of date. {}", entry.message);
            change(Verb::Leave, &outdated.workload, &detail)
        }
    })
}

fn change(verb: Verb, workload: &WorkloadRef, detail: &str) -> Change {
    let id = format!("{}/{}", workload.kind.as_str(), workload.name);
    Change::new(verb, "workload", id, format!("{workload}: {detail}"))
}
