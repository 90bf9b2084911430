//! App role assignments, which can be reached from the principal's side and from the API's.

use serde::Deserialize;

use super::{
    access::{self, require},
    call::Call,
    error::{GraphError, Outcome},
    principals,
};
use crate::{
    settings::Switch,
    wire::Reply,
    world::{
        Render, View,
        directory::{AppRoleAssignment, Directory, Principal},
    },
};

/// Assigns the principal to an API that has no roles.
const NO_ROLE: &str = "00000000-0000-0000-0000-000000000000";

#[derive(Clone, Copy)]
pub enum Side {
    /// `appRoleAssignments`
    Principal,
    /// `appRoleAssignedTo`
    Api,
}

impl Side {
    fn of(self, assignment: &AppRoleAssignment) -> &str {
        match self {
            Self::Principal => &assignment.principal_id,
            Self::Api => &assignment.resource_id,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Body {
    principal_id: String,
    resource_id: String,
    app_role_id: String,
}

pub fn handle(
    directory: &mut Directory,
    call: &Call,
    side: Side,
    key: &str,
    rest: &[&str],
) -> Outcome {
    let holder = principals::find_readable(directory, call, key)?.id.clone();
    match (call.request.method.as_str(), rest) {
        ("GET", []) => {
            let filter = call.filter(match side {
                Side::Principal => &["resourceId"],
                Side::Api => &[],
            })?;
            let listed = visible(directory, call, side, &holder).map(Render::render);
            call.page(
                "appRoleAssignments",
                listed.filter(|item| filter.admits(item)),
            )
        }
        ("POST", []) => assign(directory, call, side, &holder),
        ("DELETE", [_]) => unassign(directory, call, side, &holder),
        _ => Err(call.unsupported()),
    }
}

fn visible<'a>(
    directory: &'a Directory,
    call: &Call,
    side: Side,
    holder: &str,
) -> impl Iterator<Item = &'a AppRoleAssignment> {
    let keeps_deleted = call.settings.is_on(Switch::DeletedPrincipalKeepsGrants);
    let exists = |id: &str| directory.principals.seen(id, call.view).is_some();
    let all = directory
        .app_role_assignments
        .all(call.view)
        .map(|(_, row)| &**row);
    all.filter(move |assignment| {
        side.of(assignment) == holder
            && exists(&assignment.resource_id)
            && (keeps_deleted || exists(&assignment.principal_id))
    })
}

fn assign(directory: &mut Directory, call: &Call, side: Side, holder: &str) -> Outcome {
    let body: Body = call.body()?;
    let [principal, api, role] =
        [body.principal_id, body.resource_id, body.app_role_id].map(|id| id.to_lowercase());
    require(access::may_assign_roles_of(directory, call, &api))?;
    let find = |id: &str| {
        principals::find(directory, call, id)
            .map_err(|_| call.not_found_or_bad_request(id, "Not a valid reference update."))
    };
    let api = find(&api)?;
    let assignment = AppRoleAssignment::new(find(&principal)?, api, &role);
    if side.of(&assignment) != holder {
        return Err(GraphError::bad_request(
            "The body names another service principal than the URL.",
        ));
    }
    if !offers(api, &role) {
        return Err(GraphError::bad_request(
            "Permission being assigned was not found on application.",
        ));
    }
    check_against_others(directory, call, &assignment)?;
    let stored = (directory.app_role_assignments).put(&assignment.key(), assignment, call.moment);
    call.entity(201, "appRoleAssignments", stored.render())
}

/// Whether a service principal can have the role.
fn offers(api: &Principal, id: &str) -> bool {
    id == NO_ROLE && api.app_roles.is_empty()
        || api.app_roles.iter().any(|role| {
            role.id == id
                && role.is_enabled
                && role
                    .allowed_member_types
                    .iter()
                    .any(|kind| kind == "Application")
        })
}

fn check_against_others(
    directory: &Directory,
    call: &Call,
    new: &AppRoleAssignment,
) -> Result<(), GraphError> {
    let held = || {
        directory
            .app_role_assignments
            .below(&new.principal_id, View::Latest)
    };
    if held().any(|(_, old)| {
        (&old.resource_id, &old.app_role_id) == (&new.resource_id, &new.app_role_id)
    }) {
        let likely =
            GraphError::bad_request("Permission being assigned already exists on the object.");
        let other = GraphError::new(
            call.settings.either(Switch::OtherErrorStatuses, 400, 409),
            "Request_MultipleObjectsWithSameKeyValue",
            "An entitlement grant for the principal and resource already exists.",
        );
        return Err(call.settings.either(Switch::OtherErrorCodes, likely, other));
    }
    let limit = call.settings.quotas.app_roles_per_principal;
    if held().count() >= limit {
        let message = format!("A principal can have at most {limit} app role assignments.");
        return Err(GraphError::new(400, "Directory_QuotaExceeded", message));
    }
    Ok(())
}

fn unassign(directory: &mut Directory, call: &Call, side: Side, holder: &str) -> Outcome {
    // The one part of a path whose case counts.
    let id = call.request.segments().pop().unwrap_or_default();
    let absent = || call.not_found_or_bad_request(&id, "The entitlement grant was not found.");
    let found = visible(directory, call, side, holder).find(|assignment| assignment.id == id);
    let (key, api) = found
        .map(|found| (found.key(), &found.resource_id))
        .ok_or_else(absent)?;
    require(access::may_assign_roles_of(directory, call, api))?;
    let removed = directory.app_role_assignments.remove(&key, call.moment);
    removed.map(|_| Reply::empty(204)).ok_or_else(absent)
}
