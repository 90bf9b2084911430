//! The pods of a binding, grouped by workload, and what the cluster says about each workload.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::binding::OutdatedWorkload;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;

use super::{
    PodSummary, Published, Verdict, Workload, WorkloadKind, WorkloadRef,
    pod_spec::{client_id_entry, containers},
};

/// A workload with a pod that is not current, or with a restart under way.
#[derive(Clone, Debug)]
pub struct Case<'a> {
    pub workload: WorkloadRef,
    /// All of its live pods.
    pub pods: Vec<(&'a PodSummary, Verdict)>,
    /// What the binding's status says about it.
    pub reported: Option<&'a OutdatedWorkload>,
    pub(super) published: Published<'a>,
}

/// The objects that [`Case::reads`] asked for, less those that do not exist.
pub type Objects = BTreeMap<WorkloadRef, Workload>;

impl<'a> Published<'a> {
    /// The workloads that need attention, among the pods of the binding's namespace.
    pub fn cases(&self, pods: impl IntoIterator<Item = &'a PodSummary> + Clone) -> Vec<Case<'a>> {
        let case = |workload: WorkloadRef, reported| {
            let case = Case {
                workload: workload.clone(),
                pods: Vec::new(),
                reported,
                published: *self,
            };
            (workload, case)
        };
        let mut cases: BTreeMap<_, _> = (self.status.outdated_workloads.iter())
            .map(|entry| {
                let kind = WorkloadKind::named(&entry.kind);
                case(WorkloadRef::new(kind, &entry.name), Some(entry))
            })
            .collect();
        let verdict = |pod| self.judge(pod).unwrap_or(Verdict::Current);
        for pod in pods.clone() {
            if verdict(pod) != Verdict::Current && !cases.contains_key(&pod.workload) {
                cases.extend([case(pod.workload.clone(), None)]);
            }
        }
        for pod in pods {
            if let Some(case) = cases.get_mut(&pod.workload) {
                case.pods.push((pod, verdict(pod)));
            }
        }
        let open = |case: &Case| {
            case.flawed().next().is_some() || case.reported.is_some_and(|r| r.restart.is_some())
        };
        cases.into_values().filter(open).collect()
    }
}

impl<'a> Case<'a> {
    /// The objects that a decision needs: the workload, and the ReplicaSets of its flawed pods.
    pub fn reads(&self) -> BTreeSet<WorkloadRef> {
        let replica_sets = self.flawed().filter_map(|(pod, _)| replica_set(pod));
        (replica_sets.chain([self.workload.clone()]))
            .filter(|object| object.kind != WorkloadKind::Job && object.kind.resource().is_some())
            .collect()
    }

    /// The pods that are not on their way out.
    pub(super) fn staying(&self) -> impl Iterator<Item = (&'a PodSummary, Verdict)> {
        self.pods.iter().copied().filter(|(p, _)| !p.terminating)
    }

    /// The pods that stay, and are out of date or pinned.
    pub(super) fn flawed(&self) -> impl Iterator<Item = (&'a PodSummary, Verdict)> {
        self.staying().filter(|(_, v)| *v != Verdict::Current)
    }

    /// The flawed pods that a restart would mend. The template has the last word on whether an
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
        self.flawed().filter(mended).map(|(pod, _)| pod).collect()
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
