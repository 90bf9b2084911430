//! What azbind decides, as pure functions: no I/O and no clock.
//!
//! Start at `reconcile`, which plans the work for one binding. `docs/architecture.md` follows a
//! binding through these modules.

#[doc(hidden)]
pub mod adoption;
pub mod arm;
pub mod azure;
#[doc(hidden)]
pub mod azure_profile;
mod blocked;
mod bound;
pub mod cluster;
mod compat;
#[doc(hidden)]
pub mod conditions;
#[doc(hidden)]
pub mod discover;
#[cfg(test)]
mod fixtures;
#[doc(hidden)]
pub mod grants;
#[doc(hidden)]
pub mod guard_index;
mod inventory;
pub mod issuer;
pub mod marks;
pub mod node_metadata;
mod observed;
pub mod policy;
pub mod preview;
#[doc(hidden)]
pub mod quarantine;
#[doc(hidden)]
pub mod reconcile;
pub mod request;
pub mod restart;
mod step;
#[doc(hidden)]
pub mod template;
pub mod usage;

#[expect(deprecated, reason = "keeps the released path")]
pub use compat::{plan, profile, sweep};
