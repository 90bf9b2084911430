//! Access tokens.

use std::collections::BTreeSet;

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use super::error::EntraError;
use crate::{
    clock::unix_now,
    wire::Request,
    world::{Application, new_guid},
};

#[derive(Serialize, Deserialize)]
pub struct Claims {
    pub aud: String,
    pub appid: String,
    pub oid: String,
    pub tid: String,
    pub exp: u64,
    #[serde(flatten)]
    pub access: Access,
    iat: u64,
    iss: String,
    sub: String,
    uti: String,
}

/// What the principal had when the token was issued. It stands until the token expires.
#[derive(Serialize, Deserialize)]
pub struct Access {
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub groups: BTreeSet<String>,
    /// Stands in for `groups` when there are too many to list.
    #[serde(rename = "_claim_names", skip_serializing_if = "Option::is_none")]
    pub omitted: Option<serde_json::Value>,
    /// The app roles of the API that the token is for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
}

/// Only the simulator reads its tokens, so a key that lives and dies with the process will do.
pub struct Signer {
    encoding: EncodingKey,
    decoding: DecodingKey,
    signature_only: Validation,
}

/// Checks the signature and leaves the claims to the caller, who answers each with its own code.
pub(super) fn signature_only(algorithm: Algorithm) -> Validation {
    let mut validation = Validation::new(algorithm);
    validation.required_spec_claims.clear();
    validation.validate_exp = false;
    validation.validate_aud = false;
    validation
}

impl Signer {
    pub fn new() -> Self {
        let secret = new_guid();
        Self {
            encoding: EncodingKey::from_secret(secret.as_bytes()),
            decoding: DecodingKey::from_secret(secret.as_bytes()),
            signature_only: signature_only(Algorithm::HS256),
        }
    }

    pub(super) fn issue(
        &self,
        application: &Application,
        resource: &str,
        access: Access,
        lifetime: u32,
    ) -> Result<String, EntraError> {
        let now = unix_now();
        let claims = Claims {
            aud: resource.into(),
            appid: application.client_id.clone(),
            oid: application.principal_id.clone(),
            tid: application.tenant_id.clone(),
            // Rounded up, so that the token lasts as long as `expires_in` says.
            exp: now.ceil() as u64 + u64::from(lifetime),
            access,
            iat: now as u64,
            iss: format!("https://sts.windows.net/{}/", application.tenant_id),
            sub: application.principal_id.clone(),
            uti: new_guid(),
        };
        jsonwebtoken::encode(&Header::default(), &claims, &self.encoding).map_err(|error| {
            EntraError::new(
                500,
                "server_error",
                50_000,
                format!("There was an error issuing a token: {error}."),
            )
        })
    }

    /// The claims of the request's token if this simulator issued it, expired or not.
    pub fn bearer(&self, request: &Request) -> Option<Claims> {
        let (scheme, token) = request.header("authorization")?.split_once(' ')?;
        let token = jsonwebtoken::decode(token, &self.decoding, &self.signature_only).ok()?;
        scheme
            .eq_ignore_ascii_case("bearer")
            .then_some(token.claims)
    }
}
