//! `sqlRoleAssignments`.

use serde::Deserialize;

use super::{bad_request, covers, not_found, operations, parse_scope, roles};
use crate::{
    arm::{
        call::{Call, stored},
        error::{ArmError, Outcome},
        route::Verb,
    },
    settings::{Replica, Switch},
    wire::Reply,
    world::{Resource, View, World, cosmos::CosmosAssignment, is_guid},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    role_definition_id: String,
    scope: String,
    principal_id: String,
}

pub fn handle(world: &mut World, call: &Call, account: &Resource) -> Outcome {
    let assignments = &world.cosmos.assignments;
    match (call.route.verb, assignments.seen(call.key(), call.view())) {
        (Verb::List, _) => call.page(assignments.below(call.key(), call.view()), stored),
        (Verb::Put, _) => put(world, call, account),
        (Verb::Delete, None) => Ok(Reply::empty(204)),
        (Verb::Delete, Some(_)) => operations::begin(world, call, account, |cosmos, end| {
            cosmos.assignments.remove(call.key(), end);
            Ok(())
        }),
        (_, Some(found)) => Ok(Reply::json_text(200, &found.json)),
        (_, None) => Err(not_found(call, "role assignment")),
    }
}

fn put(world: &mut World, call: &Call, account: &Resource) -> Outcome {
    let given = call.properties::<Properties>()?;
    if !is_guid(&given.principal_id) {
        return Err(bad_request(format!(
            "The principal id [{}] is not a GUID.",
            given.principal_id
        )));
    }
    let scope = parse_scope(call, &given.scope)?;
    let roles = roles::all(world, account, View::Latest);
    let role = (roles
        .iter()
        .find(|role| role.id.eq_ignore_ascii_case(&given.role_definition_id)))
    .ok_or_else(|| {
        let message = format!("The account has no role [{}].", given.role_definition_id);
        let (status, code) = (call.settings).either(
            Switch::OtherErrorStatuses,
            (400, "BadRequest"),
            (404, "NotFound"),
        );
        ArmError::new(status, code, message)
    })?;
    if !role
        .assignable_scopes
        .iter()
        .any(|outer| covers(call, outer, &scope))
    {
        return Err(bad_request(format!(
            "The scope [{}] is outside the role's assignable scopes.",
            scope.id
        )));
    }
    let wanted = CosmosAssignment {
        id: format!(
            "{}/sqlRoleAssignments/{}",
            account.id,
            call.route.name.to_lowercase()
        ),
        role_id: role.id.clone(),
        scope,
        principal_id: given.principal_id.to_lowercase(),
    };
    check_against_others(world, call, &wanted)?;

    let failure = unknown_principal(world, call, &wanted.principal_id);
    if let Some(message) = &failure
        && call.settings.is_on(Switch::CosmosRefusesPrincipalAtOnce)
    {
        return Err(bad_request(message));
    }
    operations::begin(world, call, account, |cosmos, end| {
        failure.map_or(Ok(()), Err)?;
        cosmos.assignments.put(call.key(), wanted, end);
        Ok(())
    })
}

fn check_against_others(
    world: &World,
    call: &Call,
    wanted: &CosmosAssignment,
) -> Result<(), ArmError> {
    let has_same_scope = |other: &CosmosAssignment| {
        covers(call, &other.scope, &wanted.scope) && covers(call, &wanted.scope, &other.scope)
    };
    let assignments = &world.cosmos.assignments;
    let in_account = || assignments.below(&call.route.scope.key, View::Latest);
    let is_duplicate = in_account().any(|(key, other)| {
        key != call.key()
            && (&other.principal_id, &other.role_id) == (&wanted.principal_id, &wanted.role_id)
            && has_same_scope(other)
    });
    let limit = call.settings.quotas.assignments_per_cosmos_account;
    let problem = match assignments.get(call.key()) {
        Some(old) if old.principal_id != wanted.principal_id => format!(
            "The principal id cannot change from [{}] to [{}].",
            old.principal_id, wanted.principal_id
        ),
        Some(old) if !has_same_scope(old) => "The scope of an assignment cannot change.".into(),
        None if in_account().count() >= limit => {
            format!("An account can have at most {limit} role assignments.")
        }
        _ if is_duplicate && call.settings.is_on(Switch::CosmosRefusesDuplicates) => {
            "The principal has this role at this scope already.".into()
        }
        _ => return Ok(()),
    };
    Err(bad_request(problem))
}

/// The message for a principal that Cosmos DB cannot find, or not yet.
fn unknown_principal(world: &World, call: &Call, id: &str) -> Option<String> {
    let tenant = &call.caller.tid;
    let found = world
        .directory
        .object(tenant, id, call.replica(Replica::Principal));
    (found.is_none() && !call.settings.is_on(Switch::UnknownPrincipalAccepted))
        .then(|| format!("The principal id [{id}] was not found in the tenant [{tenant}]."))
}
