//! The pods of a binding, grouped by workload, and what the cluster says about each workload.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::v1alpha1::OutdatedWorkload;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;

use super::{
    pod::PodSummary,
    pod_spec::{client_id_entry, containers},
    published::{Published, Verdict},
    workload::{Workload, WorkloadKind, WorkloadRef},
};

/// A workload with a pod that is not current, or with a restart under way.
#[derive(Clone, Debug)]
pub struct WorkloadPods<'a> {
    pub workload: WorkloadRef,
    /// All of its live pods.
    pub pods: Vec<(&'a PodSummary, Verdict)>,
    /// What the binding's status says about it.
    pub reported: Option<&'a OutdatedWorkload>,
    pub(super) published: Published<'a>,
}

/// The objects that [`WorkloadPods::reads`] asked for, less those that do not exist.
pub type Objects = BTreeMap<WorkloadRef, Workload>;

impl<'a> WorkloadPods<'a> {
    /// The workloads that need attention, among the pods of the binding's namespace.
    pub fn find(
        published: &Published<'a>,
        pods: impl IntoIterator<Item = &'a PodSummary> + Clone,
    ) -> Vec<Self> {
        let empty = |workload: WorkloadRef, reported| {
            let group = Self {
                workload: workload.clone(),
                pods: Vec::new(),
                reported,
                published: *published,
            };
            (workload, group)
        };
        let mut groups: BTreeMap<_, _> = (published.outdated_workloads.iter())
            .map(|entry| {
                let kind = WorkloadKind::named(&entry.kind);
                empty(WorkloadRef::new(kind, &entry.name), Some(entry))
            })
            .collect();
        let verdict = |pod| published.judge(pod).unwrap_or(Verdict::Current);
        for pod in pods.clone() {
            if verdict(pod) != Verdict::Current && !groups.contains_key(&pod.workload) {
                groups.extend([empty(pod.workload.clone(), None)]);
            }
        }
        for pod in pods {
            if let Some(group) = groups.get_mut(&pod.workload) {
                group.pods.push((pod, verdict(pod)));
            }
        }
        let needs_attention = |group: &Self| {
            group.not_current().next().is_some()
                || group.reported.is_some_and(|r| r.restart.is_some())
        };
        groups.into_values().filter(needs_attention).collect()
    }

    /// The objects that a decision needs: the workload, and the ReplicaSets of its pods that are not current.
    pub fn reads(&self) -> BTreeSet<WorkloadRef> {
        let replica_sets = self.not_current().filter_map(|(pod, _)| replica_set(pod));
        (replica_sets.chain([self.workload.clone()]))
            .filter(|object| object.kind != WorkloadKind::Job && object.kind.resource().is_some())
            .collect()
    }

    /// The pods that are not on their way out.
    pub(super) fn staying(&self) -> impl Iterator<Item = (&'a PodSummary, Verdict)> {
        self.pods.iter().copied().filter(|(p, _)| !p.terminating)
    }

    /// The pods that stay, and are out of date or pinned.
    pub(super) fn not_current(&self) -> impl Iterator<Item = (&'a PodSummary, Verdict)> {
        self.staying().filter(|(_, v)| *v != Verdict::Current)
    }

    /// The pods that a restart would make current. The template has the last word on whether an
    /// id is pinned: a pod that was restored from a backup seems to declare its injected one.
    pub(super) fn outdated(&self, objects: &Objects) -> Vec<&'a PodSummary> {
        let mended = |(pod, verdict): &(&PodSummary, Verdict)| {
            let Some(spec) = self.template(pod, objects).and_then(|t| t.spec.as_ref()) else {
                return verdict.is_outdated();
            };
            let mut declared = containers(spec).filter_map(client_id_entry);
            match verdict {
                Verdict::Pinned => declared.next().is_none(),
                Verdict::WrongId(id) => !declared.any(|e| e.value == Some(id.to_string())),
                _ => true,
            }
        };
        self.not_current()
            .filter(mended)
            .map(|(pod, _)| pod)
            .collect()
    }

    /// What the pod's successor would be made from. A Rollout may have no template of its own.
    pub(super) fn template<'o>(
        &self,
        pod: &PodSummary,
        objects: &'o Objects,
    ) -> Option<&'o PodTemplateSpec> {
        let own = objects.get(&self.workload);
        let own = own.filter(|_| self.workload.kind != WorkloadKind::Rollout);
        let maker = own.or_else(|| objects.get(&replica_set(pod)?))?;
        maker.spec.template.as_ref()
    }

    /// Whether the workload's controller already means to replace the pod.
    pub(super) fn supersedes(&self, pod: &PodSummary, objects: &Objects) -> bool {
        let Some(workload) = objects.get(&self.workload) else {
            return false;
        };
        let differs = |latest: Option<&String>| latest.map(|l| &**l) != pod.revision.as_deref();
        match self.workload.kind {
            WorkloadKind::Deployment => {
                let set = replica_set(pod).and_then(|set| objects.get(&set));
                set.and_then(unhashed_template) != unhashed_template(workload)
            }
            WorkloadKind::StatefulSet => {
                differs((workload.status.as_ref()).and_then(|s| s.update_revision.as_ref()))
            }
            WorkloadKind::DaemonSet => {
                differs((workload.annotations()).get("deprecated.daemonset.template.generation"))
            }
            WorkloadKind::Rollout => {
                (workload.spec.restart_at.as_ref()).is_some_and(|at| pod.created < at.0)
            }
            _ => false,
        }
    }
}

fn replica_set(pod: &PodSummary) -> Option<WorkloadRef> {
    use WorkloadKind::{Deployment, ReplicaSet, Rollout};
    let name = pod.revision.as_deref()?;
    matches!(pod.workload.kind, Deployment | Rollout).then(|| WorkloadRef::new(ReplicaSet, name))
}

fn unhashed_template(workload: &Workload) -> Option<PodTemplateSpec> {
    let mut template = workload.spec.template.clone()?;
    if let Some(labels) = template.metadata.as_mut().and_then(|m| m.labels.as_mut()) {
        labels.remove("pod-template-hash");
    }
    Some(template)
}

pub(super) fn count(n: usize) -> i32 {
    n.try_into().unwrap_or(i32::MAX)
}
