//! Who is calling, and whether they may.

use jiff::Timestamp;

use super::{
    assignments,
    call::Call,
    error::ArmError,
    route::{CosmosKind, Kind},
};
use crate::{
    clock::{azure_time, unix_now},
    entra::signer::Claims,
    settings::{Replica, Settings, Switch},
    wire::Request,
    world::{Attempt, Condition, World},
};

/// The tenant of the subscription that a path names. ARM looks it up before it reads the token.
pub fn tenant(world: &World, segments: &[&str]) -> Result<Option<String>, ArmError> {
    match segments {
        [first, id, ..] if first.eq_ignore_ascii_case("subscriptions") => {
            match world.subscriptions.get(&id.to_lowercase()) {
                Some(subscription) => Ok(Some(subscription.tenant.clone())),
                None => Err(ArmError::new(
                    404,
                    "SubscriptionNotFound",
                    format!("The subscription '{id}' could not be found."),
                )),
            }
        }
        _ => Ok(None),
    }
}

/// A refusal names `tenant` in its challenge, which is how clients discover a subscription's.
pub fn authenticate<'a>(
    settings: &Settings,
    request: &Request,
    claims: Option<&'a Claims>,
    tenant: Option<&str>,
) -> Result<&'a Claims, ArmError> {
    let origin = request.origin();
    // As in Azure, the endpoint's own URL is an audience too.
    let is_arm =
        |audience: &str| settings.cloud.arm_audiences().contains(&audience) || audience == origin;
    let (code, message) = match (claims, tenant) {
        _ if request.header("authorization").is_none() => (
            "AuthenticationFailed",
            "Authentication failed. The 'Authorization' header is missing.".into(),
        ),
        (None, _) => (
            "InvalidAuthenticationToken",
            "The access token is invalid.".into(),
        ),
        (Some(claims), _) if claims.exp as f64 <= unix_now() => (
            "ExpiredAuthenticationToken",
            "The access token has expired.".into(),
        ),
        (Some(Claims { aud, .. }), _) if !is_arm(aud.trim_end_matches('/')) => (
            "InvalidAuthenticationTokenAudience",
            format!("The access token has been obtained for wrong audience or resource '{aud}'."),
        ),
        (Some(Claims { tid, .. }), Some(tenant)) if tid != tenant => (
            "InvalidAuthenticationTokenTenant",
            format!(
                "The access token is from the wrong issuer 'https://sts.windows.net/{tid}/'. It must match the tenant 'https://sts.windows.net/{tenant}/' associated with this subscription. Please use the authority (URL) '{origin}/{tenant}' to get the token."
            ),
        ),
        (Some(claims), _) => return Ok(claims),
    };
    let challenge = format!(
        r#"Bearer authorization_uri="{origin}/{}", error="invalid_token""#,
        tenant.unwrap_or_default()
    );
    Err(ArmError::new(401, code, message).with_header("www-authenticate", challenge))
}

pub fn authorize(world: &World, call: &Call) -> Result<(), ArmError> {
    let route = call.route;
    let open_to_all = match route.kind {
        Kind::Operation => true,
        Kind::Cosmos(CosmosKind::OperationStatus) => {
            call.settings.is_on(Switch::OperationStatusOpenToAll)
        }
        Kind::Subscription | Kind::Definition => {
            route.scope.id.is_empty() && !route.verb.is_change()
        }
        _ => false,
    };
    let needs_vault_write =
        route.kind == Kind::VaultPolicy && call.settings.is_on(Switch::VaultPolicyNeedsVaultWrite);
    let may = |action: &str| is_granted(world, call, action);
    if open_to_all
        || may(&route.action()) && (!needs_vault_write || may("Microsoft.KeyVault/vaults/write"))
    {
        Ok(())
    } else {
        Err(call.forbidden())
    }
}

fn is_granted(world: &World, call: &Call, action: &str) -> bool {
    let view = call.replica(Replica::Role);
    world.has_role(&call.caller.oid, view, |assignment| {
        world.contains(&assignment.scope, &call.route.target)
            && (world.definitions.seen(&assignment.role, view))
                .is_some_and(|role| role.allows(action))
            && (assignment.condition.as_ref()).is_none_or(|condition| meets(world, call, condition))
    })
}

fn meets(world: &World, call: &Call, condition: &Condition) -> bool {
    let attributes = match call.route.kind {
        Kind::Assignment => assignments::attributes(world, call),
        _ => Some(Vec::new()),
    };
    if attributes.is_none() && !call.settings.is_on(Switch::AbsentDeleteFailsCondition) {
        return true;
    }
    let mut attributes = attributes.unwrap_or_default();
    attributes.push(("@Environment[UtcNow]".into(), azure_time(Timestamp::now())));
    condition.allows(&Attempt {
        action: &call.route.action(),
        attributes,
    })
}
