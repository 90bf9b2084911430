//! The released items of `azbind_core`.

mod arm;
mod azure;
mod cluster;
mod issuer;
mod marks;
mod node_metadata;
mod plan;
mod policy;
mod preview;
mod profile;
mod request;
mod restart;
mod sweep;
mod usage;
