//! The data-plane roles of Cosmos DB for NoSQL, and their assignments.

mod assignments;
mod operations;
mod roles;

use super::{
    call::Call,
    error::{ArmError, Outcome},
    resources,
    route::{CosmosKind, Verb},
};
use crate::{
    settings::Switch,
    world::{Resource, World, cosmos::DataScope, is_guid},
};

pub fn handle(world: &mut World, call: &Call, kind: CosmosKind) -> Outcome {
    match (kind, call.route.verb) {
        (CosmosKind::OperationStatus, Verb::Get) => operations::status(world, call),
        (CosmosKind::OperationResult, Verb::Get) => operations::result(world, call),
        (CosmosKind::OperationStatus | CosmosKind::OperationResult, _) | (_, Verb::Patch) => {
            Err(call.unsupported())
        }
        (CosmosKind::Assignment, _) => {
            let account = admit(world, call)?;
            assignments::handle(world, call, &account)
        }
        (CosmosKind::Role, _) => {
            let account = admit(world, call)?;
            roles::handle(world, call, &account)
        }
    }
}

/// The call's account, if it exists and can take the call now.
fn admit(world: &World, call: &Call) -> Result<Resource, ArmError> {
    let route = call.route;
    let Some(account) = world.resources.get(&route.scope.key) else {
        let (likely, other) = (
            resources::not_found(&route.scope),
            resources::parent_not_found(call),
        );
        return Err(call.settings.either(Switch::OtherErrorCodes, likely, other));
    };
    if route.verb != Verb::List && !is_guid(&route.name) {
        return Err(bad_request(format!(
            "The id [{}] is not a GUID.",
            route.name
        )));
    }
    if route.verb.is_change() && world.cosmos.is_busy(&route.scope.key, call.moment.now) {
        let name = account.id.rsplit('/').next().unwrap_or_default();
        let message =
            format!("Another operation is in progress on service {name}, and holds its lock.");
        return Err(ArmError::new(412, "PreconditionFailed", message));
    }
    Ok(Resource::clone(account))
}

fn bad_request(message: impl Into<String>) -> ArmError {
    ArmError::invalid("BadRequest", message)
}

fn not_found(call: &Call, what: &str) -> ArmError {
    let message = format!("There is no SQL {what} with the id [{}].", call.route.name);
    ArmError::new(404, "NotFound", message)
}

fn parse_scope(call: &Call, id: &str) -> Result<DataScope, ArmError> {
    DataScope::parse(id, &call.route.scope.key).ok_or_else(|| {
        bad_request(format!(
            "The scope [{id}] is not this account, its /dbs/NAME or its /dbs/NAME/colls/NAME."
        ))
    })
}

/// Whether `inner` is `outer` or lies below it.
fn covers(call: &Call, outer: &DataScope, inner: &DataScope) -> bool {
    let ignores_case = call.settings.is_on(Switch::CosmosNamesIgnoreCase);
    let is_same = |(a, b): (&String, &String)| a == b || ignores_case && a.eq_ignore_ascii_case(b);
    outer.names.len() <= inner.names.len() && outer.names.iter().zip(&inner.names).all(is_same)
}
