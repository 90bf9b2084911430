//! The access policies of key vaults.
//!
//! They are a property of the vault, so a PUT of the vault replaces them all.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    call::Call,
    error::{ArmError, Outcome},
    resources,
    route::Verb,
};
use crate::{
    settings::{Replica, Switch},
    wire::Reply,
    world::{Resource, World, is_guid},
};

const POLICIES: &str = "accessPolicies";
const USES_RBAC: &str = "enableRbacAuthorization";
/// From this API version on, a new vault uses Azure RBAC unless it says otherwise.
const RBAC_BY_DEFAULT: &str = "2026-02-01";
const MAX_ENTRIES_PER_CALL: usize = 16;

/// The permissions of each class of object.
const PERMISSIONS: [(&str, &str); 4] = [
    (
        "secrets",
        "all get list set delete backup restore recover purge",
    ),
    (
        "keys",
        "all get list create update import delete backup restore recover purge encrypt decrypt \
         wrapKey unwrapKey sign verify release rotate getrotationpolicy setrotationpolicy",
    ),
    (
        "certificates",
        "all get list create update import delete backup restore recover purge managecontacts \
         getissuers listissuers setissuers deleteissuers manageissuers",
    ),
    (
        "storage",
        "all get list delete set update regeneratekey recover purge backup restore setsas listsas \
         getsas deletesas",
    ),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    access_policies: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    tenant_id: String,
    object_id: String,
    /// With this, it is the entry of an application that acts for the principal.
    #[serde(skip_serializing_if = "Option::is_none")]
    application_id: Option<String>,
    /// By class of object, spelled as they were sent.
    permissions: BTreeMap<String, Vec<String>>,
}

impl Entry {
    fn is_for_the_same_as(&self, other: &Self) -> bool {
        self.object_id.eq_ignore_ascii_case(&other.object_id)
            && self.application_id == other.application_id
    }
}

/// Gives a vault the properties that Azure always shows.
pub fn fill_in(properties: &mut Map<String, Value>, tenant: &str) {
    properties.entry("tenantId").or_insert(tenant.into());
    properties.entry(POLICIES).or_insert(json!([]));
    (properties.entry("sku")).or_insert(json!({"family": "A", "name": "standard"}));
}

/// A vault that exists keeps its model of authorisation, unless the call names another.
pub(super) fn complete_vault(call: &Call, existing: Option<&Resource>, vault: &mut Resource) {
    let uses_rbac = match existing {
        Some(existing) => existing.properties.get(USES_RBAC).cloned(),
        None => (call.route.api_version.as_str() >= RBAC_BY_DEFAULT).then_some(true.into()),
    };
    if let Some(value) = uses_rbac {
        vault.properties.entry(USES_RBAC).or_insert(value);
    }
    fill_in(&mut vault.properties, &call.caller.tid);
}

pub(super) fn concurrent_write(call: &Call) -> ArmError {
    let message = "Another write to the vault is in progress, which prevented this one.";
    ArmError::new(call.status(409, 400), "ConflictError", message)
}

pub(super) fn update_policies(world: &mut World, call: &Call) -> Outcome {
    let route = call.route;
    let apply = match (route.verb, route.name.to_lowercase().as_str()) {
        (Verb::Put, "add") => add,
        (Verb::Put, "replace") => replace,
        (Verb::Put, "remove") => remove,
        _ => return Err(call.unsupported()),
    };
    let found = world.resources.get(&route.scope.key);
    let mut vault = Resource::clone(found.ok_or_else(|| resources::parent_not_found(call))?);
    let given = call.properties::<Properties>()?.access_policies;
    check_request(world, call, &vault, &given)?;

    let stored = vault.properties.get(POLICIES).cloned().unwrap_or(json!([]));
    let mut entries: Vec<Entry> = serde_json::from_value(stored).map_err(|error| {
        call.invalid(
            "BadRequest",
            format!("The vault's access policies are invalid: {error}."),
        )
    })?;
    for entry in &given {
        apply(call, &mut entries, entry)?;
    }
    let limit = call.settings.quotas.policies_per_vault;
    if entries.len() > limit {
        let message = format!("A vault can have at most {limit} access policies.");
        return Err(call.invalid("BadRequest", message));
    }
    vault.properties.insert(POLICIES.into(), json!(entries));
    let id = format!("{}/accessPolicies/", vault.id);
    world.resources.put(&route.scope.key, vault, call.moment);

    if !call.settings.is_on(Switch::VaultReplyListsEveryEntry) {
        entries.retain(|entry| given.iter().any(|named| named.is_for_the_same_as(entry)));
    }
    let body = json!({
        "id": id,
        "type": "Microsoft.KeyVault/vaults/accessPolicies",
        "properties": {POLICIES: entries},
    });
    Ok(Reply::json(200, &body))
}

fn check_request(
    world: &World,
    call: &Call,
    vault: &Resource,
    given: &[Entry],
) -> Result<(), ArmError> {
    let refuse = |message: String| Err(call.invalid("BadRequest", message));
    let uses_rbac = vault.properties.get(USES_RBAC) == Some(&Value::Bool(true));
    if uses_rbac && call.settings.is_on(Switch::RbacVaultRefusesPolicies) {
        return refuse("The vault uses Azure RBAC, and takes no access policies.".into());
    }
    if given.len() > MAX_ENTRIES_PER_CALL {
        return refuse(format!(
            "A call takes at most {MAX_ENTRIES_PER_CALL} access policies."
        ));
    }
    let tenant = vault.properties.get("tenantId").and_then(Value::as_str);
    let checks_principal = call.settings.is_on(Switch::VaultChecksPrincipal)
        && !call.route.name.eq_ignore_ascii_case("remove");
    for Entry {
        tenant_id,
        object_id,
        permissions,
        ..
    } in given
    {
        if !tenant.is_some_and(|own| own.eq_ignore_ascii_case(tenant_id)) {
            return refuse(format!("The tenantId '{tenant_id}' is not the vault's."));
        }
        let view = call.replica(Replica::Principal);
        let known = (world.directory).object(&call.caller.tid, &object_id.to_lowercase(), view);
        if !is_guid(object_id) || checks_principal && known.is_none() {
            return refuse(format!("The objectId '{object_id}' is invalid."));
        }
        for (class, names) in permissions {
            if let Some(name) = names.iter().find(|name| !is_permission(class, name)) {
                return refuse(format!("'{name}' is not a permission on {class}."));
            }
        }
    }
    Ok(())
}

fn is_permission(class: &str, name: &str) -> bool {
    let known = PERMISSIONS.iter().filter(|(known, _)| *known == class);
    (known.flat_map(|(_, names)| names.split(' '))).any(|known| known.eq_ignore_ascii_case(name))
}

/// Merges, so it never narrows an entry.
fn add(_: &Call, entries: &mut Vec<Entry>, given: &Entry) -> Result<(), ArmError> {
    let Some(entry) = entries
        .iter_mut()
        .find(|entry| entry.is_for_the_same_as(given))
    else {
        entries.push(given.clone());
        return Ok(());
    };
    for (class, names) in &given.permissions {
        let held = entry.permissions.entry(class.clone()).or_default();
        for name in names {
            if !held.iter().any(|held| held.eq_ignore_ascii_case(name)) {
                held.push(name.clone());
            }
        }
    }
    Ok(())
}

fn replace(_: &Call, entries: &mut Vec<Entry>, given: &Entry) -> Result<(), ArmError> {
    entries.retain(|entry| !entry.is_for_the_same_as(given));
    entries.push(given.clone());
    Ok(())
}

/// Takes off only the permissions that are spelled as the vault has them.
fn remove(call: &Call, entries: &mut Vec<Entry>, given: &Entry) -> Result<(), ArmError> {
    let takes_all = call.settings.is_on(Switch::VaultRemovesWholeEntry);
    let is_absent = !entries.iter().any(|entry| entry.is_for_the_same_as(given));
    if is_absent && call.settings.is_on(Switch::VaultRefusesAbsentEntry) {
        let message = format!("The vault has no access policy for '{}'.", given.object_id);
        return Err(ArmError::new(404, "NotFound", message));
    }
    entries.retain_mut(|entry| {
        if !entry.is_for_the_same_as(given) {
            return true;
        }
        for (class, held) in &mut entry.permissions {
            let named = given.permissions.get(class);
            held.retain(|name| !takes_all && !named.is_some_and(|named| named.contains(name)));
        }
        entry.permissions.values().any(|held| !held.is_empty())
    });
    Ok(())
}
