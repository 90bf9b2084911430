//! Cuts the access of quarantined bindings off.
//!
//! This runs beside the planner and needs no binding, since a tenant can delete that. It works in
//! rounds. Each follows every lead to an identity (`leads`), removes what bears the marks of a
//! quarantined binding (`marks`, `cut`), and looks at what is left (`audit`). `report` turns a round
//! into status.
//!
//! Before anything is removed from a principal, a [`Hold`] records it. That outlasts the
//! quarantine, and keeps the planner from giving a stolen token its access back.

mod audit;
mod cut;
mod executor;
mod hold;
mod leads;
mod marks;
mod remaining;
mod report;
mod round;

pub use self::{
    cut::cut,
    executor::Executor,
    hold::{Hold, MalformedHold},
    remaining::{ISSUED_TOKEN, Remaining},
    report::{Findings, Stage, status},
    round::{Quarantined, Round},
};
