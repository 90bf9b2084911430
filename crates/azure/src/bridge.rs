//! Puts azbind's HTTP under Azure's management crates, which sit on azure_core 0.21.
//!
//! They hide response headers in their errors, so replies are checked before the SDK sees them.

use std::sync::Arc;

use async_trait::async_trait;
use azure_core::time::OffsetDateTime;
use azure_core_legacy as legacy;
use bytes::Bytes;
use reqwest::Method;

use crate::{http::senseless, refusal::Refusal, transport::Exchange};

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
