//! Who is calling, and what their permissions and ownerships let them do.
//!
//! Permissions come from the token, so a new consent needs a new one. Ownership is looked up.

use super::{call::Call, error::GraphError};
use crate::{
    clock::unix_now,
    entra::{access_token::is_graph, signer::Claims},
    settings::{Settings, Switch},
    wire::Request,
    world::directory::{
        Directory,
        GraphPermission::{self, *},
        Group, GroupKind, Object, link,
    },
};

pub fn authenticate<'a>(
    settings: &Settings,
    request: &Request,
    claims: Option<&'a Claims>,
) -> Result<&'a Claims, GraphError> {
    let message = match claims {
        _ if request.header("authorization").is_none() => "Access token is empty.",
        None => "Access token validation failure.",
        Some(claims) if claims.exp as f64 <= unix_now() => "The access token has expired.",
        Some(claims) if !is_graph(settings, request, &claims.aud) => {
            "Access token validation failure. Invalid audience."
        }
        Some(claims) => return Ok(claims),
    };
    Err(GraphError::new(401, "InvalidAuthenticationToken", message))
}

pub fn require(is_allowed: bool) -> Result<(), GraphError> {
    is_allowed.then_some(()).ok_or_else(GraphError::denied)
}

fn has_any(call: &Call, wanted: &[GraphPermission]) -> bool {
    let roles = call.caller.access.roles.iter();
    (roles.filter_map(|role| GraphPermission::from_claim(role))).any(|held| wanted.contains(&held))
}

fn owns(directory: &Directory, call: &Call, object: &str) -> bool {
    (directory
        .ownerships
        .seen(&link(object, &call.caller.oid), call.view))
    .is_some()
}

pub fn may_read_groups(call: &Call) -> bool {
    may_change_any_members(call)
        || has_any(call, &[GroupReadAll, GroupMemberReadAll, DirectoryReadAll])
}

pub fn may_read_group(directory: &Directory, call: &Call, id: &str) -> bool {
    may_read_groups(call)
        || owns(directory, call, id) && !call.settings.is_on(Switch::OwnerCannotReadGroup)
}

/// To delete the group, or change its owners.
pub fn may_manage_group(directory: &Directory, call: &Call, id: &str) -> bool {
    owns(directory, call, id) || has_any(call, &[GroupReadWriteAll, DirectoryReadWriteAll])
}

fn may_change_any_members(call: &Call) -> bool {
    has_any(
        call,
        &[
            GroupMemberReadWriteAll,
            GroupReadWriteAll,
            DirectoryReadWriteAll,
        ],
    )
}

pub fn may_change_members(directory: &Directory, call: &Call, id: &str) -> bool {
    owns(directory, call, id) || may_change_any_members(call)
}

/// Membership of a role-assignable group confers directory roles.
pub fn may_change_members_of_kind(call: &Call, group: &Group) -> bool {
    group.kind != GroupKind::RoleAssignable || has_any(call, &[RoleManagementReadWriteDirectory])
}

/// What adding a service principal takes, beyond the right to change the group's members.
pub fn may_add_principal(directory: &Directory, call: &Call, group: &str) -> bool {
    let is_on = |switch| call.settings.is_on(switch);
    if owns(directory, call, group) {
        may_read_principals(call) || !is_on(Switch::OwnerNeedsApplicationRead)
    } else {
        may_write_principals(call)
            || may_read_principals(call) && !is_on(Switch::AddingMemberNeedsApplicationWrite)
    }
}

pub fn may_read_principals(call: &Call) -> bool {
    may_write_principals(call) || has_any(call, &[ApplicationReadAll, DirectoryReadAll])
}

pub fn may_read_principal(directory: &Directory, call: &Call, id: &str) -> bool {
    may_read_principals(call) || may_manage_principal(directory, call, id)
}

fn may_write_principals(call: &Call) -> bool {
    has_any(call, &[ApplicationReadWriteAll, DirectoryReadWriteAll])
}

/// To delete the service principal, or change its owners.
pub fn may_manage_principal(directory: &Directory, call: &Call, id: &str) -> bool {
    may_write_principals(call) || may_write_as_owner(directory, call, id)
}

fn may_write_as_owner(directory: &Directory, call: &Call, id: &str) -> bool {
    owns(directory, call, id) && has_any(call, &[ApplicationReadWriteOwnedBy])
}

pub fn may_manage(directory: &Directory, call: &Call, object: Object) -> bool {
    match object {
        Object::Principal(principal) => may_manage_principal(directory, call, &principal.id),
        Object::Group(group) => may_manage_group(directory, call, &group.id),
    }
}

pub fn may_assign_roles_of(directory: &Directory, call: &Call, api: &str) -> bool {
    let as_owner = may_write_as_owner(directory, call, api)
        && !call.settings.is_on(Switch::OwnedByCannotAssign);
    may_read_principals(call) && (as_owner || has_any(call, &[AppRoleAssignmentReadWriteAll]))
}
