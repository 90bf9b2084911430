//! Groups, Cosmos DB roles, vault permissions and app roles, as a binding and a policy spell them.

use std::collections::{BTreeMap, BTreeSet};

use azbind_core::{
    arm::{RoleId, RoleRef},
    azure_profile::Profile,
    grants::{Held, Label, LedgerKey},
};
use serde_json::{Value, json};

use super::existing::Existing;
use crate::cloud::relative;

/// A custom role's name may be one that azbind would read as something else.
pub(super) fn role_reference(label: &Label, role: RoleId) -> String {
    let is_plain = label.name.parse() == Ok(RoleRef::Name(label.name.clone()));
    if is_plain {
        label.name.clone()
    } else {
        role.to_string()
    }
}

pub(super) fn add_entries(spec: &mut Value, existing: &Existing, profile: &Profile) {
    let home = profile.subscription;
    for (label, key) in existing.other_grants() {
        let (field, entry) = match key {
            LedgerKey::Group(id) => ("groups", json!({"id": id.to_string()})),
            LedgerKey::CosmosRole(data) => {
                let account = relative(data.scope.account.scope(), home);
                let mut entry =
                    json!({"account": account, "role": role_reference(label, data.role)});
                for (field, name) in [
                    ("database", &data.scope.database),
                    ("container", &data.scope.container),
                ] {
                    if let Some(name) = name {
                        entry[field] = name.to_string().into();
                    }
                }
                ("cosmosRoles", entry)
            }
            LedgerKey::AppRole(app) => {
                let role = role_reference(label, app.role);
                (
                    "appRoles",
                    json!({"api": app.api.to_string(), "role": role}),
                )
            }
            LedgerKey::VaultPolicy(_) => continue,
        };
        push(&mut spec[field], entry);
    }
    for (vault, mut entry) in vaults(existing, profile) {
        entry["vault"] = vault.into();
        push(&mut spec["keyVaultPolicies"], entry);
    }
}

pub(super) fn add_rules(spec: &mut Value, existing: &Existing, profile: &Profile) {
    for (label, key) in existing.other_grants() {
        let (field, rule) = match key {
            LedgerKey::Group(id) => ("groups", json!(id.to_string())),
            LedgerKey::CosmosRole(data) => {
                let account = relative(data.scope.account.scope(), profile.subscription);
                let mut rule =
                    json!({"accounts": [account], "roles": [role_reference(label, data.role)]});
                if let Some(database) = &data.scope.database {
                    rule["databases"] = json!([database.to_string()]);
                }
                ("cosmosRoles", rule)
            }
            LedgerKey::AppRole(app) => {
                let role = role_reference(label, app.role);
                (
                    "appRoles",
                    json!({"api": app.api.to_string(), "roles": [role]}),
                )
            }
            LedgerKey::VaultPolicy(_) => continue,
        };
        push(&mut spec[field], rule);
    }
    for (vault, mut rule) in vaults(existing, profile) {
        rule["vaults"] = json!([vault]);
        push(&mut spec["keyVaultPolicies"], rule);
    }
}

/// Takes out the grants for which a binding or a policy has no room, and gives their labels.
pub(super) fn drop_excess(grants: &mut Vec<(Label, Held)>) -> Vec<Label> {
    let mut entries = BTreeMap::<_, BTreeSet<_>>::new();
    let excess = grants.extract_if(.., |(label, held)| {
        let (limit, entry) = match held.as_ledger().map(|held| &held.id.key) {
            None => return false,
            Some(LedgerKey::Group(id)) => (40, id.to_string()),
            Some(LedgerKey::VaultPolicy(key)) => (15, key.vault.to_short()),
            Some(key @ (LedgerKey::CosmosRole(_) | LedgerKey::AppRole(_))) => (20, key.to_string()),
        };
        let taken = entries.entry(label.kind()).or_default();
        if taken.len() < limit {
            taken.insert(entry.clone());
        }
        !taken.contains(&entry)
    });
    excess.map(|(label, _)| label).collect()
}

/// The lists of permissions, by vault.
fn vaults<'a>(existing: &'a Existing, profile: &Profile) -> BTreeMap<&'a str, Value> {
    let mut vaults = BTreeMap::<_, Value>::new();
    for (_, key) in existing.other_grants() {
        if let LedgerKey::VaultPolicy(key) = key {
            let lists = vaults.entry(relative(key.vault.scope(), profile.subscription));
            let objects = key.permission.objects.to_string();
            push(&mut lists.or_default()[objects], key.permission.name.into());
        }
    }
    vaults
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
