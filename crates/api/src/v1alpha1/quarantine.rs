//! `WorkloadIdentityQuarantine`: access that is cut off, and kept off.

use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{conditions::Condition, keys, schema};

/// Takes every grant and credential from some bindings, and keeps them off until it is deleted.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "azbind.dev",
    version = "v1alpha1",
    kind = "WorkloadIdentityQuarantine",
    doc = "Takes every grant and credential from some bindings, and keeps them off until it is deleted.",
    shortname = "wiq",
    category = "azbind",
    status = "QuarantineStatus",
    derive = "PartialEq",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Namespace","type":"string","jsonPath":".spec.namespace"}"#,
    printcolumn = r#"{"name":"Bindings","type":"string","jsonPath":".status.bindings"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct QuarantineSpec {
    /// The namespace of the bindings.
    #[schemars(transform = schema::namespace_name)]
    pub namespace: String,

    /// Bindings by name. When omitted, every binding of the namespace, present and future.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 100), transform = schema::each(schema::object_name))]
    pub bindings: Vec<String>,

    /// Why. It is shown on the bindings, where their owners can read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuarantineStatus {
    /// The generation that this status describes, or -1 before the first look.
    #[serde(default = "schema::unobserved")]
    pub observed_generation: i64,

    /// Ready says that azbind has read Azure again, and found no access.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::conditions)]
    pub conditions: Vec<Condition>,

    /// The last value of the azbind.dev/reconcile annotation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile: Option<String>,

    /// The bindings that it has found, in the cluster or by their marks in Azure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bindings: Vec<String>,

    /// What azbind has removed, in order. At most the latest 200 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<Access>,

    /// What azbind may not or cannot remove. At most 200 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remaining: Vec<RemainingAccess>,
}

/// A grant, or a way to sign in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    /// A kind of grant, FederatedCredential, Identity, or Search for a place that was not read.
    pub kind: String,

    /// What it is on, or whom a credential trusts.
    pub target: String,

    /// The role's GUID, or the vault permission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,

    /// Who holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub principal_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RemainingAccess {
    #[serde(flatten)]
    pub access: Access,

    /// Unmanaged, OtherBinding, OtherCluster, IssuedToken, or the reason of a failed call.
    pub reason: String,

    /// The cause and the remedy.
    pub message: String,

    /// What removes it, where anything can.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl WorkloadIdentityQuarantine {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn covers(&self, namespace: &str, binding: &str) -> bool {
        let names = &self.spec.bindings;
        self.spec.namespace == namespace
            && (names.is_empty() || names.iter().any(|name| name == binding))
    }

    /// The value of the reconcile annotation, until status acknowledges it.
    pub fn requested_reconcile(&self) -> Option<&str> {
        let requested = self.metadata.annotations.as_ref()?.get(keys::RECONCILE)?;
        let handled = (self.status.as_ref()).and_then(|s| s.last_handled_reconcile.as_ref());
        (handled != Some(requested)).then_some(requested)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.role {
            Some(role) => write!(f, "{} {role} at {}", self.kind, self.target),
            None => write!(f, "{} {}", self.kind, self.target),
        }
    }
}
