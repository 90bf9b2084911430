//! Azure Resource Manager: the gateway that every call passes, and the providers behind it.

mod access;
mod assignments;
mod call;
mod credentials;
mod definitions;
mod dns_zones;
pub mod error;
mod identities;
mod latency;
pub mod limits;
mod locks;
mod record_sets;
mod resources;
mod route;
mod subscriptions;
mod validation;
mod zone_kind;

use std::time::Duration;

use http::Method;

use self::{
    call::Call,
    error::Outcome,
    route::{Kind, Route, Verb},
};
use crate::{
    clock::{Seconds, unix_now},
    entra::signer::Claims,
    faults::{Fault, Service},
    journal::ArmEntry,
    settings::Switch,
    simulator::Simulator,
    wire::{Reply, Request},
    world::{World, new_guid},
};

pub async fn handle(simulator: &Simulator, request: &Request, segments: &[&str]) -> Reply {
    let started_at = unix_now();
    let caller = access::bearer(simulator, request);
    let client_id = caller.as_ref().map_or("", |caller| &caller.appid);
    let fault = Fault::select(&simulator.faults, Service::Arm, request, client_id);
    let mut in_flight = InFlight::default();
    let call = process(
        simulator,
        request,
        segments,
        caller.as_ref(),
        fault.staleness(),
        &mut in_flight,
    );
    let mut stored = None;
    let watched = async {
        let real = call.await.unwrap_or_else(Reply::from);
        if matches!(request.method, Method::PUT | Method::PATCH) && real.status < 300 {
            stored = serde_json::from_str(&real.body).ok();
        }
        real
    };
    let (reply, real_status) = fault.apply(watched).await;
    simulator.arm_log.record(ArmEntry {
        method: request.method.to_string(),
        path: request.uri.path().into(),
        query: request.raw_query().into(),
        status: reply.status,
        client_id: client_id.into(),
        error_code: reply.error_code.clone(),
        real_status,
        stored,
        fault: fault.rule_id(),
        started_at,
        ended_at: unix_now() + in_flight.way_back.as_secs_f64(),
    });
    latency::wait(in_flight.way_back).await;
    if let Some(identity) = &in_flight.writing_under {
        simulator.limits.lock().end_credential_write(identity);
    }
    fault.stall(real_status).await;
    let reply = in_flight
        .budget_headers
        .into_iter()
        .fold(reply, |reply, (name, left)| reply.header(name, left));
    reply
        .header("x-ms-request-id", new_guid())
        .header("x-ms-correlation-request-id", new_guid())
}

/// What a call picks up on its way in that matters on its way out, whatever the outcome.
#[derive(Default)]
struct InFlight {
    budget_headers: Vec<(String, u64)>,
    /// The identity whose credentials nobody else may write meanwhile.
    writing_under: Option<String>,
    way_back: Duration,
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
        in_flight.budget_headers =
            settings.either(Switch::RateLimitHeadersOmitted, headers, Vec::new());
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
    if route.kind == Kind::Credential && route.verb.is_change() {
        simulator
            .limits
            .lock()
            .begin_credential_write(&route.scope)?;
        in_flight.writing_under = Some(route.scope.key.clone());
    }

    // The call takes effect halfway, so a caller that gives up cannot tell whether it did.
    in_flight.way_back = latency::of(&call, &simulator.clock) / 2;
    latency::wait(in_flight.way_back).await;
    let mut world = simulator.world.lock();
    call.moment = simulator.moment();
    execute(&mut world, &call)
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
        (Kind::Resource, _) => resources::handle(world, call),
        (Kind::Identity, _) => identities::handle(world, call),
        (Kind::Credential, _) => credentials::handle(world, call),
        (Kind::Assignment, _) => assignments::handle(world, call),
        (Kind::Definition, _) => definitions::handle(world, call),
        (Kind::Lock, _) => locks::handle(world, call),
        (Kind::RecordSet(zone), _) => record_sets::handle(world, call, zone),
    }
}
