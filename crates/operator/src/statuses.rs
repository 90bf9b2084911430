//! The loop of a reconciler that covers all objects of its kind in one pass, from the caches.

use std::time::Duration;

use azbind_core::azure_profile::Profile;
use futures::{FutureExt, Stream, StreamExt};
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::{backoff, context::Context, watch::Watchable};

/// Lets a burst of changes end, and the caches catch up with the last pass's writes.
const DEBOUNCE: Duration = Duration::from_millis(200);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_mins(1);

pub(crate) struct Passed {
    /// How long the statuses hold if nothing changes.
    pub holds_for: Duration,
    pub has_failed: bool,
}

/// Runs `pass` at once, and again after each change.
pub(crate) async fn keep_current<F: Future<Output = Passed>>(
    cx: &Context,
    mut changes: impl Stream<Item = ()> + Unpin,
    pass: impl Fn() -> F,
) {
    let mut failures = 0;
    loop {
        cx.cache.current().await;
        while let Some(Some(())) = changes.next().now_or_never() {}
        let passed = pass().await;
        let mut again_in = passed.holds_for;
        if passed.has_failed {
            again_in = again_in.min(backoff::exponential(FIRST_RETRY, LAST_RETRY, failures));
            failures += 1;
        } else {
            failures = 0;
        }
        timeout(again_in, changes.next()).await.ok();
        sleep(DEBOUNCE).await;
    }
}

/// Those that parse. Patterns and templates do not depend on the issuer.
pub(crate) fn profiles(cx: &Context) -> Vec<Profile> {
    (cx.cache.profiles.all().iter())
        .filter_map(|profile| Profile::new(profile, Some("")).ok())
        .collect()
}

/// Merges this into a cluster-scoped object's status, and says whether that is done with.
pub(crate) async fn write<K>(cx: &Context, object: &K, manager: &str, status: Value) -> bool
where
    K: Watchable + Resource<DynamicType = ()>,
{
    let patch = Patch::Merge(json!({"metadata": {"uid": object.uid()}, "status": status}));
    let (name, params) = (object.name_any(), PatchParams::apply(manager));
    let api = Api::<K>::all(cx.client.clone());
    match api.patch_status(&name, &params, &patch).await {
        Ok(_) => true,
        Err(kube::Error::Api(status)) if status.code == 404 => true,
        Err(error) => {
            warn!(kind = %K::kind(&()), name, %error, "cannot write status");
            false
        }
    }
}
