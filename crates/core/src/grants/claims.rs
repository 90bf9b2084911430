//! Taking claims off a grant. The last claim out deletes it.

use super::held::Held;
use crate::marks::Claim;

/// What becomes of a grant when some of its claims are withdrawn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Release {
    /// Others still need it, so it is written again with only their claims.
    Keep(Held),
    Delete,
}

/// `None` if the grant has none of the claims that leave, and so must not be touched.
pub fn release(held: &Held, leaves: impl Fn(&Claim) -> bool) -> Option<Release> {
    let remaining = held.claims().without(leaves);
    if remaining == *held.claims() {
        None
    } else if remaining.is_empty() {
        Some(Release::Delete)
    } else {
        Some(Release::Keep(held.with_claims(remaining)))
    }
}
