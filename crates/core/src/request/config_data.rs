//! The further keys of a binding's ConfigMap.

use azbind_api::v1alpha1::ConfigMapSpec;

use super::error::SpecError;
use crate::{arm::substitute, azure::Identity, azure_profile::Profile};

type Value = fn(&Identity, &Profile) -> String;

#[rustfmt::skip]
const VARIABLES: [(&str, Value); 6] = [
    ("CLIENT_ID", |identity, _| identity.client_id.to_string()),
    ("TENANT_ID", |identity, _| identity.tenant_id.to_string()),
    ("PRINCIPAL_ID", |identity, _| identity.principal_id.to_string()),
    ("SUBSCRIPTION_ID", |_, profile| profile.subscription.to_string()),
    ("IDENTITY_NAME", |identity, _| identity.id.name().into()),
    ("IDENTITY_ID", |identity, _| identity.id.to_string()),
];

/// The keys that every such ConfigMap has.
#[rustfmt::skip]
const STANDARD: [(&str, Value); 5] = [
    ("AZURE_AUTHORITY_HOST", |_, profile| profile.endpoints.authority_host.clone()),
    ("AZURE_CLIENT_ID", |identity, _| identity.client_id.to_string()),
    ("AZURE_PRINCIPAL_ID", |identity, _| identity.principal_id.to_string()),
    ("AZURE_SUBSCRIPTION_ID", |_, profile| profile.subscription.to_string()),
    ("AZURE_TENANT_ID", |identity, _| identity.tenant_id.to_string()),
];

pub(super) const AZURE_JSON: &str = "azure.json";

/// Finds the mistakes before there is an identity.
pub(super) fn check(spec: &ConfigMapSpec) -> Result<(), SpecError> {
    further(spec, |_| String::new()).map(drop)
}

/// The standard keys, and then those of `spec.data`.
pub(super) fn data<'a>(
    spec: &'a ConfigMapSpec,
    profile: &Profile,
    identity: &Identity,
) -> Result<Vec<(&'a str, String)>, SpecError> {
    let standard = STANDARD.map(|(key, value)| (key, value(identity, profile)));
    let further = further(spec, |value| value(identity, profile))?;
    Ok(standard.into_iter().chain(further).collect())
}

fn further(
    spec: &ConfigMapSpec,
    evaluate: impl Fn(Value) -> String,
) -> Result<Vec<(&str, String)>, SpecError> {
    let has_azure_json = spec.azure_json.as_ref().is_some_and(|json| json.enabled);
    let mut data = Vec::new();
    for (key, text) in &spec.data {
        let refuse = |problem| SpecError::new(format!("spec.configMap.data.{key}"), problem);
        if STANDARD.iter().any(|(own, _)| own == key) || has_azure_json && key == AZURE_JSON {
            return Err(refuse(
                "is a key that azbind writes itself; remove it".into(),
            ));
        }
        let value_of = |name: &str| match VARIABLES.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => Ok(Some(evaluate(*value))),
            None => Err(refuse(format!(
                "uses $({name}), which is none of {}; write $$( for the text $( itself",
                VARIABLES.map(|(name, _)| name).join(", ")
            ))),
        };
        let parts = text.split("$$(").map(|part| substitute(part, value_of));
        data.push((&**key, parts.collect::<Result<Vec<_>, _>>()?.join("$(")));
    }
    Ok(data)
}
