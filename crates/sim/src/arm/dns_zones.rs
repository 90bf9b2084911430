//! What a DNS zone has beyond any other resource.

use serde_json::{Map, json};

use super::{call::Call, error::ArmError, zone_kind::Zone};
use crate::world::{Resource, World};

const NAME_SERVER: &str = "ns1.azure-dns.invalid.";

/// Gives a zone that is being written its own spelling and properties, and a new one its apex.
pub fn complete_zone(
    world: &mut World,
    call: &Call,
    zone: Zone,
    resource: &mut Resource,
) -> Result<(), ArmError> {
    let name = call.route.name.to_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    if !name.contains('.') || !name.split('.').all(is_label) {
        return Err(ArmError::invalid(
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
