//! Everything that exists, as one JSON object.

use serde_json::json;

use crate::{
    clock::Seconds,
    world::{Render, Table, View, World, directory::Directory},
};

/// Joined from the stored JSON, which keeps the world locked only briefly.
pub fn dump(world: &World, now: Seconds) -> String {
    let identities = world.identities.all(View::Latest).map(|(key, identity)| {
        let credentials = world.credentials.below(key, View::Latest);
        let credentials = array(credentials.map(|(_, row)| &row.json));
        let members = identity.json.strip_prefix('{').unwrap_or_default();
        format!(r#"{{"credentials":{credentials},{members}"#)
    });
    let roles = world.definitions.all(View::Latest).map(|(_, role)| role);
    let custom_roles = roles.filter(|role| role.tenant_id.is_some());
    let members = [
        ("groups", table(&world.groups, View::Latest)),
        ("identities", array(identities)),
        ("assignments", table(world.assignments(), View::Latest)),
        ("customRoles", array(custom_roles.map(|role| &role.json))),
        ("locks", table(&world.locks, View::Latest)),
        ("resources", table(&world.resources, View::Latest)),
        ("recordSets", table(&world.record_sets, View::Latest)),
        // The latest view would show operations that have not ended.
        (
            "cosmosAssignments",
            table(&world.cosmos.assignments, View::At(now)),
        ),
        ("cosmosRoles", table(&world.cosmos.roles, View::At(now))),
        ("directoryGroups", directory_groups(&world.directory)),
        ("appRoleAssignments", app_role_assignments(&world.directory)),
    ];
    let members = members.map(|(name, json)| format!(r#""{name}":{json}"#));
    format!("{{{}}}", members.join(","))
}

fn directory_groups(directory: &Directory) -> String {
    array(directory.groups.all(View::Latest).map(|(id, group)| {
        let exists = |member: &&str| {
            directory
                .object(&group.tenant_id, member, View::Latest)
                .is_some()
        };
        let mut json = group.render();
        json["members"] = json!(Vec::from_iter(
            directory.members_of(id, View::Latest).filter(exists)
        ));
        json["owners"] = json!(Vec::from_iter(
            directory.owners_of(id, View::Latest).filter(exists)
        ));
        json.to_string()
    }))
}

fn app_role_assignments(directory: &Directory) -> String {
    let all = directory
        .app_role_assignments
        .all(View::Latest)
        .map(|(_, row)| row);
    let live = all.filter(|row| directory.principals.get(&row.principal_id).is_some());
    array(live.map(|row| &row.json))
}

fn table<T: Render>(table: &Table<T>, view: View) -> String {
    array(table.all(view).map(|(_, row)| &row.json))
}

fn array(items: impl Iterator<Item = impl AsRef<str>>) -> String {
    let items = Vec::from_iter(items);
    format!(
        "[{}]",
        Vec::from_iter(items.iter().map(AsRef::as_ref)).join(",")
    )
}
