//! Well-known built-in roles, for where Azure cannot be asked. Their GUIDs never change.

use azbind_core::arm::{RoleId, RoleRef};

pub(crate) const IDENTITY_CONTRIBUTOR: &str = "Managed Identity Contributor";
pub(crate) const CREDENTIAL_CONTRIBUTOR: &str =
    "Managed Identity Federated Identity Credential Contributor";
pub(crate) const ACCESS_ADMINISTRATOR: &str = "Role Based Access Control Administrator";

#[rustfmt::skip]
const BUILT_IN: &[(&str, &str)] = &[
    ("7f951dda-4ed3-4680-a7ca-43fe172d538d", "AcrPull"),
    ("4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0", "Azure Service Bus Data Receiver"),
    ("69a216fc-b8fb-44d8-bc22-1f3c2cd27a39", "Azure Service Bus Data Sender"),
    ("b24988ac-6180-42a0-ab88-20f7382dd24c", "Contributor"),
    ("befefa01-2a29-4197-83a8-272ff33ce314", "DNS Zone Contributor"),
    ("4633458b-17de-408a-b874-0445c86b69e6", "Key Vault Secrets User"),
    ("e40ec5ca-96e0-45a2-b4ff-59039f2c2b59", IDENTITY_CONTRIBUTOR),
    ("7e559ce2-48d7-4b27-9128-fa1b247f1308", CREDENTIAL_CONTRIBUTOR),
    ("f1a07417-d97a-45cb-824c-7a7467783830", "Managed Identity Operator"),
    ("4d97b98b-1d4f-4787-a291-c67834d212e7", "Network Contributor"),
    ("8e3af657-a8ff-443c-a75c-2fe8c4bcb635", "Owner"),
    ("b12aa53e-6015-4669-85d0-8515ebb3ae7f", "Private DNS Zone Contributor"),
    ("acdd72a7-3385-48ef-bd42-f606fba81ae7", "Reader"),
    ("f58310d9-a9f6-439a-9e8d-f62e7b41a168", ACCESS_ADMINISTRATOR),
    ("ba92f5b4-2d11-453d-a403-e96b0029c9fe", "Storage Blob Data Contributor"),
    ("2a2b9908-6ea1-4ae2-8e65-a410df84e7d1", "Storage Blob Data Reader"),
    ("18d7d88d-d35e-4fb5-a5c3-7773c20a72d9", "User Access Administrator"),
    ("9980e02c-c2be-4d73-94e8-173b1dc7cf3c", "Virtual Machine Contributor"),
];

/// More roles that workloads often hold. Only their spelling is needed.
const OTHER_NAMES: &[&str] = &[
    "AcrDelete",
    "AcrPush",
    "App Configuration Data Owner",
    "App Configuration Data Reader",
    "Azure Event Hubs Data Owner",
    "Azure Event Hubs Data Receiver",
    "Azure Event Hubs Data Sender",
    "Azure Service Bus Data Owner",
    "Cognitive Services OpenAI Contributor",
    "Cognitive Services OpenAI User",
    "Cognitive Services User",
    "Cost Management Reader",
    "EventGrid Data Sender",
    "Key Vault Administrator",
    "Key Vault Certificate User",
    "Key Vault Certificates Officer",
    "Key Vault Contributor",
    "Key Vault Crypto Officer",
    "Key Vault Crypto User",
    "Key Vault Reader",
    "Key Vault Secrets Officer",
    "Log Analytics Reader",
    "Monitoring Data Reader",
    "Monitoring Metrics Publisher",
    "Monitoring Reader",
    "Search Index Data Contributor",
    "Search Index Data Reader",
    "Storage Account Contributor",
    "Storage Blob Data Owner",
    "Storage Blob Delegator",
    "Storage Queue Data Contributor",
    "Storage Queue Data Message Processor",
    "Storage Queue Data Message Sender",
    "Storage Queue Data Reader",
    "Storage Table Data Contributor",
    "Storage Table Data Reader",
];

/// The well-known role that `name` is a slip of the keyboard away from. Azure has hundreds more,
/// and custom ones, so a name that is merely unknown is no typo.
pub(crate) fn correct_spelling(name: &str) -> Option<&'static str> {
    let known = || (BUILT_IN.iter().map(|(_, name)| name).chain(OTHER_NAMES)).copied();
    // A number marks a custom copy, as in "Reader v2".
    if name.contains(char::is_numeric) || known().any(|known| known.eq_ignore_ascii_case(name)) {
        return None;
    }
    let letters = |text: &str| {
        text.replace(|c: char| !c.is_alphabetic(), "")
            .to_lowercase()
    };
    let typed = letters(name);
    let distances = known().map(|known| (strsim::osa_distance(&typed, &letters(known)), known));
    let (distance, nearest) = distances.min()?;
    (distance <= if nearest.len() < 12 { 1 } else { 2 }).then_some(nearest)
}

pub(crate) fn id_of(role: &RoleRef) -> Option<RoleId> {
    match role {
        RoleRef::Id(id) => Some(*id),
        RoleRef::Name(name) => {
            let (guid, _) = BUILT_IN
                .iter()
                .find(|(_, known)| known.eq_ignore_ascii_case(name))?;
            guid.parse().ok()
        }
    }
}

pub(crate) fn name_of(role: RoleId) -> Option<&'static str> {
    let (_, name) = BUILT_IN.iter().find(|(guid, _)| guid.parse() == Ok(role))?;
    Some(name)
}

/// Whether the holder of this built-in role can give itself any other.
pub(crate) fn assigns_roles(role: RoleId) -> bool {
    matches!(
        name_of(role),
        Some("Owner" | "User Access Administrator" | ACCESS_ADMINISTRATOR)
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_near_miss_is_taken_for_a_typo() {
        for (name, expected) in [
            ("DNS Zone Contributer", Some("DNS Zone Contributor")),
            ("DNSZoneContributor", Some("DNS Zone Contributor")),
            ("DNS\u{a0}Zone Contributor", Some("DNS Zone Contributor")),
            ("Key Vault Secret User", Some("Key Vault Secrets User")),
            ("Raeder", Some("Reader")),
            ("dns zone contributor", None),
            ("AcrPush", None),
            ("DNS Zone Contributor v2", None),
            ("DNS Resolver Contributor", None),
            ("Orders Writer", None),
        ] {
            assert_eq!(super::correct_spelling(name), expected, "{name}");
        }
    }
}
