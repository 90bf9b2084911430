//! The stages for grants whose claims are in the identity's tags.
//!
//! An entry is written before its grant and removed after it. So wherever a pass is cut short,
//! Azure still shows which grants are azbind's.

mod assign;
mod revoke;
mod write;

pub(in crate::reconcile) use self::revoke::claimed_keys;
pub(super) use self::{assign::ensure, revoke::withdraw};
