//! The objects that the directory stores, and their form in Graph's replies.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::link;
use crate::{clock::azure_time, world::table::Render};

/// A service principal: of an application, of a managed identity or of an API.
pub struct Principal {
    pub id: String,
    pub tenant_id: String,
    pub app_id: String,
    pub display_name: String,
    pub is_managed_identity: bool,
    pub app_roles: Vec<AppRole>,
}

impl Render for Principal {
    fn render(&self) -> Value {
        json!({
            "id": self.id,
            "appId": self.app_id,
            "displayName": self.display_name,
            "servicePrincipalType": if self.is_managed_identity { "ManagedIdentity" } else { "Application" },
            "servicePrincipalNames": [self.app_id],
            "appRoles": self.app_roles,
            "deletedDateTime": null,
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AppRole {
    pub id: String,
    pub value: String,
    pub is_enabled: bool,
    /// `Application`, `User` or both.
    pub allowed_member_types: Vec<String>,
}

impl AppRole {
    pub fn for_applications(id: String, value: String) -> Self {
        Self {
            id,
            value,
            is_enabled: true,
            allowed_member_types: vec!["Application".into()],
        }
    }
}

pub struct Group {
    pub id: String,
    pub tenant_id: String,
    pub display_name: String,
    pub kind: GroupKind,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GroupKind {
    #[default]
    Security,
    /// A security group that can hold directory roles.
    RoleAssignable,
    Dynamic,
    MailEnabled,
    OnPremises,
    Microsoft365,
}

impl Render for Group {
    fn render(&self) -> Value {
        use GroupKind::*;
        let types: &[&str] = match self.kind {
            Dynamic => &["DynamicMembership"],
            Microsoft365 => &["Unified"],
            _ => &[],
        };
        json!({
            "id": self.id,
            "displayName": self.display_name,
            "securityEnabled": self.kind != Microsoft365,
            "mailEnabled": matches!(self.kind, MailEnabled | Microsoft365),
            "groupTypes": types,
            // Null on a plain group, not false.
            "isAssignableToRole": (self.kind == RoleAssignable).then_some(true),
            "membershipRule": (self.kind == Dynamic).then_some("user.accountEnabled -eq true"),
            "onPremisesSyncEnabled": (self.kind == OnPremises).then_some(true),
            "deletedDateTime": null,
        })
    }
}

/// A membership or an ownership. It has no id, body, date or author.
pub struct Link;

impl Render for Link {
    fn render(&self) -> Value {
        Value::Null
    }
}

pub struct AppRoleAssignment {
    pub id: String,
    pub principal_id: String,
    pub resource_id: String,
    pub app_role_id: String,
    principal_name: String,
    resource_name: String,
    created: Timestamp,
}

impl AppRoleAssignment {
    pub fn new(principal: &Principal, api: &Principal, role: &str) -> Self {
        let mut bytes = [0; 32];
        fastrand::fill(&mut bytes);
        Self {
            id: BASE64_URL_SAFE_NO_PAD.encode(bytes),
            principal_id: principal.id.clone(),
            resource_id: api.id.clone(),
            app_role_id: role.into(),
            principal_name: principal.display_name.clone(),
            resource_name: api.display_name.clone(),
            created: Timestamp::now(),
        }
    }

    pub fn key(&self) -> String {
        link(&self.principal_id, &self.id)
    }
}

impl Render for AppRoleAssignment {
    fn render(&self) -> Value {
        json!({
            "id": self.id,
            "principalId": self.principal_id,
            "principalType": "ServicePrincipal",
            "principalDisplayName": self.principal_name,
            "resourceId": self.resource_id,
            "resourceDisplayName": self.resource_name,
            "appRoleId": self.app_role_id,
            "createdDateTime": azure_time(self.created),
            "deletedDateTime": null,
        })
    }
}
