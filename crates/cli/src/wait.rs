//! Follows one object until the operator has got somewhere with it.

use std::{fmt, time::Duration};

use anyhow::anyhow;
use futures::StreamExt;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher::watch_object},
};

use crate::cluster::Kind;

#[derive(clap::Args)]
pub(crate) struct Timeout {
    /// How long to wait, such as 90s or 5m
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

impl Timeout {
    /// Keeps `object` current until `is_done` accepts it. False if the time runs out first.
    pub async fn wait<K: Kind + Send + 'static>(
        &self,
        api: Api<K>,
        object: &mut K,
        mut is_done: impl FnMut(&K) -> bool,
    ) -> anyhow::Result<bool> {
        let name = object.name_any();
        let mut versions = watch_object(api, &name).default_backoff().boxed();
        let wait = async {
            while let Some(version) = versions.next().await {
                // The watch starts again by itself, and the time-out bounds that.
                let Ok(version) = version else { continue };
                let deleted = || anyhow!("{} {name} was deleted meanwhile", K::kind(&()));
                *object = version.ok_or_else(deleted)?;
                if is_done(object) {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        (tokio::time::timeout(self.timeout, wait).await).unwrap_or(Ok(false))
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.timeout).fmt(f)
    }
}
