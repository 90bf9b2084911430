//! Bindings, held against the profiles and policies that lie beside them.
//!
//! The files may lack a profile or a Namespace, and only Azure knows most roles' GUIDs. What
//! depends on those is a warning that says what is missing, never an error or a silent pass.

use std::collections::HashSet;

use azbind_api::v1alpha1::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy};
use azbind_core::{
    arm::SubscriptionId,
    azure_profile::Profile,
    grants::{Entry, SpecEntry},
    policy::{Denial, EffectivePolicy, Verdict},
    request::{Desired, References, SpecError},
};
use serde_json::json;

use super::{
    environment::{self, Environment, may_select},
    manifests::{Manifest, Manifests},
    offline::{OfflineFacts, UnknownRole},
    problem::Problem,
    source::Source,
    targets,
    templates::TemplateCheck,
};
use crate::cloud::relative_text;

/// No offline check depends on the issuer.
pub(super) const ISSUER: Option<&str> = Some("https://issuer.invalid/");

/// Tries each environment. A denial is an error only if no definition of the policies would let
/// the binding pass.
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
    references: References,
    /// Set if `profile` is made up, or may not be what the cluster gets.
    profile_doubt: Option<String>,
}

/// Something that the policies do not allow, as far as can be told.
struct Violation {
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
            references: environment.references(object.namespace()),
            profile_doubt,
        })
    }

    fn problems(&self) -> Vec<Problem> {
        let desired = match Desired::new(self.binding, &self.profile, &self.references) {
            Ok(desired) => desired,
            Err(error) => return self.spec_problem(&error).into_iter().collect(),
        };
        let errors = desired
            .grants
            .iter()
            .filter_map(|grant| grant.parsed.as_ref().err());
        let mut problems: Vec<_> = errors
            .filter_map(|error| self.spec_problem(error))
            .collect();
        let misplaced = desired.grants.iter().filter_map(targets::misplaced_role);
        problems.extend(misplaced.filter_map(|error| self.spec_problem(&error)));
        let unexpanded = desired.unexpanded.iter();
        problems.extend(unexpanded.filter_map(|access| self.templates().unexpanded(access)));
        if self.can_evaluate() {
            problems.extend(self.policy_problems(&desired));
        }
        problems
    }

    fn templates(&self) -> TemplateCheck<'_> {
        TemplateCheck {
            manifests: self.manifests,
            environment: self.environment,
            source: self.source,
            profile_doubt: self.profile_doubt.as_deref(),
        }
    }

    /// Not without any policy, and not while a policy or profile that matters has errors.
    fn can_evaluate(&self) -> bool {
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
        if let Some(doubt) = self.text(field).and_then(|text| self.variable_doubt(text)) {
            let message = format!("cannot tell whether policy allows it: {doubt}");
            return self
                .can_evaluate()
                .then(|| Problem::warning(document, field, message));
        }
        let error = Problem::error(document, field, problem);
        Some(match self.source.doubt(field) {
            Some(doubt) => error.into_warning(format_args!("; but {doubt}")),
            None => error,
        })
    }

    /// What the files lack to expand the text.
    fn variable_doubt(&self, text: &str) -> Option<String> {
        let by_profile = self.profile_doubt.clone().filter(|_| uses_variable(text));
        by_profile.or_else(|| {
            self.environment
                .labels_doubt()
                .filter(|_| text.contains("$(LABEL:"))
        })
    }

    fn policy_problems(&self, desired: &Desired) -> Vec<Problem> {
        let (document, namespace) = (self.source.document, self.binding.namespace());
        let denied_by = |policies: &[WorkloadIdentityPolicy]| {
            let policy = EffectivePolicy::of(policies, &self.profile, namespace, &self.references);
            let mut violations = self.violations(desired, &policy);
            violations.retain(|violation| !self.source.has_placeholder(&violation.field));
            violations
        };
        let mut policies: Vec<_> = self.policies().cloned().collect();
        let mut violations = denied_by(&policies);
        let labels_doubt = self.environment.labels_doubt();
        // What is denied even if every selector matches is denied whatever the labels are.
        if let Some(doubt) = labels_doubt.filter(|_| !violations.is_empty()) {
            let selectors = policies
                .iter_mut()
                .flat_map(|p| &mut p.spec.namespaces.selector);
            selectors.for_each(|selector| *selector = Default::default());
            violations = denied_by(&policies);
            if violations.is_empty() {
                let message =
                    format!("cannot tell whether a policy selects namespace {namespace}; {doubt}");
                return vec![Problem::warning(document, "metadata.namespace", message)];
            }
        }
        let problem = |violation: Violation| {
            let Violation {
                field,
                message,
                doubt,
            } = violation;
            match doubt.or_else(|| self.doubt(&field)) {
                None => Problem::error(document, &field, message),
                Some(doubt) => {
                    let message = format!("cannot tell, but it seems that {message}: {doubt}");
                    Problem::warning(document, &field, message)
                }
            }
        };
        violations.into_iter().map(problem).collect()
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

    /// Runs the operator's evaluator, and words its verdicts for somebody who has the files open.
    fn violations(&self, desired: &Desired, policy: &EffectivePolicy) -> Vec<Violation> {
        let facts = OfflineFacts {
            earlier_bindings: self.earlier_bindings(),
        };
        let evaluation = policy.evaluate(desired, &facts);
        let binding = self.violation("metadata.name", evaluation.binding);
        if !policy.applies() {
            return Vec::from_iter(binding);
        }
        let identity = self.violation("spec.identity.existing.id", evaluation.identity);
        let deletion = self.violation("spec.deletionPolicy", evaluation.deletion_policy);
        let accounts = evaluation.accounts.into_iter().enumerate();
        let accounts = accounts.filter_map(|(index, verdict)| {
            self.violation(&format!("spec.serviceAccounts[{index}]"), verdict)
        });
        let grants = desired.grants.iter().zip(evaluation.grants);
        let grants =
            grants.filter_map(|(grant, verdict)| self.grant_violation(policy, grant, &verdict));
        (identity.into_iter().chain(accounts).chain(grants))
            .chain(deletion)
            .chain(binding)
            .collect()
    }

    fn violation(&self, mut field: &str, verdict: Verdict<UnknownRole>) -> Option<Violation> {
        let Verdict::Denied(denial) = verdict else {
            return None;
        };
        let adoptable = self.policies().flat_map(|p| &p.spec.adoptable_identities);
        let mut doubt = None;
        let message = match denial {
            Denial::NoPolicy { namespace, profile } => {
                field = "metadata.namespace";
                format!("no policy lets namespace {namespace} use profile {profile}")
            }
            Denial::Quota(quota) => format!(
                "namespace {} is over its maxBindingsPerNamespace of {quota}",
                self.binding.namespace()
            ),
            Denial::Identity(_) => {
                let patterns = self.policies().flat_map(|p| &p.spec.existing_identities);
                doubt = self.scope_doubt(field, patterns.chain(adoptable));
                "no policy lists the identity in existingIdentities".into()
            }
            Denial::Adoption(_) => {
                doubt = self.scope_doubt(field, adoptable);
                "no policy lists the identity in adoptableIdentities".into()
            }
            Denial::Account(account) => {
                format!("no policy lists {account} in foreignServiceAccounts")
            }
            other => other.to_string(),
        };
        Some(Violation {
            field: field.into(),
            message,
            doubt,
        })
    }

    fn grant_violation(
        &self,
        policy: &EffectivePolicy,
        grant: &SpecEntry<Entry>,
        verdict: &Verdict<UnknownRole>,
    ) -> Option<Violation> {
        let entry = grant.parsed.as_ref().ok()?;
        let doubt = match verdict {
            Verdict::Allowed => return None,
            Verdict::Unknown(UnknownRole) => Some(
                "only Azure knows which name goes with which GUID, so spell the role as the \
                 policy does"
                    .into(),
            ),
            Verdict::Denied(_) => {
                let specs = self.policies().map(|policy| &policy.spec);
                let (field, patterns) = targets::allowed_for(entry, specs);
                self.scope_doubt(
                    &format!("{}{field}", targets::entry_field(grant)),
                    patterns.into_iter(),
                )
                .or_else(|| self.templates().doubt(policy))
            }
        };
        let mut label = entry.label();
        label.target = relative_text(&label.target, self.profile.subscription).into();
        let message = match verdict {
            Verdict::Denied(Denial::Condition { condition, .. }) => {
                format!("policy allows {label} only with the condition {condition}")
            }
            _ => format!("no policy allows {label}"),
        };
        let message = match &grant.template {
            Some(template) => format!("{message}, which template {template} gives"),
            None => message,
        };
        Some(Violation {
            field: grant.field.clone(),
            message,
            doubt,
        })
    }

    /// Without the profile, a variable could be anything and its subscription could be any.
    fn scope_doubt<'p>(
        &self,
        field: &str,
        mut patterns: impl Iterator<Item = &'p String>,
    ) -> Option<String> {
        let scope = self.text(field).unwrap_or_default();
        patterns.find_map(|pattern| {
            let differs = is_relative(pattern) != is_relative(scope);
            (self.variable_doubt(pattern)).or(self.profile_doubt.clone().filter(|_| differs))
        })
    }

    /// A field of the binding, as the file spells it.
    fn text(&self, field: &str) -> Option<&str> {
        let pointer = format!("/{}", field.replace(['.', '['], "/").replace(']', ""));
        self.source.document.text(&pointer)
    }

    /// The other bindings of the namespace that come before it in the files.
    fn earlier_bindings(&self) -> usize {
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
pub(super) fn made_up_profile(name: &str) -> Option<Profile> {
    let subscription = SubscriptionId(uuid::Uuid::nil()).to_string();
    let spec = json!({"clusterName": "cluster", "subscriptionId": subscription, "resourceGroup": "group", "graph": {"enabled": true}});
    let object = AzureProfile::new(name, serde_json::from_value(spec).ok()?);
    Profile::new(&object, ISSUER).ok()
}

/// Whether the scope has a variable that only a profile can supply.
fn uses_variable(scope: &str) -> bool {
    let others = scope.replace("$(NAMESPACE)", "").replace("$(LABEL:", "");
    others.contains("$(")
}

fn is_relative(scope: &str) -> bool {
    let start = scope.trim().trim_start_matches('/').to_ascii_lowercase();
    start.starts_with("resourcegroups")
}
