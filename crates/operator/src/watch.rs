//! Lists and watches of the API server that never end.

use std::{fmt::Debug, time::Duration};

use backon::{BackoffBuilder, ConstantBuilder};
use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api, Resource,
    runtime::{
        WatchStreamExt,
        utils::Backoff,
        watcher::{self, Config, Event, watcher},
    },
};
use serde::de::DeserializeOwned;
use tracing::{debug, warn};

/// Small pages keep a relist from doubling the operator's memory.
pub(crate) const PAGE_SIZE: u32 = 100;

/// Two to four seconds.
const PAUSE: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_secs(2))
    .with_jitter();

pub(crate) trait Watchable:
    Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Watchable for K {}

pub(crate) fn config() -> Config {
    Config::default().page_size(PAGE_SIZE)
}

/// A list, and then every change. A failure is logged, passed on and retried.
pub(crate) fn events<K: Watchable>(
    api: Api<K>,
    config: Config,
) -> BoxStream<'static, watcher::Result<Event<K>>> {
    let resource = api.resource_url().to_owned();
    let log = move |event: &watcher::Result<_>| {
        match event {
            // Whoever needs the kind says so in its status.
            Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                if status.code == 404 =>
            {
                debug!(resource, "the kind is not installed; retrying");
            }
            Err(error) => warn!(resource, %error, "watch failed; retrying"),
            Ok(_) => {}
        }
    };
    watcher(api, config).backoff(Rewatch).inspect(log).boxed()
}

/// The pause before a failed watch is tried again. kube's default grows to a minute, which would
/// outlast an outage of the API server.
pub(crate) fn retry_delay() -> Duration {
    PAUSE.build().next().unwrap_or_default()
}

/// [`retry_delay`], for kube's streams.
pub(crate) struct Rewatch;

impl Iterator for Rewatch {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(retry_delay())
    }
}

impl Backoff for Rewatch {
    fn reset(&mut self) {}
}
