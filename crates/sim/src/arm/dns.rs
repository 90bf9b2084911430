//! Public and private DNS zones, and their record sets.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde_json::{Map, Value, json};

use super::{
    Call, Outcome, Refusal, Verb,
    call::{deleted, put_status, stored},
    resources::{self, Envelope},
};
use crate::{
    settings::Switch,
    wire::Reply,
    world::{RecordSet, Render, Resource, World, new_guid},
};

const NAME_SERVER: &str = "ns1.azure-dns.invalid.";

#[derive(Clone, Copy, PartialEq)]
pub enum Zone {
    Public,
    Private,
}

impl Zone {
    pub fn of_type(resource_type: &str) -> Option<Self> {
        [Self::Public, Self::Private]
            .into_iter()
            .find(|zone| zone.resource_type().eq_ignore_ascii_case(resource_type))
    }

    /// As replies spell it.
    fn resource_type(self) -> &'static str {
        match self {
            Self::Public => "Microsoft.Network/dnszones",
            Self::Private => "Microsoft.Network/privateDnsZones",
        }
    }

    fn ttl_key(self) -> &'static str {
        match self {
            Self::Public => "TTL",
            Self::Private => "ttl",
        }
    }

    /// The property that holds the records of a type, if this kind of zone has that type.
    fn records_key(self, record_type: &str) -> Option<String> {
        let suffix = match (record_type, self) {
            ("CAA", Self::Public) => return Some("caaRecords".into()),
            ("CNAME" | "SOA", _) => "Record",
            ("A" | "AAAA" | "MX" | "PTR" | "SRV" | "TXT", _) | ("NS", Self::Public) => "Records",
            _ => return None,
        };
        Some(match self {
            Self::Public => format!("{record_type}{suffix}"),
            Self::Private => format!("{}{suffix}", record_type.to_lowercase()),
        })
    }

    fn record_set(
        self,
        zone_id: &str,
        record_type: &str,
        name: &str,
        mut properties: Map<String, Value>,
    ) -> RecordSet {
        let domain = zone_id.rsplit('/').next().unwrap_or_default();
        let fqdn = if name == "@" {
            format!("{domain}.")
        } else {
            format!("{name}.{domain}.")
        };
        properties.insert("fqdn".into(), fqdn.into());
        match self {
            Self::Public => properties.insert("provisioningState".into(), "Succeeded".into()),
            Self::Private => properties.insert("isAutoRegistered".into(), false.into()),
        };
        RecordSet {
            id: format!("{zone_id}/{record_type}/{name}"),
            resource_type: format!("{}/{record_type}", self.resource_type()),
            etag: new_guid(),
            properties,
        }
    }
}

/// Gives a zone that is being written its own spelling and properties, and a new one its apex.
pub fn complete_zone(
    world: &mut World,
    call: &Call,
    zone: Zone,
    resource: &mut Resource,
) -> Result<(), Refusal> {
    let name = call.route.name.to_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    if !name.contains('.') || !name.split('.').all(is_label) {
        return Err(Refusal::invalid(
            "BadRequest",
            format!("The zone name '{name}' is invalid: it needs two or more labels."),
        ));
    }
    resource.resource_type = zone.resource_type().into();
    let group = call
        .route
        .scope
        .key
        .replace("/resourcegroups/", "/resourceGroups/");
    resource.id = format!("{group}/providers/{}/{name}", zone.resource_type());
    if zone == Zone::Public {
        resource
            .properties
            .insert("zoneType".into(), "Public".into());
        resource
            .properties
            .insert("nameServers".into(), json!([NAME_SERVER]));
    }
    if world.resources.get(call.key()).is_some() {
        return Ok(());
    }
    for (record_type, records) in [
        ("SOA", json!({"host": NAME_SERVER, "serialNumber": 1})),
        ("NS", json!([{"nsdname": NAME_SERVER}])),
    ] {
        if let Some(key) = zone.records_key(record_type) {
            let properties = Map::from_iter([(zone.ttl_key().into(), 3600.into()), (key, records)]);
            let set = zone.record_set(&resource.id, record_type, "@", properties);
            world
                .record_sets
                .put(&set.id.to_lowercase(), set, call.moment);
        }
    }
    Ok(())
}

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
        Refusal::invalid(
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
                return Err(Refusal::invalid(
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
            Err(Refusal::new(
                404,
                code,
                format!("The resource record '{}' does not exist.", route.name),
            ))
        }
    }
}

fn check_preconditions(call: &Call, existing: Option<&RecordSet>) -> Result<(), Refusal> {
    let header = |name| call.request.header(name).filter(|value| !value.is_empty());
    let matches =
        |etag: &str| existing.is_some_and(|set| etag == "*" || etag.trim_matches('"') == set.etag);
    if header("if-match").is_none_or(matches) && !header("if-none-match").is_some_and(matches) {
        return Ok(());
    }
    Err(Refusal::new(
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
) -> Result<Map<String, Value>, Refusal> {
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
) -> Result<(), Refusal> {
    if !properties.get(zone.ttl_key()).is_some_and(Value::is_u64) {
        return Err(Refusal::invalid(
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
            return Err(Refusal::invalid(
                "BadRequest",
                format!("The record {record} does not hold a valid address."),
            ));
        }
    }
    Ok(())
}
