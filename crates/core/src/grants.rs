//! Grants: the access that a binding gives its identity.
//!
//! What differs between kinds of grant is behind [`GrantKind`], with one file for each kind in
//! `kinds/`. Everything else works on the closed enums in `kinds.rs`, and is written once.

mod claims;
mod decide;
mod kind;
mod kinds;
#[cfg(test)]
mod tests;

pub(crate) use self::decide::{Conflict, Decision, decide};
pub use self::{
    claims::{Release, release},
    kind::{Catalog, GrantKind, Label, Names, NotFound, SpecEntry},
    kinds::{Entry, Grant, GrantId, GrantKey, Held, Kind, Place, Rules, arm_role},
};
