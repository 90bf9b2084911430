//! What azbind decides, as pure functions: no I/O and no clock.

pub mod arm;
pub mod azure;
pub mod cluster;
mod compat;
#[doc(hidden)]
pub mod conditions;
pub mod issuer;
pub mod marks;
pub mod node_metadata;
pub mod plan;
pub mod policy;
pub mod preview;
pub mod profile;
pub mod request;
pub mod restart;
pub mod sweep;
pub mod usage;
