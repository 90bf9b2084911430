//! Role definitions.

use jiff::Timestamp;
use serde::Deserialize;

use super::{
    call::Call,
    error::{ArmError, Outcome},
    route::Verb,
};
use crate::{
    settings::Switch,
    wire::Reply,
    world::{Permission, RoleDefinition, Scope, View, World, is_guid},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    role_name: String,
    description: Option<String>,
    permissions: Vec<Permission>,
    assignable_scopes: Vec<String>,
}

pub fn handle(world: &mut World, call: &Call) -> Outcome {
    let route = call.route;
    let guid = route.name.to_lowercase();
    if route.verb != Verb::List && !is_guid(&guid) {
        return Err(ArmError::invalid(
            "InvalidRoleDefinitionId",
            format!("The role definition ID '{guid}' is not valid."),
        ));
    }
    let subscription = route.scope.subscription.as_deref();
    let existing = world.definitions.seen(&guid, call.view());
    match (route.verb, existing) {
        (Verb::List, _) => list(world, call),
        (Verb::Get, Some(role)) if is_near(world, call, role) => {
            Ok(Reply::json(200, &role.render_in(subscription)))
        }
        (Verb::Get, _) => Err(absent(call.status(404, 400), &guid)),
        (Verb::Patch, _) => Err(call.unsupported()),
        (_, Some(role)) if role.tenant_id.as_ref() != Some(&call.caller.tid) => {
            Err(call.forbidden())
        }
        (Verb::Put, _) => {
            let role = parse(world, call, &guid)?;
            Ok(Reply::json(
                201,
                &world
                    .definitions
                    .put(&guid, role, call.moment)
                    .render_in(subscription),
            ))
        }
        (Verb::Delete, Some(role)) => {
            if world
                .assignments()
                .all(View::Latest)
                .any(|(_, assignment)| assignment.role == guid)
            {
                let message = "There are existing role assignments referencing role.";
                return Err(ArmError::new(409, "RoleDefinitionHasAssignments", message));
            }
            let reply = Reply::json(200, &role.render_in(subscription));
            world.definitions.remove(&guid, call.moment);
            Ok(reply)
        }
        (Verb::Delete, None) => Ok(Reply::empty(204)),
    }
}

pub fn absent(status: u16, role: &str) -> ArmError {
    let message = format!("The specified role definition with ID '{role}' does not exist.");
    ArmError::new(status, "RoleDefinitionDoesNotExist", message)
}

pub fn is_assignable(world: &World, role: &RoleDefinition, scope: &Scope) -> bool {
    role.assignable_scopes
        .iter()
        .any(|assignable| world.contains(assignable, scope))
}

/// Whether the role can be assigned at the call's scope or anywhere below it.
fn is_near(world: &World, call: &Call, role: &RoleDefinition) -> bool {
    let scope = &call.route.scope;
    role.tenant_id
        .as_ref()
        .is_none_or(|tenant| *tenant == call.caller.tid)
        && (is_assignable(world, role, scope)
            || role
                .assignable_scopes
                .iter()
                .any(|below| world.contains(scope, below)))
}

enum Filter {
    None,
    AndBelow,
    Name(String),
    Type(String),
}

impl Filter {
    fn of(call: &Call) -> Result<Self, ArmError> {
        let text = call
            .request
            .query("$filter")
            .unwrap_or_default()
            .to_lowercase();
        match text
            .trim()
            .split_once(" eq ")
            .map(|(field, value)| (field, unquote(value)))
        {
            Some(("rolename", Some(name))) => Ok(Self::Name(name)),
            Some(("type", Some(role_type))) => Ok(Self::Type(role_type)),
            None if text.is_empty() => Ok(Self::None),
            None if text == "atscopeandbelow()" => Ok(Self::AndBelow),
            _ => Err(ArmError::invalid(
                "UnsupportedQuery",
                format!("The filter '{text}' is not supported."),
            )),
        }
    }
}

/// Reads an OData string, in which a quote is doubled.
fn unquote(literal: &str) -> Option<String> {
    let inner = literal.strip_prefix('\'')?.strip_suffix('\'')?;
    (!inner.replace("''", "").contains('\'')).then(|| inner.replace("''", "'"))
}

fn list(world: &World, call: &Call) -> Outcome {
    let scope = &call.route.scope;
    let filter = Filter::of(call)?;
    let wanted = |role: &RoleDefinition| match &filter {
        Filter::AndBelow => is_near(world, call, role),
        _ if !is_assignable(world, role, scope) => false,
        Filter::None => true,
        Filter::Name(name) => role.name.to_lowercase() == *name,
        Filter::Type(role_type) => role.role_type().eq_ignore_ascii_case(role_type),
    };
    let mut roles = world
        .definitions
        .all(call.view())
        .filter(|(_, role)| wanted(role))
        .peekable();
    if let Filter::Name(name) = &filter
        && roles.peek().is_none()
        && call.settings.is_on(Switch::UnknownRoleNameIsNotFound)
    {
        return Err(absent(404, name));
    }
    call.page(roles, |role| {
        role.render_in(scope.subscription.as_deref())
            .to_string()
            .into()
    })
}

fn parse(world: &World, call: &Call, guid: &str) -> Result<RoleDefinition, ArmError> {
    let Properties {
        role_name,
        description,
        permissions,
        assignable_scopes,
    } = call.properties()?;
    let tenant = call.caller.tid.as_str();
    let in_tenant =
        |id: &String| Scope::parse(id).filter(|scope| world.tenant_of(scope) == Some(tenant));
    let scopes: Option<Vec<Scope>> = assignable_scopes.iter().map(in_tenant).collect();
    let Some(assignable_scopes) = scopes.filter(|scopes| !scopes.is_empty()) else {
        let message = "A custom role needs assignable scopes, each a management group or subscription of the tenant or below one.";
        return Err(ArmError::invalid("InvalidAssignableScope", message));
    };
    if role_name.is_empty()
        || permissions
            .iter()
            .all(|given| given.actions.is_empty() && given.data_actions.is_empty())
    {
        return Err(ArmError::invalid(
            "InvalidRoleDefinition",
            "A custom role needs a name and at least one action.",
        ));
    }
    let taken = world.definitions.all(View::Latest).any(|(other, role)| {
        other != guid
            && role.name.eq_ignore_ascii_case(&role_name)
            && role.tenant_id.as_deref().is_none_or(|id| id == tenant)
    });
    if taken {
        let message = "A role definition cannot be updated with a name that already exists.";
        return Err(ArmError::new(
            409,
            "RoleDefinitionWithSameNameExists",
            message,
        ));
    }
    let updated = (Timestamp::now(), Some(call.caller.oid.clone()));
    let existing = world.definitions.get(guid);
    Ok(RoleDefinition {
        created: existing.map_or_else(|| updated.clone(), |role| role.created.clone()),
        updated,
        guid: guid.into(),
        name: role_name,
        description: description.unwrap_or_default(),
        tenant_id: Some(tenant.into()),
        assignable_scopes,
        permissions,
    })
}
