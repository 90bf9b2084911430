//! `WorkloadIdentityPolicy`: who may have what.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    binding::DeletionPolicy,
    grants::{AppRoleRule, CosmosRoleRule, KeyVaultPolicyRule},
};
use crate::{conditions::Condition, schema};

/// What the bindings of some namespaces may ask for. Policies add up, and with none a
/// namespace gets nothing.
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
pub struct PolicySpec {
    /// The namespaces that the policy applies to.
    pub namespaces: NamespaceSelection,

    /// The AzureProfiles that those namespaces may use.
    #[serde(default = "default_profiles")]
    #[schemars(length(min = 1, max = 100), transform = schema::each(schema::object_name))]
    pub profiles: Vec<String>,

    /// WorkloadAccessTemplates. Whatever one of them can expand to in a namespace is allowed there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), transform = schema::each(schema::object_name))]
    pub templates: Vec<String>,

    /// The roles that they may ask for, besides those of the templates.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50))]
    pub grants: Vec<GrantSpec>,

    /// The Entra groups that they may join, by object id or a variable of the profile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), transform = schema::each(schema::group_id))]
    pub groups: Vec<String>,

    /// The Cosmos DB data-plane roles that they may ask for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub cosmos_roles: Vec<CosmosRoleRule>,

    /// The vault permissions that they may ask for. The permission all allows any but purge.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub key_vault_policies: Vec<KeyVaultPolicyRule>,

    /// The app roles that they may ask for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub app_roles: Vec<AppRoleRule>,

    /// ARM id patterns that are allowed in identity.existing. An identity that azbind made
    /// must be named exactly, and the operator's own is never allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500), transform = schema::each(schema::scope_pattern))]
    pub existing_identities: Vec<String>,

    /// ARM id patterns that are allowed in identity.existing, also with adopt. An identity that
    /// another binding borrows must be named exactly, and one that another owns is never allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500), transform = schema::each(schema::scope_pattern))]
    pub adoptable_identities: Vec<String>,

    /// Accounts of other namespaces that may be trusted, as namespace/name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), transform = schema::each(schema::account_pattern))]
    pub foreign_service_accounts: Vec<String>,

    /// The deletion policies that a binding may choose. When omitted, all. A binding that is
    /// deleted with another one is cleaned up as under RetainIdentity.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 3))]
    pub deletion_policies: Vec<DeletionPolicy>,

    /// How many bindings each namespace may have. When omitted, any number.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_bindings_per_namespace: Option<i32>,

    /// Block keeps a NetworkPolicy in each of the namespaces that shuts out the instance metadata
    /// service, and with it the node's identity. A namespace that restricts egress itself is only
    /// reported. One policy that says Block is enough.
    #[serde(default)]
    pub node_metadata: NodeMetadata,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NodeMetadata {
    #[default]
    Allow,
    Block,
}

pub(crate) fn default_profiles() -> Vec<String> {
    vec![super::profile::default_name()]
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.names) || has(self.selector)",
    "message": "set names, selector or both; selector: {} selects every namespace",
}]))]
pub struct NamespaceSelection {
    /// Namespaces by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), transform = schema::each(schema::namespace_name))]
    pub names: Vec<String>,

    /// Namespaces by label. An empty selector selects them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GrantSpec {
    /// Roles by name, GUID or definition id. Each is allowed on each of the scopes.
    #[schemars(length(min = 1, max = 50), transform = schema::each(schema::role))]
    pub roles: Vec<String>,

    /// Each pattern covers itself and what lies below it. '*' matches within one segment, and
    /// $(NAMESPACE), $(LABEL:key) and the profile's variables are expanded.
    #[schemars(length(min = 1, max = 50), transform = schema::each(schema::scope_pattern))]
    pub scopes: Vec<String>,

    /// The roles are allowed only with this ABAC condition, whatever its layout. $(NAMESPACE),
    /// $(LABEL:key) and the profile's variables are expanded.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 8192))]
    pub condition: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation that this status describes, or -1 before the first look.
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,

    /// Ready says that the whole policy is in force. NodeMetadataBlocked stands apart from it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::conditions)]
    pub conditions: Vec<Condition>,

    /// What nodeMetadata: Block has achieved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_metadata: Option<NodeMetadataStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeMetadataStatus {
    /// How many namespaces have no way to the metadata service.
    pub blocked_namespaces: i32,

    /// How many still have one.
    pub exposed_namespaces: i32,

    /// The first 100 of those ways.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exposed: Vec<Exposure>,
}

/// A way from a namespace to the instance metadata service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Exposure {
    pub namespace: String,

    /// EgressAllowed, PodsNotSelected, HostNetwork, OperatorNeedsIt or NotApplied.
    pub reason: String,

    /// The cause and the remedy.
    pub message: String,
}
