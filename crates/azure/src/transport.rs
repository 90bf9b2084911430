//! What happens to every request to Resource Manager: it is signed, paced, sent and judged.

use std::{fmt, sync::Arc, time::Duration};

use azbind_core::{
    arm::{IdentityId, SubscriptionId},
    azure::{Failure, FailureKind},
};
use bytes::Bytes;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, header::CONTENT_TYPE};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::value::RawValue;
use tokio::time::Instant;
use tracing::{debug, info};
use url::Url;
use uuid::Uuid;

use crate::{
    fence,
    http::{Answer, senseless},
    pace::{Account, Caller, Class, Cost, Lane, SHORT_WAIT},
    refusal::{Complaint, Outcome, Refusal},
    shared::Shared,
    sign_in::Tokens,
};

const THROTTLED_RETRIES: usize = 2;
/// The pause after a 429 that names none.
const DEFAULT_PAUSE: Duration = Duration::from_secs(10);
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
const MAX_PAGES: usize = 1000;
const MAX_EMPTY_PAGES: usize = 100;

/// One credential's way to one Resource Manager.
#[derive(Clone)]
pub(crate) struct Link {
    pub azure: Arc<Shared>,
    pub tokens: Arc<Tokens>,
    pub endpoint: Url,
}

/// The requests of one operation: a single one, or the pages of a list.
pub(crate) struct Exchange {
    pub link: Link,
    pub caller: Caller,
    pub operation: &'static str,
    pub class: Class,
    pub subscription: Option<SubscriptionId>,
    pub identity: Option<IdentityId>,
    pub paging: Option<Paging>,
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.operation)
    }
}

impl Exchange {
    pub fn endpoint(&self) -> &Url {
        &self.link.endpoint
    }

    /// Makes this the exchange of a list whose entries the SDK reads as `T`.
    pub fn listing<T: DeserializeOwned>(mut self) -> Self {
        self.paging = Some(Paging::of::<T>());
        self
    }

    pub async fn send(&self, method: Method, url: &Url, body: Bytes) -> Outcome<Answer> {
        let Link { azure, tokens, .. } = &self.link;
        if url.origin() != self.endpoint().origin() {
            return Err(senseless("its next link leads to another host").into());
        }
        let url = &escape_path(url);
        let (mut renewed, mut throttled) = (false, 0);
        loop {
            // Signing in first keeps a broken credential out of the queue.
            let cost = Cost {
                lane: Lane {
                    tenant: tokens.get().await?.tenant,
                    subscription: self.subscription,
                    class: self.class,
                },
                identity: self.identity.clone(),
            };
            let admission = async {
                azure.pacer.admit(&cost, &self.caller).await?;
                tokens.get().await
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
            let refusal = match self
                .once(request.bearer_auth(&token.bearer), url, &cost)
                .await
            {
                Ok(answer) => return Ok(answer),
                Err(refusal) => refusal,
            };
            // Neither of these took effect, so sending again is safe.
            match refusal.failure.kind {
                FailureKind::SignIn if !renewed => {
                    tokens.discard(&token);
                    renewed = true;
                }
                FailureKind::Throttled
                    if throttled < THROTTLED_RETRIES
                        && refusal.failure.retry_after <= Some(SHORT_WAIT) =>
                {
                    throttled += 1;
                }
                _ => return Err(refusal),
            }
        }
    }

    async fn once(&self, request: RequestBuilder, url: &Url, cost: &Cost) -> Outcome<Answer> {
        let (operation, path) = (self.operation, url.path());
        let client_request_id = Uuid::new_v4().to_string();
        let started = Instant::now();
        let answer = Answer::to(request.header("x-ms-client-request-id", &client_request_id)).await;
        let header = |name| Some(answer.as_ref().ok()?.header(name)?.to_owned());
        let request_id = header("x-ms-request-id");
        let correlation_id = header("x-ms-correlation-request-id");
        let outcome = match answer {
            Ok(answer) => self.judge(answer, cost),
            Err(failure) => Err(failure.into()),
        };
        let result = result_label(&outcome);
        (self.link.azure.options.observer)(operation, result, started.elapsed());
        match &outcome {
            Err(Refusal {
                failure,
                absent: false,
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

    fn judge(&self, mut answer: Answer, cost: &Cost) -> Outcome<Answer> {
        if !matches!(answer.status, 200 | 201 | 204) {
            let mut refusal = Refusal::of(&answer);
            if refusal.failure.kind == FailureKind::Throttled {
                let azure = &self.link.azure;
                let pause = refusal
                    .failure
                    .retry_after
                    .get_or_insert(azure.paced(DEFAULT_PAUSE));
                azure.pacer.throttled(exhausted(&answer, cost), *pause);
            }
            return Err(refusal);
        }
        if let Some(paging) = &self.paging {
            answer.body = paging.check(answer.body)?;
        } else if !answer.body.is_empty() {
            serde_json::from_slice::<IgnoredAny>(&answer.body)
                .map_err(|_| senseless("it is not JSON"))?;
            if Complaint::of(&answer).is_some() {
                return Err(senseless("it reports both success and an error").into());
            }
        }
        Ok(answer)
    }
}

/// `Url` has escaped `#`, spaces and the like already, and no ARM id holds a `%`.
fn escape_path(url: &Url) -> Url {
    let mut escaped = url.clone();
    escaped.set_path(&utf8_percent_encode(url.path(), RESERVED).to_string());
    escaped
}

/// The account that a 429 speaks of. A wrong guess only costs further refusals.
fn exhausted(answer: &Answer, cost: &Cost) -> Account {
    let provider = Account::Provider(cost.lane);
    let Some(complaint) = Complaint::of(answer) else {
        return provider;
    };
    if matches!(
        &*complaint.code,
        "SubscriptionRequestsThrottled" | "TenantRequestsThrottled"
    ) {
        return cost.lane.gateway();
    }
    let names_identity = (cost.identity.as_ref()).is_some_and(|id| complaint.mentions(id.name()));
    cost.identity_account()
        .filter(|_| names_identity)
        .unwrap_or(provider)
}

fn result_label(outcome: &Outcome<Answer>) -> &'static str {
    match outcome {
        Ok(_) => "ok",
        Err(refusal) if refusal.absent => "not_found",
        Err(refusal) => match refusal.failure.kind {
            FailureKind::Throttled => "throttled",
            FailureKind::Unavailable => "unavailable",
            FailureKind::SignIn => "unauthenticated",
            FailureKind::Forbidden => "forbidden",
            FailureKind::NotYet | FailureKind::Duplicate => "conflict",
            _ => "rejected",
        },
    }
}

/// The SDK takes any JSON object for an empty list, fails a page for one entry that it cannot
/// read, and follows next links for ever.
pub(crate) struct Paging {
    is_readable: fn(&RawValue) -> bool,
    /// All pages, and the empty ones.
    seen: Mutex<(usize, usize)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<'a> {
    #[serde(borrow)]
    value: Vec<&'a RawValue>,
    next_link: Option<String>,
}

impl Paging {
    fn of<T: DeserializeOwned>() -> Self {
        Self {
            is_readable: |entry| serde_json::from_str::<T>(entry.get()).is_ok(),
            seen: Mutex::default(),
        }
    }

    fn check(&self, body: Bytes) -> Result<Bytes, Failure> {
        let not_a_list = |_| senseless("it is not a list");
        let mut page: Page<'_> = serde_json::from_slice(&body).map_err(not_a_list)?;
        let entries = page.value.len();
        let (pages, empty) = &mut *self.seen.lock();
        *pages += 1;
        *empty += usize::from(entries == 0);
        if *pages > MAX_PAGES || *empty > MAX_EMPTY_PAGES {
            return Err(senseless("its pages never end"));
        }
        page.value.retain(|entry| (self.is_readable)(entry));
        if page.value.len() == entries {
            return Ok(body);
        }
        Ok(serde_json::to_vec(&page).map_err(not_a_list)?.into())
    }
}

#[cfg(test)]
mod tests {
    use azure_mgmt_msi::models::FederatedIdentityCredential;
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_name_reaches_the_url_escaped_once() {
        let mut url = Url::parse("https://arm.example/?$filter=a").unwrap();
        url.set_path("/a/$web/C# + 'é';[1]");
        let expected = "https://arm.example/a/%24web/C%23%20%2B%20%27%C3%A9%27%3B%5B1%5D?$filter=a";
        assert_eq!(escape_path(&url).as_str(), expected);
        assert_eq!(escape_path(&escape_path(&url)).as_str(), expected);
    }

    #[test]
    fn an_entry_that_the_sdk_cannot_read_is_left_out_of_its_page() {
        let plain = json!({"properties": {"issuer": "i", "subject": "s", "audiences": []}});
        let flexible = json!({"properties": {"issuer": "i", "subject": null, "audiences": []}});
        let page = json!({"value": [flexible, plain], "nextLink": "next"});
        let body = Paging::of::<FederatedIdentityCredential>().check(page.to_string().into());
        let kept: Value = serde_json::from_slice(&body.unwrap()).unwrap();
        assert_eq!(kept, json!({"value": [plain], "nextLink": "next"}));
    }
}
