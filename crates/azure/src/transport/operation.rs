//! What happens to every request: it is signed, paced, sent and checked.

use std::{fmt, sync::Arc, time::Duration};

use azbind_core::{
    arm::{IdentityId, SubscriptionId},
    azure::{Failure, FailureKind},
};
use bytes::Bytes;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, header::CONTENT_TYPE};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;
use tokio::time::Instant;
use tracing::{debug, info};
use url::Url;
use uuid::Uuid;

use super::{
    connection::Connection,
    error::{ArmError, ArmResult, ErrorBody, expected},
    fence,
    outage::{Outages, Service},
    paging::Paging,
};
use crate::{
    http::{HttpResponse, malformed},
    pace::{Account, Caller, Class, Cost, Lane, SHORT_WAIT},
    sign_in::Token,
};

const THROTTLED_RETRIES: usize = 2;
/// The pause after a 429 that names none.
const DEFAULT_PAUSE: Duration = Duration::from_secs(10);
/// From this age on, a token that Graph refuses is replaced.
const STALE_TOKEN: Duration = Duration::from_secs(30);
/// What a name may hold and `Url` leaves as it is, although a server may give it a meaning.
const RESERVED: &AsciiSet = &CONTROLS
    .add(b'!')
    .add(b'$')
    .add(b'\'')
    .add(b'+')
    .add(b';')
    .add(b'[')
    .add(b']')
    .add(b'^')
    .add(b'|');

/// The requests of one operation: a single one, or the pages of a list.
pub(crate) struct Operation {
    pub connection: Connection,
    pub caller: Caller,
    pub name: &'static str,
    pub class: Class,
    pub subscription: Option<SubscriptionId>,
    pub identity: Option<IdentityId>,
    pub(super) paging: Option<Paging>,
    pub(super) style: Style,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// The path is an ARM id, which may need escaping.
    Resource,
    /// The same, but 202 is a success.
    LongRunning,
    /// The URL is Azure's own and signed, so it is sent as it is, and never logged.
    Poll,
    /// The path has only GUIDs and OData's syntax.
    Graph,
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl Operation {
    pub fn endpoint(&self) -> &Url {
        &self.connection.endpoint
    }

    /// Makes this a list whose entries the SDK reads as `T`.
    pub fn paged<T: DeserializeOwned>(mut self) -> Self {
        self.paging = Some(Paging::of::<T>());
        self
    }

    /// Reads every page of a list that the SDK lacks, or cannot read in full.
    pub async fn list<T: DeserializeOwned>(self, path: &str, version: &str) -> ArmResult<Vec<T>> {
        let url = self.url(path, version);
        self.list_from(url, Some(version)).await
    }

    /// A single request for a resource that no SDK covers.
    pub async fn call(
        &self,
        method: Method,
        path: &str,
        version: &str,
        body: &Value,
    ) -> ArmResult<HttpResponse> {
        self.send(method, &self.url(path, version), json_body(body))
            .await
    }

    fn url(&self, path: &str, version: &str) -> Url {
        let mut url = self.endpoint().clone();
        url.set_path(path);
        url.query_pairs_mut().append_pair("api-version", version);
        url
    }

    pub(super) async fn list_from<T: DeserializeOwned>(
        self,
        mut url: Url,
        version: Option<&str>,
    ) -> ArmResult<Vec<T>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page<T> {
            value: Vec<T>,
            #[serde(alias = "@odata.nextLink")]
            next_link: Option<String>,
        }
        // An entry that cannot be read fails the list, where the SDK's lists leave it out.
        let operation = self.paged::<IgnoredAny>();
        let mut entries = Vec::new();
        loop {
            if let Some(version) = version
                && url.query_pairs().all(|(key, _)| key != "api-version")
            {
                url.query_pairs_mut().append_pair("api-version", version);
            }
            let response = operation.send(Method::GET, &url, Bytes::new()).await?;
            let page: Page<T> = parse_body(&response)?;
            entries.extend(page.value);
            match page.next_link.filter(|link| !link.is_empty()) {
                Some(link) => url = expected(url.join(&link).ok())?,
                None => return Ok(entries),
            }
        }
    }

    pub async fn send(&self, method: Method, url: &Url, body: Bytes) -> ArmResult<HttpResponse> {
        let Connection { azure, tokens, .. } = &self.connection;
        if url.origin() != self.endpoint().origin() {
            return Err(malformed("its next link leads to another host").into());
        }
        let url = &match self.style {
            Style::Resource | Style::LongRunning => escape_path(url),
            Style::Poll | Style::Graph => url.clone(),
        };
        let (mut renewed, mut throttled) = (false, 0);
        loop {
            // Signing in first keeps a broken credential out of the queue.
            let cost = Cost {
                lane: Lane {
                    tenant: self.token().await?.tenant,
                    subscription: self.subscription,
                    class: self.class,
                },
                identity: self.identity.clone(),
            };
            let admission = async {
                azure.pacer.admit(&cost, &self.caller).await?;
                self.token().await
            };
            let token = match self.class.changes_azure() {
                true => fence::guard(admission).await?,
                false => admission.await?,
            };
            if self.class.changes_azure() && !(azure.options.may_write)() {
                let detail = "this replica no longer holds the lease";
                return Err(Failure::new(FailureKind::Unavailable, detail).into());
            }
            let mut request = azure.http.proxied.request(method.clone(), url.clone());
            if !body.is_empty() {
                request = request
                    .header(CONTENT_TYPE, "application/json")
                    .body(body.clone());
            }
            let error = match self
                .send_once(request.bearer_auth(&token.bearer), url, &cost)
                .await
            {
                Ok(response) => return Ok(response),
                Err(error) => error,
            };
            // Neither of these took effect, so sending again is safe.
            match error.failure.kind {
                FailureKind::SignIn if !renewed => {
                    tokens.discard(&token);
                    renewed = true;
                }
                FailureKind::Throttled
                    if throttled < THROTTLED_RETRIES
                        && error.failure.retry_after <= Some(SHORT_WAIT) =>
                {
                    throttled += 1;
                }
                // Graph reads permissions from the token, so one that is given later needs a new one.
                FailureKind::Forbidden
                    if self.style == Style::Graph
                        && token.asked_at.elapsed() > azure.paced(STALE_TOKEN) =>
                {
                    tokens.discard(&token);
                    return Err(error);
                }
                // Should the first have taken effect after all, "it exists" would pass azbind's own
                // grant off as somebody else's. A read tells more.
                FailureKind::Rejected | FailureKind::Duplicate
                    if method == Method::POST && (renewed || throttled > 0) =>
                {
                    return Err(Failure::new(FailureKind::Unavailable, error.failure.detail).into());
                }
                _ => return Err(error),
            }
        }
    }

    /// Fails at once during an outage.
    async fn token(&self) -> Result<Arc<Token>, Failure> {
        self.connection.outages.check(self.service())?;
        let token = self.connection.tokens.get().await;
        token.inspect_err(|_| Outages::record_failure(&self.connection, self.service()))
    }

    fn service(&self) -> Service {
        match self.style {
            Style::Graph => Service::Graph,
            _ => Service::ResourceManager(self.subscription),
        }
    }

    async fn send_once(
        &self,
        request: RequestBuilder,
        url: &Url,
        cost: &Cost,
    ) -> ArmResult<HttpResponse> {
        let (operation, path) = (self.name, url.path());
        let client_request_id = Uuid::new_v4().to_string();
        let started = Instant::now();
        let response =
            HttpResponse::fetch(request.header("x-ms-client-request-id", &client_request_id)).await;
        let header = |name| Some(response.as_ref().ok()?.header(name)?.to_owned());
        let request_id = header("x-ms-request-id").or_else(|| header("request-id"));
        let correlation_id = header("x-ms-correlation-request-id");
        let outcome = match response {
            Ok(response) => self.check(response, cost),
            Err(failure) => Err(failure.into()),
        };
        match &outcome {
            Err(error) if error.failure.kind == FailureKind::Unavailable => {
                Outages::record_failure(&self.connection, self.service());
            }
            _ => self.connection.outages.record_answer(self.service()),
        }
        let result = result_label(&outcome);
        (self.connection.azure.options.observer)(operation, result, started.elapsed());
        match &outcome {
            _ if self.style == Style::Poll => debug!(operation, result, request_id, "Azure call"),
            Err(ArmError {
                failure,
                not_found: false,
            }) => info!(
                operation, path, result, %failure, client_request_id, request_id, correlation_id,
                "Azure call failed"
            ),
            _ => debug!(
                operation,
                path, result, request_id, correlation_id, "Azure call"
            ),
        }
        outcome
    }

    fn check(&self, mut response: HttpResponse, cost: &Cost) -> ArmResult<HttpResponse> {
        let may_be_accepted = matches!(self.style, Style::LongRunning | Style::Poll);
        if !(matches!(response.status, 200 | 201 | 204)
            || response.status == 202 && may_be_accepted)
        {
            let mut error = ArmError::of(&response);
            if error.failure.kind == FailureKind::Throttled {
                let azure = &self.connection.azure;
                let pause = error
                    .failure
                    .retry_after
                    .get_or_insert(azure.paced(DEFAULT_PAUSE));
                azure
                    .pacer
                    .throttled(throttled_account(&response, cost), *pause);
            }
            return Err(error);
        }
        if let Some(paging) = &self.paging {
            response.body = paging.check(response.body)?;
        } else if !response.body.is_empty() {
            serde_json::from_slice::<IgnoredAny>(&response.body)
                .map_err(|_| malformed("it is not JSON"))?;
            if self.style != Style::Poll && ErrorBody::of(&response).is_some() {
                return Err(malformed("it reports both success and an error").into());
            }
        }
        Ok(response)
    }
}

/// `null` stands for no body.
pub(super) fn json_body(body: &Value) -> Bytes {
    match body {
        Value::Null => Bytes::new(),
        body => body.to_string().into(),
    }
}

pub(crate) fn parse_body<T: DeserializeOwned>(response: &HttpResponse) -> ArmResult<T> {
    expected(serde_json::from_slice(&response.body).ok())
}

/// `Url` has escaped `#`, spaces and the like already, and no ARM id holds a `%`.
fn escape_path(url: &Url) -> Url {
    let mut escaped = url.clone();
    escaped.set_path(&utf8_percent_encode(url.path(), RESERVED).to_string());
    escaped
}

/// The account that a 429 speaks of. A wrong guess only costs further refusals.
fn throttled_account(response: &HttpResponse, cost: &Cost) -> Account {
    let provider = Account::Provider(cost.lane);
    let Some(body) = ErrorBody::of(response) else {
        return provider;
    };
    if matches!(
        &*body.code,
        "SubscriptionRequestsThrottled" | "TenantRequestsThrottled"
    ) {
        return cost.lane.gateway();
    }
    let names_identity = (cost.identity.as_ref()).is_some_and(|id| body.mentions(id.name()));
    cost.identity_account()
        .filter(|_| names_identity)
        .unwrap_or(provider)
}

fn result_label(outcome: &ArmResult<HttpResponse>) -> &'static str {
    match outcome {
        Ok(_) => "ok",
        Err(error) if error.not_found => "not_found",
        Err(error) => match error.failure.kind {
            FailureKind::Throttled => "throttled",
            FailureKind::Unavailable => "unavailable",
            FailureKind::SignIn => "unauthenticated",
            FailureKind::Forbidden => "forbidden",
            FailureKind::NotYet | FailureKind::Duplicate => "conflict",
            _ => "rejected",
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_reaches_the_url_escaped_once() {
        let mut url = Url::parse("https://arm.example/?$filter=a").unwrap();
        url.set_path("/a/$web/C# + 'é';[1]");
        let expected = "https://arm.example/a/%24web/C%23%20%2B%20%27%C3%A9%27%3B%5B1%5D?$filter=a";
        assert_eq!(escape_path(&url).as_str(), expected);
        assert_eq!(escape_path(&escape_path(&url)).as_str(), expected);
    }
}
