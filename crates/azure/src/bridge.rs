//! Puts azbind's HTTP under both generations of Azure's SDK.
//!
//! azure_identity sits on azure_core 1, and the management crates on azure_core 0.21. Both hide
//! response headers in their errors, so replies are judged here, before the SDKs see them.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use azbind_core::azure::Failure;
use azure_core::{http as modern, time::OffsetDateTime};
use azure_core_legacy as legacy;
use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::Method;

use crate::{
    http::{Answer, senseless},
    refusal::Refusal,
    sign_in,
    transport::Exchange,
};

/// Builds a management crate's client whose every request goes through one [`Exchange`].
macro_rules! client {
    ($sdk:ident, $exchange:expr) => {{
        let exchange = $exchange;
        $sdk::Client::new(
            exchange.endpoint().clone(),
            std::sync::Arc::new($crate::bridge::Unsigned),
            Vec::new(),
            $crate::bridge::options(exchange),
        )
    }};
}
pub(crate) use client;

pub(crate) fn options(exchange: Exchange) -> legacy::ClientOptions {
    let transport = legacy::TransportOptions::new(Arc::new(exchange));
    legacy::ClientOptions::new(transport).retry(legacy::RetryOptions::none())
}

/// The SDK never sees a token: it logs whole requests, follows next links to any host, and
/// would sign before a wait that the token may not outlast. The exchange signs instead.
#[derive(Debug)]
pub(crate) struct Unsigned;

#[async_trait]
impl legacy::auth::TokenCredential for Unsigned {
    async fn get_token(&self, _: &[&str]) -> legacy::Result<legacy::auth::AccessToken> {
        Ok(legacy::auth::AccessToken::new(
            "",
            OffsetDateTime::UNIX_EPOCH,
        ))
    }

    async fn clear_cache(&self) -> legacy::Result<()> {
        Ok(())
    }
}

#[async_trait]
impl legacy::HttpClient for Exchange {
    async fn execute_request(&self, request: &legacy::Request) -> legacy::Result<legacy::Response> {
        let method = match request.method() {
            legacy::Method::Put => Method::PUT,
            legacy::Method::Patch => Method::PATCH,
            legacy::Method::Delete => Method::DELETE,
            _ => Method::GET,
        };
        let body = match request.body() {
            legacy::Body::Bytes(bytes) => bytes.clone(),
            legacy::Body::SeekableStream(_) => Bytes::new(),
        };
        let answer = (self.send(method, request.url(), body).await)
            .map_err(|refusal| legacy::Error::new(legacy::error::ErrorKind::Other, refusal))?;
        let status = match answer.status {
            201 => legacy::StatusCode::Created,
            _ => legacy::StatusCode::Ok,
        };
        let body = Box::pin(futures::stream::iter([Ok(answer.body)]));
        Ok(legacy::Response::new(
            status,
            legacy::headers::Headers::new(),
            body,
        ))
    }
}

impl From<legacy::Error> for Refusal {
    fn from(error: legacy::Error) -> Self {
        error.downcast_ref().cloned().unwrap_or_else(|| {
            tracing::debug!(%error, "cannot read Azure's reply");
            senseless("it does not have the documented shape").into()
        })
    }
}

/// Carries one sign-in of azure_identity, and keeps the reason when it fails.
pub(crate) struct TokenTransport {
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

    async fn send(&self, request: &modern::Request) -> Result<Bytes, Failure> {
        let url = request.url().clone();
        let mut builder = match (request.method(), request.body()) {
            (modern::Method::Post, modern::Body::Bytes(form)) => {
                self.client.post(url).body(form.clone())
            }
            _ => self.client.get(url),
        };
        for (name, value) in request.headers().iter() {
            builder = builder.header(name.as_str(), value.as_str());
        }
        let answer = Answer::to(builder).await?;
        sign_in::judge(&answer, &self.secret)?;
        Ok(answer.body)
    }
}

impl fmt::Debug for TokenTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TokenTransport")
    }
}

#[async_trait]
impl modern::HttpClient for TokenTransport {
    async fn execute_request(
        &self,
        request: &modern::Request,
    ) -> azure_core::Result<modern::AsyncRawResponse> {
        match self.send(request).await {
            Ok(body) => Ok(modern::AsyncRawResponse::from_bytes(
                modern::StatusCode::Ok,
                modern::headers::Headers::new(),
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
