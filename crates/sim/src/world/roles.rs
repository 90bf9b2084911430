//! Role definitions, and the built-in ones.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{scope::Scope, table::Render};
use crate::clock::azure_time;

pub const OWNER: &str = "8e3af657-a8ff-443c-a75c-2fe8c4bcb635";

/// When Azure created its oldest built-in roles, in February 2015.
const BUILT_IN_SINCE: Timestamp = Timestamp::constant(1_422_914_109, 0);

pub struct RoleDefinition {
    pub guid: String,
    pub name: String,
    pub description: String,
    /// `None` for a built-in role.
    pub tenant_id: Option<String>,
    pub assignable_scopes: Vec<Scope>,
    pub permissions: Vec<Permission>,
    /// When, and by which principal. Built-in roles name none.
    pub created: (Timestamp, Option<String>),
    pub updated: (Timestamp, Option<String>),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Permission {
    pub actions: Vec<String>,
    not_actions: Vec<String>,
    pub data_actions: Vec<String>,
    not_data_actions: Vec<String>,
}

impl RoleDefinition {
    pub fn allows(&self, action: &str) -> bool {
        let action = action.to_lowercase();
        let matches = |pattern: &String| {
            let pattern = pattern.to_lowercase();
            // `a/*/read` covers `a/read` too: Managed Identity Operator reads identities that way.
            wildcard_match(&pattern, &action) || pattern.replace("/*/", "/") == action
        };
        let any = |patterns: &[String]| patterns.iter().any(matches);
        self.permissions
            .iter()
            .any(|permission| any(&permission.actions) && !any(&permission.not_actions))
    }

    pub fn role_type(&self) -> &'static str {
        if self.tenant_id.is_some() {
            "CustomRole"
        } else {
            "BuiltInRole"
        }
    }

    pub fn render_in(&self, subscription: Option<&str>) -> Value {
        json!({
            "id": definition_id(subscription, &self.guid),
            "name": self.guid,
            "type": "Microsoft.Authorization/roleDefinitions",
            "properties": {
                "roleName": self.name,
                "type": self.role_type(),
                "description": self.description,
                "assignableScopes": self.assignable_scopes.iter().map(Scope::display).collect::<Vec<_>>(),
                "permissions": self.permissions,
                "createdOn": azure_time(self.created.0),
                "updatedOn": azure_time(self.updated.0),
                "createdBy": self.created.1,
                "updatedBy": self.updated.1,
            },
        })
    }
}

impl Render for RoleDefinition {
    fn render(&self) -> Value {
        self.render_in(None)
    }
}

pub fn definition_id(subscription: Option<&str>, guid: &str) -> String {
    let prefix = subscription
        .map(|id| format!("/subscriptions/{id}"))
        .unwrap_or_default();
    format!("{prefix}/providers/Microsoft.Authorization/roleDefinitions/{guid}")
}

/// Whether `text` matches `pattern`, in which `*` stands for any run of characters.
pub fn wildcard_match(pattern: &str, text: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = text.strip_prefix(parts.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = parts.next_back() else {
        return rest.is_empty();
    };
    for part in parts {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

#[derive(Deserialize)]
struct BuiltIn {
    guid: String,
    name: String,
    #[serde(flatten)]
    permission: Permission,
}

pub fn built_in() -> serde_json::Result<impl Iterator<Item = RoleDefinition>> {
    let roles: Vec<BuiltIn> = serde_json::from_str(include_str!("built_in_roles.json"))?;
    Ok(roles.into_iter().map(|role| RoleDefinition {
        guid: role.guid,
        description: format!("The built-in role {}.", role.name),
        name: role.name,
        tenant_id: None,
        assignable_scopes: vec![Scope::default()],
        permissions: vec![role.permission],
        created: (BUILT_IN_SINCE, None),
        updated: (BUILT_IN_SINCE, None),
    }))
}
