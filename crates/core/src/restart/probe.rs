//! The dry run that comes before a restart: would a new pod start with the right id?

use azbind_api::keys;
use k8s_openapi::api::core::v1::{PersistentVolumeClaimVolumeSource, Pod, PodSpec, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{ResourceExt, api::ObjectMeta};

use super::{
    pod::{ContainerId, PodSummary, declares, item},
    pod_spec::{client_id_entry, containers},
    state::State,
    workload_pods::{Objects, WorkloadPods},
};

/// Fixed, so that a refusal reads the same each time and status stays quiet.
const NAME: &str = "azbind-dry-run";

/// A pod's name is also its host name.
const MAX_NAME_BYTES: usize = 63;

/// What controllers add to the labels of a template.
const CONTROLLER_LABELS: [&str; 6] = [
    "pod-template-hash",
    "rollouts-pod-template-hash",
    "controller-revision-hash",
    "pod-template-generation",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];

/// How the guard begins its answer to the probe annotation.
const ECHO: &str = "azbind probe: ";

/// A pod to create as a dry run.
#[derive(Clone, Debug)]
pub struct Probe {
    pub pod: Pod,
}

/// What a dry run leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    Safe,
    Hold(State),
    /// The quota hid the answer. Try [`Probe::for_guard`].
    AskGuard,
}

impl Probe {
    /// The successor of `like`, if its workload has a template.
    pub fn from_template(
        group: &WorkloadPods,
        like: &PodSummary,
        objects: &Objects,
    ) -> Option<Self> {
        let template = group.template(like, objects)?.clone();
        let mut spec = template.spec?;
        let workload = objects.get(&group.workload);
        for claim in workload.iter().flat_map(|w| &w.spec.volume_claim_templates) {
            let name = claim.metadata.name.clone().unwrap_or_default();
            let volumes = spec.volumes.get_or_insert_default();
            volumes.retain(|volume| volume.name != name);
            volumes.push(Volume {
                persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
                    claim_name: format!("{name}-{}", like.name),
                    read_only: None,
                }),
                name,
                ..Volume::default()
            });
        }
        Some(Self::new(template.metadata.unwrap_or_default(), spec))
    }

    /// A copy of a live pod, less what webhooks added and what only the cluster may set.
    pub fn from_pod(pod: &Pod) -> Self {
        let mut spec = PodSpec {
            node_name: None,
            ephemeral_containers: None,
            priority: None,
            overhead: None,
            ..pod.spec.clone().unwrap_or_default()
        };
        let volumes = spec.volumes.get_or_insert_default();
        volumes.retain(|volume| declares(pod, &["f:volumes", &item("name", &volume.name)]));
        for (list, containers) in [
            (
                "f:initContainers",
                spec.init_containers.get_or_insert_default(),
            ),
            ("f:containers", &mut spec.containers),
        ] {
            containers.retain_mut(|container| {
                let name = item("name", &container.name);
                let has = |field, entry: String| declares(pod, &[list, &name, field, &entry]);
                let env = container.env.get_or_insert_default();
                env.retain(|entry| has("f:env", item("name", &entry.name)));
                let mounts = container.volume_mounts.get_or_insert_default();
                mounts.retain(|mount| has("f:volumeMounts", item("mountPath", &mount.mount_path)));
                declares(pod, &[list, &name])
            });
        }
        Self::new(pod.metadata.clone(), spec)
    }

    fn new(meta: ObjectMeta, spec: PodSpec) -> Self {
        let pod = Pod {
            metadata: ObjectMeta {
                name: Some(NAME.into()),
                labels: meta.labels,
                annotations: meta.annotations,
                ..ObjectMeta::default()
            },
            spec: Some(spec),
            status: None,
        };
        Self { pod }
    }

    /// Adds what the controller of `live` gives each pod that it makes: an owner, a name and some
    /// labels. Admission policies may ask for any of these.
    #[doc(hidden)]
    pub fn created_like(mut self, live: &Pod) -> Self {
        let prefix = (live.metadata.generate_name.clone()).unwrap_or_else(|| live.name_any() + "-");
        let prefix = &prefix[..prefix.floor_char_boundary(MAX_NAME_BYTES - NAME.len())];
        // Where owner references are enforced, blocking a deletion needs a right to the owner.
        let owners = live.owner_references().iter().map(|owner| OwnerReference {
            block_owner_deletion: None,
            ..owner.clone()
        });
        let meta = &mut self.pod.metadata;
        meta.name = Some(format!("{prefix}{NAME}"));
        meta.generate_name.clone_from(&live.metadata.generate_name);
        meta.owner_references = Some(owners.collect());
        let mut labels = live.labels().clone();
        labels.retain(|key, _| CONTROLLER_LABELS.contains(&key.as_str()));
        self.pod.labels_mut().extend(labels);
        self
    }

    /// The same pod, marked so that the guard refuses it and says which ids it was given.
    pub fn for_guard(mut self) -> Self {
        let annotations = self.pod.annotations_mut();
        annotations.insert(keys::PROBE.into(), "true".into());
        self
    }

    /// `outcome` is the admitted pod, or the API server's refusal.
    pub fn judge(
        &self,
        group: &WorkloadPods,
        like: &PodSummary,
        outcome: Result<&Pod, &str>,
    ) -> Admission {
        let wrong_id = || {
            let why =
                "the azure-workload-identity webhook is not injecting the published client id";
            Admission::Hold(State::NotAdmitted(why.into()))
        };
        let refusal = match outcome.map(PodSummary::of) {
            Ok(Some(pod)) if is_worse(group, like, &pod) => return wrong_id(),
            Ok(_) => return Admission::Safe,
            Err(refusal) => refusal,
        };
        if let Some((_, ids)) = refusal.split_once(ECHO) {
            let mut given = ids.split(',').filter_map(|pair| pair.split_once('='));
            let published = group.published.client_id.to_string();
            let right = given.all(|(name, id)| id == published || self.declares_id(name));
            return if right { Admission::Safe } else { wrong_id() };
        }
        // The quota is checked last, so nothing else objects, and the old pod will make room.
        if !is_quota_just_full(refusal) {
            Admission::Hold(State::NotAdmitted(refusal.into()))
        } else if !like.labelled {
            Admission::Safe
        } else if self.pod.annotations().contains_key(keys::PROBE) {
            Admission::Hold(State::QuotaExceeded)
        } else {
            Admission::AskGuard
        }
    }

    fn declares_id(&self, container: &str) -> bool {
        let mut all = self.pod.spec.iter().flat_map(containers);
        all.any(|c| c.name == container && client_id_entry(c).is_some())
    }
}

/// A pod that only reads this binding's ConfigMap may have its id from another binding.
fn is_worse(group: &WorkloadPods, old: &PodSummary, new: &PodSummary) -> bool {
    let lacks_id = |pod: &PodSummary| pod.ids.contains(&ContainerId::Injected(None));
    // A new pod gets a new token, whatever the API server's clock says.
    let mut published = group.published;
    published.claims_changed_at = None;
    published.judge(new).is_some_and(|v| v.is_outdated()) || lacks_id(new) && !lacks_id(old)
}

/// Reads `exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2`. Where more is
/// used than allowed, a pod that goes cannot come back.
fn is_quota_just_full(refusal: &str) -> bool {
    let amounts = || {
        let (_, rest) = refusal.split_once("exceeded quota: ")?;
        rest.split_once(", used: ")?.1.split_once(", limited: ")
    };
    let amount = |pair: &str| quantity(pair.split_once('=')?.1);
    amounts().is_some_and(|(used, limited)| {
        let mut pairs = used.split(',').zip(limited.split(','));
        pairs.all(|(used, limit)| amount(used).zip(amount(limit)).is_some_and(|(u, l)| u <= l))
    })
}

fn quantity(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |units: &str, unit: &str| units.find(unit).and_then(|at| i32::try_from(at).ok());
    let unit = &text[number.len()..];
    let factor = match unit.strip_suffix('i') {
        Some(unit) => 1024_f64.powi(power("KMGTPE", unit)? + 1),
        None if unit.is_empty() => 1.0,
        None => 1000_f64.powi(power("num kMGTPE", unit)? - 3),
    };
    Some(number.parse::<f64>().ok()? * factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quota_is_just_full_unless_more_is_used_than_allowed() {
        for (used, limited, just_full) in [
            ("pods=2", "pods=2", true),
            ("pods=3", "pods=2", false),
            ("cpu=900m,memory=1000Mi", "cpu=1,memory=1Gi", true),
            ("cpu=900m,memory=1Gi", "cpu=1,memory=1G", false),
            ("cpu=1100m", "cpu=1", false),
            ("pods=many", "pods=2", false),
        ] {
            let refusal = format!(
                "pods \"x\" is forbidden: exceeded quota: q, requested: pods=1, used: {used}, limited: {limited}"
            );
            assert_eq!(is_quota_just_full(&refusal), just_full, "{refusal}");
        }
        assert!(!is_quota_just_full("failed quota: q: must specify cpu"));
    }
}
