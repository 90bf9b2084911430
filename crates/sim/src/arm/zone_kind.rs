//! How public and private DNS zones differ.

use serde_json::{Map, Value};

use crate::world::{RecordSet, new_guid};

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
    pub fn resource_type(self) -> &'static str {
        match self {
            Self::Public => "Microsoft.Network/dnszones",
            Self::Private => "Microsoft.Network/privateDnsZones",
        }
    }

    pub fn ttl_key(self) -> &'static str {
        match self {
            Self::Public => "TTL",
            Self::Private => "ttl",
        }
    }

    /// The property that holds the records of a type, if this kind of zone has that type.
    pub fn records_key(self, record_type: &str) -> Option<String> {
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

    pub fn record_set(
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
