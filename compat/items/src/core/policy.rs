use azbind_core::policy::{Allowance, Findings, is_selector_malformed, selects};

use crate::traits::*;

implements!(Allowance: Clone + Debug + Default);
members! {
    Allowance: applies, quota, roles_at, identity_patterns, covers_identity, names_identity,
        allows_account, subscriptions, scope_patterns, mistakes
}
shape!(Findings {
    profiles,
    exposures,
    failure
});
members!(Findings: report);
