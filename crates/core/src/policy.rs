//! What a cluster administrator allows. Policies add up, as RBAC does.

mod effective;
mod evaluate;
mod report;
#[cfg(test)]
mod tests;

#[doc(hidden)]
pub use self::{
    effective::EffectivePolicy,
    evaluate::{Denial, Evaluation, Facts, IdentityUser, Verdict},
    report::{Lint, lint},
};
pub use self::{
    effective::selects,
    report::{Findings, is_selector_malformed},
};
#[expect(deprecated, reason = "keeps the released path")]
pub use crate::compat::policy::Allowance;
