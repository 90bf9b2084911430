use azbind_api::WorkloadIdentityBinding;

use crate::{
    arm::ClientId,
    restart::{PodSummary, Shortage},
    usage::{ProviderClasses, Usage},
};

impl Usage {
    pub fn of<'a>(
        binding: &WorkloadIdentityBinding,
        pods: impl IntoIterator<Item = &'a PodSummary>,
        shortages: impl IntoIterator<Item = &'a Shortage>,
    ) -> Self {
        Self::new(
            &binding.clone().into(),
            pods,
            shortages,
            &ProviderClasses::new(),
        )
    }

    pub fn carry(&mut self, binding: &WorkloadIdentityBinding, account: &str, id: ClientId) {
        self.add_pod(&binding.clone().into(), account, id);
    }
}
