//! User-assigned managed identities.

use std::borrow::Cow;

use super::{
    call::{Call, deleted, stored},
    error::{ArmError, Outcome},
    resources::{self, Envelope},
    route::Verb,
    validation,
};
use crate::{
    settings::Switch,
    wire::Reply,
    world::{Credential, Identity, Render, Row, View, World},
};

pub fn handle(world: &mut World, call: &Call) -> Outcome {
    resources::require_group_in_path(call)?;
    let existing = world.identities.seen(call.key(), call.view());
    match (call.route.verb, existing) {
        (Verb::List, _) => call.page(world.identities.below(call.key(), call.view()), |row| {
            render(call, row)
        }),
        (Verb::Get, Some(identity)) => Ok(Reply::json_text(200, render(call, identity))),
        (Verb::Put, None) => create(world, call),
        (Verb::Put | Verb::Patch, Some(identity)) => {
            let identity = update(call, Identity::clone(identity))?;
            Ok(Reply::json_text(
                200,
                render(
                    call,
                    &world.identities.put(call.key(), identity, call.moment),
                ),
            ))
        }
        (Verb::Delete, _) => {
            let existed = existing.is_some();
            delete(world, call);
            Ok(deleted(existed))
        }
        (Verb::Get | Verb::Patch, None) => Err(resources::not_found(&call.route.target)),
    }
}

fn render<'a>(call: &Call, identity: &'a Row<Identity>) -> Cow<'a, str> {
    if call.route.api_version.as_str() < "2024-11-30" {
        return stored(identity);
    }
    let mut json = identity.render();
    json["properties"]["isolationScope"] = identity.isolation_scope.as_str().into();
    json.to_string().into()
}

fn isolation_scope(body: &Envelope) -> Option<String> {
    Some(
        body.properties
            .as_ref()?
            .get("isolationScope")?
            .as_str()?
            .into(),
    )
}

fn create(world: &mut World, call: &Call) -> Outcome {
    let route = call.route;
    let body = Envelope::of(call)?;
    let location = validation::location(call, body.location.as_deref(), None, false)?;
    if !validation::is_identity_name(&route.name, 3..=128) {
        let message = format!(
            "The identity name '{}' is invalid. It must be 3 to 128 letters, digits, hyphens and underscores, and start with a letter or digit.",
            route.name,
        );
        return Err(call.invalid("BadRequest", message));
    }
    let tenant = &call.caller.tid;
    if world
        .tenants
        .get(tenant)
        .is_some_and(|objects| *objects >= call.settings.quotas.directory_objects)
    {
        let message = "Directory_QuotaExceeded: The directory object quota limit for the Tenant has been exceeded.";
        return Err(call.invalid("BadRequest", message));
    }
    let application = world.add_application(tenant, Some(call.key().into()), call.moment);
    let identity = Identity {
        // This provider answers with `resourcegroups` in lower case, whatever was sent.
        id: format!(
            "/subscriptions/{}/resourcegroups/{}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{}",
            route.scope.subscription.as_deref().unwrap_or_default(),
            route.scope.group.as_deref().unwrap_or_default(),
            route.name,
        ),
        location,
        isolation_scope: isolation_scope(&body).unwrap_or_else(|| "None".into()),
        tags: body.tags.unwrap_or_default(),
        tenant_id: tenant.clone(),
        principal_id: application.principal_id.clone(),
        client_id: application.client_id.clone(),
    };
    let identity = world.identities.put(call.key(), identity, call.moment);
    for (key, credential) in world
        .dormant_credentials
        .remove(call.key())
        .unwrap_or_default()
    {
        world.credentials.put(&key, credential, call.moment);
    }
    Ok(Reply::json_text(201, render(call, &identity)).header("location", call.request.uri.path()))
}

fn update(call: &Call, mut identity: Identity) -> Result<Identity, ArmError> {
    let body = Envelope::of(call)?;
    identity.isolation_scope = isolation_scope(&body).unwrap_or(identity.isolation_scope);
    if call.route.verb == Verb::Patch {
        identity.tags = body.tags.unwrap_or(identity.tags);
        return Ok(identity);
    }
    if call.request.header("if-none-match") == Some("*")
        && call.settings.is_on(Switch::IfNoneMatchHonoured)
    {
        return Err(ArmError::new(
            412,
            "PreconditionFailed",
            "The identity already exists.",
        ));
    }
    validation::location(
        call,
        body.location.as_deref(),
        Some(&identity.location),
        false,
    )?;
    let tags = body.tags.unwrap_or_default();
    let keep_omitted = call.settings.is_on(Switch::PutKeepsOmittedTags);
    identity
        .tags
        .retain(|old, _| keep_omitted && !tags.keys().any(|new| new.eq_ignore_ascii_case(old)));
    identity.tags.extend(tags);
    Ok(identity)
}

fn delete(world: &mut World, call: &Call) {
    if call.settings.is_on(Switch::CredentialsSurviveRecreation) {
        let credentials = world.credentials.below(call.key(), View::Latest);
        let dormant = world
            .dormant_credentials
            .entry(call.key().into())
            .or_default();
        dormant.extend(credentials.map(|(key, row)| (key.to_owned(), Credential::clone(row))));
    }
    world.remove_tree(call.key(), call.moment);
}
