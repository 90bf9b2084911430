//! The record sets of public and private DNS zones.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde_json::{Map, Value};

use super::{
    call::{Call, deleted, put_status, stored},
    error::{ArmError, Outcome},
    resources::{self, Envelope},
    route::Verb,
    zone_kind::Zone,
};
use crate::{
    settings::Switch,
    wire::Reply,
    world::{RecordSet, Render, World},
};

pub fn handle(world: &mut World, call: &Call, zone: Zone) -> Outcome {
    let route = call.route;
    let zone_id = &world
        .resources
        .get(&route.scope.key)
        .ok_or_else(|| resources::parent_not_found(call))?
        .id;
    let record_type = route.collection().to_uppercase();
    if route.verb == Verb::List && matches!(record_type.as_str(), "ALL" | "RECORDSETS") {
        return call.page(world.record_sets.below(call.key(), call.view()), stored);
    }
    let records_key = zone.records_key(&record_type).ok_or_else(|| {
        ArmError::invalid(
            "BadRequest",
            format!("The record type '{record_type}' is not supported."),
        )
    })?;
    let existing = world
        .record_sets
        .seen(call.key(), call.view())
        .map(|set| &**set);
    match (route.verb, existing) {
        (Verb::List, _) => {
            let parent = format!("{}/{}", call.key(), record_type.to_lowercase());
            call.page(world.record_sets.below(&parent, call.view()), stored)
        }
        (Verb::Get, Some(set)) => Ok(Reply::json(200, &set.render()).header("etag", &set.etag)),
        (Verb::Put, _) | (Verb::Patch, Some(_)) => {
            check_preconditions(call, existing)?;
            let status = put_status(existing.is_some());
            let properties = revise(call, existing, [zone.ttl_key(), &records_key, "metadata"])?;
            check_records(zone, &properties, &records_key)?;
            let set = zone.record_set(zone_id, &record_type, &route.name, properties);
            let set = world.record_sets.put(call.key(), set, call.moment);
            Ok(Reply::json_text(status, &set.json).header("etag", &set.etag))
        }
        (Verb::Delete, _) => {
            check_preconditions(call, existing)?;
            if route.name == "@" && matches!(record_type.as_str(), "SOA" | "NS") {
                return Err(ArmError::invalid(
                    "BadRequest",
                    "The SOA and NS record sets at the apex cannot be deleted.",
                ));
            }
            Ok(deleted(
                world.record_sets.remove(call.key(), call.moment).is_some(),
            ))
        }
        (Verb::Get | Verb::Patch, None) => {
            let code =
                call.settings
                    .either(Switch::OtherErrorCodes, "NotFound", "ResourceNotFound");
            Err(ArmError::new(
                404,
                code,
                format!("The resource record '{}' does not exist.", route.name),
            ))
        }
    }
}

fn check_preconditions(call: &Call, existing: Option<&RecordSet>) -> Result<(), ArmError> {
    let header = |name| call.request.header(name).filter(|value| !value.is_empty());
    let matches =
        |etag: &str| existing.is_some_and(|set| etag == "*" || etag.trim_matches('"') == set.etag);
    if header("if-match").is_none_or(matches) && !header("if-none-match").is_some_and(matches) {
        return Ok(());
    }
    Err(ArmError::new(
        412,
        "PreconditionFailed",
        format!(
            "The record set '{}' has been modified (etag mismatch).",
            call.route.name
        ),
    ))
}

/// The properties after a PUT or PATCH. `keys` are read in any case and stored in their own.
fn revise(
    call: &Call,
    existing: Option<&RecordSet>,
    keys: [&str; 3],
) -> Result<Map<String, Value>, ArmError> {
    let kept = existing.filter(|_| call.route.verb == Verb::Patch);
    let mut properties = kept.map(|set| set.properties.clone()).unwrap_or_default();
    for (given, value) in Envelope::of(call)?.properties.unwrap_or_default() {
        if let Some(key) = keys.iter().find(|key| key.eq_ignore_ascii_case(&given)) {
            properties.insert((*key).into(), value);
        }
    }
    Ok(properties)
}

fn check_records(
    zone: Zone,
    properties: &Map<String, Value>,
    records_key: &str,
) -> Result<(), ArmError> {
    if !properties.get(zone.ttl_key()).is_some_and(Value::is_u64) {
        return Err(ArmError::invalid(
            "BadRequest",
            "The record set needs a TTL in seconds.",
        ));
    }
    for record in properties
        .get(records_key)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
    {
        if record["ipv4Address"]
            .as_str()
            .is_some_and(|address| address.parse::<Ipv4Addr>().is_err())
            || record["ipv6Address"]
                .as_str()
                .is_some_and(|address| address.parse::<Ipv6Addr>().is_err())
        {
            return Err(ArmError::invalid(
                "BadRequest",
                format!("The record {record} does not hold a valid address."),
            ));
        }
    }
    Ok(())
}
