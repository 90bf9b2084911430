//! What ARM only reads out: subscriptions, management groups, providers and finished operations.

use serde_json::{Value, json};

use super::{
    call::Call,
    error::{ArmError, Outcome},
    route::{Kind, Verb},
};
use crate::{
    settings::Replica,
    wire::Reply,
    world::{NAMESPACES, Scope, World},
};

pub fn read(world: &World, call: &Call) -> Outcome {
    let route = call.route;
    let (mut items, absent): (Vec<(String, Value)>, _) = match route.kind {
        Kind::Subscription => (subscriptions(world, call), "SubscriptionNotFound"),
        Kind::ManagementGroup => (management_groups(world, call), "NotFound"),
        Kind::Provider => (providers(world, &route.scope), "InvalidResourceNamespace"),
        // A group is gone by the time that its deletion is first polled.
        _ => return Ok(Reply::empty(200)),
    };
    items.sort_by(|(a, _), (b, _)| a.cmp(b));
    if route.verb == Verb::List {
        return call.page(
            items.iter().map(|(name, item)| (name.as_str(), item)),
            |item| item.to_string().into(),
        );
    }
    match items
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(&route.name))
    {
        Some((_, item)) => Ok(Reply::json(200, item)),
        None => Err(ArmError::new(
            404,
            absent,
            format!("'{}' could not be found.", route.name),
        )),
    }
}

/// Those in which the caller holds any role.
fn subscriptions(world: &World, call: &Call) -> Vec<(String, Value)> {
    let describe = |id: &String| {
        let scope = Scope::from_segments(&["subscriptions", id])?;
        let overlaps = world.has_role(&call.caller.oid, call.replica(Replica::Role), |held| {
            world.contains(&held.scope, &scope) || world.contains(&scope, &held.scope)
        });
        overlaps.then_some(())?;
        let item = json!({
            "id": scope.id,
            "subscriptionId": id,
            "tenantId": call.caller.tid,
            "displayName": "Simulated subscription",
            "state": "Enabled",
        });
        Some((id.clone(), item))
    };
    world.subscriptions.keys().filter_map(describe).collect()
}

fn management_groups(world: &World, call: &Call) -> Vec<(String, Value)> {
    let describe = |name: &String| {
        json!({
            "id": format!("/providers/Microsoft.Management/managementGroups/{name}"),
            "name": name,
            "type": "Microsoft.Management/managementGroups",
            "properties": {"tenantId": call.caller.tid, "displayName": name},
        })
    };
    let own = world
        .management_groups
        .iter()
        .filter(|(_, group)| group.tenant == call.caller.tid);
    own.map(|(name, _)| (name.clone(), describe(name)))
        .collect()
}

fn providers(world: &World, subscription: &Scope) -> Vec<(String, Value)> {
    let id = subscription.subscription.as_deref().unwrap_or_default();
    let describe = |namespace: &str| {
        json!({
            "id": format!("{}/providers/{namespace}", subscription.id),
            "namespace": namespace,
            "registrationState": world.registrations.get(id, namespace),
            "resourceTypes": [],
        })
    };
    NAMESPACES
        .map(|namespace| (namespace.to_owned(), describe(namespace)))
        .into()
}

/// The gateway's check that a PUT goes to a provider which the subscription may use.
pub fn require_registration(world: &World, call: &Call) -> Result<(), ArmError> {
    let route = call.route;
    let namespace = route.resource_type.split('/').next().unwrap_or_default();
    let subscription = route.scope.subscription.as_deref().unwrap_or_default();
    let state = world.registrations.get(subscription, namespace);
    if route.verb != Verb::Put || state.accepts_resources() {
        return Ok(());
    }
    let message = format!(
        "The subscription is not registered to use namespace '{namespace}'. See https://aka.ms/rps-not-found for how to register subscriptions."
    );
    Err(ArmError::new(409, "MissingSubscriptionRegistration", message).by_gateway())
}
