//! Makes the groups and APIs that a directory's administrators would.

use anyhow::ensure;
use serde::Deserialize;
use serde_json::json;

use super::tenant_or_first;
use crate::{
    wire::Reply,
    world::{
        Moment, World,
        directory::{AppRole, Group, GroupKind, Link, Principal, link},
        new_guid,
    },
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewGroup {
    display_name: String,
    #[serde(default)]
    kind: GroupKind,
    #[serde(default)]
    owners: Vec<String>,
    tenant_id: Option<String>,
}

pub fn add_group(world: &mut World, new: NewGroup, moment: Moment) -> anyhow::Result<Reply> {
    let (id, tenant_id) = (new_guid(), tenant_or_first(world, new.tenant_id)?);
    add_owners(world, &tenant_id, &id, &new.owners)?;
    let group = Group {
        id: id.clone(),
        tenant_id,
        display_name: new.display_name,
        kind: new.kind,
    };
    world.directory.groups.put(&id, group, moment);
    Ok(Reply::json(201, &json!({"id": id})))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewApi {
    display_name: Option<String>,
    #[serde(default)]
    roles: Vec<String>,
    /// Roles that only users can have.
    #[serde(default)]
    user_roles: Vec<String>,
    #[serde(default)]
    disabled_roles: Vec<String>,
    #[serde(default)]
    owners: Vec<String>,
    tenant_id: Option<String>,
}

pub fn add_api(world: &mut World, new: NewApi, moment: Moment) -> anyhow::Result<Reply> {
    let (id, app_id) = (new_guid(), new_guid());
    let tenant_id = tenant_or_first(world, new.tenant_id)?;
    add_owners(world, &tenant_id, &id, &new.owners)?;
    let role = |value| AppRole::for_applications(new_guid(), value);
    let for_users = |value| AppRole {
        allowed_member_types: vec!["User".into()],
        ..role(value)
    };
    let disabled = |value| AppRole {
        is_enabled: false,
        ..role(value)
    };
    let api = Principal {
        id: id.clone(),
        tenant_id,
        display_name: new.display_name.unwrap_or_else(|| app_id.clone()),
        app_id: app_id.clone(),
        is_managed_identity: false,
        app_roles: (new.roles.into_iter().map(role))
            .chain(new.user_roles.into_iter().map(for_users))
            .chain(new.disabled_roles.into_iter().map(disabled))
            .collect(),
    };
    world.directory.principals.put(&id, api, moment);
    Ok(Reply::json(
        201,
        &json!({"appId": app_id, "principalId": id}),
    ))
}

fn add_owners(
    world: &mut World,
    tenant: &str,
    object: &str,
    owners: &[String],
) -> anyhow::Result<()> {
    let directory = &mut world.directory;
    for owner in owners.iter().map(|id| id.to_lowercase()) {
        ensure!(
            directory
                .principals
                .get(&owner)
                .is_some_and(|found| found.tenant_id == tenant),
            "owner {owner} is not the principal id of an identity or service principal in tenant {tenant}"
        );
        directory
            .ownerships
            .put(&link(object, &owner), Link, Moment::ORIGIN);
    }
    Ok(())
}
