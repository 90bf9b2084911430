use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use azbind_api::{
    WorkloadIdentityPolicy,
    policy::{Exposure, PolicySpec, PolicyStatus},
};
use jiff::Timestamp;

use super::profile::Profile;
use crate::{
    arm::{RoleRef, Scope, ScopePattern, SubscriptionId},
    policy::{EffectivePolicy, PolicyState, has_malformed_selector},
    request::References,
};

pub type Allowance = EffectivePolicy;

pub struct Findings<'a> {
    pub profiles: &'a [Profile],
    pub exposures: Vec<&'a [Exposure]>,
    pub failure: Option<&'a str>,
}

impl Findings<'_> {
    pub fn report(
        &self,
        policy: &WorkloadIdentityPolicy,
        now: Timestamp,
        grace: Duration,
    ) -> (PolicyStatus, Option<Duration>) {
        let state = PolicyState {
            profiles: &Vec::from_iter(self.profiles.iter().map(Profile::current)),
            missing_templates: Vec::new(),
            exposures: self.exposures.clone(),
            failure: self.failure,
        };
        state.report(&policy.clone().into(), now, grace)
    }
}

pub fn is_selector_malformed(spec: &PolicySpec) -> bool {
    has_malformed_selector(&spec.clone().into())
}

impl EffectivePolicy {
    pub fn new<'a>(
        policies: impl IntoIterator<Item = &'a WorkloadIdentityPolicy>,
        profile: &Profile,
        namespace: &str,
        labels: &BTreeMap<String, String>,
    ) -> Self {
        let policies: Vec<_> = policies.into_iter().map(|p| p.clone().into()).collect();
        let references = References::of_namespace(namespace, labels.clone());
        Self::of(&policies, &profile.current(), namespace, &references)
    }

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
