//! The result of `azbind allowed`.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::WorkloadIdentityPolicy;
use azbind_core::{
    azure_profile::Profile,
    grants::Offer,
    policy::{AllowedTemplate, EffectivePolicy},
    request::References,
    template::Parameter,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cloud::relative_text;

#[derive(Serialize)]
pub(super) struct Report {
    pub namespace: String,
    /// Those that a policy lets the namespace use.
    pub profiles: Vec<Allowed>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Allowed {
    pub profile: String,
    pub templates: Vec<TemplateOffer>,
    pub grants: Vec<GrantOffer>,
    pub existing_identities: Vec<String>,
    pub adoptable_identities: Vec<String>,
    pub max_bindings: Option<usize>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TemplateOffer {
    pub name: String,
    pub allowed_by: String,
    pub description: Option<String>,
    pub parameters: Vec<ParameterOffer>,
    pub grants: Vec<GrantOffer>,
    /// Why the namespace cannot use it, or not all of it.
    pub problem: Option<String>,
    /// A binding that would be allowed.
    pub example: Option<Value>,
}

#[derive(Serialize)]
pub(super) struct ParameterOffer {
    pub name: String,
    pub description: Option<String>,
    pub allowed: Vec<String>,
    pub default: Option<String>,
}

/// Each of the roles, at each of the targets.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct GrantOffer {
    pub kind: String,
    pub roles: Vec<String>,
    pub targets: Vec<String>,
    pub condition: Option<String>,
    pub allowed_by: String,
    /// The roles and targets in one line.
    #[serde(skip)]
    pub summary: String,
}

impl Report {
    pub fn new(
        namespace: &str,
        policies: &[WorkloadIdentityPolicy],
        profiles: impl Iterator<Item = Profile>,
        references: &References,
    ) -> Self {
        let allowed = |profile: Profile| {
            let policy = EffectivePolicy::of(policies, &profile, namespace, references);
            (policy.applies()).then(|| Allowed::new(&policy, &profile, namespace))
        };
        Self {
            namespace: namespace.into(),
            profiles: profiles.filter_map(allowed).collect(),
        }
    }
}

impl Allowed {
    fn new(policy: &EffectivePolicy, profile: &Profile, namespace: &str) -> Self {
        let grants = (policy.rules_by_policy().iter()).flat_map(|(name, rules)| {
            rules
                .offers()
                .map(|offer| GrantOffer::new(offer, name, profile))
        });
        let templates = (policy.allowed_templates().iter())
            .map(|(name, allowed)| TemplateOffer::new(name, allowed, profile, namespace));
        Self {
            profile: profile.name.clone(),
            templates: templates.collect(),
            grants: grants.collect(),
            existing_identities: shorten(policy.identity_patterns(), profile),
            adoptable_identities: shorten(policy.adoptable_patterns(), profile),
            max_bindings: policy.quota(),
        }
    }
}

impl TemplateOffer {
    fn new(name: &str, allowed: &AllowedTemplate, profile: &Profile, namespace: &str) -> Self {
        let named = Self {
            name: name.into(),
            allowed_by: allowed.policy.clone(),
            ..Self::default()
        };
        let template = match &allowed.parsed {
            Ok(template) => template,
            Err(error) => {
                let problem = Some(error.to_string());
                return Self { problem, ..named };
            }
        };
        let spec = &template.object.spec;
        let parameters = template.parameters().zip(&spec.parameters);
        let parameters = parameters.map(|(parameter, spec)| ParameterOffer {
            name: parameter.name.clone(),
            description: spec.description.clone(),
            allowed: parameter.allowed.clone(),
            default: parameter.default.clone(),
        });
        let grants =
            (template.offers()).map(|offer| GrantOffer::new(offer, &allowed.policy, profile));
        // A wildcard may stand where only a GUID will do.
        let works = ["example", "00000000-0000-0000-0000-000000000000"]
            .map(|filler| {
                template
                    .parameters()
                    .filter_map(|p| example_value(p, filler))
                    .collect()
            })
            .into_iter()
            .find(|with| template.expand(with).is_ok());
        Self {
            description: spec.description.clone(),
            parameters: parameters.collect(),
            grants: grants.collect(),
            problem: template.missing_label(),
            example: works.map(|with| example(name, &with, profile, namespace)),
            ..named
        }
    }
}

impl GrantOffer {
    fn new(offer: Offer, policy: &str, profile: &Profile) -> Self {
        let targets = shorten(&offer.targets, profile);
        Self {
            summary: (offer
                .names
                .label(offer.roles.join(", "), targets.join(", ")))
            .to_string(),
            kind: offer.names.kind.to_string(),
            roles: offer.roles,
            targets,
            condition: offer.condition,
            allowed_by: policy.into(),
        }
    }
}

fn example_value(parameter: &Parameter, filler: &str) -> Option<(String, String)> {
    let globs = parameter.allowed.iter();
    let plainest = globs.min_by_key(|glob| glob.contains('*'))?;
    (parameter.default.is_none()).then(|| (parameter.name.clone(), plainest.replace('*', filler)))
}

fn example(
    template: &str,
    with: &BTreeMap<String, String>,
    profile: &Profile,
    namespace: &str,
) -> Value {
    let mut spec = json!({"access": [{"template": template}]});
    if !with.is_empty() {
        spec["access"][0]["with"] = json!(with);
    }
    if profile.name != "default" {
        spec["profile"] = json!(profile.name);
    }
    json!({
        "apiVersion": "azbind.dev/v1alpha1",
        "kind": "WorkloadIdentityBinding",
        "metadata": {"name": template, "namespace": namespace},
        "spec": spec,
    })
}

fn shorten(targets: &[impl ToString], profile: &Profile) -> Vec<String> {
    let short = |target: String| relative_text(&target, profile.subscription).into();
    targets.iter().map(ToString::to_string).map(short).collect()
}
