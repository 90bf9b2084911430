//! What live pods say about a binding's identities.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::WorkloadIdentityBinding;

use crate::{
    arm::ClientId,
    restart::{PodSummary, Published, Shortage, is_rolling},
};

/// The workload side's answer to "may a replaced identity go?".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Every client id that a live pod in the binding's namespace carries, with the accounts of
    /// those pods. That of an existing identity counts only where this binding added the trust.
    pub carried: BTreeMap<ClientId, BTreeSet<String>>,
    /// A live pod read the binding's ConfigMap before that last changed.
    pub reads_old_config: bool,
    /// A pod of the binding is not ready yet, or one of its workloads is short of pods.
    pub starting: bool,
}

impl Usage {
    /// From the live pods and the short workloads of the binding's namespace.
    pub fn of<'a>(
        binding: &WorkloadIdentityBinding,
        pods: impl IntoIterator<Item = &'a PodSummary>,
        shortages: impl IntoIterator<Item = &'a Shortage>,
    ) -> Self {
        let published = Published::of(binding);
        let mut usage = Self {
            starting: (shortages.into_iter()).any(|short| binding.annotates(&short.account)),
            ..Self::default()
        };
        // Between its old and its new pods, a Deployment that recreates them has neither.
        let mut workloads = binding.status.iter().flat_map(|s| &s.outdated_workloads);
        usage.starting |= !binding.is_deleting() && workloads.any(is_rolling);
        for pod in pods {
            pod.client_ids()
                .for_each(|id| usage.carry(binding, &pod.account, id));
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
    pub fn carry(&mut self, binding: &WorkloadIdentityBinding, account: &str, id: ClientId) {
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
