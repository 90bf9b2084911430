use std::collections::BTreeSet;

use crate::{
    arm::{RoleRef, Scope, ScopePattern, SubscriptionId},
    policy::EffectivePolicy,
};

pub type Allowance = EffectivePolicy;

impl EffectivePolicy {
    pub fn roles_at(&self, scope: &Scope) -> Vec<&RoleRef> {
        let rules = self.rules().arm_roles.iter();
        let covering = rules.filter(|rule| rule.scopes.iter().any(|p| p.covers(scope)));
        covering.flat_map(|rule| &rule.roles).collect()
    }

    pub fn subscriptions(&self) -> BTreeSet<SubscriptionId> {
        (self.scope_patterns().filter_map(ScopePattern::subscription)).collect()
    }

    pub fn scope_patterns(&self) -> impl Iterator<Item = &ScopePattern> {
        self.rules().arm_roles.iter().flat_map(|rule| &rule.scopes)
    }
}
