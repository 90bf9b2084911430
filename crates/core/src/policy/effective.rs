//! The sum of the policies that apply to one namespace and one profile.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::WorkloadIdentityPolicy;

use super::{deletion::DeletionPolicies, selection::selects};
use crate::{
    arm::{IdentityId, ScopePattern, Variables},
    azure_profile::Profile,
    grants::{Catalog, Entry, Ignored, RuleParser, Rules, arm_role::RoleRule},
    marks::Account,
    request::References,
    template::{Template, TemplateError},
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
    templates: BTreeMap<String, AllowedTemplate>,
    /// The rules for roles, with the templates' widened to patterns.
    reach: Vec<RoleRule>,
    /// With the adoptable ones.
    identities: Vec<ScopePattern>,
    adoptable: Vec<ScopePattern>,
    accounts: Vec<Account>,
    pub(super) deletion_policies: DeletionPolicies,
    mistakes: Vec<String>,
}

/// A template that a policy names.
#[derive(Clone, Debug)]
pub struct AllowedTemplate {
    /// Of several, the first by name.
    pub policy: String,
    pub parsed: Result<Template, TemplateError>,
}

/// What allows a grant.
#[derive(Clone, Copy, Debug)]
pub struct AllowedBy<'a> {
    pub policy: &'a str,
    /// Set if no plain rule does.
    pub template: Option<&'a str>,
}

impl EffectivePolicy {
    #[doc(hidden)]
    pub fn of<'a>(
        policies: impl IntoIterator<Item = &'a WorkloadIdentityPolicy>,
        profile: &Profile,
        namespace: &str,
        references: &References,
    ) -> Self {
        let mut policies = Vec::from_iter(policies);
        policies.sort_by_key(|policy| &policy.metadata.name);
        let labels = references.labels_of(namespace);
        let variables = references.variables(profile, namespace);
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
                effective.add(policy, references, &variables);
            }
        }
        let templates = effective.templates().flat_map(Template::reach);
        effective.reach = (effective.rules.arm_roles.iter().cloned().chain(templates)).collect();
        effective.mistakes.sort();
        effective
    }

    fn add(
        &mut self,
        policy: &WorkloadIdentityPolicy,
        references: &References,
        variables: &Variables,
    ) {
        let name = policy.metadata.name.as_deref().unwrap_or_default();
        let spec = &policy.spec;
        let mut parser = RuleParser::new(variables.context());
        let mut rules = Rules::default();
        rules.add(spec, &mut parser);
        self.rules.extend(rules.clone());
        self.rules_by_policy.insert(name.into(), rules);
        for template in &spec.templates {
            let allowed = || AllowedTemplate {
                policy: name.into(),
                parsed: Template::find(template, references, variables),
            };
            self.templates
                .entry(template.clone())
                .or_insert_with(allowed);
        }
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

    /// Without those of the templates.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    #[doc(hidden)]
    pub fn rules_by_policy(&self) -> &BTreeMap<String, Rules> {
        &self.rules_by_policy
    }

    /// By name, with those that are missing or invalid.
    #[doc(hidden)]
    pub fn allowed_templates(&self) -> &BTreeMap<String, AllowedTemplate> {
        &self.templates
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = &Template> {
        self.templates.values().flat_map(|allowed| &allowed.parsed)
    }

    /// Rules that cover every role that could have been granted, for searches.
    pub(crate) fn reach(&self) -> &[RoleRule] {
        &self.reach
    }

    /// Whether anything is allowed at the entry's target.
    pub(crate) fn covers(&self, entry: &Entry) -> bool {
        self.rules.cover(entry)
            || self.templates().any(|template| {
                template.rules_for(entry).cover(entry)
                    || !template.conditional_rules_for(entry).is_empty()
            })
    }

    /// The first policy by name whose rules allow the entry, or else the first template.
    #[doc(hidden)]
    pub fn allowed_by<C: Catalog>(&self, entry: &Entry, catalog: &C) -> Option<AllowedBy<'_>> {
        let allow = |rules: &Rules| matches!(rules.allow(entry, catalog), Ok(true));
        let by_rule = self.rules_by_policy.iter().find(|(_, rules)| allow(rules));
        let by_template = || {
            let (name, allowed) = (self.templates.iter())
                .find(|(_, one)| one.parsed.iter().any(|t| allow(&t.rules_for(entry))))?;
            Some((&allowed.policy, Some(name.as_str())))
        };
        let (policy, template) = (by_rule.map(|(name, _)| (name, None))).or_else(by_template)?;
        Some(AllowedBy { policy, template })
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
