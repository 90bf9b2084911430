//! The released names in [`crate::restart`].

use azbind_api::WorkloadIdentityBinding;
use jiff::Timestamp;

use crate::restart::{Decision, Objects, PodSummary, Published, WorkloadPods};

#[deprecated = "renamed to WorkloadPods"]
pub type Case<'a> = WorkloadPods<'a>;

impl<'a> Published<'a> {
    pub fn of(binding: &'a WorkloadIdentityBinding) -> Option<Self> {
        let status = binding.status.as_ref()?;
        Some(Self {
            client_id: status.client_id.as_ref()?.parse().ok()?,
            metadata: &binding.metadata,
            is_suspended: binding.spec.suspend,
            restart_policy: binding.restart_policy(),
            conditions: &status.conditions,
            last_handled_reconcile: status.last_handled_reconcile.as_ref(),
            service_accounts: &status.service_accounts,
            config_maps: &status.config_maps,
            outdated_workloads: &status.outdated_workloads,
            publish_to: &[],
            claims_changed_at: None,
        })
    }

    pub fn yields_to<'n>(
        &self,
        account: &str,
        neighbours: &[&'n WorkloadIdentityBinding],
    ) -> Option<&'n str> {
        self.restarted_by(account, &published_by(neighbours))
    }

    #[deprecated = "use WorkloadPods::find"]
    pub fn cases(
        &self,
        pods: impl IntoIterator<Item = &'a PodSummary> + Clone,
    ) -> Vec<WorkloadPods<'a>> {
        WorkloadPods::find(self, pods)
    }
}

impl<'a> WorkloadPods<'a> {
    pub fn decide(
        &self,
        objects: &Objects,
        neighbours: &[&WorkloadIdentityBinding],
        now: Timestamp,
    ) -> Decision<'a> {
        self.next_step(objects, &published_by(neighbours), now)
    }
}

fn published_by<'b>(bindings: &[&'b WorkloadIdentityBinding]) -> Vec<Published<'b>> {
    bindings.iter().copied().filter_map(Published::of).collect()
}
