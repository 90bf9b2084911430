//! The issuer of the cluster's ServiceAccount tokens, as the API server reports it.

use std::time::Duration;

use futures::{Stream, stream};
use kube::Client;
use serde::Deserialize;
use tokio::{sync::watch, time::sleep};
use tracing::{info, warn};

const DISCOVERY: &str = "/.well-known/openid-configuration";
const REFRESH: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub(crate) struct ClusterIssuer(watch::Sender<Reading>);

#[derive(Default, PartialEq)]
enum Reading {
    #[default]
    Pending,
    Untold,
    Told(String),
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
}

impl ClusterIssuer {
    pub fn get(&self) -> Option<String> {
        match &*self.0.borrow() {
            Reading::Told(issuer) => Some(issuer.clone()),
            Reading::Pending | Reading::Untold => None,
        }
    }

    /// Waits until the API server has told its issuer, or declined to.
    pub async fn loaded(&self) {
        let mut readings = self.0.subscribe();
        _ = readings
            .wait_for(|reading| *reading != Reading::Pending)
            .await;
    }

    pub fn changes(&self) -> impl Stream<Item = ()> + Send + Sync + use<> {
        stream::unfold(self.0.subscribe(), |mut readings| async move {
            readings.changed().await.ok().map(|()| ((), readings))
        })
    }

    /// Keeps the issuer current. Once known, it is never forgotten.
    pub async fn follow(self, client: Client) {
        loop {
            let mut request = http::Request::new(Vec::new());
            *request.uri_mut() = http::Uri::from_static(DISCOVERY);
            let reading = match client.request::<Discovery>(request).await {
                Ok(Discovery { issuer }) => Reading::Told(issuer),
                Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => {
                    self.get().map_or(Reading::Untold, Reading::Told)
                }
                Err(error) => {
                    warn!(%error, "cannot read the cluster's issuer");
                    sleep(RETRY).await;
                    continue;
                }
            };
            if *self.0.borrow() != reading {
                self.0.send_replace(reading);
                info!(issuer = self.get(), "read the cluster's issuer");
            }
            sleep(REFRESH).await;
        }
    }
}
