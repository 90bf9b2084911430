//! Puts azbind's HTTP under azure_identity, whose errors hide the response.

use std::fmt;

use async_trait::async_trait;
use azbind_core::azure::{Failure, FailureKind};
use azure_core::http as sdk;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;

use crate::{
    aadsts,
    http::{HttpResponse, malformed},
    scrub::scrub,
};

/// Carries one sign-in of azure_identity, and keeps the reason when it fails.
pub(super) struct TokenTransport {
    client: reqwest::Client,
    secret: String,
    failure: Mutex<Option<Failure>>,
}

impl TokenTransport {
    pub fn new(client: reqwest::Client, secret: String) -> Self {
        Self {
            client,
            secret,
            failure: Mutex::default(),
        }
    }

    pub fn failure(&self) -> Option<Failure> {
        self.failure.lock().take()
    }

    async fn send(&self, request: &sdk::Request) -> Result<Bytes, Failure> {
        let url = request.url().clone();
        let mut builder = match (request.method(), request.body()) {
            (sdk::Method::Post, sdk::Body::Bytes(form)) => self.client.post(url).body(form.clone()),
            _ => self.client.get(url),
        };
        for (name, value) in request.headers().iter() {
            builder = builder.header(name.as_str(), value.as_str());
        }
        let response = HttpResponse::fetch(builder).await?;
        check_response(&response, &self.secret)?;
        Ok(response.body)
    }
}

impl fmt::Debug for TokenTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TokenTransport")
    }
}

#[async_trait]
impl sdk::HttpClient for TokenTransport {
    async fn execute_request(
        &self,
        request: &sdk::Request,
    ) -> azure_core::Result<sdk::AsyncRawResponse> {
        match self.send(request).await {
            Ok(body) => Ok(sdk::AsyncRawResponse::from_bytes(
                sdk::StatusCode::Ok,
                sdk::headers::Headers::new(),
                body,
            )),
            Err(failure) => {
                *self.failure.lock() = Some(failure.clone());
                Err(azure_core::Error::new(
                    azure_core::error::ErrorKind::Other,
                    failure,
                ))
            }
        }
    }
}

#[derive(Deserialize)]
struct Granted {
    access_token: String,
    #[serde(default)]
    expires_in: serde_json::Value,
}

#[derive(Deserialize)]
struct Denied {
    // The node's endpoint says `message`.
    #[serde(alias = "message")]
    error_description: String,
}

/// Passes only an answer that holds a token. `secret` is what was sent to get it.
fn check_response(response: &HttpResponse, secret: &str) -> Result<(), Failure> {
    let status = response.status;
    if status == 200 {
        // The SDK panics on a lifetime that its clock cannot hold.
        let granted = serde_json::from_slice::<Granted>(&response.body).ok();
        let usable = granted.filter(|granted| {
            let lifetime = granted.expires_in.as_i64();
            !granted.access_token.is_empty() && lifetime.is_none_or(|s| u32::try_from(s).is_ok())
        });
        return (usable.map(drop)).ok_or_else(|| malformed("the token endpoint sent no token"));
    }
    let (kind, detail) = match (status, serde_json::from_slice::<Denied>(&response.body)) {
        (400..=404, Ok(Denied { error_description })) => {
            let mut detail = match secret {
                "" => scrub(&error_description),
                secret => scrub(&error_description.replace(secret, "[secret]")),
            };
            if let Some(known) = aadsts::code_in(&detail).and_then(aadsts::explain) {
                detail = format!("{detail} (that is, {}: {})", known.cause, known.remedy);
            }
            (FailureKind::SignIn, detail)
        }
        (429, _) => (
            FailureKind::Throttled,
            "the token endpoint answered HTTP 429".into(),
        ),
        _ => (
            FailureKind::Unavailable,
            format!("the token endpoint answered HTTP {status}"),
        ),
    };
    let request_id = response.header("x-ms-request-id");
    tracing::warn!(status, request_id, detail, "sign-in failed");
    Err(Failure {
        kind,
        detail,
        retry_after: response.retry_after(),
    })
}
