//! `AzureProfile`.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::v1alpha1::{
    ClientSecretCredential, Cloud, CredentialSpec, ManagedIdentityCredential, OnPolicyViolation,
    ProfileStatus, SecretRef, WorkloadIdentityCredential,
};
use crate::{
    duration::Duration,
    v1alpha1::{self, default_audience, frozen, frozen_option, seconds},
};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "azbind.dev",
    version = "v1alpha1",
    kind = "AzureProfile",
    doc = "Where identities live in Azure, and as whom azbind acts there.",
    category = "azbind",
    status = "ProfileStatus",
    derive = "PartialEq",
    validation = frozen("clusterName"),
    validation = frozen("subscriptionId"),
    validation = frozen("resourceGroup"),
    validation = frozen_option("identityName"),
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.clusterName"}"#,
    printcolumn = r#"{"name":"Group","type":"string","jsonPath":".spec.resourceGroup"}"#,
    printcolumn = r#"{"name":"Message","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(with = "v1alpha1::ProfileSpec")]
pub struct ProfileSpec {
    pub cluster_name: String,
    pub subscription_id: String,
    pub resource_group: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(default)]
    pub cloud: Cloud,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoints: Option<Endpoints>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<CredentialSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired_issuers: Vec<String>,
    #[serde(default = "default_audience")]
    pub audience: String,
    #[serde(default = "seconds::<30>")]
    pub propagation_delay: Duration,
    #[serde(default = "seconds::<600>")]
    pub replacement_delay: Duration,
    #[serde(default = "seconds::<86_400>")]
    pub retire_after: Duration,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    #[serde(default = "seconds::<600>")]
    pub resync_interval: Duration,
    #[serde(default)]
    pub on_policy_violation: OnPolicyViolation,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(with = "v1alpha1::Endpoints")]
pub struct Endpoints {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authority_host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_manager: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_manager_audience: Option<String>,
}

impl From<AzureProfile> for v1alpha1::AzureProfile {
    fn from(from: AzureProfile) -> Self {
        Self {
            metadata: from.metadata,
            spec: from.spec.into(),
            status: from.status,
        }
    }
}

impl From<ProfileSpec> for v1alpha1::ProfileSpec {
    fn from(from: ProfileSpec) -> Self {
        Self {
            cluster_name: from.cluster_name,
            subscription_id: from.subscription_id,
            resource_group: from.resource_group,
            location: from.location,
            cloud: from.cloud,
            endpoints: from.endpoints.map(Into::into),
            credential: from.credential,
            issuer: from.issuer,
            retired_issuers: from.retired_issuers,
            audience: from.audience,
            propagation_delay: from.propagation_delay,
            replacement_delay: from.replacement_delay,
            retire_after: from.retire_after,
            variables: from.variables,
            resync_interval: from.resync_interval,
            on_policy_violation: from.on_policy_violation,
            tags: from.tags,
            identity_name: None,
            graph: None,
        }
    }
}

impl From<Endpoints> for v1alpha1::Endpoints {
    fn from(from: Endpoints) -> Self {
        Self {
            authority_host: from.authority_host,
            resource_manager: from.resource_manager,
            resource_manager_audience: from.resource_manager_audience,
            graph: None,
        }
    }
}
