//! `WorkloadIdentityPolicy`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::v1alpha1::{self, default_profiles};
pub use crate::v1alpha1::{
    Exposure, NamespaceSelection, NodeMetadata, NodeMetadataStatus, PolicyStatus,
};

#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "azbind.dev",
    version = "v1alpha1",
    kind = "WorkloadIdentityPolicy",
    plural = "workloadidentitypolicies",
    doc = "What the bindings of some namespaces may ask for. Policies add up, and with none a namespace gets nothing.",
    shortname = "wip",
    category = "azbind",
    status = "PolicyStatus",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Namespaces","type":"string","jsonPath":".spec.namespaces"}"#,
    printcolumn = r#"{"name":"Profiles","type":"string","jsonPath":".spec.profiles"}"#,
    printcolumn = r#"{"name":"Metadata-Blocked","type":"string","jsonPath":".status.conditions[?(@.type==\"NodeMetadataBlocked\")].status"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(with = "v1alpha1::PolicySpec")]
pub struct PolicySpec {
    pub namespaces: NamespaceSelection,
    #[serde(default = "default_profiles")]
    pub profiles: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<GrantSpec>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub existing_identities: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub foreign_service_accounts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bindings_per_namespace: Option<i32>,
    #[serde(default)]
    pub node_metadata: NodeMetadata,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "v1alpha1::GrantSpec")]
pub struct GrantSpec {
    pub roles: Vec<String>,
    pub scopes: Vec<String>,
}

impl From<WorkloadIdentityPolicy> for v1alpha1::WorkloadIdentityPolicy {
    fn from(from: WorkloadIdentityPolicy) -> Self {
        Self {
            metadata: from.metadata,
            spec: from.spec.into(),
            status: from.status,
        }
    }
}

impl From<PolicySpec> for v1alpha1::PolicySpec {
    fn from(from: PolicySpec) -> Self {
        Self {
            namespaces: from.namespaces,
            profiles: from.profiles,
            grants: from.grants.into_iter().map(Into::into).collect(),
            existing_identities: from.existing_identities,
            foreign_service_accounts: from.foreign_service_accounts,
            max_bindings_per_namespace: from.max_bindings_per_namespace,
            node_metadata: from.node_metadata,
            adoptable_identities: Vec::new(),
            templates: Vec::new(),
            groups: Vec::new(),
            cosmos_roles: Vec::new(),
            key_vault_policies: Vec::new(),
            app_roles: Vec::new(),
            deletion_policies: Vec::new(),
        }
    }
}

impl From<GrantSpec> for v1alpha1::GrantSpec {
    fn from(from: GrantSpec) -> Self {
        Self {
            roles: from.roles,
            scopes: from.scopes,
            condition: None,
        }
    }
}
