//! The released names in [`crate::node_metadata`].

#[deprecated = "renamed to Desired"]
pub type Wish = crate::node_metadata::Desired;
