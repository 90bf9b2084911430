//! Rules on names, tags and locations that several providers share.

use std::{collections::HashSet, ops::RangeInclusive};

use super::{call::Call, error::ArmError};
use crate::world::Tags;

const REGIONS: &str = "australiaeast australiasoutheast brazilsouth canadacentral canadaeast centralindia centralus \
    eastasia eastus eastus2 francecentral germanywestcentral israelcentral italynorth japaneast japanwest \
    koreacentral malaysiasouth mexicocentral newzealandnorth northcentralus northeurope norwayeast polandcentral \
    qatarcentral southafricanorth southcentralus southeastasia southindia spaincentral swedencentral \
    switzerlandnorth uaenorth uksouth ukwest westcentralus westeurope westus westus2 westus3 \
    usgovarizona usgovtexas usgovvirginia chinaeast chinaeast2 chinaeast3 chinanorth chinanorth2 chinanorth3";

/// The rule for names of identities and their credentials.
pub fn is_identity_name(name: &str, length: RangeInclusive<usize>) -> bool {
    length.contains(&name.len())
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

pub fn check_tags(call: &Call, tags: &Tags) -> Result<(), ArmError> {
    if tags.len() > 50 {
        return Err(call.invalid(
            "TooManyTags",
            format!(
                "Too many tags were specified: {}. The limit is 50.",
                tags.len()
            ),
        ));
    }
    let mut seen = HashSet::new();
    for (name, value) in tags {
        let (code, problem) = if name.is_empty()
            || name.contains(|c: char| c.is_control() || r"<>%&\?/".contains(c))
        {
            (
                "InvalidTagNameCharacters",
                r"has reserved characters '<,>,%,&,\,?,/' or control characters in its name",
            )
        } else if name.chars().count() > 512 {
            (
                "InvalidTagNameLength",
                "has a name of more than 512 characters",
            )
        } else if value.chars().count() > 256 {
            (
                "InvalidTagValueLength",
                "has a value of more than 256 characters",
            )
        } else if !seen.insert(name.to_lowercase()) {
            (
                "DuplicateTagName",
                "is given twice; tag names are case-insensitive",
            )
        } else {
            continue;
        };
        return Err(call.invalid(code, format!("The tag '{name}' {problem}.")));
    }
    Ok(())
}

/// The normal form of the location in a PUT, which must be a region (or `global` for a resource
/// that has none) and cannot change.
pub fn location(
    call: &Call,
    given: Option<&str>,
    existing: Option<&str>,
    global: bool,
) -> Result<String, ArmError> {
    let route = call.route;
    let given = given
        .filter(|location| !location.is_empty())
        .ok_or_else(|| {
            ArmError::invalid(
                "LocationRequired",
                "The location property is required for this definition.",
            )
        })?;
    let location = given.to_lowercase().replace(' ', "");
    let available = if global { "global" } else { REGIONS };
    if !available.split(' ').any(|region| region == location) {
        let message = format!(
            "The provided location '{given}' is not available for resource type '{}'. List of available regions for the resource type is '{}'.",
            route.resource_type,
            available.replace(' ', ","),
        );
        return Err(ArmError::invalid(
            "LocationNotAvailableForResourceType",
            message,
        ));
    }
    match (
        existing.filter(|existing| *existing != location),
        &route.scope.group,
    ) {
        (None, _) => Ok(location),
        (Some(existing), Some(group)) => {
            let message = format!(
                "The resource '{}' already exists in location '{existing}' in resource group '{group}'. A resource with the same name cannot be created in location '{location}'.",
                route.name,
            );
            Err(ArmError::new(
                call.status(409, 400),
                "InvalidResourceLocation",
                message,
            ))
        }
        (Some(existing), None) => {
            let message = format!(
                "Invalid resource group location '{location}'. The Resource group already exists in location '{existing}'."
            );
            Err(ArmError::new(409, "InvalidResourceGroupLocation", message))
        }
    }
}
