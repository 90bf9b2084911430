//! Long-running operations on a resource that runs one at a time.
//!
//! No call waits for one. Its caller is told when to make the same write again, and that polls.
//! All of this may be lost in a crash: Azure refuses a write while an operation is running, and a
//! read shows what came of it.

use std::{collections::HashMap, time::Duration};

use azbind_core::{arm::Scope, azure::FailureKind};
use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use url::Url;

use super::{
    api::Api,
    error::{ArmError, ArmResult},
    operation::{Operation, Style, parse_body},
};
use crate::{http::HttpResponse, locks::Locks, pace::Class};

const POLL_INTERVAL: Duration = Duration::from_secs(5);
const MAX_WAIT: Duration = Duration::from_secs(300);
/// How long a caller waits for another's request to the same resource.
const LOCK_WAIT: Duration = Duration::from_secs(2);

pub(crate) enum Submitted {
    /// Azure has made the change at once.
    Done,
    /// Azure answered 204.
    NoContent,
    /// The operation that this write began earlier has succeeded. That may have been long ago.
    Succeeded,
    /// Each with the time after which to ask again.
    Accepted(Duration),
    Queued(Duration),
}

#[derive(Default)]
pub(crate) struct OperationQueues {
    queues: Mutex<HashMap<Scope, Queue>>,
    locks: Locks<Scope>,
}

#[derive(Default)]
struct Queue {
    running: Option<Running>,
    /// The results that their writers have yet to ask for, each with the time when it is dropped.
    ended: Vec<(Request, ArmResult<()>, Instant)>,
    /// First come first. One that does not return by its time loses its place.
    waiting: Vec<(Request, Instant)>,
}

/// A method and a path.
type Request = (Method, String);

/// Not `Debug`, since the URLs are signed.
#[derive(Clone)]
struct Running {
    request: Request,
    /// `Azure-AsyncOperation` and then `Location`, where they lead to the profile's own endpoint.
    urls: Vec<Url>,
    poll_at: Instant,
}

enum Polled {
    Running(Option<Duration>),
    Ended(ArmResult<()>),
    /// azbind may not poll, which says nothing about the write.
    Unknown,
}

impl OperationQueues {
    /// Sends the write, unless an operation is running on the resource.
    pub async fn submit(
        &self,
        api: Api<'_>,
        resource: &Scope,
        request: Request,
        (version, body): (&str, &Value),
    ) -> ArmResult<Submitted> {
        let interval = api.connection.azure.paced(POLL_INTERVAL);
        let queued = || {
            Ok(Submitted::Queued(
                self.with(resource, |q| q.wait(&request, interval)),
            ))
        };
        let Ok(_lock) = timeout(LOCK_WAIT, self.locks.lock([resource.clone()])).await else {
            return queued();
        };
        self.poll_if_due(api, resource, interval).await;
        if let Some(result) = self.with(resource, |queue| queue.take_result(&request)) {
            return result.map(|()| Submitted::Succeeded);
        }
        if self.with(resource, |queue| queue.running.is_some()) {
            return queued();
        }

        let (method, path) = &request;
        let class = match *method {
            Method::DELETE => Class::ResourceDelete,
            _ => Class::ResourceWrite,
        };
        let operation = Operation {
            style: Style::LongRunning,
            ..api.at(resource, class)
        };
        let response = match operation.call(method.clone(), path, version, body).await {
            // Somebody else's operation is running, or one from before a crash.
            Err(error) if error.failure.kind == FailureKind::NotYet && !error.not_found => {
                return queued();
            }
            result => result,
        };
        self.with(resource, |queue| {
            queue.waiting.retain(|(other, _)| *other != request);
            queue.ended.retain(|((_, other), ..)| other != path);
            let response = response?;
            Ok(match response.status {
                202 => {
                    let wait = response.retry_after().unwrap_or(interval).min(MAX_WAIT);
                    queue.running = Some(Running {
                        request: request.clone(),
                        urls: polling_urls(&response, operation.endpoint()),
                        poll_at: Instant::now() + wait,
                    });
                    Submitted::Accepted(wait)
                }
                204 => Submitted::NoContent,
                _ => Submitted::Done,
            })
        })
    }

    async fn poll_if_due(&self, api: Api<'_>, resource: &Scope, interval: Duration) {
        let running = self.with(resource, |queue| queue.running.clone());
        let Some(mut running) = running.filter(|running| running.poll_at <= Instant::now()) else {
            return;
        };
        let polled = poll(api, resource, &mut running.urls).await;
        let now = Instant::now();
        self.with(resource, |queue| {
            queue.running = None;
            match polled {
                Polled::Running(wait) => {
                    running.poll_at = now + wait.unwrap_or(interval / 2).min(MAX_WAIT);
                    queue.running = Some(running);
                }
                Polled::Ended(result) => {
                    queue.ended.push((running.request, result, now + MAX_WAIT))
                }
                Polled::Unknown => {}
            }
        });
    }

    fn with<T>(&self, resource: &Scope, act: impl FnOnce(&mut Queue) -> T) -> T {
        let (mut queues, now) = (self.queues.lock(), Instant::now());
        let queue = queues.entry(resource.clone()).or_default();
        queue.waiting.retain(|&(_, expires)| now < expires);
        queue.ended.retain(|&(.., expires)| now < expires);
        let result = act(queue);
        if queue.running.is_none() && queue.waiting.is_empty() && queue.ended.is_empty() {
            queues.remove(resource);
        }
        result
    }
}

impl Queue {
    /// The further back a write is, the less often it asks, so a long queue costs few calls.
    fn wait(&mut self, request: &Request, interval: Duration) -> Duration {
        if (self.running.as_ref()).is_some_and(|running| running.request == *request) {
            return interval;
        }
        let place = self.waiting.iter().position(|(other, _)| other == request);
        let ahead = u32::try_from(place.unwrap_or(self.waiting.len())).unwrap_or(u32::MAX);
        let wait = interval
            .saturating_mul(ahead.saturating_add(1))
            .min(MAX_WAIT);
        let entry = (request.clone(), Instant::now() + wait * 2 + LOCK_WAIT);
        match place.and_then(|index| self.waiting.get_mut(index)) {
            Some(known) => *known = entry,
            None => self.waiting.push(entry),
        }
        wait
    }

    fn take_result(&mut self, request: &Request) -> Option<ArmResult<()>> {
        let index = self.ended.iter().position(|(other, ..)| other == request)?;
        Some(self.ended.swap_remove(index).1)
    }
}

/// A token must never follow a header to another host.
fn polling_urls(response: &HttpResponse, endpoint: &Url) -> Vec<Url> {
    let headers = ["azure-asyncoperation", "location"].into_iter();
    let urls = headers.filter_map(|name| Url::parse(response.header(name)?).ok());
    urls.filter(|url| url.origin() == endpoint.origin())
        .collect()
}

/// Drops each URL that is refused. The first lies outside the resource, where azbind may have no
/// rights.
async fn poll(api: Api<'_>, resource: &Scope, urls: &mut Vec<Url>) -> Polled {
    let operation = Operation {
        name: "poll_operation",
        style: Style::Poll,
        ..api.at(resource, Class::ResourceRead)
    };
    while let Some(url) = urls.first() {
        let error = match operation.send(Method::GET, url, Bytes::new()).await {
            Ok(response) => return judge(&response),
            Err(error) => error,
        };
        match error.failure.kind {
            FailureKind::Throttled | FailureKind::Unavailable | FailureKind::SignIn => {
                return Polled::Running(error.failure.retry_after);
            }
            // `Location` gives a failed operation's error as its own.
            FailureKind::Rejected | FailureKind::Quota if urls.len() == 1 => {
                return Polled::Ended(Err(error));
            }
            _ => urls.remove(0),
        };
    }
    Polled::Unknown
}

/// A status that is not known counts as running.
fn judge(response: &HttpResponse) -> Polled {
    #[derive(Deserialize)]
    struct Body {
        status: String,
    }
    let status = parse_body(response).ok().map(|Body { status }| status);
    match (response.status, status.as_deref()) {
        (_, Some("Failed" | "Canceled")) => Polled::Ended(Err(ArmError::of_operation(response))),
        (_, Some("Succeeded")) | (200 | 204, None) => Polled::Ended(Ok(())),
        _ => Polled::Running(response.retry_after()),
    }
}
