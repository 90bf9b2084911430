//! Which pods are out of date, and what to do about their workloads.
//!
//! Everything follows from what live pods carry, never from having seen an event, so a
//! decision can be made again at any time with the same result.

mod pod;
mod published;
mod wake;
mod workload;

pub use self::{
    pod::PodSummary,
    published::{Published, Verdict},
    wake::{Shortage, Wake},
    workload::{Workload, WorkloadKind, WorkloadRef},
};
