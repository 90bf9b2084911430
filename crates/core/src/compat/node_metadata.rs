//! The released names in [`crate::node_metadata`].

// Not a deprecated type alias, since variants cannot be imported through one.
pub use crate::node_metadata::Desired as Wish;
