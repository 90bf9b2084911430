//! Decides what to do about one binding.
//!
//! ```text
//!             ┌──────────── Pass::record ◀────────────┐
//!             ▼                                       │
//! Input + Observed ──▶ Pass::next_steps ──▶ the caller performs them
//! ```
//!
//! A [`Pass`] repeats this until there are no steps left. Reads are steps too, so the caller has
//! no choices: the operator performs every step, and `azbind plan` performs the reads and pretends
//! the writes.
//!
//! Each stage is a function. It may read anything in its `Context`, it changes only what it is
//! given as `&mut`, and it returns what it found or why it is `Blocked`. `converge` and `teardown`
//! call the stages in order.
//!
//! Two rules hold throughout. A write needs a read of that very object in the same pass, which
//! `Writer` enforces. And status names whatever is about to be written, which `plan` sees to.

mod adopt;
mod authorize;
mod cleanup;
mod context;
mod converge;
mod enforce;
mod entries;
mod grants;
mod hand_back;
mod identity;
mod input;
mod lookup;
mod pass;
mod plan;
mod publish;
mod quarantine;
mod recover;
mod report;
mod retire;
mod tags;
mod teardown;
#[cfg(test)]
mod tests;
mod trust;
mod unmanaged;
mod writer;

pub(crate) use self::{input::Parsed, plan::plan};
pub use self::{
    input::{GracePeriods, Input, ProfileState},
    pass::Pass,
    plan::Requeue,
    report::Retry,
    unmanaged::{CREDENTIAL_KIND, new_unmanaged_grants},
};
pub use crate::{
    observed::{Check, Observed, RecentWrites},
    step::{Drift, Event, Outcome, Read, Step, Write},
};
