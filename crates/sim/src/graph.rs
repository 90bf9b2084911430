//! Microsoft Graph: groups, service principals and app role assignments.

mod access;
mod app_roles;
mod call;
pub mod error;
mod groups;
pub mod limits;
mod owners;
mod principals;

use http::Method;

use self::{
    app_roles::Side,
    call::Call,
    error::{GraphError, Outcome},
    owners::Owned,
};
use crate::{
    clock::Seconds,
    entra::signer::Claims,
    exchange::{Exchange, InFlight},
    faults::Service,
    settings::{Replica, Switch},
    simulator::Simulator,
    wire::{Reply, Request},
    world::{View, World, new_guid},
};

const COLLECTIONS: [&str; 7] = [
    "groups",
    "members",
    "owners",
    "serviceprincipals",
    "memberof",
    "approleassignments",
    "approleassignedto",
];

pub fn is_collection(segments: &[String]) -> bool {
    (segments.last()).is_some_and(|last| COLLECTIONS.contains(&last.to_lowercase().as_str()))
}

pub async fn handle(
    simulator: &Simulator,
    request: &Request,
    version: &str,
    segments: &[&str],
) -> Reply {
    let caller = simulator.signer.bearer(request);
    let exchange = Exchange::begin(simulator, Service::Graph, request, caller.as_ref());
    let mut in_flight = InFlight::default();
    let path = normalise(segments);
    let path = Vec::from_iter(path.iter().map(String::as_str));
    let call = process(
        simulator,
        request,
        version,
        &path,
        caller.as_ref(),
        exchange.staleness(),
        &mut in_flight,
    );
    let answered = exchange.run(call).await;
    let mut reply = exchange.finish(answered, in_flight).await;
    if !reply.body.is_empty() {
        reply = reply.header("odata-version", "4.0");
    }
    reply.header("request-id", new_guid())
}

/// In lower case, and with the key of `servicePrincipals(appId='ID')` as a segment of its own.
fn normalise(segments: &[&str]) -> Vec<String> {
    let parts = segments
        .iter()
        .flat_map(|segment| segment.split(['(', ')']));
    parts
        .filter(|part| !part.is_empty())
        .map(str::to_lowercase)
        .collect()
}

async fn process(
    simulator: &Simulator,
    request: &Request,
    version: &str,
    path: &[&str],
    caller: Option<&Claims>,
    staleness: Option<Seconds>,
    in_flight: &mut InFlight,
) -> Outcome {
    let settings = simulator.settings();
    let caller = access::authenticate(&settings, request, caller)?;
    let is_write = request.method != Method::GET && path.last() != Some(&"checkmembergroups");
    let units = limits::units(&request.method, path);
    in_flight.headers.push(("x-ms-resource-unit".into(), units));
    if settings.throttling {
        (simulator.graph_limits.lock()).charge(caller, units, is_write, &simulator.clock)?;
    }
    if let [_, object, ..] = path
        && is_write
        && !settings.is_on(Switch::GraphWritesMayOverlap)
        && !in_flight.write_alone_to(simulator, object)
    {
        let message = "Another request is changing the object. Wait briefly, and try again.";
        return Err(GraphError::new(
            409,
            "Directory_ConcurrencyViolation",
            message,
        ));
    }
    in_flight
        .travel(simulator, if is_write { 0.5..1.5 } else { 0.1..0.3 })
        .await;

    // Successive reads can reach different replicas.
    let is_current = !is_write
        && settings.is_on(Switch::GraphReadsFlap)
        && simulator.graph_limits.lock().alternate(caller);
    let mut world = simulator.world.lock();
    let moment = simulator.moment();
    let view = match staleness {
        Some(age) => View::At(moment.now - age),
        None if is_current => View::Latest,
        None => View::Replica(Replica::Directory, moment),
    };
    let call = Call {
        request,
        version,
        caller,
        settings: &settings,
        moment,
        view,
    };
    execute(&mut world, &call, path)
}

fn execute(world: &mut World, call: &Call, path: &[&str]) -> Outcome {
    let directory = &mut world.directory;
    let method = call.request.method.as_str();
    match (method, path) {
        (_, ["groups", id, "owners", rest @ ..]) => {
            owners::handle(directory, call, Owned::Group, id, rest)
        }
        ("GET", ["groups"]) => groups::list(directory, call),
        ("GET", ["groups", id]) => groups::get(directory, call, id),
        ("PATCH", ["groups", id]) => groups::add_members(directory, call, id),
        ("DELETE", ["groups", id]) => groups::delete(directory, call, id),
        ("GET", ["groups", id, "members"]) => groups::list_members(directory, call, id),
        ("POST", ["groups", id, "members", "$ref"]) => groups::add_member(directory, call, id),
        ("DELETE", ["groups", id, "members", member, "$ref"]) => {
            groups::remove_member(directory, call, id, member)
        }
        ("DELETE", ["groups", id, "members", member]) => {
            groups::delete_member(world, call, id, member)
        }
        ("POST", ["directoryobjects", id, "checkmembergroups"]) => {
            groups::check_membership(directory, call, id)
        }

        (_, ["serviceprincipals", key, "owners", rest @ ..]) => {
            owners::handle(directory, call, Owned::Principal, key, rest)
        }
        (_, ["serviceprincipals", key, "approleassignments", rest @ ..]) => {
            app_roles::handle(directory, call, Side::Principal, key, rest)
        }
        (_, ["serviceprincipals", key, "approleassignedto", rest @ ..]) => {
            app_roles::handle(directory, call, Side::Api, key, rest)
        }
        ("GET", ["serviceprincipals"]) => principals::list(directory, call),
        ("GET", ["serviceprincipals", key]) => principals::get(directory, call, key),
        ("GET", ["serviceprincipals", key, "memberof"]) => {
            principals::list_groups(directory, call, key)
        }
        _ => Err(call.unsupported()),
    }
}
