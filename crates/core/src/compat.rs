//! Released Rust paths that newer ones replace. No product code imports from here.

pub(crate) mod node_metadata;
pub(crate) mod restart;
