//! The objects that ARM stores, and their form in replies.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{condition::Condition, roles::definition_id, scope::Scope, table::Render};
use crate::clock::azure_time;

pub type Tags = BTreeMap<String, String>;

fn name_in(id: &str) -> &str {
    id.rsplit('/').next().unwrap_or(id)
}

/// A resource group, or a resource whose properties are stored as they came.
#[derive(Clone)]
pub struct Resource {
    pub id: String,
    pub resource_type: String,
    pub location: Option<String>,
    pub tags: Tags,
    pub properties: Map<String, Value>,
}

impl Render for Resource {
    fn render(&self) -> Value {
        json!({
            "id": self.id,
            "name": name_in(&self.id),
            "type": self.resource_type,
            "location": self.location,
            "tags": self.tags,
            "properties": self.properties,
        })
    }
}

#[derive(Clone)]
pub struct Identity {
    pub id: String,
    pub location: String,
    pub tags: Tags,
    pub tenant_id: String,
    pub principal_id: String,
    pub client_id: String,
    pub isolation_scope: String,
}

impl Render for Identity {
    fn render(&self) -> Value {
        json!({
            "id": self.id,
            "name": name_in(&self.id),
            "type": "Microsoft.ManagedIdentity/userAssignedIdentities",
            "location": self.location,
            "tags": self.tags,
            "properties": {"tenantId": self.tenant_id, "principalId": self.principal_id, "clientId": self.client_id},
        })
    }
}

#[derive(Clone)]
pub struct Credential {
    pub id: String,
    pub issuer: String,
    pub subject: String,
    pub audience: String,
}

impl Render for Credential {
    fn render(&self) -> Value {
        json!({
            "id": self.id,
            "name": name_in(&self.id),
            "type": "Microsoft.ManagedIdentity/userAssignedIdentities/federatedIdentityCredentials",
            "properties": {"issuer": self.issuer, "subject": self.subject, "audiences": [self.audience]},
        })
    }
}

/// A role assignment. Its GUIDs are in lower case.
#[derive(Clone)]
pub struct Assignment {
    pub guid: String,
    pub tenant_id: String,
    pub scope: Scope,
    pub role: String,
    pub principal_id: String,
    pub principal_type: String,
    pub description: Option<String>,
    pub condition: Option<Condition>,
    pub delegated_identity: Option<String>,
    /// When, and by which principal.
    pub created: (Timestamp, String),
    pub updated: (Timestamp, String),
}

impl Assignment {
    /// The role's id depends on the subscription of the call, even for an inherited assignment.
    pub fn render_in(&self, subscription: Option<&str>) -> Value {
        json!({
            "id": format!("{}/providers/Microsoft.Authorization/roleAssignments/{}", self.scope.id, self.guid),
            "name": self.guid,
            "type": "Microsoft.Authorization/roleAssignments",
            "properties": {
                "roleDefinitionId": definition_id(subscription, &self.role),
                "principalId": self.principal_id,
                "principalType": self.principal_type,
                "scope": self.scope.display(),
                "condition": self.condition.as_ref().map(|condition| &condition.text),
                "conditionVersion": self.condition.as_ref().map(|_| "2.0"),
                "createdOn": azure_time(self.created.0),
                "updatedOn": azure_time(self.updated.0),
                "createdBy": self.created.1,
                "updatedBy": self.updated.1,
                "delegatedManagedIdentityResourceId": self.delegated_identity,
                "description": self.description,
            },
        })
    }
}

impl Render for Assignment {
    fn render(&self) -> Value {
        self.render_in(self.scope.subscription.as_deref())
    }
}

pub struct Lock {
    pub id: String,
    pub scope: Scope,
    pub level: LockLevel,
    pub notes: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum LockLevel {
    CanNotDelete,
    ReadOnly,
}

impl Render for Lock {
    fn render(&self) -> Value {
        json!({
            "id": self.id,
            "name": name_in(&self.id),
            "type": "Microsoft.Authorization/locks",
            "properties": {"level": self.level, "notes": self.notes},
        })
    }
}

pub struct RecordSet {
    pub id: String,
    pub resource_type: String,
    pub etag: String,
    pub properties: Map<String, Value>,
}

impl Render for RecordSet {
    fn render(&self) -> Value {
        json!({
            "id": self.id,
            "name": name_in(&self.id),
            "type": self.resource_type,
            "etag": self.etag,
            "properties": self.properties,
        })
    }
}
