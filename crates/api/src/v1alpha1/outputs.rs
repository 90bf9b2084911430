//! Where a binding publishes its identity, besides its accounts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigMapSpec {
    /// The ConfigMap's name. azbind creates it, and never overwrites somebody else's.
    #[schemars(transform = schema::object_name)]
    pub name: String,

    /// Add the key azure.json, for external-dns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub azure_json: Option<AzureJsonSpec>,

    /// Further keys. A value may use $(CLIENT_ID), $(TENANT_ID), $(PRINCIPAL_ID),
    /// $(SUBSCRIPTION_ID), $(IDENTITY_NAME) and $(IDENTITY_ID). $$( stands for $( itself.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(transform = schema::config_data)]
    pub data: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AzureJsonSpec {
    /// Whether to add the key.
    #[serde(default)]
    pub enabled: bool,

    /// When omitted, the subscription of the binding's DNS zones.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::guid)]
    pub subscription_id: Option<String>,

    /// When omitted, the group of the binding's DNS zones.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::group_name)]
    pub resource_group: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PublishToSpec {
    /// A SecretProviderClass gets spec.parameters.clientID and tenantID, and a
    /// TriggerAuthentication spec.podIdentity.identityId.
    #[schemars(length(max = 32))]
    pub kind: PublishToKind,

    /// The object's name.
    #[schemars(transform = schema::object_name)]
    pub name: String,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub enum PublishToKind {
    SecretProviderClass,
    TriggerAuthentication,
}
