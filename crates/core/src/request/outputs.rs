//! What a binding publishes in the cluster.

use std::collections::BTreeSet;

use azbind_api::{
    keys::{self, azwi},
    v1alpha1::{
        AccountMode, AccountSpec, AzureJsonSpec, Cloud, ConfigMapSpec, PublishToKind,
        PublishToSpec, WorkloadIdentityBinding,
    },
};
use serde_json::json;

use super::{config_data, desired::Desired, error::SpecError};
use crate::{
    arm::Scope,
    azure::Identity,
    azure_profile::Profile,
    cluster::{Field, Fields, ObjectKind, OutputKey},
    marks::digest,
};

/// An object as the binding wants it.
pub(crate) struct Output {
    pub key: OutputKey,
    pub fields: Fields,
    pub may_create: bool,
    pub take_over: bool,
}

impl Output {
    pub fn client_id(&self) -> Option<&str> {
        let field = self.key.kind.client_id_field();
        self.fields.get(&field).map(String::as_str)
    }
}

/// The objects that the binding publishes to.
pub fn wanted_outputs(binding: &WorkloadIdentityBinding) -> Vec<OutputKey> {
    let (accounts, spec) = (binding.accounts(), &binding.spec);
    let annotated = (accounts.iter()).filter(|spec| spec.mode != AccountMode::FederateOnly);
    (annotated.map(|spec| (ObjectKind::ServiceAccount, &spec.name)))
        .chain((spec.config_map.iter()).map(|spec| (ObjectKind::ConfigMap, &spec.name)))
        .chain((spec.publish_to.iter()).map(|spec| (spec.kind.into(), &spec.name)))
        .map(|(kind, name)| OutputKey {
            kind,
            name: name.clone(),
        })
        .collect()
}

pub(crate) fn outputs(
    binding: &WorkloadIdentityBinding,
    profile: &Profile,
    desired: &Desired,
    identity: &Identity,
) -> Result<Vec<Output>, SpecError> {
    let mut outputs: Vec<_> = (binding.accounts().iter())
        .filter(|spec| spec.mode != AccountMode::FederateOnly)
        .map(|spec| account(spec, identity))
        .collect();
    if let Some(spec) = &binding.spec.config_map {
        outputs.push(config_map(spec, profile, desired, identity)?);
    }
    outputs.extend((binding.spec.publish_to.iter()).map(|spec| custom(spec, identity)));
    Ok(outputs)
}

fn custom(spec: &PublishToSpec, identity: &Identity) -> Output {
    let (kind, name) = (ObjectKind::from(spec.kind), spec.name.clone());
    let mut fields = Fields::from([(kind.client_id_field(), identity.client_id.to_string())]);
    if spec.kind == PublishToKind::SecretProviderClass {
        fields.insert(
            Field::Data("tenantID".into()),
            identity.tenant_id.to_string(),
        );
    }
    Output {
        key: OutputKey { kind, name },
        fields,
        may_create: false,
        take_over: false,
    }
}

fn account(spec: &AccountSpec, identity: &Identity) -> Output {
    let annotations = [
        (azwi::CLIENT_ID, Some(identity.client_id.to_string())),
        (
            azwi::TENANT_ID,
            (!spec.omit_tenant_id).then(|| identity.tenant_id.to_string()),
        ),
        (
            azwi::TOKEN_EXPIRATION,
            spec.token_expiration_seconds
                .map(|seconds| seconds.to_string()),
        ),
    ];
    Output {
        key: OutputKey {
            kind: ObjectKind::ServiceAccount,
            name: spec.name.clone(),
        },
        fields: (annotations.into_iter())
            .filter_map(|(key, value)| Some((Field::annotation(key), value?)))
            .collect(),
        may_create: spec.mode == AccountMode::Manage,
        take_over: spec.take_over,
    }
}

fn config_map(
    spec: &ConfigMapSpec,
    profile: &Profile,
    desired: &Desired,
    identity: &Identity,
) -> Result<Output, SpecError> {
    let mut data = config_data::data(spec, profile, identity)?;
    if let Some(wanted) = spec.azure_json.as_ref().filter(|wanted| wanted.enabled) {
        data.push((
            config_data::AZURE_JSON,
            azure_json(wanted, profile, desired, identity)?,
        ));
    }
    let digest = digest(data.iter().flat_map(|(key, value)| [*key, value]), 16);
    let mut fields: Fields = data
        .into_iter()
        .map(|(key, value)| (Field::Data(key.into()), value))
        .collect();
    fields.insert(Field::annotation(keys::DIGEST), digest);
    fields.insert(Field::Label(keys::OUTPUT.into()), "true".into());
    let key = OutputKey {
        kind: ObjectKind::ConfigMap,
        name: spec.name.clone(),
    };
    Ok(Output {
        key,
        fields,
        may_create: true,
        take_over: false,
    })
}

/// It holds no client id, which would override the injected one and outlive a replacement.
fn azure_json(
    spec: &AzureJsonSpec,
    profile: &Profile,
    desired: &Desired,
    identity: &Identity,
) -> Result<String, SpecError> {
    let is_zone = |scope: &&Scope| {
        ["dnsZones", "privateDnsZones"]
            .iter()
            .any(|kind| scope.is_within("Microsoft.Network", kind))
    };
    let is_named = |group: &Scope| {
        let named = spec.resource_group.as_deref().zip(group.group_name());
        named.is_none_or(|(a, b)| a.eq_ignore_ascii_case(b))
    };
    let mut groups: BTreeSet<_> = desired
        .role_scopes()
        .filter(is_zone)
        .filter_map(Scope::group)
        .collect();
    if groups.is_empty() {
        // The DNS role may be on the whole group.
        groups = desired.role_scopes().filter_map(Scope::group).collect();
    }
    groups.retain(is_named);

    let unclear = |field: &str, found: usize| SpecError {
        field: format!("spec.configMap.azureJson.{field}"),
        problem: format!("must be set, since the binding's DNS scopes name {found} of them"),
    };
    let group = match (
        &spec.resource_group,
        groups.first().and_then(Scope::group_name),
    ) {
        (Some(group), _) => group.as_str(),
        (None, Some(group)) if groups.len() == 1 => group,
        (None, _) => return Err(unclear("resourceGroup", groups.len())),
    };
    let subscriptions: BTreeSet<_> = groups.iter().filter_map(Scope::subscription).collect();
    let subscription = match &spec.subscription_id {
        Some(subscription) => subscription.clone(),
        None if subscriptions.len() > 1 => {
            return Err(unclear("subscriptionId", subscriptions.len()));
        }
        None => subscriptions
            .first()
            .unwrap_or(&profile.subscription)
            .to_string(),
    };
    let cloud = match profile.spec.cloud {
        Cloud::AzurePublic => "AzurePublicCloud",
        Cloud::AzureUSGovernment => "AzureUSGovernmentCloud",
        Cloud::AzureChina => "AzureChinaCloud",
    };
    // In alphabetical order, so that the digest does not depend on how the map is ordered.
    let document = json!({
        "cloud": cloud,
        "resourceGroup": group,
        "subscriptionId": subscription,
        "tenantId": identity.tenant_id.to_string(),
        "useWorkloadIdentityExtension": true,
    });
    Ok(format!("{document:#}\n"))
}
