//! `WorkloadIdentityPolicy`: who may have what.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema;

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
    derive = "PartialEq",
    printcolumn = r#"{"name":"Namespaces","type":"string","jsonPath":".spec.namespaces"}"#,
    printcolumn = r#"{"name":"Profiles","type":"string","jsonPath":".spec.profiles"}"#,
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

    /// The roles that they may ask for. When omitted, only identities without roles.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50))]
    pub grants: Vec<GrantSpec>,

    /// ARM id patterns that are allowed in identity.existing. An identity that azbind made
    /// must be named exactly, and the operator's own is never allowed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 500), transform = schema::each(schema::scope_pattern))]
    pub existing_identities: Vec<String>,

    /// Accounts of other namespaces that may be trusted, as namespace/name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), transform = schema::each(schema::account_pattern))]
    pub foreign_service_accounts: Vec<String>,

    /// How many bindings each namespace may have. When omitted, any number.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_bindings_per_namespace: Option<i32>,
}

fn default_profiles() -> Vec<String> {
    vec![crate::profile::default_name()]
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
    /// $(NAMESPACE) and the profile's variables are expanded.
    #[schemars(length(min = 1, max = 50), transform = schema::each(schema::scope_pattern))]
    pub scopes: Vec<String>,
}
