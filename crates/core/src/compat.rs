//! The Rust items of release 0.1.0 that the product no longer uses.
//!
//! Each is an alias of, or an adapter to, its successor. They are re-exported at their released
//! paths. Each inherits this module's deprecation, so clippy keeps other code off them.

#![deprecated = "kept for programs written against 0.1.0"]
#![allow(deprecated)]

pub mod azure;
pub mod cluster;
pub mod node_metadata;
pub mod plan;
pub mod policy;
pub mod preview;
pub mod profile;
pub mod request;
pub mod restart;
pub mod sweep;
mod usage;
