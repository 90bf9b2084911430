//! The data-plane roles of Cosmos DB accounts, and the operations that change them.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    scope::is_within,
    table::{Moment, Render, Table},
};
use crate::clock::Seconds;

/// A change is stored when it is accepted, dated to the end of its operation.
#[derive(Default)]
pub struct Cosmos {
    pub assignments: Table<CosmosAssignment>,
    /// Only the custom ones.
    pub roles: Table<CosmosRole>,
    /// By id.
    pub operations: HashMap<String, Operation>,
}

impl Cosmos {
    pub fn is_busy(&self, account_key: &str, now: Seconds) -> bool {
        (self.operations.values())
            .any(|operation| now < operation.ends_at && is_within(&operation.target, account_key))
    }

    pub(super) fn remove_tree(&mut self, key: &str, moment: Moment) {
        self.assignments.remove_tree(key, moment);
        self.roles.remove_tree(key, moment);
        (self.operations).retain(|_, operation| !is_within(&operation.target, key));
    }
}

pub struct Operation {
    /// The key of the assignment or role.
    pub target: String,
    pub began_at: Seconds,
    pub ends_at: Seconds,
    /// The message of the `BadRequest` that it ends in.
    pub failure: Option<String>,
    /// The query of its polling URLs.
    pub query: String,
}

/// An account, one of its databases or a container, as the data plane names them.
#[derive(Clone)]
pub struct DataScope {
    /// As the caller spelled it.
    pub id: String,
    /// Nothing, a database, or a database and a container.
    pub names: Vec<String>,
}

impl DataScope {
    pub fn parse(id: &str, account_key: &str) -> Option<Self> {
        let (account, rest) = id.split_at_checked(account_key.len())?;
        let names = match *rest.split('/').collect::<Vec<_>>() {
            [""] | ["", ""] => vec![],
            ["", "dbs", database] => vec![database],
            ["", "dbs", database, "colls", container] => vec![database, container],
            _ => return None,
        };
        (account.eq_ignore_ascii_case(account_key) && !names.contains(&"")).then(|| Self {
            id: id.into(),
            names: names.into_iter().map(String::from).collect(),
        })
    }
}

pub struct CosmosAssignment {
    pub id: String,
    pub role_id: String,
    pub scope: DataScope,
    /// In lower case.
    pub principal_id: String,
}

impl Render for CosmosAssignment {
    fn render(&self) -> Value {
        json!({
            "id": self.id,
            "name": self.id.rsplit('/').next(),
            "type": "Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments",
            "properties": {"roleDefinitionId": self.role_id, "scope": self.scope.id, "principalId": self.principal_id},
        })
    }
}

#[derive(Clone)]
pub struct CosmosRole {
    pub id: String,
    pub name: String,
    pub is_built_in: bool,
    pub assignable_scopes: Vec<DataScope>,
    pub data_actions: Vec<String>,
}

impl CosmosRole {
    /// The two that every account has.
    pub fn built_in(account_id: &str) -> [Self; 2] {
        let role = |number: u8, name: &str, actions: &[&str]| Self {
            id: format!("{account_id}/sqlRoleDefinitions/00000000-0000-0000-0000-{number:012}"),
            name: format!("Cosmos DB Built-in Data {name}"),
            is_built_in: true,
            assignable_scopes: vec![DataScope {
                id: account_id.into(),
                names: Vec::new(),
            }],
            data_actions: (actions
                .iter()
                .map(|action| format!("sqlDatabases/containers/{action}")))
            .chain(["readMetadata".into()])
            .map(|action| format!("Microsoft.DocumentDB/databaseAccounts/{action}"))
            .collect(),
        };
        [
            role(
                1,
                "Reader",
                &["executeQuery", "readChangeFeed", "items/read"],
            ),
            role(2, "Contributor", &["*", "items/*"]),
        ]
    }
}

impl Render for CosmosRole {
    fn render(&self) -> Value {
        json!({
            "id": self.id,
            "name": self.id.rsplit('/').next(),
            "type": "Microsoft.DocumentDB/databaseAccounts/sqlRoleDefinitions",
            "properties": {
                "roleName": self.name,
                "type": if self.is_built_in { "BuiltInRole" } else { "CustomRole" },
                "assignableScopes": Vec::from_iter(self.assignable_scopes.iter().map(|scope| &scope.id)),
                "permissions": [{"dataActions": self.data_actions, "notDataActions": []}],
            },
        })
    }
}
