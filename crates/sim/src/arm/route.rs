//! What a request's method and path ask for.

use http::Method;

use super::{error::ArmError, zone_kind::Zone};
use crate::{wire::Request, world::Scope};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Subscription,
    ManagementGroup,
    Provider,
    /// The result of a group's deletion.
    Operation,
    Group,
    /// The list of resources of every type.
    Inventory,
    Identity,
    Credential,
    Assignment,
    Definition,
    Lock,
    RecordSet(Zone),
    Cosmos(CosmosKind),
    Vault,
    /// The action that adds, replaces or removes a vault's access policies.
    VaultPolicy,
    Resource,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CosmosKind {
    Assignment,
    Role,
    /// Where `Azure-AsyncOperation` points, outside the account.
    OperationStatus,
    /// Where `Location` points, below the object.
    OperationResult,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Get,
    List,
    Put,
    Patch,
    Delete,
}

impl Verb {
    pub fn is_change(self) -> bool {
        !matches!(self, Self::Get | Self::List)
    }

    /// The last segment of the action that this needs.
    pub fn action(self) -> &'static str {
        match self {
            Self::Get | Self::List => "read",
            Self::Put | Self::Patch => "write",
            Self::Delete => "delete",
        }
    }
}

pub struct Route {
    pub kind: Kind,
    pub verb: Verb,
    /// What holds the object or list.
    pub scope: Scope,
    /// The object, or for a list its holder: where the caller needs the right.
    pub target: Scope,
    /// Such as `Microsoft.Network/dnsZones/A`.
    pub resource_type: String,
    /// Empty for a list.
    pub name: String,
    pub api_version: String,
}

const IDENTITIES: &str = "microsoft.managedidentity/userassignedidentities";
const CREDENTIALS: &str =
    "microsoft.managedidentity/userassignedidentities/federatedidentitycredentials";

impl Route {
    pub fn parse(request: &Request, segments: &[&str]) -> Result<Self, ArmError> {
        let api_version = request.query("api-version").ok_or_else(|| {
            let message =
                "The api-version query parameter (?api-version=) is required for all requests.";
            ArmError::invalid("MissingApiVersionParameter", message)
        })?;
        let (scope, resource_type, name) =
            split(segments).ok_or_else(|| malformed(segments, &api_version))?;
        let kind =
            classify(&scope, &resource_type).ok_or_else(|| malformed(segments, &api_version))?;
        check_version(kind, &resource_type, &api_version)?;
        let verb = match (&request.method, name) {
            (&Method::GET, None) => Verb::List,
            (&Method::GET, Some(_)) => Verb::Get,
            (&Method::PUT, Some(_)) => Verb::Put,
            (&Method::PATCH, Some(_)) => Verb::Patch,
            (&Method::DELETE, Some(_)) => Verb::Delete,
            (method, _) => return Err(unsupported(method)),
        };
        let target = name
            .and_then(|_| Scope::from_segments(segments))
            .unwrap_or_else(|| {
                let id =
                    name.map_or_else(|| scope.id.clone(), |_| format!("/{}", segments.join("/")));
                Scope {
                    key: id.to_lowercase(),
                    id,
                    ..scope.clone()
                }
            });
        Ok(Self {
            kind,
            verb,
            scope,
            target,
            resource_type,
            name: name.unwrap_or_default().into(),
            api_version,
        })
    }

    pub fn action(&self) -> String {
        format!("{}/{}", self.resource_type, self.verb.action())
    }

    /// The last segment of the resource type.
    pub fn collection(&self) -> &str {
        self.resource_type.rsplit('/').next().unwrap_or_default()
    }
}

pub fn unsupported(method: &Method) -> ArmError {
    ArmError::new(
        405,
        "MethodNotAllowed",
        format!("The requested resource does not support http method '{method}'."),
    )
}

/// Splits a path into holder, resource type and name. Segments come in pairs, so an odd one out is
/// a collection.
fn split<'a>(segments: &[&'a str]) -> Option<(Scope, String, Option<&'a str>)> {
    if segments.iter().any(|segment| segment.contains('/')) {
        return None;
    }
    let (name, path) = match segments.split_last()? {
        (name, path) if segments.len().is_multiple_of(2) => (Some(*name), path),
        _ => (None, segments),
    };
    match path {
        [holder @ .., providers, namespace, collection]
            if providers.eq_ignore_ascii_case("providers") =>
        {
            Some((
                Scope::from_segments(holder)?,
                format!("{namespace}/{collection}"),
                name,
            ))
        }
        [holder @ .., collection] => {
            let scope = Scope::from_segments(holder)?;
            let parent_type = match (&scope.subscription, scope.resource.is_empty()) {
                (None, _) => "Microsoft.Resources".into(),
                (Some(_), true) => "Microsoft.Resources/subscriptions".into(),
                (Some(_), false) => scope.resource_type(),
            };
            Some((scope, format!("{parent_type}/{collection}"), name))
        }
        [] => None,
    }
}

fn classify(scope: &Scope, resource_type: &str) -> Option<Kind> {
    let at_top = scope.group.is_none() && scope.resource.is_empty();
    let kind = match resource_type.to_lowercase().as_str() {
        "microsoft.resources/subscriptions" if scope.id.is_empty() => Kind::Subscription,
        "microsoft.management/managementgroups" if scope.id.is_empty() => Kind::ManagementGroup,
        "microsoft.authorization/roleassignments" => Kind::Assignment,
        "microsoft.authorization/roledefinitions" => Kind::Definition,
        _ if scope.subscription.is_none() => return None,
        "microsoft.resources/subscriptions/providers" if at_top => Kind::Provider,
        "microsoft.resources/subscriptions/operationresults" if at_top => Kind::Operation,
        "microsoft.resources/subscriptions/resourcegroups" if at_top => Kind::Group,
        "microsoft.resources/subscriptions/resources" => Kind::Inventory,
        "microsoft.authorization/locks" => Kind::Lock,
        IDENTITIES if scope.resource.is_empty() => Kind::Identity,
        CREDENTIALS => Kind::Credential,
        "microsoft.keyvault/vaults" => Kind::Vault,
        "microsoft.keyvault/vaults/accesspolicies" => Kind::VaultPolicy,
        other if let Some(kind) = classify_cosmos(other) => Kind::Cosmos(kind),
        other
            if other.starts_with("microsoft.resources/")
                || other.starts_with("microsoft.managedidentity/") =>
        {
            return None;
        }
        _ => match Zone::of_type(&scope.resource_type()) {
            Some(zone) => Kind::RecordSet(zone),
            None => Kind::Resource,
        },
    };
    Some(kind)
}

fn classify_cosmos(resource_type: &str) -> Option<CosmosKind> {
    match resource_type.strip_prefix("microsoft.documentdb/")? {
        "databaseaccounts/sqlroleassignments" => Some(CosmosKind::Assignment),
        "databaseaccounts/sqlroledefinitions" => Some(CosmosKind::Role),
        "databaseaccounts/sqlroleassignments/operationresults"
        | "databaseaccounts/sqlroledefinitions/operationresults" => {
            Some(CosmosKind::OperationResult)
        }
        "locations/operationsstatus" => Some(CosmosKind::OperationStatus),
        _ => None,
    }
}

/// ARM blames the API version for a path with missing segments.
fn malformed(segments: &[&str], api_version: &str) -> ArmError {
    match segments.first() {
        Some(first) if first.eq_ignore_ascii_case("subscriptions") => invalid_version(api_version),
        _ => {
            let message = "The request did not have a subscription or a valid tenant level resource provider.";
            ArmError::new(404, "MissingSubscription", message)
        }
    }
}

fn invalid_version(api_version: &str) -> ArmError {
    ArmError::invalid(
        "InvalidApiVersionParameter",
        format!("The api-version '{api_version}' is invalid."),
    )
}

fn check_version(kind: Kind, resource_type: &str, api_version: &str) -> Result<(), ArmError> {
    const IDENTITY: [&str; 6] = [
        "2018-11-30",
        "2022-01-31-preview",
        "2023-01-31",
        "2024-11-30",
        "2025-01-31-preview",
        "2025-05-31-preview",
    ];
    if api_version
        .trim_end_matches("-preview")
        .parse::<jiff::civil::Date>()
        .is_err()
    {
        return Err(invalid_version(api_version));
    }
    let supported: &[&str] = match kind {
        Kind::Identity => &IDENTITY,
        Kind::Credential => &IDENTITY[1..],
        Kind::Assignment => &["2020-04-01-preview", "2020-10-01-preview", "2022-04-01"],
        Kind::Definition => &["2018-01-01-preview", "2022-04-01", "2022-05-01-preview"],
        // Every earlier version retires on 27 February 2027, so no client should need one.
        Kind::VaultPolicy => &["2026-02-01", "2026-05-15"],
        _ => return Ok(()),
    };
    if supported.contains(&api_version) {
        return Ok(());
    }
    let message = format!(
        "No registered resource provider found for API version '{api_version}' and type '{resource_type}'. The supported api-versions are '{}'.",
        supported.join(", "),
    );
    Err(ArmError::invalid("NoRegisteredProviderFound", message))
}
