//! Grants: the access that a binding gives its identity.
//!
//! What differs between kinds of grant is behind [`GrantKind`], with one file for each kind in
//! `kinds/`. Everything else works on the closed enums in `kinds.rs` and `held.rs`, and is written
//! once.
//!
//! A role assignment carries its claims itself. The other kinds cannot, so theirs are in the
//! [`Ledger`], which is kept in the identity's tags.

mod claims;
mod decide;
mod held;
mod kind;
mod kinds;
mod label;
mod ledger;
mod rule_parser;
#[cfg(test)]
mod tests;

pub(crate) use self::decide::{Conflict, Decision, decide};
pub use self::{
    claims::{Release, release},
    held::{Grant, GrantId, GrantKey, Held, LedgerGrant, LedgerId, Maker},
    kind::{Catalog, GrantKind, Part, Place, Problem, SpecEntry},
    kinds::{Entry, LedgerKey, Rules, app_role, arm_role, cosmos_role, group, vault_policy},
    label::{Kind, Label, Names, Offer},
    ledger::{Ledger, LedgerFull, is_ledger_tag},
    rule_parser::{Ignored, RuleParser},
};
