//! Finds what azbind has made by its marks in Azure, with no help from status.

mod binding;
mod walk;

pub(crate) use self::binding::{borrowable_identities, list_claimed_grants, list_grants};
pub use self::walk::{Nested, Walk};
