//! What the policies allow one namespace through one profile. They add up, as RBAC does.

mod report;

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::{WorkloadIdentityPolicy, policy::NamespaceSelection};
use kube::core::{Selector, SelectorExt};

pub use self::report::{Findings, Lint, is_selector_malformed, lint};
use crate::{
    arm::{IdentityId, RoleRef, Scope, ScopePattern, SubscriptionId},
    marks::Account,
    profile::Profile,
};

#[derive(Clone, Debug, Default)]
pub struct Allowance {
    namespace: String,
    /// One for each policy that applies; `None` sets no limit.
    quotas: Vec<Option<usize>>,
    grants: Vec<(Vec<RoleRef>, Vec<ScopePattern>)>,
    identities: Vec<ScopePattern>,
    accounts: Vec<Account>,
    mistakes: Vec<String>,
}

/// Whether a policy's `namespaces` include this one. A malformed selector selects nothing.
pub fn selects(
    selection: &NamespaceSelection,
    namespace: &str,
    labels: &BTreeMap<String, String>,
) -> bool {
    let selector = selection
        .selector
        .clone()
        .and_then(|s| Selector::try_from(s).ok());
    selection.names.iter().any(|name| name == namespace)
        || selector.is_some_and(|selector| selector.matches(labels))
}

impl Allowance {
    pub fn new<'a>(
        policies: impl IntoIterator<Item = &'a WorkloadIdentityPolicy>,
        profile: &Profile,
        namespace: &str,
        labels: &BTreeMap<String, String>,
    ) -> Self {
        let mut allowance = Self {
            namespace: namespace.into(),
            ..Self::default()
        };
        for policy in policies {
            let spec = &policy.spec;
            if spec.profiles.contains(&profile.name) && selects(&spec.namespaces, namespace, labels)
            {
                allowance.add(policy, profile);
            }
        }
        allowance.mistakes.sort();
        allowance
    }

    fn add(&mut self, policy: &WorkloadIdentityPolicy, profile: &Profile) {
        let (name, spec) = (
            policy.metadata.name.as_deref().unwrap_or_default(),
            &policy.spec,
        );
        let context = profile.context(&self.namespace);
        let mut patterns = |texts: &[String]| -> Vec<ScopePattern> {
            let parse = |text: &String| {
                let ignored = |cause| format!("policy {name} has {text:?} ignored: {cause}");
                let pattern = ScopePattern::resolve(text, &context);
                pattern
                    .map_err(|cause| self.mistakes.push(ignored(cause)))
                    .ok()
            };
            texts.iter().filter_map(parse).collect()
        };
        for grant in &spec.grants {
            let roles = grant
                .roles
                .iter()
                .filter_map(|role| role.parse().ok())
                .collect();
            self.grants.push((roles, patterns(&grant.scopes)));
        }
        self.identities.extend(patterns(&spec.existing_identities));
        self.accounts.extend(
            spec.foreign_service_accounts
                .iter()
                .filter_map(|a| Account::parse(a)),
        );
        self.quotas.push(
            spec.max_bindings_per_namespace
                .map(|n| n.try_into().unwrap_or(0)),
        );
    }

    /// Whether any policy applies. With none, not even a bare identity is allowed.
    pub fn applies(&self) -> bool {
        !self.quotas.is_empty()
    }

    /// The most generous quota, if every policy that applies has one.
    pub fn quota(&self) -> Option<usize> {
        self.quotas
            .iter()
            .try_fold(0, |most, &quota| Some(quota?.max(most)))
    }

    pub fn roles_at(&self, scope: &Scope) -> Vec<&RoleRef> {
        let covering = self
            .grants
            .iter()
            .filter(|(_, scopes)| scopes.iter().any(|p| p.covers(scope)));
        covering.flat_map(|(roles, _)| roles).collect()
    }

    pub fn identity_patterns(&self) -> &[ScopePattern] {
        &self.identities
    }

    pub fn covers_identity(&self, id: &IdentityId) -> bool {
        self.identities
            .iter()
            .any(|pattern| pattern.covers(id.scope()))
    }

    /// Whether a policy spells out this very identity.
    pub fn names_identity(&self, id: &IdentityId) -> bool {
        self.identities
            .iter()
            .any(|pattern| pattern.names(id.scope()))
    }

    pub fn allows_account(&self, account: &Account) -> bool {
        account.namespace == self.namespace || self.accounts.contains(account)
    }

    /// Where a binding whose status is lost may have left assignments.
    pub fn subscriptions(&self) -> BTreeSet<SubscriptionId> {
        (self.scope_patterns().filter_map(ScopePattern::subscription)).collect()
    }

    pub fn scope_patterns(&self) -> impl Iterator<Item = &ScopePattern> {
        self.grants.iter().flat_map(|(_, scopes)| scopes)
    }

    /// Patterns that allow nothing because they do not parse, each with the cause.
    pub fn mistakes(&self) -> &[String] {
        &self.mistakes
    }
}
