//! The released names in [`crate::restart`].

use crate::restart::{PodSummary, Published, WorkloadPods};

#[deprecated = "renamed to WorkloadPods"]
pub type Case<'a> = WorkloadPods<'a>;

impl<'a> Published<'a> {
    #[deprecated = "use WorkloadPods::find"]
    pub fn cases(
        &self,
        pods: impl IntoIterator<Item = &'a PodSummary> + Clone,
    ) -> Vec<WorkloadPods<'a>> {
        WorkloadPods::find(self, pods)
    }
}
