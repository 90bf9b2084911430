//! Federated identity credentials.

use serde::Deserialize;

use super::{
    call::{Call, deleted, stored},
    error::{ArmError, Outcome},
    resources,
    route::Verb,
    validation,
};
use crate::{
    settings::{Replica, Switch},
    wire::Reply,
    world::{Credential, Identity, Scope, View, World},
};

const UNSUPPORTED_REGIONS: [&str; 2] = ["malaysiasouth", "newzealandnorth"];

#[derive(Deserialize)]
struct Body {
    #[serde(default)]
    properties: Properties,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Properties {
    issuer: String,
    subject: String,
    audiences: Vec<String>,
}

pub fn handle(world: &mut World, call: &Call) -> Outcome {
    let identity = parent(world, call)?;
    match call.route.verb {
        Verb::List => call.page(world.credentials.below(call.key(), call.view()), stored),
        Verb::Get => match world.credentials.seen(call.key(), call.view()) {
            Some(credential) => Ok(Reply::json_text(200, &credential.json)),
            None => {
                let code =
                    call.settings
                        .either(Switch::OtherErrorCodes, "NotFound", "ResourceNotFound");
                Err(ArmError::new(
                    404,
                    code,
                    format!(
                        "Federated identity credential '{}' was not found.",
                        call.route.name
                    ),
                ))
            }
        },
        Verb::Put => {
            let credential = parse(call, identity)?;
            check_siblings(world, call, &credential)?;
            let existed = world.credentials.get(call.key()).is_some();
            let row = world.credentials.put(call.key(), credential, call.moment);
            Ok(if existed {
                Reply::json_text(200, &row.json)
            } else {
                Reply::json_text(201, &row.json).header("location", call.request.uri.path())
            })
        }
        Verb::Delete => Ok(deleted(
            world.credentials.remove(call.key(), call.moment).is_some(),
        )),
        Verb::Patch => Err(call.unsupported()),
    }
}

fn parent<'a>(world: &'a World, call: &Call) -> Result<&'a Identity, ArmError> {
    let key = &call.route.scope.key;
    let identity = world
        .identities
        .get(key)
        .ok_or_else(|| resources::parent_not_found(call))?;
    match world.identities.seen(key, call.replica(Replica::Parent)) {
        Some(replicated) if replicated.principal_id == identity.principal_id => Ok(identity),
        _ if call.settings.is_on(Switch::ParentLagIsGraphNotFound) => Err(ArmError::new(
            404,
            "NotFound",
            "MS Graph resource not found during Federated Identity Credential operation.",
        )),
        _ => Err(resources::parent_not_found(call)),
    }
}

fn parse(call: &Call, identity: &Identity) -> Result<Credential, ArmError> {
    let name = &call.route.name;
    if UNSUPPORTED_REGIONS.contains(&identity.location.as_str()) {
        let message = "The request format was unexpected: Support for federated identity credentials not enabled.";
        return Err(ArmError::new(405, "MethodNotAllowed", message));
    }
    if !validation::is_identity_name(name, 3..=120) {
        return Err(call.invalid(
            "BadRequest",
            format!("Federated Identity Credential name '{name}' is invalid."),
        ));
    }
    let Properties {
        issuer,
        subject,
        audiences,
    } = call.body::<Body>()?.properties;
    if issuer.is_empty() || subject.is_empty() || audiences.iter().all(String::is_empty) {
        return Err(ArmError::invalid(
            "BadRequest",
            "Federated Identity Credential from HTTP body has empty properties.",
        ));
    }
    let Ok([audience]) = <[String; 1]>::try_from(audiences) else {
        return Err(call.invalid(
            "BadRequest",
            "Federated identity credentials must have exactly one audience.",
        ));
    };
    if [&issuer, &subject, &audience]
        .iter()
        .any(|value| value.chars().count() > 600)
    {
        return Err(call.invalid(
            "BadRequest",
            "Issuer, subject and audience must each be at most 600 characters long.",
        ));
    }
    Ok(Credential {
        id: format!("{}/federatedIdentityCredentials/{name}", identity.id),
        issuer,
        subject,
        audience,
    })
}

fn check_siblings(world: &World, call: &Call, credential: &Credential) -> Result<(), ArmError> {
    let siblings = || {
        world
            .credentials
            .below(&call.route.scope.key, View::Latest)
            .filter(|(key, _)| *key != call.key())
    };
    if siblings()
        .any(|(_, other)| other.issuer == credential.issuer && other.subject == credential.subject)
    {
        return Err(call.invalid(
            "BadRequest",
            "Issuer and subject combination already exists for this Managed Identity.",
        ));
    }
    let limit = call.settings.quotas.credentials_per_identity;
    if world.credentials.get(call.key()).is_none() && siblings().count() >= limit {
        let message = format!(
            "The limit of {limit} federated identity credentials for this Managed Identity has been reached."
        );
        return Err(ArmError::new(call.status(400, 409), "BadRequest", message));
    }
    Ok(())
}

pub fn concurrent_write(identity: &Scope) -> ArmError {
    let message = format!(
        "Too many Federated Identity Credentials are written concurrently for the managed identity '{}'. Concurrent Federated Identity Credentials writes under the same managed identity are not supported.",
        identity.key,
    );
    ArmError::new(
        409,
        "ConcurrentFederatedIdentityCredentialsWritesForSingleManagedIdentity",
        message,
    )
}
