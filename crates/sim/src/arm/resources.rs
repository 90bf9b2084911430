//! Resource groups, and resources that have no provider of their own here.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    call::{Call, deleted, put_status, stored},
    dns_zones,
    error::{ArmError, Outcome},
    route::{Kind, Verb},
    validation, vaults,
    zone_kind::Zone,
};
use crate::{
    settings::Switch,
    wire::Reply,
    world::{Resource, Scope, Tags, View, World, new_guid},
};

/// What a PUT or PATCH of any resource may carry.
#[derive(Deserialize)]
pub struct Envelope {
    pub location: Option<String>,
    pub tags: Option<Tags>,
    pub properties: Option<Map<String, Value>>,
}

impl Envelope {
    pub fn of(call: &Call) -> Result<Self, ArmError> {
        let envelope: Self = call.body()?;
        envelope
            .tags
            .iter()
            .try_for_each(|tags| validation::check_tags(call, tags))?;
        Ok(envelope)
    }
}

fn group_not_found(name: &str) -> ArmError {
    ArmError::new(
        404,
        "ResourceGroupNotFound",
        format!("Resource group '{name}' could not be found."),
    )
    .by_gateway()
}

pub fn not_found(resource: &Scope) -> ArmError {
    let message = format!(
        "The Resource '{}' under resource group '{}' was not found.",
        resource.resource.join("/"),
        resource.group.as_deref().unwrap_or_default(),
    );
    ArmError::new(404, "ResourceNotFound", message).by_gateway()
}

pub fn parent_not_found(call: &Call) -> ArmError {
    let route = call.route;
    let message = format!(
        "Failed to perform '{}' on resource(s) of type '{}', because the parent resource '{}' could not be found.",
        route.verb.action(),
        route
            .resource_type
            .split_once('/')
            .map_or("", |(_, types)| types),
        route.scope.id,
    );
    ArmError::new(404, "ParentResourceNotFound", message).by_gateway()
}

/// The gateway's check that the path's group exists, and the resource that an extension hangs on.
/// A nested child is not looked for: Azure accepts a role on a subnet that does not exist.
pub fn require_group(world: &World, call: &Call) -> Result<(), ArmError> {
    let route = call.route;
    let scope = &route.scope;
    let is_extension = matches!(route.kind, Kind::Assignment | Kind::Definition | Kind::Lock);
    let exists =
        |key: &String| world.resources.get(key).is_some() || world.identities.get(key).is_some();
    let refusal = if scope
        .group_key()
        .is_some_and(|key| world.groups.get(&key).is_none())
    {
        if !is_extension
            && route.verb == Verb::Get
            && call.settings.is_on(Switch::MissingGroupIsResourceNotFound)
        {
            not_found(&route.target)
        } else {
            group_not_found(scope.group.as_deref().unwrap_or_default())
        }
    } else if is_extension
        && !scope.resource.is_empty()
        && !scope.top_resource_key().as_ref().is_some_and(exists)
    {
        not_found(scope)
    } else {
        return Ok(());
    };
    if route.kind == Kind::Assignment
        && route.verb == Verb::Put
        && call.settings.is_on(Switch::MissingScopeIsForbidden)
    {
        return Err(call.forbidden());
    }
    Err(refusal)
}

/// A resource is created in a group, though it can be listed across a subscription.
pub fn require_group_in_path(call: &Call) -> Result<(), ArmError> {
    if call.route.scope.group.is_none() && call.route.verb != Verb::List {
        let message = format!(
            "The resource type '{}' exists only in a resource group.",
            call.route.resource_type
        );
        return Err(ArmError::new(404, "InvalidResourceType", message));
    }
    Ok(())
}

pub fn handle_group(world: &mut World, call: &Call) -> Outcome {
    let route = call.route;
    let existing = world.groups.get(call.key());
    match (route.verb, existing) {
        (Verb::List, _) => call.page(world.groups.below(call.key(), call.view()), stored),
        (Verb::Get, Some(group)) => Ok(Reply::json_text(200, &group.json)),
        (Verb::Put, _) | (Verb::Patch, Some(_)) => {
            let is_legal = |c: char| c.is_alphanumeric() || "-_.()".contains(c);
            if route.name.chars().count() > 90
                || route.name.ends_with('.')
                || !route.name.chars().all(is_legal)
            {
                let message = format!(
                    "The provided resource group name '{}' is invalid.",
                    route.name
                );
                return Err(ArmError::invalid("InvalidResourceGroup", message));
            }
            let status = put_status(existing.is_some());
            let id = format!("{}/resourceGroups/{}", route.scope.key, route.name);
            let group = revise(
                call,
                existing.map(|group| &**group),
                id,
                "Microsoft.Resources/resourceGroups",
            )?;
            Ok(Reply::json_text(
                status,
                &world.groups.put(call.key(), group, call.moment).json,
            ))
        }
        (Verb::Delete, Some(_)) => {
            world.remove_tree(call.key(), call.moment);
            let poll = format!(
                "{}{}/operationresults/{}?api-version={}",
                call.request.origin(),
                route.scope.key,
                new_guid(),
                route.api_version,
            );
            Ok(Reply::empty(202)
                .header("location", poll)
                .header("retry-after", 1))
        }
        (_, None) => Err(group_not_found(&route.name)),
    }
}

/// The top-level resources of a group or subscription.
pub fn inventory(world: &World, call: &Call) -> Outcome {
    let identities = world
        .identities
        .below(call.key(), call.view())
        .map(|(key, row)| (key, &row.json));
    let others = world.resources.below(call.key(), call.view());
    let others = others.filter(|(_, row)| row.resource_type.matches('/').count() == 1);
    let mut rows: Vec<_> = identities
        .chain(others.map(|(key, row)| (key, &row.json)))
        .collect();
    rows.sort_unstable();
    call.page(rows.into_iter(), |json| json.into())
}

pub fn handle(world: &mut World, call: &Call) -> Outcome {
    let route = call.route;
    require_group_in_path(call)?;
    if route
        .scope
        .top_resource_key()
        .is_some_and(|parent| world.resources.get(&parent).is_none())
    {
        return Err(parent_not_found(call));
    }
    let view = if route.kind == Kind::Vault {
        call.view()
    } else {
        View::Latest
    };
    let existing = world.resources.seen(call.key(), view);
    match (route.verb, existing) {
        (Verb::List, _) => {
            let below = world.resources.below(call.key(), call.view());
            call.page(
                below.filter(|(_, row)| {
                    row.resource_type.eq_ignore_ascii_case(&route.resource_type)
                }),
                stored,
            )
        }
        (Verb::Get, Some(resource)) => Ok(Reply::json_text(200, &resource.json)),
        (Verb::Put, _) | (Verb::Patch, Some(_)) => {
            let existed = existing.is_some();
            let mut resource = revise(
                call,
                existing.map(|row| &**row),
                route.target.id.clone(),
                &route.resource_type,
            )?;
            if route.kind == Kind::Vault {
                vaults::complete_vault(call, existing.map(|row| &**row), &mut resource);
            }
            if let Some(zone) = Zone::of_type(&route.resource_type) {
                dns_zones::complete_zone(world, call, zone, &mut resource)?;
            }
            Ok(Reply::json_text(
                put_status(existed),
                &world.resources.put(call.key(), resource, call.moment).json,
            ))
        }
        (Verb::Delete, _) => {
            let existed = existing.is_some();
            world.remove_tree(call.key(), call.moment);
            Ok(deleted(existed))
        }
        (_, None) => Err(not_found(&route.target)),
    }
}

/// What a PUT or PATCH makes of a resource.
fn revise(
    call: &Call,
    existing: Option<&Resource>,
    id: String,
    resource_type: &str,
) -> Result<Resource, ArmError> {
    let body = Envelope::of(call)?;
    if let (Verb::Patch, Some(existing)) = (call.route.verb, existing) {
        let mut resource = existing.clone();
        resource.tags = body.tags.unwrap_or(resource.tags);
        resource
            .properties
            .extend(body.properties.unwrap_or_default());
        return Ok(resource);
    }
    let is_top_level = call.route.scope.resource.is_empty();
    let global = Zone::of_type(resource_type).is_some();
    let former = existing.and_then(|resource| resource.location.as_deref());
    let location =
        is_top_level.then(|| validation::location(call, body.location.as_deref(), former, global));
    let mut properties = body.properties.unwrap_or_default();
    properties.insert("provisioningState".into(), "Succeeded".into());
    Ok(Resource {
        id: existing.map_or(id, |resource| resource.id.clone()),
        resource_type: resource_type.into(),
        location: location.transpose()?,
        tags: body.tags.unwrap_or_default(),
        properties,
    })
}
