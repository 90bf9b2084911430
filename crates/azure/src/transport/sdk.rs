//! Puts azbind's HTTP under Azure's management crates, which sit on azure_core 0.21.
//!
//! They hide response headers in their errors, so replies are checked before the SDK sees them.

use std::sync::Arc;

use async_trait::async_trait;
use azbind_core::arm::Scope;
use azure_core::time::OffsetDateTime;
use azure_core_legacy as legacy;
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use reqwest::Method;

use super::{
    error::{ArmError, ArmResult},
    operation::Operation,
};
use crate::http::malformed;

/// Builds a management crate's client whose every request goes through one [`Operation`].
macro_rules! client {
    ($sdk:ident, $operation:expr) => {{
        let operation = $operation;
        $sdk::Client::new(
            operation.endpoint().clone(),
            std::sync::Arc::new($crate::transport::sdk::Unsigned),
            Vec::new(),
            $crate::transport::sdk::options(operation),
        )
    }};
}
pub(crate) use client;

pub(crate) fn options(operation: Operation) -> legacy::ClientOptions {
    let transport = legacy::TransportOptions::new(Arc::new(operation));
    legacy::ClientOptions::new(transport).retry(legacy::RetryOptions::none())
}

/// The SDK puts a slash of its own in front of a scope.
pub(crate) fn scope(scope: &Scope) -> &str {
    scope.as_str().trim_start_matches('/')
}

/// The SDK puts names into the path unchecked, where `..` would name the parent.
pub(crate) fn segment(name: &str) -> String {
    let encoded: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
    encoded.replace('.', "%252E")
}

/// Reads every page, and skips what azbind's types cannot hold, such as the scope `/`.
pub(crate) async fn collect<M, T>(
    pages: impl Stream<Item = legacy::Result<Vec<M>>>,
    parse: fn(M) -> Option<T>,
) -> ArmResult<Vec<T>> {
    let parsed = pages.map_ok(|page| page.into_iter().filter_map(parse).collect::<Vec<_>>());
    Ok(parsed.try_concat().await?)
}

/// The SDK never sees a token: it logs whole requests, follows next links to any host, and
/// would sign before a wait that the token may not outlast. The operation signs instead.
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
impl legacy::HttpClient for Operation {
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
        let response = (self.send(method, request.url(), body).await)
            .map_err(|error| legacy::Error::new(legacy::error::ErrorKind::Other, error))?;
        let status = match response.status {
            201 => legacy::StatusCode::Created,
            _ => legacy::StatusCode::Ok,
        };
        let body = Box::pin(futures::stream::iter([Ok(response.body)]));
        Ok(legacy::Response::new(
            status,
            legacy::headers::Headers::new(),
            body,
        ))
    }
}

impl From<legacy::Error> for ArmError {
    fn from(error: legacy::Error) -> Self {
        error.downcast_ref().cloned().unwrap_or_else(|| {
            tracing::debug!(%error, "cannot read Azure's reply");
            malformed("it does not have the documented shape").into()
        })
    }
}
