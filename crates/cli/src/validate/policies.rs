//! Bindings, held against the profiles and policies that lie beside them.
//!
//! The files may lack a profile or a Namespace, and only Azure knows most roles' GUIDs. What
//! depends on those is a warning that says what is missing, never an error or a silent pass.

use azbind_api::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy};
use azbind_core::{
    arm::{RoleRef, SubscriptionId},
    policy::Allowance,
    profile::Profile,
    request::{Request, RoleRequest, SpecError},
};
use kube::ResourceExt;
use serde_json::json;

use super::{Manifests, Problem};
use crate::{cloud::relative, input::Document, roles};

/// No check here depends on the issuer.
const ISSUER: Option<&str> = Some("https://issuer.invalid/");

/// `judge` says whether to hold bindings against policy at all.
pub(super) fn check(manifests: &Manifests, judge: bool, has_namespace_flag: bool) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (document, binding) in &manifests.bindings {
        let mut profiles = manifests.profiles.iter().map(|(_, profile)| profile);
        let given = profiles.find(|profile| profile.name_any() == binding.spec.profile);
        let profile = given.cloned().or_else(|| stand_in(&binding.spec.profile));
        let Some(profile) = profile.and_then(|object| Profile::new(&object, ISSUER).ok()) else {
            continue;
        };
        let case = Case {
            manifests,
            document,
            binding,
            profile,
            knows_profile: given.is_some(),
            knows_namespace: has_namespace_flag || document.namespace().is_some(),
        };
        match Request::new(binding, &case.profile) {
            Err(error) => problems.extend(case.unparsed(&error, judge)),
            Ok(request) => {
                let errors = request.roles.iter().filter_map(|role| role.as_ref().err());
                problems.extend(errors.filter_map(|error| case.unparsed(error, judge)));
                problems.extend(judge.then(|| case.judge(&request)).into_iter().flatten());
            }
        }
    }
    problems
}

fn stand_in(name: &str) -> Option<AzureProfile> {
    let subscription = SubscriptionId(uuid::Uuid::nil()).to_string();
    let spec =
        json!({"clusterName": "cluster", "subscriptionId": subscription, "resourceGroup": "group"});
    Some(AzureProfile::new(name, serde_json::from_value(spec).ok()?))
}

/// Whether the scope has a variable that only a profile can supply.
fn uses_variable(scope: &str) -> bool {
    scope.replace("$(NAMESPACE)", "").contains("$(")
}

fn is_relative(scope: &str) -> bool {
    let start = scope.trim().trim_start_matches('/').to_ascii_lowercase();
    start.starts_with("resourcegroups")
}

struct Case<'a> {
    manifests: &'a Manifests<'a>,
    document: &'a Document,
    binding: &'a WorkloadIdentityBinding,
    profile: Profile,
    knows_profile: bool,
    knows_namespace: bool,
}

/// Something that the policies do not allow, as far as can be told.
struct Denial {
    field: String,
    message: String,
    /// What would have to be known to be sure.
    doubt: Option<String>,
}

impl Case<'_> {
    fn unparsed(&self, error: &SpecError, judge: bool) -> Option<Problem> {
        let pointer = format!("/{}", error.field.replace(['.', '['], "/").replace(']', ""));
        if self.knows_profile || !self.document.text(&pointer).is_some_and(uses_variable) {
            return Some(Problem::error(self.document, &error.field, &error.problem));
        }
        let message = format!(
            "cannot tell whether policy allows it: {}",
            self.wants_profile()
        );
        judge.then(|| Problem::warning(self.document, &error.field, message))
    }

    fn judge(&self, request: &Request) -> Vec<Problem> {
        let namespace = self.binding.namespace();
        let labels = self.manifests.labels(namespace);
        let allowed_by = |policies: &[WorkloadIdentityPolicy]| {
            self.denials(
                request,
                &Allowance::new(policies, &self.profile, namespace, &labels),
            )
        };
        let mut policies: Vec<_> = self.policies().cloned().collect();
        let certain = allowed_by(&policies);
        if certain.is_empty() {
            return Vec::new();
        }
        // What is denied even if every selector matches is denied whatever the labels are.
        if !self.manifests.namespaces.contains_key(namespace) {
            let selectors = policies
                .iter_mut()
                .flat_map(|p| &mut p.spec.namespaces.selector);
            selectors.for_each(|selector| *selector = Default::default());
        }
        let denials = allowed_by(&policies);
        if denials.is_empty() {
            let message = format!(
                "cannot tell whether a policy selects namespace {namespace}; \
                 give its Namespace manifest too"
            );
            return vec![Problem::warning(
                self.document,
                "metadata.namespace",
                message,
            )];
        }
        let unknown_namespace =
            || (!self.knows_namespace).then(|| "the binding names no namespace, so pass -n".into());
        let problem = |Denial {
                           field,
                           message,
                           doubt,
                       }| match doubt.or_else(unknown_namespace) {
            None => Problem::error(self.document, &field, message),
            Some(doubt) => Problem::warning(
                self.document,
                &field,
                format!("cannot tell, but it seems that {message}: {doubt}"),
            ),
        };
        denials.into_iter().map(problem).collect()
    }

    fn denials(&self, request: &Request, allowance: &Allowance) -> Vec<Denial> {
        let namespace = self.binding.namespace();
        let mut denials = Vec::new();
        let mut deny = |field: String, message: String, doubt| {
            denials.push(Denial {
                field,
                message,
                doubt,
            })
        };
        if !allowance.applies() {
            let message = format!(
                "no policy lets namespace {namespace} use profile {}",
                self.profile.name
            );
            deny("metadata.namespace".into(), message, None);
            return denials;
        }
        let existing = self
            .binding
            .spec
            .identity
            .as_ref()
            .and_then(|i| i.existing.as_ref());
        if let Some(existing) = existing.filter(|_| !allowance.covers_identity(&request.identity)) {
            let patterns = self.policies().flat_map(|p| &p.spec.existing_identities);
            let message = "no policy lists the identity in existingIdentities".into();
            deny(
                "spec.identity.existing.id".into(),
                message,
                self.scope_doubt(&existing.id, patterns),
            );
        }
        for (index, account) in request.accounts.iter().enumerate() {
            if !allowance.allows_account(account) {
                let message = format!("no policy lists {account} in foreignServiceAccounts");
                deny(format!("spec.serviceAccounts[{index}]"), message, None);
            }
        }
        let entries = request
            .roles
            .iter()
            .zip(&self.binding.spec.role_assignments);
        for (index, (parsed, spec)) in entries.enumerate() {
            let Ok(RoleRequest { role, scope, .. }) = parsed else {
                continue;
            };
            let allowed = allowance.roles_at(scope);
            let verdicts: Vec<_> = allowed
                .iter()
                .map(|allowed| same_role(allowed, role))
                .collect();
            if verdicts.contains(&Some(true)) {
                continue;
            }
            let grants = self.policies().flat_map(|policy| &policy.spec.grants);
            let may_be_it = |text: &String| {
                text.parse()
                    .is_ok_and(|r| same_role(&r, role) != Some(false))
            };
            let grants = grants.filter(|grant| grant.roles.iter().any(may_be_it));
            let doubt = (verdicts.contains(&None))
                .then(|| "only Azure knows which name goes with which GUID, so spell the role as the policy does".into())
                .or_else(|| self.scope_doubt(&spec.scope, grants.flat_map(|grant| &grant.scopes)));
            let scope = relative(scope, self.profile.subscription);
            let message = format!("no policy allows role {role} at {scope}");
            deny(format!("spec.roleAssignments[{index}]"), message, doubt);
        }
        let neighbours = self.manifests.bindings.iter().map(|(_, other)| other);
        let neighbours = neighbours.filter(|other| other.namespace() == namespace);
        let ahead = neighbours
            .take_while(|other| other.name() != self.binding.name())
            .count();
        if let Some(quota) = allowance.quota().filter(|quota| ahead >= *quota) {
            let message =
                format!("namespace {namespace} is over its maxBindingsPerNamespace of {quota}");
            deny("metadata.name".into(), message, None);
        }
        denials
    }

    /// Without the profile, a variable could be anything and its subscription could be any.
    fn scope_doubt<'p>(
        &self,
        scope: &str,
        mut patterns: impl Iterator<Item = &'p String>,
    ) -> Option<String> {
        let is_open =
            |pattern: &String| uses_variable(pattern) || is_relative(pattern) != is_relative(scope);
        (!self.knows_profile && patterns.any(is_open)).then(|| self.wants_profile())
    }

    fn wants_profile(&self) -> String {
        format!("give AzureProfile {} too", self.profile.name)
    }

    fn policies(&self) -> impl Iterator<Item = &WorkloadIdentityPolicy> {
        let all = self.manifests.policies.iter().map(|(_, policy)| policy);
        all.filter(|policy| policy.spec.profiles.contains(&self.profile.name))
    }
}

/// `None` for a name against a GUID, when neither is a well-known role's.
fn same_role(a: &RoleRef, b: &RoleRef) -> Option<bool> {
    match (a, b) {
        (RoleRef::Name(a), RoleRef::Name(b)) => Some(a.eq_ignore_ascii_case(b)),
        (RoleRef::Id(a), RoleRef::Id(b)) => Some(a == b),
        (RoleRef::Id(id), name) | (name, RoleRef::Id(id)) => {
            let by_name = roles::id_of(name).map(|known| known == *id);
            by_name.or(roles::name_of(*id).map(|_| false))
        }
    }
}
