//! Bindings, held against the profiles and policies that lie beside them.
//!
//! The files may lack a profile or a Namespace, and only Azure knows most roles' GUIDs. What
//! depends on those is a warning that says what is missing, never an error or a silent pass.

use std::collections::HashSet;

use azbind_api::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy};
use azbind_core::{
    arm::{RoleRef, SubscriptionId},
    policy::Allowance,
    profile::Profile,
    request::{Request, RoleRequest, SpecError},
};
use serde_json::json;

use super::{
    environment::{self, Environment, may_select},
    manifests::{Manifest, Manifests, name_label},
    problem::Problem,
    source::Source,
};
use crate::{cloud::relative, roles};

/// No offline check depends on the issuer.
pub(super) const ISSUER: Option<&str> = Some("https://issuer.invalid/");

/// Tries each environment. A denial is an error only if no definition of the policies would let the binding pass.
pub(super) fn check(
    binding: &Manifest<WorkloadIdentityBinding>,
    manifests: &Manifests,
) -> Vec<Problem> {
    let results: Vec<_> = (environment::of(binding, manifests).iter())
        .map(|environment| {
            let check = BindingCheck::new(binding, environment, manifests);
            (
                environment.variant,
                check.map_or(Vec::new(), |check| check.problems()),
            )
        })
        .collect();
    let always_fails = (results.iter()).all(|(_, found)| found.iter().any(Problem::is_error));
    let mut seen = HashSet::new();
    let mut problems = Vec::new();
    for (variant, found) in results {
        for problem in found
            .into_iter()
            .filter(|problem| seen.insert(problem.clone()))
        {
            problems.push(match variant {
                Some(variant) if problem.is_error() && !always_fails => {
                    problem.into_warning(format_args!(
                        ", if {} {} is the one in {}; the files define it more than once, so \
                         validate each cluster or overlay on its own",
                        variant.kind(),
                        variant.name(),
                        variant.file
                    ))
                }
                _ => problem,
            });
        }
    }
    problems
}

/// One binding in one environment.
struct BindingCheck<'a> {
    manifests: &'a Manifests<'a>,
    environment: &'a Environment<'a>,
    source: &'a Source<'a>,
    binding: &'a WorkloadIdentityBinding,
    profile: Profile,
    /// Set if `profile` is made up, or may not be what the cluster gets.
    profile_doubt: Option<String>,
}

/// Something that the policies do not allow, as far as can be told.
struct Denial {
    field: String,
    message: String,
    /// What would have to be known to be sure.
    doubt: Option<String>,
}

impl<'a> BindingCheck<'a> {
    fn new(
        Manifest { source, object }: &'a Manifest<'a, WorkloadIdentityBinding>,
        environment: &'a Environment<'a>,
        manifests: &'a Manifests<'a>,
    ) -> Option<Self> {
        if ["metadata.namespace", "spec.profile"]
            .iter()
            .any(|f| source.has_placeholder(f))
        {
            return None;
        }
        let name = &object.spec.profile;
        let profile_doubt = match environment.profile {
            Some(Manifest { source, .. }) => {
                (source.doubt("spec.subscriptionId")).or_else(|| source.doubt("spec.variables"))
            }
            None => Some(format!("give AzureProfile {name} too")),
        };
        let given = environment
            .profile
            .and_then(|given| Profile::new(&given.object, ISSUER).ok());
        Some(Self {
            manifests,
            environment,
            source,
            binding: object,
            profile: given.or_else(|| made_up_profile(name))?,
            profile_doubt,
        })
    }

    fn problems(&self) -> Vec<Problem> {
        let request = match Request::new(self.binding, &self.profile) {
            Ok(request) => request,
            Err(error) => return self.spec_problem(&error).into_iter().collect(),
        };
        let errors = request.roles.iter().filter_map(|role| role.as_ref().err());
        let mut problems: Vec<_> = errors
            .filter_map(|error| self.spec_problem(error))
            .collect();
        if self.can_judge() {
            problems.extend(self.policy_problems(&request));
        }
        problems
    }

    /// Not without any policy, and not while a policy or profile that matters has errors.
    fn can_judge(&self) -> bool {
        let is_policy = |source: &Source| source.document.is::<WorkloadIdentityPolicy>();
        let matters = |source: &Source| {
            let document = source.document;
            (is_policy(source) && may_select(source, self.binding.namespace()))
                || (document.is::<AzureProfile>() && document.name() == self.profile.name)
        };
        let Manifests {
            policies,
            incomplete,
            invalid,
            ..
        } = self.manifests;
        (!policies.is_empty() || incomplete.iter().any(is_policy)) && !invalid.iter().any(matters)
    }

    fn spec_problem(&self, SpecError { field, problem }: &SpecError) -> Option<Problem> {
        let document = self.source.document;
        if self.source.has_placeholder(field) {
            return None;
        }
        let pointer = format!("/{}", field.replace(['.', '['], "/").replace(']', ""));
        if let Some(doubt) = &self.profile_doubt
            && document.text(&pointer).is_some_and(uses_variable)
        {
            let message = format!("cannot tell whether policy allows it: {doubt}");
            return self
                .can_judge()
                .then(|| Problem::warning(document, field, message));
        }
        let error = Problem::error(document, field, problem);
        Some(match self.source.doubt(field) {
            Some(doubt) => error.into_warning(format_args!("; but {doubt}")),
            None => error,
        })
    }

    fn policy_problems(&self, request: &Request) -> Vec<Problem> {
        let (document, namespace) = (self.source.document, self.binding.namespace());
        let given = self.environment.namespace;
        let labels = given.map_or_else(|| name_label(namespace), |given| given.object.clone());
        let denied_by = |policies: &[WorkloadIdentityPolicy]| {
            let allowance = Allowance::new(policies, &self.profile, namespace, &labels);
            let mut denials = self.denials(request, &allowance);
            denials.retain(|denial| !self.source.has_placeholder(&denial.field));
            denials
        };
        let mut policies: Vec<_> = self.policies().cloned().collect();
        let mut denials = denied_by(&policies);
        let labels_doubt = match given {
            Some(given) => given.source.doubt("metadata.labels"),
            None => Some("give its Namespace manifest too".into()),
        };
        // What is denied even if every selector matches is denied whatever the labels are.
        if let Some(doubt) = labels_doubt.filter(|_| !denials.is_empty()) {
            let selectors = policies
                .iter_mut()
                .flat_map(|p| &mut p.spec.namespaces.selector);
            selectors.for_each(|selector| *selector = Default::default());
            denials = denied_by(&policies);
            if denials.is_empty() {
                let message =
                    format!("cannot tell whether a policy selects namespace {namespace}; {doubt}");
                return vec![Problem::warning(document, "metadata.namespace", message)];
            }
        }
        let problem = |Denial {
                           field,
                           message,
                           doubt,
                       }| match doubt.or_else(|| self.doubt(&field)) {
            None => Problem::error(document, &field, message),
            Some(doubt) => {
                let message = format!("cannot tell, but it seems that {message}: {doubt}");
                Problem::warning(document, &field, message)
            }
        };
        denials.into_iter().map(problem).collect()
    }

    /// Why the cluster may not get the binding's field, or the policies, as the files have them.
    fn doubt(&self, field: &str) -> Option<String> {
        if self.source.namespace.is_none() {
            return Some("the binding names no namespace, so pass -n".into());
        }
        let parsed = self
            .environment
            .policies
            .iter()
            .map(|policy| &policy.source);
        let incomplete = self.manifests.incomplete.iter().filter(|source| {
            source.document.is::<WorkloadIdentityPolicy>()
                && may_select(source, self.binding.namespace())
        });
        (self.source.doubt(field))
            .or_else(|| self.source.doubt("spec.profile"))
            .or_else(|| {
                parsed
                    .chain(incomplete)
                    .find_map(|policy| policy.doubt("spec"))
            })
    }

    /// Judges the binding against the policies.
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
        if let Some(quota) = allowance
            .quota()
            .filter(|quota| self.bindings_ahead() >= *quota)
        {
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
        self.profile_doubt.clone().filter(|_| patterns.any(is_open))
    }

    /// The other bindings of the namespace that come before it in the files.
    fn bindings_ahead(&self) -> usize {
        let all = self.manifests.bindings.iter().map(|other| &other.object);
        let neighbours = all.filter(|other| other.namespace() == self.binding.namespace());
        let names = neighbours.map(WorkloadIdentityBinding::name);
        let ahead: HashSet<_> = names
            .take_while(|&name| name != self.binding.name())
            .collect();
        ahead.len()
    }

    fn policies(&self) -> impl Iterator<Item = &WorkloadIdentityPolicy> {
        let all = self
            .environment
            .policies
            .iter()
            .map(|policy| &policy.object);
        all.filter(|policy| policy.spec.profiles.contains(&self.profile.name))
    }
}

/// Enough of a profile to parse a binding against.
fn made_up_profile(name: &str) -> Option<Profile> {
    let subscription = SubscriptionId(uuid::Uuid::nil()).to_string();
    let spec =
        json!({"clusterName": "cluster", "subscriptionId": subscription, "resourceGroup": "group"});
    let object = AzureProfile::new(name, serde_json::from_value(spec).ok()?);
    Profile::new(&object, ISSUER).ok()
}

/// Whether the scope has a variable that only a profile can supply.
fn uses_variable(scope: &str) -> bool {
    scope.replace("$(NAMESPACE)", "").contains("$(")
}

fn is_relative(scope: &str) -> bool {
    let start = scope.trim().trim_start_matches('/').to_ascii_lowercase();
    start.starts_with("resourcegroups")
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
