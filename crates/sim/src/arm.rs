//! Azure Resource Manager: the gateway that every call passes, and the providers behind it.

mod access;
mod assignments;
mod call;
mod cosmos;
mod credentials;
mod definitions;
mod dns_zones;
pub mod error;
mod identities;
pub mod limits;
mod locks;
mod record_sets;
mod resources;
mod route;
mod subscriptions;
mod validation;
pub mod vaults;
mod zone_kind;

use std::ops::Range;

use self::{
    call::Call,
    error::{ArmError, Outcome},
    route::{Kind, Route, Verb},
};
use crate::{
    clock::Seconds,
    entra::signer::Claims,
    exchange::{Exchange, InFlight},
    faults::Service,
    settings::Switch,
    simulator::Simulator,
    wire::{Reply, Request},
    world::{World, new_guid},
};

pub async fn handle(simulator: &Simulator, request: &Request, segments: &[&str]) -> Reply {
    let caller = simulator.signer.bearer(request);
    let exchange = Exchange::begin(simulator, Service::Arm, request, caller.as_ref());
    let mut in_flight = InFlight::default();
    let call = process(
        simulator,
        request,
        segments,
        caller.as_ref(),
        exchange.staleness(),
        &mut in_flight,
    );
    let answered = exchange.run(call).await;
    (exchange.finish(answered, in_flight).await)
        .header("x-ms-request-id", new_guid())
        .header("x-ms-correlation-request-id", new_guid())
}

async fn process(
    simulator: &Simulator,
    request: &Request,
    segments: &[&str],
    caller: Option<&Claims>,
    staleness: Option<Seconds>,
    in_flight: &mut InFlight,
) -> Outcome {
    let settings = simulator.settings();
    let tenant = access::tenant(&simulator.world.lock(), segments)?;
    let caller = access::authenticate(&settings, request, caller, tenant.as_deref())?;
    let route = Route::parse(request, segments)?;
    let mut call = Call {
        request,
        route: &route,
        caller,
        settings: &settings,
        moment: simulator.moment(),
        staleness,
    };

    if settings.throttling {
        let headers = simulator
            .limits
            .lock()
            .charge_gateway(&call, &simulator.clock)?;
        in_flight.headers = settings.either(Switch::RateLimitHeadersOmitted, headers, Vec::new());
    }
    {
        let world = simulator.world.lock();
        call.moment = simulator.moment();
        access::authorize(&world, &call)?;
        locks::enforce(&world, &call)?;
    }
    if settings.throttling {
        simulator
            .limits
            .lock()
            .charge_provider(&call, &simulator.clock)?;
    }
    if let Some((key, conflict)) = exclusive_write(&call)
        && !in_flight.write_alone_to(simulator, key)
    {
        return Err(conflict);
    }
    in_flight.travel(simulator, latency(&route)).await;
    let mut world = simulator.world.lock();
    call.moment = simulator.moment();
    execute(&mut world, &call)
}

/// The key of the object that takes one write at a time, and the answer to a second.
fn exclusive_write<'a>(call: &Call<'a>) -> Option<(&'a str, ArmError)> {
    let route = call.route;
    match route.kind {
        _ if !route.verb.is_change() => None,
        Kind::Credential => Some((
            &route.scope.key,
            credentials::concurrent_write(&route.scope),
        )),
        Kind::Vault => Some((&route.target.key, vaults::concurrent_write(call))),
        Kind::VaultPolicy => Some((&route.scope.key, vaults::concurrent_write(call))),
        _ => None,
    }
}

/// The three PUTs follow recorded traffic; the rest are estimates.
fn latency(route: &Route) -> Range<Seconds> {
    match (route.kind, route.verb) {
        (_, Verb::Get | Verb::List) => 0.1..0.3,
        (Kind::Identity, _) => 2.0..4.0,
        (Kind::Assignment, Verb::Put) => 3.0..5.0,
        _ => 0.5..1.5,
    }
}

fn execute(world: &mut World, call: &Call) -> Outcome {
    resources::require_group(world, call)?;
    subscriptions::require_registration(world, call)?;
    match (call.route.kind, call.route.verb) {
        (
            Kind::Subscription | Kind::Provider | Kind::ManagementGroup | Kind::Operation,
            Verb::Get | Verb::List,
        ) => subscriptions::read(world, call),
        (Kind::Inventory, Verb::List) => resources::inventory(world, call),
        (
            Kind::Subscription
            | Kind::Provider
            | Kind::ManagementGroup
            | Kind::Operation
            | Kind::Inventory,
            _,
        ) => Err(call.unsupported()),
        (Kind::Group, _) => resources::handle_group(world, call),
        (Kind::Resource | Kind::Vault, _) => resources::handle(world, call),
        (Kind::VaultPolicy, _) => vaults::update_policies(world, call),
        (Kind::Cosmos(kind), _) => cosmos::handle(world, call, kind),
        (Kind::Identity, _) => identities::handle(world, call),
        (Kind::Credential, _) => credentials::handle(world, call),
        (Kind::Assignment, _) => assignments::handle(world, call),
        (Kind::Definition, _) => definitions::handle(world, call),
        (Kind::Lock, _) => locks::handle(world, call),
        (Kind::RecordSet(zone), _) => record_sets::handle(world, call, zone),
    }
}
