//! Service principals.

use super::{
    access::{self, require},
    call::{Call, typed},
    error::{GraphError, Outcome},
};
use crate::world::{
    Render, Row,
    directory::{Directory, Group, Object, Principal},
};

/// `key` is an object id, or `appid='ID'`.
pub fn find<'a>(
    directory: &'a Directory,
    call: &Call,
    key: &str,
) -> Result<&'a Row<Principal>, GraphError> {
    if let Some(app_id) = key
        .strip_prefix("appid='")
        .and_then(|rest| rest.strip_suffix('\''))
    {
        let found = in_tenant(directory, call).find(|principal| principal.app_id == app_id);
        return found.ok_or_else(|| call.not_found(app_id));
    }
    match call.object(directory, key)? {
        Object::Principal(principal) => Ok(principal),
        Object::Group(_) => Err(call.not_found(key)),
    }
}

/// Like `find`. A caller who may not read it does not learn whether it exists.
pub fn find_readable<'a>(
    directory: &'a Directory,
    call: &Call,
    key: &str,
) -> Result<&'a Row<Principal>, GraphError> {
    let found = find(directory, call, key);
    let id = found.as_ref().map_or(key, |principal| &principal.id);
    require(access::may_read_principal(directory, call, id))?;
    found
}

fn in_tenant<'a>(
    directory: &'a Directory,
    call: &Call,
) -> impl Iterator<Item = &'a Row<Principal>> {
    let principals = directory
        .principals
        .all(call.view)
        .map(|(_, principal)| principal);
    principals.filter(|principal| principal.tenant_id == call.caller.tid)
}

pub fn list(directory: &Directory, call: &Call) -> Outcome {
    require(access::may_read_principals(call))?;
    let filter = call.filter(&["appId", "displayName", "id"])?;
    let principals = in_tenant(directory, call).map(|principal| principal.render());
    call.page(
        "servicePrincipals",
        principals.filter(|principal| filter.admits(principal)),
    )
}

pub fn get(directory: &Directory, call: &Call, key: &str) -> Outcome {
    call.entity(
        200,
        "servicePrincipals",
        find_readable(directory, call, key)?.render(),
    )
}

/// Its direct groups.
pub fn list_groups(directory: &Directory, call: &Call, key: &str) -> Outcome {
    let principal = find_readable(directory, call, key)?;
    call.filter(&[])?;
    let groups = directory.groups_of(&principal.id, call.view);
    let render = |group: &Row<Group>| {
        typed(
            Object::Group(group),
            access::may_read_group(directory, call, &group.id),
        )
    };
    call.page("directoryObjects", groups.map(render))
}
