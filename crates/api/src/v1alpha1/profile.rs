//! `AzureProfile`: where identities live, and as whom azbind acts.

use std::collections::BTreeMap;

use kube::{CustomResource, core::Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{conditions::Condition, duration::Duration, schema};

/// Where identities live, and as whom azbind acts.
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
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.issuer) || !has(self.retiredIssuers) || !(self.issuer in self.retiredIssuers)",
    "message": "retiredIssuers must not hold the profile's own issuer",
    "fieldPath": ".retiredIssuers",
}]))]
pub struct ProfileSpec {
    /// The owner's name in Azure. A rebuilt cluster with the same name finds its identities again.
    #[schemars(transform = schema::cluster_name)]
    pub cluster_name: String,

    /// The subscription of the identities, and of scopes that start with resourceGroups/.
    #[schemars(transform = schema::guid)]
    pub subscription_id: String,

    /// The resource group in which identities are created.
    #[schemars(transform = schema::group_name)]
    pub resource_group: String,

    /// The stem of derived identity names, from $(CLUSTER), $(NAMESPACE) and $(NAME), the binding's.
    /// A hash of the owner is appended. When omitted, $(CLUSTER)-$(NAMESPACE)-$(NAME).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::identity_name_format)]
    pub identity_name: Option<String>,

    /// The region of new identities. When omitted, the group's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub location: Option<String>,

    /// The Azure cloud.
    #[serde(default)]
    pub cloud: Cloud,

    /// Overrides the cloud's endpoints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoints: Option<Endpoints>,

    /// Whether azbind may call Microsoft Graph, which groups and appRoles need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graph: Option<GraphSpec>,

    /// As whom azbind acts. When omitted, the operator's own credential.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credential: Option<CredentialSpec>,

    /// The issuer of the cluster's tokens, byte for byte: a trailing slash counts.
    /// When omitted, it is read from the API server.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::https_url)]
    pub issuer: Option<String>,

    /// Issuers of clusters that are gone. azbind removes their credentials and their claims
    /// on roles.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(min = 1, max = 600)))]
    pub retired_issuers: Vec<String>,

    /// The audience of the tokens that the webhook projects.
    #[serde(default = "default_audience")]
    #[schemars(length(min = 1, max = 600))]
    pub audience: String,

    /// The wait between the last Azure write and publishing a new client id.
    #[serde(default = "seconds::<30>")]
    pub propagation_delay: Duration,

    /// The same wait when the old identity still works.
    #[serde(default = "seconds::<600>")]
    pub replacement_delay: Duration,

    /// The least time that a replaced identity is kept.
    #[serde(default = "seconds::<86_400>")]
    pub retire_after: Duration,

    /// Names for scopes, groups and APIs, used as $(NAME) in bindings and policies.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(transform = schema::variables)]
    pub variables: BTreeMap<String, String>,

    /// How often each binding is checked for drift in Azure. Less than 1s counts as 1s.
    #[serde(default = "seconds::<600>")]
    pub resync_interval: Duration,

    /// Report freezes grants that policy no longer allows. Revoke removes them after five minutes.
    #[serde(default)]
    pub on_policy_violation: OnPolicyViolation,

    /// Tags for every identity. A value may use $(NAMESPACE) and $(LABEL:key).
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(transform = schema::tags)]
    pub tags: BTreeMap<String, String>,
}

pub(crate) fn default_name() -> String {
    "default".into()
}

pub(crate) fn default_audience() -> String {
    "api://AzureADTokenExchange".into()
}

pub(crate) fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

pub(crate) fn frozen(field: &str) -> Rule {
    once_frozen(field, &format!("self.spec.{field} == oldSelf.spec.{field}"))
}

pub(crate) fn frozen_option(field: &str) -> Rule {
    let [new, old] =
        ["self", "oldSelf"].map(|of| format!("(has({of}.spec.{field}) ? {of}.spec.{field} : '')"));
    once_frozen(field, &format!("{new} == {old}"))
}

fn once_frozen(field: &str, is_unchanged: &str) -> Rule {
    let message = "is frozen, since azbind has written to Azure with it; \
                   create another profile and move the bindings to it";
    Rule::new(format!(
        "!has(oldSelf.status) || !has(oldSelf.status.frozen) || !oldSelf.status.frozen \
         || {is_unchanged}"
    ))
    .message(message)
    .field_path(format!(".spec.{field}"))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Cloud {
    #[default]
    AzurePublic,
    AzureUSGovernment,
    AzureChina,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Endpoints {
    /// Entra ID, such as https://login.microsoftonline.com/.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::https_url)]
    pub authority_host: Option<String>,

    /// Azure Resource Manager, such as https://management.azure.com.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::https_url)]
    pub resource_manager: Option<String>,

    /// The audience of tokens for Resource Manager, such as https://management.core.windows.net/.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 600))]
    pub resource_manager_audience: Option<String>,

    /// Microsoft Graph, such as https://graph.microsoft.com.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::https_url)]
    pub graph: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GraphSpec {
    /// While this is false, azbind asks for no Graph token.
    #[serde(default)]
    pub enabled: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.workloadIdentity), has(self.managedIdentity), has(self.clientSecret)].exists_one(x, x)",
    "message": "set exactly one of workloadIdentity, managedIdentity and clientSecret",
}]))]
pub struct CredentialSpec {
    /// Exchange the operator's ServiceAccount token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload_identity: Option<WorkloadIdentityCredential>,

    /// Use an identity of the operator's node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_identity: Option<ManagedIdentityCredential>,

    /// Use an application's client secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<ClientSecretCredential>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadIdentityCredential {
    /// An identity that trusts the operator's ServiceAccount.
    #[schemars(transform = schema::guid)]
    pub client_id: String,

    /// When omitted, the operator's tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::guid)]
    pub tenant_id: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagedIdentityCredential {
    /// A user-assigned identity of the node. When omitted, its system-assigned one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::guid)]
    pub client_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientSecretCredential {
    /// The application's client id.
    #[schemars(transform = schema::guid)]
    pub client_id: String,

    /// When omitted, the operator's tenant.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::guid)]
    pub tenant_id: Option<String>,

    /// A Secret in the operator's namespace.
    pub secret_ref: SecretRef,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(transform = schema::object_name)]
    pub name: String,

    /// The key that holds the client secret.
    #[serde(default = "default_secret_key")]
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

fn default_secret_key() -> String {
    "clientSecret".into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnPolicyViolation {
    #[default]
    Report,
    Revoke,
}

/// Whether the credential works, the group exists and the issuer is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProfileStatus {
    /// The generation that this status describes, or -1 before the first look.
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,

    /// Ready sums up CredentialReady, ResourceGroupReady and IssuerReady.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::conditions)]
    pub conditions: Vec<Condition>,

    /// The issuer in use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,

    /// The region of new identities.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,

    /// The client id as which azbind acts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,

    /// The retired issuers whose credentials and claims have been removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub swept_issuers: Vec<String>,

    /// azbind has written to Azure with this profile, so clusterName, subscriptionId,
    /// resourceGroup and identityName can no longer change.
    #[serde(default, skip_serializing_if = "schema::is_false")]
    pub frozen: bool,
}
