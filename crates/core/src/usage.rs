//! What live pods say about a binding's identities.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::v1alpha1::WorkloadIdentityBinding;

use crate::{
    arm::ClientId,
    restart::{PodSummary, Published, Shortage, is_rolling, pod_spec::DirectSignIn},
};

/// The client id in each SecretProviderClass of a namespace, or `None` for one that is not for
/// Azure. One whose id is unknown is left out.
#[doc(hidden)]
pub type ProviderClasses = BTreeMap<String, Option<ClientId>>;

/// The workload side's answer to "may a replaced identity go?".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Every client id that a live pod in the binding's namespace carries, with the accounts of
    /// those pods. That of an existing identity counts only where this binding added the trust.
    pub carried: BTreeMap<ClientId, BTreeSet<String>>,
    /// A live pod read the binding's ConfigMap or SecretProviderClass before that last changed.
    pub reads_old_config: bool,
    /// A pod of the binding is not ready yet, or one of its workloads is short of pods.
    pub starting: bool,
}

impl Usage {
    /// The SecretProviderClasses that [`Self::new`] would look at.
    #[doc(hidden)]
    pub fn provider_classes<'a>(
        binding: &WorkloadIdentityBinding,
        pods: impl IntoIterator<Item = &'a PodSummary>,
    ) -> BTreeSet<&'a str> {
        let trusted = pods.into_iter().filter(|pod| trusts(binding, pod));
        let classes = trusted.flat_map(|pod| &pod.secret_provider_classes);
        classes.map(AsRef::as_ref).collect()
    }

    /// From the live pods and the short workloads of the binding's namespace.
    #[doc(hidden)]
    pub fn new<'a>(
        binding: &WorkloadIdentityBinding,
        pods: impl IntoIterator<Item = &'a PodSummary>,
        shortages: impl IntoIterator<Item = &'a Shortage>,
        classes: &ProviderClasses,
    ) -> Self {
        let published = Published::new(binding);
        let mut usage = Self {
            starting: (shortages.into_iter()).any(|short| binding.annotates(&short.account)),
            ..Self::default()
        };
        // Between its old and its new pods, a Deployment that recreates them has neither.
        let mut workloads = binding.status.iter().flat_map(|s| &s.outdated_workloads);
        usage.starting |= !binding.is_deleting() && workloads.any(is_rolling);
        for pod in pods {
            pod.client_ids()
                .chain(ids_outside_the_environment(binding, pod, classes))
                .for_each(|id| usage.add_pod(binding, &pod.account, id));
            usage.reads_old_config |= published.is_some_and(|p| p.read_old_config(pod));
            // By the spec too: a binding that hands its account over no longer publishes on it.
            usage.starting |= !pod.ready
                && !pod.terminating
                && (published.is_some_and(|p| p.judge(pod).is_some())
                    || pod.client_ids().next().is_some() && binding.annotates(&pod.account));
        }
        usage
    }

    /// Notes that a pod of this account carries the id. A neighbour may share an existing
    /// identity for good, and its pods must not keep this binding's roles on it.
    #[doc(hidden)]
    pub fn add_pod(&mut self, binding: &WorkloadIdentityBinding, account: &str, id: ClientId) {
        let mut shared = binding.inventory().iter().filter(|record| record.existing);
        let is_a_neighbours = shared.any(|record| {
            record.client_id == Some(id.to_string())
                && !record
                    .accounts
                    .contains(&format!("{}/{account}", binding.namespace()))
        });
        if !is_a_neighbours {
            self.carried.entry(id).or_default().insert(account.into());
        }
    }
}

fn trusts(binding: &WorkloadIdentityBinding, pod: &PodSummary) -> bool {
    binding.accounts().iter().any(|account| {
        *account.name == *pod.account
            && (account.namespace.as_deref()).is_none_or(|other| other == binding.namespace())
    })
}

/// The client ids that a pod may sign in with although no container shows them.
fn ids_outside_the_environment(
    binding: &WorkloadIdentityBinding,
    pod: &PodSummary,
    classes: &ProviderClasses,
) -> Vec<ClientId> {
    let Some(sign_in) = pod.direct_sign_in.filter(|_| trusts(binding, pod)) else {
        return Vec::new();
    };
    let named = || (pod.secret_provider_classes.iter()).map(|name| classes.get(&**name));
    let is_known = match sign_in {
        DirectSignIn::SecretsStore => named().all(|class| class.is_some()),
        DirectSignIn::StorageVolume => false,
        DirectSignIn::ProjectedToken => {
            pod.client_ids().next().is_some()
                || Published::new(binding).is_some_and(|p| p.config_changed_at(pod).is_some())
        }
    };
    // Otherwise it may use any identity that had not been replaced when the pod was created.
    let deleted = binding.metadata.deletion_timestamp.as_ref().map(|at| at.0);
    let possible = binding.inventory().iter().filter(|record| {
        let replaced = record.retiring_since.as_ref().map(|at| at.0).or(deleted);
        !is_known && replaced.is_none_or(|at| pod.created <= at)
    });
    let possible = possible.filter_map(|record| record.client_id.as_ref()?.parse().ok());
    named()
        .flatten()
        .flatten()
        .copied()
        .chain(possible)
        .collect()
}
