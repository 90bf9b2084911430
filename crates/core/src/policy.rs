//! What a cluster administrator allows. Policies add up, as RBAC does.

mod deletion;
mod effective;
mod evaluate;
mod nearest;
mod report;
mod selection;
#[cfg(test)]
mod tests;
mod unaffected;

pub use self::selection::selects;
#[doc(hidden)]
pub use self::{
    deletion::DeletionPolicies,
    effective::{AllowedBy, AllowedTemplate, EffectivePolicy},
    evaluate::{Denial, Evaluation, Facts, IdentityUser, Verdict},
    nearest::{nearest_grant, nearest_template},
    report::{Lint, PolicyState, has_malformed_selector, lint},
    unaffected::is_unaffected,
};
#[expect(deprecated, reason = "keeps the released path")]
pub use crate::compat::policy::{Allowance, Findings, is_selector_malformed};
