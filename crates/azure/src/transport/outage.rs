//! Stops calling a service that is down, and asks it in one place whether it is back.
//!
//! Failed calls only raise a suspicion, since one tenant's resources can cause them. A probe that
//! names no resource decides.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use azbind_core::{
    arm::SubscriptionId,
    azure::{Failure, FailureKind},
    grants::app_role::MICROSOFT_GRAPH,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};
use url::Url;

use super::{connection::Connection, error::ArmError};
use crate::{http::HttpResponse, shared::Shared, sign_in::Tokens};

const FAILURES_IN_A_ROW: usize = 5;
const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const LEAST_PROBE_INTERVAL: Duration = Duration::from_millis(500);
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

/// What can be down by itself, behind one endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Service {
    Graph,
    /// `None` above all subscriptions.
    ResourceManager(Option<SubscriptionId>),
}

/// Those of one connection. A service that works has no entry.
#[derive(Default)]
pub(crate) struct Outages(Mutex<HashMap<Service, State>>);

enum State {
    Failing(usize),
    Probing,
    Down(Failure),
}

impl Outages {
    pub fn any(&self) -> bool {
        (self.0.lock().values()).any(|state| matches!(state, State::Down(_)))
    }

    /// Fails as the last probe did, while the service is down.
    pub(super) fn check(&self, service: Service) -> Result<(), Failure> {
        match self.0.lock().get(&service) {
            Some(State::Down(failure)) => Err(failure.clone()),
            _ => Ok(()),
        }
    }

    pub(super) fn record_answer(&self, service: Service) {
        let mut states = self.0.lock();
        if let Some(State::Failing(_)) = states.get(&service) {
            states.remove(&service);
        }
    }

    pub(super) fn record_failure(connection: &Connection, service: Service) {
        let mut states = connection.outages.0.lock();
        let state = states.entry(service).or_insert(State::Failing(0));
        match state {
            State::Failing(count) if *count + 1 < FAILURES_IN_A_ROW => *count += 1,
            State::Failing(_) => {
                *state = State::Probing;
                let probe = Probe {
                    azure: connection.azure.clone(),
                    tokens: connection.tokens.clone(),
                    url: service.probe_url(&connection.endpoint),
                    service,
                };
                tokio::spawn(probe.until_it_answers(Arc::downgrade(&connection.outages)));
            }
            State::Probing | State::Down(_) => {}
        }
    }
}

impl Service {
    fn probe_url(self, endpoint: &Url) -> Url {
        const ARM: &str = "api-version=2022-12-01";
        let (path, query) = match self {
            Self::Graph => (
                format!("/v1.0/servicePrincipals(appId='{MICROSOFT_GRAPH}')"),
                "$select=id",
            ),
            Self::ResourceManager(Some(id)) => (format!("/subscriptions/{id}"), ARM),
            Self::ResourceManager(None) => ("/subscriptions".into(), ARM),
        };
        let mut url = endpoint.clone();
        url.set_path(&path);
        url.set_query(Some(query));
        url
    }
}

struct Probe {
    azure: Arc<Shared>,
    tokens: Arc<Tokens>,
    url: Url,
    service: Service,
}

impl Probe {
    /// Ends early if nobody uses the connection any more.
    async fn until_it_answers(self, outages: Weak<Outages>) {
        let (url, mut down_since) = (self.url.as_str(), None);
        let interval = self.azure.paced(PROBE_INTERVAL).max(LEAST_PROBE_INTERVAL);
        while let Err(failure) = self.send().await {
            if down_since.is_none() {
                warn!(url, %failure, "Azure cannot be reached; holding calls back until it can");
                down_since = Some(Instant::now());
            }
            let wait = interval.max(failure.retry_after.unwrap_or_default());
            match outages.upgrade() {
                Some(outages) => outages.0.lock().insert(self.service, State::Down(failure)),
                None => return,
            };
            sleep(wait).await;
        }
        if let Some(outages) = outages.upgrade() {
            outages.0.lock().remove(&self.service);
        }
        if let Some(since) = down_since {
            info!(
                url,
                seconds = since.elapsed().as_secs(),
                "Azure answers again"
            );
            self.azure.recoveries.send_modify(|count| *count += 1);
        }
    }

    /// A refusal is an answer too.
    async fn send(&self) -> Result<(), Failure> {
        let token = self.tokens.get().await?;
        let request = self.azure.http.proxied.get(self.url.clone());
        let request = request.bearer_auth(&token.bearer).timeout(PROBE_DEADLINE);
        let started = Instant::now();
        let failure = match HttpResponse::fetch(request).await {
            Ok(response) if response.status == 200 => None,
            Ok(response) => Some(ArmError::of(&response).failure),
            Err(failure) => Some(failure),
        };
        let failure = failure.filter(|failure| failure.kind == FailureKind::Unavailable);
        let result = if failure.is_some() {
            "unavailable"
        } else {
            "ok"
        };
        (self.azure.options.observer)("probe", result, started.elapsed());
        failure.map_or(Ok(()), Err)
    }
}
