//! The parts of a `WorkloadIdentityBinding` that have gained fields.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    schema,
    v1alpha1::{self, AzureJsonSpec, RoleState},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "v1alpha1::IdentitySpec")]
pub struct IdentitySpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub existing: Option<ExistingIdentity>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "v1alpha1::ExistingIdentity")]
pub struct ExistingIdentity {
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "v1alpha1::RoleAssignmentStatus")]
pub struct RoleAssignmentStatus {
    pub role: String,
    pub scope: String,
    pub state: RoleState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(with = "v1alpha1::GrantRecord")]
pub struct GrantRecord {
    pub scope: String,
    pub role_id: String,
    #[serde(default, skip_serializing_if = "schema::is_false")]
    pub confirmed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(with = "v1alpha1::ConfigMapSpec")]
pub struct ConfigMapSpec {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub azure_json: Option<AzureJsonSpec>,
}

impl From<ConfigMapSpec> for v1alpha1::ConfigMapSpec {
    fn from(from: ConfigMapSpec) -> Self {
        Self {
            name: from.name,
            azure_json: from.azure_json,
            data: BTreeMap::new(),
        }
    }
}

impl From<v1alpha1::ConfigMapSpec> for ConfigMapSpec {
    fn from(from: v1alpha1::ConfigMapSpec) -> Self {
        Self {
            name: from.name,
            azure_json: from.azure_json,
        }
    }
}

impl From<IdentitySpec> for v1alpha1::IdentitySpec {
    fn from(from: IdentitySpec) -> Self {
        let borrowed = |ExistingIdentity { id }| v1alpha1::ExistingIdentity { id, adopt: false };
        Self {
            name: from.name,
            tags: from.tags,
            existing: from.existing.map(borrowed),
        }
    }
}

impl From<v1alpha1::IdentitySpec> for IdentitySpec {
    fn from(from: v1alpha1::IdentitySpec) -> Self {
        Self {
            name: from.name,
            tags: from.tags,
            existing: from.existing.map(|from| ExistingIdentity { id: from.id }),
        }
    }
}

impl From<RoleAssignmentStatus> for v1alpha1::RoleAssignmentStatus {
    fn from(from: RoleAssignmentStatus) -> Self {
        Self {
            role: from.role,
            scope: from.scope,
            state: from.state,
            id: from.id,
            message: from.message,
            allowed_by: None,
            template: None,
            since: None,
        }
    }
}

impl From<v1alpha1::RoleAssignmentStatus> for RoleAssignmentStatus {
    fn from(from: v1alpha1::RoleAssignmentStatus) -> Self {
        Self {
            role: from.role,
            scope: from.scope,
            state: from.state,
            id: from.id,
            message: from.message,
        }
    }
}

impl From<GrantRecord> for v1alpha1::GrantRecord {
    fn from(from: GrantRecord) -> Self {
        Self {
            scope: from.scope,
            role_id: from.role_id,
            confirmed: from.confirmed,
            name: None,
        }
    }
}

impl From<v1alpha1::GrantRecord> for GrantRecord {
    fn from(from: v1alpha1::GrantRecord) -> Self {
        Self {
            scope: from.scope,
            role_id: from.role_id,
            confirmed: from.confirmed,
        }
    }
}
