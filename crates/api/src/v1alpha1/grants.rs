//! Access that is not an Azure RBAC role: what a binding asks for, and what a policy allows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::binding::RoleAssignmentSpec;
use crate::schema;

/// The grants that a binding or a template lists.
#[derive(Clone, Copy, Debug)]
pub struct GrantLists<'a> {
    pub role_assignments: &'a [RoleAssignmentSpec],
    pub groups: &'a [GroupSpec],
    pub cosmos_roles: &'a [CosmosRoleSpec],
    pub key_vault_policies: &'a [KeyVaultPolicySpec],
    pub app_roles: &'a [AppRoleSpec],
}

/// The permissions of an access policy, by the type of object, as Azure spells them.
#[rustfmt::skip]
pub mod vault_permissions {
    pub const SECRETS: &[&str] = &[
        "get", "list", "set", "delete", "backup", "restore", "recover", "purge", "all",
    ];
    pub const KEYS: &[&str] = &[
        "get", "list", "create", "update", "import", "delete", "backup", "restore", "recover",
        "purge", "encrypt", "decrypt", "wrapKey", "unwrapKey", "sign", "verify", "release",
        "rotate", "getrotationpolicy", "setrotationpolicy", "all",
    ];
    pub const CERTIFICATES: &[&str] = &[
        "get", "list", "create", "update", "import", "delete", "backup", "restore", "recover",
        "purge", "managecontacts", "getissuers", "listissuers", "setissuers", "deleteissuers",
        "manageissuers", "all",
    ];
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GroupSpec {
    /// The group's object id, or a variable of the profile.
    #[schemars(transform = schema::group_id)]
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.container) || has(self.database)",
    "message": "a container needs its database",
}]))]
pub struct CosmosRoleSpec {
    /// The account's ARM id, or resourceGroups/... within the profile's subscription.
    #[schemars(transform = schema::cosmos_account)]
    pub account: String,

    /// A data-plane role of the account, built-in or custom: its name or GUID.
    #[schemars(transform = schema::role)]
    pub role: String,

    /// Narrows the role to this database. Its case counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::cosmos_name)]
    pub database: Option<String>,

    /// Narrows the role to this container of the database. Its case counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::cosmos_name)]
    pub container: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = schema::some_vault_permission)]
pub struct KeyVaultPolicySpec {
    /// The vault's ARM id, or resourceGroups/... within the profile's subscription.
    #[schemars(transform = schema::vault)]
    pub vault: String,

    #[serde(flatten)]
    pub permissions: VaultPermissions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VaultPermissions {
    /// Permissions on the vault's secrets, such as get and list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::one_of_each(vault_permissions::SECRETS))]
    pub secrets: Vec<String>,

    /// Permissions on the vault's keys, such as wrapKey and unwrapKey.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::one_of_each(vault_permissions::KEYS))]
    pub keys: Vec<String>,

    /// Permissions on the vault's certificates, such as get and list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::one_of_each(vault_permissions::CERTIFICATES))]
    pub certificates: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AppRoleSpec {
    /// The API's application (client) id, or a variable of the profile.
    #[schemars(transform = schema::application_id)]
    pub api: String,

    /// The role's value, such as Invoices.Read, or its GUID.
    #[schemars(transform = schema::role)]
    pub role: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CosmosRoleRule {
    /// Patterns for the accounts, as in grants[].scopes.
    #[schemars(length(min = 1, max = 50), transform = schema::each(schema::scope_pattern))]
    pub accounts: Vec<String>,

    /// Data-plane roles by name or GUID. Each is allowed in each of the accounts.
    #[schemars(length(min = 1, max = 50), transform = schema::each(schema::role))]
    pub roles: Vec<String>,

    /// Allows the roles only within these databases. May use $(NAMESPACE), $(LABEL:key) and the
    /// profile's variables. When omitted, they are allowed for the whole account too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 50), transform = schema::each(schema::cosmos_name))]
    pub databases: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = schema::some_vault_permission)]
pub struct KeyVaultPolicyRule {
    /// Patterns for the vaults, as in grants[].scopes.
    #[schemars(length(min = 1, max = 50), transform = schema::each(schema::scope_pattern))]
    pub vaults: Vec<String>,

    #[serde(flatten)]
    pub permissions: VaultPermissions,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AppRoleRule {
    /// The API's application (client) id, or a variable of the profile.
    #[schemars(transform = schema::application_id)]
    pub api: String,

    /// Its roles, by value or GUID.
    #[schemars(length(min = 1, max = 50), transform = schema::each(schema::role))]
    pub roles: Vec<String>,
}
