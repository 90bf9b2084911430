//! Stores holds, and deletes those that have served.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use azbind_core::quarantine::Hold;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams},
};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::context::Context;

/// A removal waits no longer than this for its hold to be stored.
const PATIENCE: Duration = Duration::from_secs(2);
/// The least time for which a binding sees an expired hold, and so still replaces its identity.
const AFTERLIFE: Duration = Duration::from_hours(1);

pub(super) struct Holds {
    cx: Arc<Context>,
    /// By name: what the cache may not show yet, and whether it has been stored.
    recent: Mutex<BTreeMap<String, (Hold, bool)>>,
    /// One write at a time, so that no earlier version lands on a later one.
    writing: tokio::sync::Mutex<()>,
}

impl Holds {
    pub fn new(cx: Arc<Context>) -> Self {
        Self {
            cx,
            recent: Mutex::default(),
            writing: tokio::sync::Mutex::default(),
        }
    }

    /// Also those that are not in the cache.
    pub fn all(&self) -> Vec<Arc<Hold>> {
        let mut all = self.cx.cache.holds.all();
        let mut recent = self.recent.lock();
        recent.retain(|_, (hold, is_stored)| {
            !*is_stored || !all.iter().any(|c| c.name() == hold.name())
        });
        all.extend(recent.values().map(|(hold, _)| Arc::new(hold.clone())));
        all
    }

    pub async fn add(&self, hold: Hold) {
        let name = hold.name();
        {
            let mut recent = self.recent.lock();
            let cached = || {
                let mut cached = self.cx.cache.holds.all().into_iter();
                let found = cached.find(|cached| cached.name() == name)?;
                Some(((*found).clone(), true))
            };
            let merged = match recent.remove(&name).or_else(cached) {
                Some((known, is_stored)) => {
                    let merged = known.clone().merged(hold);
                    let is_stored = is_stored && merged == known;
                    (merged, is_stored)
                }
                None => (hold, false),
            };
            recent.insert(name.clone(), merged);
        }
        timeout(PATIENCE, self.store(&name)).await.ok();
    }

    /// Tries again to store those of the quarantine. Gives the name and cause of each that fails.
    pub async fn flush(&self, quarantine: &str) -> Vec<(String, String)> {
        let mut failures = Vec::new();
        for name in self.recent_names(|hold| hold.quarantine == quarantine) {
            if let Err(cause) = self.store(&name).await {
                failures.push((name, cause));
            }
        }
        failures
    }

    fn recent_names(&self, matches: impl Fn(&Hold) -> bool) -> Vec<String> {
        let recent = self.recent.lock();
        let matching = recent.iter().filter(|(_, (hold, _))| matches(hold));
        matching.map(|(name, _)| name.clone()).collect()
    }

    async fn store(&self, name: &str) -> Result<(), String> {
        let _writing = self.writing.lock().await;
        let Some((hold, false)) = self.recent.lock().get(name).cloned() else {
            return Ok(());
        };
        let params = PatchParams::apply("azbind/quarantine").force();
        let patch = Patch::Apply(hold.to_config_map());
        if let Err(error) = self.api().patch(name, &params, &patch).await {
            warn!(hold = name, %error, "cannot store the hold");
            return Err(match error {
                kube::Error::Api(status) => status.message,
                _ => "the API server did not answer".into(),
            });
        }
        if let Some((latest, is_stored)) = self.recent.lock().get_mut(name) {
            *is_stored = *latest == hold;
        }
        Ok(())
    }

    /// Deletes each hold that two sweeps in a row find expired, and without its quarantine.
    pub async fn collect_garbage(&self) -> Infallible {
        let interval = (self.cx.tuning.quarantine_hold).clamp(Duration::from_secs(5), AFTERLIFE);
        let mut served = BTreeSet::new();
        loop {
            sleep(interval).await;
            let cache = &self.cx.cache;
            cache.current().await;
            for name in self.recent_names(|_| true) {
                self.store(&name).await.ok();
            }
            let mut holds = self.all();
            holds.retain(|hold| {
                hold.until < Timestamp::now() && cache.quarantines.named(&hold.quarantine).is_none()
            });
            let before = std::mem::replace(&mut served, holds.iter().map(|h| h.name()).collect());
            for name in served.intersection(&before) {
                self.recent.lock().remove(name);
                match self.api().delete(name, &DeleteParams::default()).await {
                    Ok(_) => info!(hold = name, "deleted an expired hold"),
                    Err(error) => warn!(hold = name, %error, "cannot delete an expired hold"),
                }
            }
        }
    }

    fn api(&self) -> Api<ConfigMap> {
        Api::namespaced(self.cx.client.clone(), &self.cx.namespace)
    }
}
