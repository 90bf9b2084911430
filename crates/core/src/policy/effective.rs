//! The sum of the policies that apply to one namespace and one profile.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::WorkloadIdentityPolicy;

use super::{deletion::DeletionPolicies, selection::selects};
use crate::{
    arm::{IdentityId, ScopePattern},
    azure_profile::Profile,
    grants::{Catalog, Entry, Ignored, RuleParser, Rules},
    marks::Account,
};

#[derive(Clone, Debug, Default)]
pub struct EffectivePolicy {
    pub(super) namespace: String,
    pub(super) profile: String,
    /// One for each policy that applies; `None` sets no limit.
    quotas: Vec<Option<usize>>,
    rules: Rules,
    /// The same rules, by the name of their policy.
    rules_by_policy: BTreeMap<String, Rules>,
    /// With the adoptable ones.
    identities: Vec<ScopePattern>,
    adoptable: Vec<ScopePattern>,
    accounts: Vec<Account>,
    pub(super) deletion_policies: DeletionPolicies,
    mistakes: Vec<String>,
}

impl EffectivePolicy {
    #[doc(hidden)]
    pub fn of<'a>(
        policies: impl IntoIterator<Item = &'a WorkloadIdentityPolicy>,
        profile: &Profile,
        namespace: &str,
        labels: &BTreeMap<String, String>,
    ) -> Self {
        let policies = Vec::from_iter(policies);
        let mut effective = Self {
            deletion_policies: DeletionPolicies::of(policies.iter().copied(), namespace, labels),
            namespace: namespace.into(),
            profile: profile.name.clone(),
            ..Self::default()
        };
        for policy in policies {
            let spec = &policy.spec;
            if spec.profiles.contains(&profile.name) && selects(&spec.namespaces, namespace, labels)
            {
                effective.add(policy, profile);
            }
        }
        effective.mistakes.sort();
        effective
    }

    fn add(&mut self, policy: &WorkloadIdentityPolicy, profile: &Profile) {
        let name = policy.metadata.name.as_deref().unwrap_or_default();
        let spec = &policy.spec;
        let mut parser = RuleParser::new(profile.context(&self.namespace));
        let mut rules = Rules::default();
        rules.add(spec, &mut parser);
        self.rules.extend(rules.clone());
        self.rules_by_policy.insert(name.into(), rules);
        (self.identities).extend(parser.patterns("existingIdentities", &spec.existing_identities));
        let adoptable = parser.patterns("adoptableIdentities", &spec.adoptable_identities);
        self.identities.extend_from_slice(&adoptable);
        self.adoptable.extend(adoptable);
        for Ignored { text, cause, .. } in parser.ignored {
            (self.mistakes).push(format!("policy {name} has {text:?} ignored: {cause}"));
        }
        let accounts = spec.foreign_service_accounts.iter();
        self.accounts
            .extend(accounts.filter_map(|account| Account::parse(account)));
        let quota = spec.max_bindings_per_namespace;
        self.quotas.push(quota.map(|n| n.try_into().unwrap_or(0)));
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

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The first policy by name that allows the entry.
    pub fn allowed_by<C: Catalog>(&self, entry: &Entry, catalog: &C) -> Option<&str> {
        let mut policies = self.rules_by_policy.iter();
        let found = policies.find(|(_, rules)| matches!(rules.allow(entry, catalog), Ok(true)));
        found.map(|(name, _)| name.as_str())
    }

    pub fn adoptable_patterns(&self) -> &[ScopePattern] {
        &self.adoptable
    }

    pub fn identity_patterns(&self) -> &[ScopePattern] {
        &self.identities
    }

    pub fn allows_adoption(&self, id: &IdentityId) -> bool {
        self.adoptable.iter().any(|p| p.covers(id.scope()))
    }

    pub fn covers_identity(&self, id: &IdentityId) -> bool {
        self.identities.iter().any(|p| p.covers(id.scope()))
    }

    /// Whether a policy spells out this very identity.
    pub fn names_identity(&self, id: &IdentityId) -> bool {
        self.identities.iter().any(|p| p.names(id.scope()))
    }

    pub fn allows_account(&self, account: &Account) -> bool {
        account.namespace == self.namespace || self.accounts.contains(account)
    }

    /// Parts that allow nothing because they do not parse, each with the cause.
    pub fn mistakes(&self) -> &[String] {
        &self.mistakes
    }
}
