//! Role assignments.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    call::{Call, stored},
    definitions,
    error::{ArmError, Outcome},
    route::Verb,
};
use crate::{
    clock::azure_time,
    settings::{Replica, Switch},
    wire::Reply,
    world::{Assignment, Condition, Render, Row, Scope, View, World, directory::Object, is_guid},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    role_definition_id: String,
    principal_id: String,
    principal_type: Option<String>,
    description: Option<String>,
    condition: Option<String>,
    condition_version: Option<String>,
    delegated_managed_identity_resource_id: Option<String>,
}

pub fn handle(world: &mut World, call: &Call) -> Outcome {
    let route = call.route;
    if route.verb != Verb::List && !is_guid(&route.name) {
        let message = format!(
            "The role assignment ID '{}' is not valid. The role assignment ID must be a GUID.",
            route.name
        );
        return Err(ArmError::invalid("InvalidRoleAssignmentId", message));
    }
    match (route.verb, named(world, call)) {
        (Verb::List, _) => list(world, call),
        (Verb::Put, _) => put(world, call),
        (Verb::Get, Some(assignment)) => Ok(Reply::json_text(200, &assignment.json)),
        (Verb::Get, None) => Err(ArmError::new(
            404,
            "RoleAssignmentNotFound",
            format!("The role assignment '{}' is not found.", route.name),
        )),
        (Verb::Delete, Some(assignment)) => {
            let reply = Reply::json_text(200, &assignment.json);
            world.remove_assignment(&route.name.to_lowercase(), call.moment);
            Ok(reply)
        }
        (Verb::Delete, None) => Ok(Reply::empty(204)),
        (Verb::Patch, _) => Err(call.unsupported()),
    }
}

/// The assignment that the call's path names.
fn named<'a>(world: &'a World, call: &Call) -> Option<&'a Row<Assignment>> {
    let assignment = world
        .assignments()
        .seen(&call.route.name.to_lowercase(), call.view())?;
    (assignment.scope.key == call.route.scope.key).then_some(assignment)
}

/// The attributes that a condition on the caller can test: what a PUT asks for, or what a DELETE
/// would remove. `None` when there is nothing to remove.
pub fn attributes(world: &World, call: &Call) -> Option<Vec<(String, String)>> {
    let (source, values) = match call.route.verb {
        Verb::Delete => {
            let Assignment {
                role,
                principal_id,
                principal_type,
                ..
            } = &**named(world, call)?;
            (
                "Resource",
                [role, principal_id, principal_type].map(|value| Some(value.clone())),
            )
        }
        _ => {
            let values = call.properties().map(|properties: Properties| {
                [
                    role_guid(&properties.role_definition_id).ok(),
                    Some(properties.principal_id),
                    properties.principal_type,
                ]
            });
            ("Request", values.unwrap_or_default())
        }
    };
    let names = ["RoleDefinitionId", "PrincipalId", "PrincipalType"];
    let named = |(name, value): (_, Option<_>)| {
        Some((
            format!("@{source}[Microsoft.Authorization/roleAssignments:{name}]"),
            value?,
        ))
    };
    Some(names.into_iter().zip(values).filter_map(named).collect())
}

struct Filter {
    principal: Option<String>,
    /// Whether to include assignments below the scope. Those at and above it always are.
    below: bool,
}

impl Filter {
    fn of(call: &Call) -> Result<Self, ArmError> {
        let text = call
            .request
            .query("$filter")
            .unwrap_or_default()
            .to_lowercase();
        let mut filter = Self {
            principal: None,
            below: !call.settings.is_on(Switch::UnfilteredListStopsAtScope),
        };
        for term in text
            .split(" and ")
            .map(str::trim)
            .filter(|term| !term.is_empty())
        {
            let principal =
                |id: &str| Some(id.trim_matches('\'').to_owned()).filter(|id| is_guid(id));
            if term == "atscope()" {
                filter.below = false;
            } else if let Some(id) = term.strip_prefix("principalid eq ").and_then(principal) {
                filter = Self {
                    principal: Some(id),
                    below: !text.contains("atscope()"),
                };
            } else if let Some(id) = term
                .strip_prefix("assignedto(")
                .and_then(|rest| principal(rest.strip_suffix(')')?))
            {
                filter.principal = Some(id);
            } else {
                let message = format!(
                    "The filter '{term}' is not supported. Supported filters are either 'atScope()' or 'principalId eq '{{value}}' or assignedTo('{{value}}')'."
                );
                return Err(ArmError::invalid("UnsupportedQuery", message));
            }
        }
        Ok(filter)
    }
}

fn list(world: &World, call: &Call) -> Outcome {
    let scope = &call.route.scope;
    let filter = Filter::of(call)?;
    let candidates: Box<dyn Iterator<Item = _>> = match &filter.principal {
        Some(principal) => Box::new(world.assignments_of(principal, call.view())),
        None => Box::new(world.assignments().all(call.view())),
    };
    let rows = candidates.filter(|(_, assignment)| {
        assignment.tenant_id == call.caller.tid
            && ((filter.below && world.contains(scope, &assignment.scope))
                || world.contains(&assignment.scope, scope))
    });
    call.page(rows, |assignment| {
        if assignment.scope.subscription == scope.subscription {
            stored(assignment)
        } else {
            Cow::Owned(
                assignment
                    .render_in(scope.subscription.as_deref())
                    .to_string(),
            )
        }
    })
}

fn put(world: &mut World, call: &Call) -> Outcome {
    let properties = call.properties::<Properties>()?;
    let typed = properties.principal_type.is_some();
    let mut assignment = parse(call, properties)?;
    check_role(world, call, &assignment)?;
    if let Some(existing) = world.assignments().get(&assignment.guid) {
        check_update(call, existing, &assignment)?;
        assignment.created = existing.created.clone();
        assignment.scope = existing.scope.clone();
    } else {
        check_principal(world, call, &assignment, typed)?;
        check_room(world, call, &assignment)?;
    }
    // The reply to a PUT knows less about the creation than a later GET does.
    let mut reply = assignment.render();
    reply["properties"]["createdBy"] = Value::Null;
    reply["properties"]["createdOn"] = azure_time(Timestamp::now()).into();
    world.put_assignment(assignment, call.moment);
    Ok(Reply::json(201, &reply))
}

fn parse(call: &Call, properties: Properties) -> Result<Assignment, ArmError> {
    if !is_guid(&properties.principal_id) {
        let message = format!(
            "The Principal ID '{}' is not valid. Principal ID must be a GUID.",
            properties.principal_id
        );
        return Err(ArmError::invalid("InvalidPrincipalId", message));
    }
    if properties
        .description
        .as_ref()
        .is_some_and(|text| text.chars().count() > 2048)
    {
        return Err(call.invalid(
            "InvalidRoleAssignmentDescription",
            "The description is longer than 2048 characters.",
        ));
    }
    let stamp = (Timestamp::now(), call.caller.oid.clone());
    Ok(Assignment {
        guid: call.route.name.to_lowercase(),
        tenant_id: call.caller.tid.clone(),
        scope: call.route.scope.clone(),
        role: role_guid(&properties.role_definition_id)?,
        principal_id: properties.principal_id.to_lowercase(),
        principal_type: properties
            .principal_type
            .unwrap_or_else(|| "ServicePrincipal".into()),
        description: properties.description,
        condition: parse_condition(
            properties.condition,
            properties.condition_version.as_deref(),
        )?,
        delegated_identity: properties.delegated_managed_identity_resource_id,
        created: stamp.clone(),
        updated: stamp,
    })
}

fn parse_condition(
    text: Option<String>,
    version: Option<&str>,
) -> Result<Option<Condition>, ArmError> {
    let invalid = |why: &str| {
        ArmError::invalid(
            "InvalidCreateOrUpdateRoleAssignmentRequest",
            format!("The given role assignment condition is invalid: {why}."),
        )
    };
    match (
        text.filter(|text| !text.is_empty()),
        version.unwrap_or_default(),
    ) {
        (None, "") => Ok(None),
        (None, _) => Err(invalid("a conditionVersion needs a condition")),
        (Some(text), _) if text.len() > 8192 => Err(invalid("it is longer than 8 KB")),
        (Some(text), "" | "2.0") => Condition::parse(text)
            .map(Some)
            .map_err(|why| invalid(&why)),
        (Some(_), _) => Err(invalid("the only supported conditionVersion is '2.0'")),
    }
}

fn role_guid(id: &str) -> Result<String, ArmError> {
    if is_guid(id) {
        return Err(ArmError::invalid(
            "BadRequestFormat",
            "The request was incorrectly formatted.",
        ));
    }
    match id
        .to_lowercase()
        .split_once("/providers/microsoft.authorization/roledefinitions/")
    {
        Some((scope, guid))
            if is_guid(guid) && (scope.is_empty() || Scope::parse(scope).is_some()) =>
        {
            Ok(guid.into())
        }
        _ => Err(ArmError::invalid(
            "InvalidRoleDefinitionId",
            format!("The role definition ID '{id}' is not valid."),
        )),
    }
}

fn check_role(world: &World, call: &Call, assignment: &Assignment) -> Result<(), ArmError> {
    match world.definitions.get(&assignment.role) {
        Some(role) if definitions::is_assignable(world, role, &assignment.scope) => Ok(()),
        _ => Err(definitions::absent(call.status(400, 404), &assignment.role)),
    }
}

fn check_update(call: &Call, existing: &Assignment, wanted: &Assignment) -> Result<(), ArmError> {
    if !same_grant(existing, wanted) {
        let message =
            "Tenant ID, application ID, principal ID, and scope are not allowed to be updated.";
        return Err(ArmError::invalid(
            "RoleAssignmentUpdateNotPermitted",
            message,
        ));
    }
    let identical =
        existing.description == wanted.description && existing.condition == wanted.condition;
    if identical && call.settings.is_on(Switch::IdenticalAssignmentConflicts) {
        return Err(exists(call, existing));
    }
    Ok(())
}

fn same_grant(a: &Assignment, b: &Assignment) -> bool {
    a.principal_id == b.principal_id && a.role == b.role && a.scope.key == b.scope.key
}

fn exists(call: &Call, holder: &Assignment) -> ArmError {
    let mut message = "The role assignment already exists.".to_owned();
    if call.settings.is_on(Switch::ConflictNamesAssignment) {
        message += &format!(
            " The ID of the existing role assignment is {}.",
            holder.guid.replace('-', "")
        );
    }
    ArmError::new(409, "RoleAssignmentExists", message)
}

/// Giving `principalType` is the documented cure for lag, but it has been seen to fail, so by
/// default it cures nothing.
fn check_principal(
    world: &World,
    call: &Call,
    assignment: &Assignment,
    typed: bool,
) -> Result<(), ArmError> {
    let id = assignment.principal_id.replace('-', "");
    let view = call.replica(Replica::Principal);
    let found = (world.directory).object(&call.caller.tid, &assignment.principal_id, view);
    let actual_type = found.map(|object| match object {
        Object::Principal(_) => "ServicePrincipal",
        Object::Group(_) => "Group",
    });
    match actual_type {
        Some(actual) if assignment.principal_type == actual => Ok(()),
        Some(actual) => {
            let message = format!(
                "The PrincipalId '{id}' has type '{actual}', which is different from specified PrincipalType '{}'.",
                assignment.principal_type,
            );
            Err(ArmError::invalid("UnmatchedPrincipalType", message))
        }
        None if typed && call.settings.is_on(Switch::UnknownPrincipalAccepted) => Ok(()),
        None => {
            let message = format!(
                "Principal {id} does not exist in the directory {}.",
                call.caller.tid
            );
            Err(ArmError::invalid("PrincipalNotFound", message))
        }
    }
}

fn check_room(world: &World, call: &Call, wanted: &Assignment) -> Result<(), ArmError> {
    let distinct = |other: &Assignment| {
        other.condition != wanted.condition
            && call
                .settings
                .is_on(Switch::ConditionsDistinguishAssignments)
    };
    let mut held = world.assignments_of(&wanted.principal_id, View::Latest);
    if let Some((_, holder)) = held.find(|(_, other)| same_grant(other, wanted) && !distinct(other))
    {
        return Err(exists(call, holder));
    }
    let quotas = &call.settings.quotas;
    let limit = match wanted.scope.subscription {
        Some(_) => quotas.assignments_per_subscription,
        None => quotas.assignments_per_management_group,
    };
    if world.assignments_beside(&wanted.scope) >= limit {
        return Err(ArmError::new(
            call.status(400, 409),
            "RoleAssignmentLimitExceeded",
            "No more role assignments can be created.",
        ));
    }
    Ok(())
}
