//! Which pods are out of date, and what to do about their workloads.
//!
//! Everything follows from what live pods carry, never from having seen an event, so a
//! decision can be made again at any time with the same result.
//!
//! ```text
//! Pod ─▶ PodSummary ─▶ Published::judge ─▶ Case::decide ─▶ Probe ─▶ Step
//!                       (one pod)          (one workload)  (dry run)
//! ```

mod case;
mod decide;
mod pod;
#[doc(hidden)]
pub mod pod_spec;
mod probe;
mod published;
mod report;
#[cfg(test)]
mod tests;
mod wake;
mod workload;

pub use self::{
    case::{Case, Objects},
    decide::{Decision, Step},
    pod::PodSummary,
    pod_spec::{account, containers},
    probe::{Admission, Probe},
    published::{Published, Verdict},
    report::{MAX_LISTED, Report, State, is_rolling},
    wake::{Shortage, Wake},
    workload::{Workload, WorkloadKind, WorkloadRef},
};
