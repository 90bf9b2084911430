//! Workload identity federation: judges a token from an external issuer.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use jsonwebtoken::Algorithm;
use serde::{Deserialize, de::IgnoredAny};

use super::{error::EntraError, signer::signature_only};
use crate::{
    clock::azure_time,
    settings::{Replica, Settings, Switch},
    simulator::Simulator,
    world::{Application, Credential, View},
};

pub const TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

#[derive(Deserialize)]
struct Assertion {
    iss: String,
    sub: String,
    aud: Audience,
    exp: i64,
    #[serde(default)]
    nbf: i64,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Audience {
    One(String),
    Many(Vec<String>),
}

impl Audience {
    fn all(&self) -> &[String] {
        match self {
            Self::One(audience) => std::slice::from_ref(audience),
            Self::Many(audiences) => audiences,
        }
    }
}

pub async fn verify(
    simulator: &Simulator,
    application: &Application,
    token: &str,
) -> Result<(), EntraError> {
    let malformed = || EntraError::request(50_027, "JWT token is invalid or malformed.");
    let header = jsonwebtoken::decode_header(token).map_err(|_| malformed())?;
    let assertion = claims(token).ok_or_else(malformed)?;
    if header.alg != Algorithm::RS256 {
        return Err(EntraError::client(
            5_002_738,
            "Invalid JWT token. Only the signature algorithm RS256 is supported.",
        ));
    }
    check_validity(&assertion)?;

    let settings = simulator.settings();
    let credentials: Vec<Credential> = {
        let world = simulator.world.lock();
        let view = View::Replica(Replica::Credential, simulator.moment());
        let rows = application
            .identity
            .iter()
            .flat_map(|identity| world.credentials.below(identity, view));
        rows.map(|(_, credential)| Credential::clone(credential))
            .collect()
    };
    // Before the signature, so that only an issuer that somebody trusts is ever fetched.
    check_trust(&settings, &assertion, &credentials)?;

    let kid = header.kid.unwrap_or_default();
    let cached = !settings.is_on(Switch::IssuerKeysNotCached);
    let key = simulator
        .issuers
        .key(&assertion.iss, &kid, cached)
        .await
        .map_err(|error| {
            tracing::warn!(
                issuer = assertion.iss,
                "cannot read the issuer's keys: {error:#}"
            );
            EntraError::request(90_061, "Request to External OIDC endpoint failed.")
        })?;
    let bad_signature = |reason: &str| {
        EntraError::client(
            700_027,
            format!(
                "Client assertion failed signature validation. [Reason - {reason}, Key id '{kid}']."
            ),
        )
    };
    let key = key.ok_or_else(|| bad_signature("The key was not found"))?;
    jsonwebtoken::decode::<IgnoredAny>(token, &key, &signature_only(Algorithm::RS256))
        .map(drop)
        .map_err(|_| bad_signature("The signature is invalid"))
}

fn claims(token: &str) -> Option<Assertion> {
    serde_json::from_slice(
        &BASE64_URL_SAFE_NO_PAD
            .decode(token.split('.').nth(1)?)
            .ok()?,
    )
    .ok()
}

/// On the real clock, which the issuer follows too.
fn check_validity(assertion: &Assertion) -> Result<(), EntraError> {
    let now = Timestamp::now();
    if (assertion.nbf..assertion.exp).contains(&now.as_second()) {
        return Ok(());
    }
    let time = |second| azure_time(Timestamp::from_second(second).unwrap_or_default());
    let message = format!(
        "Client assertion is not within its valid time range. Current time: {}, assertion valid from {}, expiry time of assertion {}.",
        azure_time(now),
        time(assertion.nbf),
        time(assertion.exp),
    );
    Err(EntraError::client(700_024, message))
}

fn check_trust(
    settings: &Settings,
    assertion: &Assertion,
    credentials: &[Credential],
) -> Result<(), EntraError> {
    let Assertion { iss, sub, .. } = assertion;
    let audience = assertion.aud.all().join(", ");
    let of_issuer = || {
        credentials
            .iter()
            .filter(|credential| credential.issuer == *iss)
    };
    let unmatched = |what: String| {
        format!("No matching federated identity record found for presented assertion{what}")
    };
    let (code, message) = match of_issuer().find(|credential| credential.subject == *sub) {
        Some(credential) if assertion.aud.all().contains(&credential.audience) => return Ok(()),
        _ if settings.is_on(Switch::GenericFederationError) => {
            let what = format!(
                ". Assertion Issuer: '{iss}'. Assertion Subject: '{sub}'. Assertion Audience: '{audience}'."
            );
            (70_021, unmatched(what))
        }
        Some(_) => (700_212, unmatched(format!(" audience '{audience}'."))),
        None if credentials.is_empty() => (
            70_025,
            "The client has no configured federated identity credentials.".into(),
        ),
        None if of_issuer().next().is_none() => (700_211, unmatched(format!(" issuer '{iss}'."))),
        None if of_issuer().any(|credential| credential.subject.eq_ignore_ascii_case(sub)) => (
            7_002_138,
            unmatched(format!(
                " subject '{sub}'. The subject matches only when case is ignored."
            )),
        ),
        None => (700_213, unmatched(format!(" subject '{sub}'."))),
    };
    Err(settings.either(
        Switch::OtherErrorStatuses,
        EntraError::client(code, &message),
        EntraError::request(code, &message),
    ))
}
