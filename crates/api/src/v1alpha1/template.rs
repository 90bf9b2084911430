//! `WorkloadAccessTemplate`: grants that a platform team has written down once.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    binding::RoleAssignmentSpec,
    grants::{AppRoleSpec, CosmosRoleSpec, GrantLists, GroupSpec, KeyVaultPolicySpec},
};
use crate::{conditions::Condition, schema};

/// A set of grants with parameters, which bindings ask for by name.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "azbind.dev",
    version = "v1alpha1",
    kind = "WorkloadAccessTemplate",
    doc = "A set of grants with parameters, which bindings ask for by name.",
    shortname = "wat",
    category = "azbind",
    status = "TemplateStatus",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Bindings","type":"integer","jsonPath":".status.bindings"}"#,
    printcolumn = r#"{"name":"Description","type":"string","jsonPath":".spec.description"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct TemplateSpec {
    /// What the access is for. `azbind allowed` shows it to tenants.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub description: Option<String>,

    /// What a binding fills in. The grants use each as $(NAME), anywhere but in a role.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, a.name == b.name))",
        "message": "lists the same parameter twice",
    }]))]
    pub parameters: Vec<ParameterSpec>,

    /// As in a binding. A condition may use variables too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20))]
    pub role_assignments: Vec<RoleAssignmentSpec>,

    /// As in a binding.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub groups: Vec<GroupSpec>,

    /// As in a binding.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub cosmos_roles: Vec<CosmosRoleSpec>,

    /// As in a binding.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub key_vault_policies: Vec<KeyVaultPolicySpec>,

    /// As in a binding.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 10))]
    pub app_roles: Vec<AppRoleSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ParameterSpec {
    /// It hides a variable of the profile that has the same name.
    #[schemars(transform = schema::parameter_name)]
    pub name: String,

    /// What to fill in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512))]
    pub description: Option<String>,

    /// Patterns for the value. '*' matches any text, so ["*"] allows any name. $(NAMESPACE),
    /// $(LABEL:key) and the profile's variables are expanded.
    #[schemars(length(min = 1, max = 50), inner(length(min = 1, max = 512)))]
    pub allowed: Vec<String>,

    /// The value where a binding gives none. It may use the same variables, and must be allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub default: Option<String>,
}

/// An entry of a binding's `spec.access`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AccessSpec {
    /// The name of a WorkloadAccessTemplate.
    #[schemars(transform = schema::object_name)]
    pub template: String,

    /// A value for each of its parameters: one name, of letters, digits, '-', '_' and '.'.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(transform = schema::arguments)]
    pub with: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateStatus {
    /// The generation that this status describes, or -1 before the first look.
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,

    /// Ready says that the template is valid.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::conditions)]
    pub conditions: Vec<Condition>,

    /// How many bindings use it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bindings: Option<i32>,
}

impl WorkloadAccessTemplate {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }
}

impl TemplateSpec {
    pub fn grants(&self) -> GrantLists<'_> {
        GrantLists {
            role_assignments: &self.role_assignments,
            groups: &self.groups,
            cosmos_roles: &self.cosmos_roles,
            key_vault_policies: &self.key_vault_policies,
            app_roles: &self.app_roles,
        }
    }
}
