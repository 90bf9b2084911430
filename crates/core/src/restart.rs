//! Which pods are out of date, and what to do about their workloads.
//!
//! Everything follows from what live pods carry, never from having seen an event, so a
//! decision can be made again at any time with the same result.
//!
//! ```text
//! Pod ─▶ PodSummary ─▶ Published::judge ─▶ WorkloadPods::decide ─▶ Probe ─▶ Step
//!                       (one pod)           (one workload)          (dry run)
//! ```

mod decide;
mod pod;
#[doc(hidden)]
pub mod pod_spec;
mod probe;
mod published;
mod report;
mod shortage;
mod state;
#[cfg(test)]
mod tests;
mod workload;
mod workload_pods;

pub use self::{
    decide::{Decision, Step},
    pod::PodSummary,
    pod_spec::{account, containers},
    probe::{Admission, Probe},
    published::{Published, Verdict},
    report::{MAX_LISTED, Report, is_rolling},
    shortage::{Shortage, Wake},
    state::State,
    workload::{Workload, WorkloadKind, WorkloadRef},
    workload_pods::{Objects, WorkloadPods},
};
#[expect(deprecated, reason = "keeps the released path")]
pub use crate::compat::restart::Case;
