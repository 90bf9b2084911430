//! `sqlRoleDefinitions`, which `Microsoft.Authorization` knows nothing of.

use serde::Deserialize;

use super::{bad_request, not_found, operations, parse_scope};
use crate::{
    arm::{call::Call, error::Outcome, route::Verb},
    settings::Switch,
    wire::Reply,
    world::{Render, Resource, View, World, cosmos::CosmosRole},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    role_name: String,
    assignable_scopes: Vec<String>,
    permissions: Vec<Permission>,
}

/// Cosmos DB does not honour `notDataActions`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Permission {
    data_actions: Vec<String>,
}

/// The account's roles, in the order of their ids.
pub fn all(world: &World, account: &Resource, view: View) -> Vec<CosmosRole> {
    let custom = world.cosmos.roles.below(&account.id.to_lowercase(), view);
    (CosmosRole::built_in(&account.id).into_iter())
        .chain(custom.map(|(_, role)| CosmosRole::clone(role)))
        .collect()
}

pub fn handle(world: &mut World, call: &Call, account: &Resource) -> Outcome {
    let roles = all(world, account, call.view());
    let found = roles
        .iter()
        .find(|role| role.id.eq_ignore_ascii_case(call.key()));
    match (call.route.verb, found) {
        (Verb::List, _) => {
            let hides_built_in = call.settings.is_on(Switch::CosmosListsOnlyCustomRoles);
            let listed = roles
                .iter()
                .filter(|role| !(role.is_built_in && hides_built_in));
            call.page(listed.map(|role| (role.id.as_str(), role)), |role| {
                render(call, role).into()
            })
        }
        (Verb::Put | Verb::Delete, Some(role)) if role.is_built_in => {
            Err(bad_request("A built-in role cannot be changed."))
        }
        (Verb::Put, _) => put(world, call, account, &roles),
        (Verb::Delete, None) => Ok(Reply::empty(204)),
        (Verb::Delete, Some(_)) => operations::begin(world, call, account, |cosmos, end| {
            cosmos.roles.remove(call.key(), end);
            Ok(())
        }),
        (_, Some(role)) => Ok(Reply::json_text(200, render(call, role))),
        (_, None) => Err(not_found(call, "role definition")),
    }
}

/// The recording that lacks the built-in roles also has a number for a custom role's type.
fn render(call: &Call, role: &CosmosRole) -> String {
    let mut json = role.render();
    if !role.is_built_in && call.settings.is_on(Switch::CosmosListsOnlyCustomRoles) {
        json["properties"]["type"] = 1.into();
    }
    json.to_string()
}

fn put(world: &mut World, call: &Call, account: &Resource, roles: &[CosmosRole]) -> Outcome {
    let given = call.properties::<Properties>()?;
    let scopes = given
        .assignable_scopes
        .iter()
        .map(|id| parse_scope(call, id));
    let role = CosmosRole {
        id: format!(
            "{}/sqlRoleDefinitions/{}",
            account.id,
            call.route.name.to_lowercase()
        ),
        name: given.role_name,
        is_built_in: false,
        assignable_scopes: scopes.collect::<Result<_, _>>()?,
        data_actions: given
            .permissions
            .into_iter()
            .flat_map(|p| p.data_actions)
            .collect(),
    };
    let others = || roles.iter().filter(|other| other.id != role.id);
    let limit = call.settings.quotas.roles_per_cosmos_account;
    if role.assignable_scopes.is_empty() {
        return Err(bad_request("A role needs at least one assignable scope."));
    }
    if others().any(|other| other.name.eq_ignore_ascii_case(&role.name)) {
        return Err(bad_request(format!(
            "The account has a role named [{}] already.",
            role.name
        )));
    }
    if others().filter(|other| !other.is_built_in).count() >= limit {
        return Err(bad_request(format!(
            "An account can have at most {limit} custom roles."
        )));
    }
    operations::begin(world, call, account, |cosmos, end| {
        cosmos.roles.put(call.key(), role, end);
        Ok(())
    })
}
