//! `GuardIndex`: what the guard needs to know of a namespace's settled bindings, in one object.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Lets the guard look a pod's account up, where it would read every binding of the namespace.
#[derive(
    CustomResource, Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize, JsonSchema,
)]
#[kube(
    group = "azbind.dev",
    version = "v1alpha1",
    kind = "GuardIndex",
    plural = "guardindexes",
    doc = "Lets the guard look a pod's account up. The operator writes it, in namespaces with many bindings.",
    namespaced
)]
pub struct GuardIndexSpec {
    /// By the name of a ServiceAccount, the bindings that publish on it.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
    pub accounts: BTreeMap<String, Vec<GuardEntry>>,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GuardEntry {
    /// The binding's name.
    pub binding: String,

    /// The account shows the binding's client id.
    pub published: bool,

    /// As in the binding's status.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub previous_client_ids: Vec<String>,
}

impl GuardIndex {
    /// A namespace has one, and the guard knows it by this name.
    pub const NAME: &str = "azbind";
}
