//! Keeps each namespace's `GuardIndex` and its bindings' labels as [`guard_index`] plans them.

use std::{
    collections::BTreeSet,
    future::ready,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

use azbind_api::{
    keys,
    v1alpha1::{GuardIndex, GuardIndexSpec, WorkloadIdentityBinding},
};
use azbind_core::guard_index;
use futures::{StreamExt, stream};
use kube::{
    Api, Error, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use tracing::warn;

use crate::{
    cache::{Watched, slim},
    context::Context,
    watch,
};

const MANAGER: &str = "azbind/guard";
/// After an upgrade, the API server can take 30 s to notice the kind of a new policy's parameter.
const FIRST_WAIT: Duration = Duration::from_secs(45);
/// Lets a burst of changes end, and the API server's own caches see the last write.
const DEBOUNCE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);
const NAMESPACES_AT_ONCE: usize = 4;

pub(crate) async fn run(cx: Arc<Context>) {
    let stored = Watched::default();
    let config = watch::config().fields(&format!("metadata.name={}", GuardIndex::NAME));
    let summarise = |index: &GuardIndex| Some(hash(&index.spec));
    tokio::select! {
        () = stored.follow(Api::all(cx.client.clone()), config, summarise) => {}
        () = reconcile(&cx, &stored) => {}
    }
}

async fn reconcile(cx: &Context, stored: &Watched<u64>) {
    stored.loaded().await;
    let bindings = cx.cache.bindings.replay().filter(|change| {
        ready(change.touches(|binding| {
            let state = (guard_index::is_at_rest(binding), slim::is_indexed(binding));
            (state, guard_index::entries(binding))
        }))
    });
    let changed = stream::select(
        bindings.map(|change| change.namespace),
        stored.replay().map(|change| change.namespace),
    );
    // A change that waits holds two versions of its binding, and a round can take minutes.
    let dirty = Dirty::default();
    tokio::select! {
        () = changed.map(|namespace| dirty.insert(namespace)).collect() => {}
        () = run_rounds(cx, stored, &dirty) => {}
    }
}

/// The namespaces that have changed since the last round began.
#[derive(Default)]
struct Dirty {
    namespaces: Mutex<BTreeSet<String>>,
    has_grown: Notify,
}

impl Dirty {
    fn insert(&self, namespace: String) {
        self.namespaces.lock().insert(namespace);
        self.has_grown.notify_one();
    }
}

async fn run_rounds(cx: &Context, stored: &Watched<u64>, dirty: &Dirty) {
    let labels_from = Instant::now() + FIRST_WAIT.div_f64(cx.tuning.clock_speed);
    let mut due = BTreeSet::new();
    loop {
        // Those that are left wait for a retry, or for the first labels.
        tokio::select! {
            () = dirty.has_grown.notified() => {}
            () = sleep(RETRY), if !due.is_empty() => {}
        }
        sleep(DEBOUNCE).await;
        due.append(&mut dirty.namespaces.lock());
        let may_label = Instant::now() >= labels_from;
        let passes = (due.into_iter()).map(|namespace| visit(cx, stored, namespace, may_label));
        let left = stream::iter(passes).buffer_unordered(NAMESPACES_AT_ONCE);
        due = left.filter_map(ready).collect().await;
    }
}

/// Gives the namespace back if it needs another pass although nothing changes.
async fn visit(
    cx: &Context,
    stored: &Watched<u64>,
    namespace: String,
    may_label: bool,
) -> Option<String> {
    match pass(cx, stored, &namespace, may_label).await {
        Ok(is_done) => (!is_done).then_some(namespace),
        Err(Error::Api(status)) if matches!(status.code, 404 | 409) => Some(namespace),
        Err(error) => {
            warn!(namespace, %error, "cannot update the guard's index");
            Some(namespace)
        }
    }
}

/// Writes the index or the labels, but not both: the index's own event brings the next pass.
async fn pass(
    cx: &Context,
    stored: &Watched<u64>,
    namespace: &str,
    may_label: bool,
) -> kube::Result<bool> {
    let bindings = cx.cache.bindings.timestamped(namespace);
    let bindings = Vec::from_iter(bindings.iter().map(|(b, _)| (&**b, slim::is_indexed(b))));
    // Nothing can be created in a namespace that is being deleted, and its index goes by itself.
    let is_live = (cx.cache.namespaces.named(namespace))
        .is_some_and(|n| n.metadata.deletion_timestamp.is_none());
    if !is_live {
        return Ok(true);
    }
    let plan = guard_index::plan(&bindings, cx.tuning.guard_index);
    let wanted = (!plan.index.accounts.is_empty()).then(|| hash(&plan.index));
    if wanted != stored.get(namespace, GuardIndex::NAME).as_deref().copied() {
        return write_index(cx, namespace, plan.index).await.map(|()| true);
    }
    let mut is_done = true;
    for (binding, is_indexed) in plan.relabel {
        match is_indexed && !may_label {
            true => is_done = false,
            false => relabel(cx, binding, is_indexed).await?,
        }
    }
    Ok(is_done)
}

async fn write_index(cx: &Context, namespace: &str, spec: GuardIndexSpec) -> kube::Result<()> {
    let api = Api::<GuardIndex>::namespaced(cx.client.clone(), namespace);
    if spec.accounts.is_empty() {
        return api
            .delete(GuardIndex::NAME, &DeleteParams::default())
            .await
            .map(drop);
    }
    let patch = Patch::Apply(GuardIndex::new(GuardIndex::NAME, spec));
    let params = PatchParams::apply(MANAGER).force();
    api.patch_metadata(GuardIndex::NAME, &params, &patch)
        .await
        .map(drop)
}

/// Fails if the binding is no longer as the index has it.
async fn relabel(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    is_indexed: bool,
) -> kube::Result<()> {
    let api = Api::<WorkloadIdentityBinding>::namespaced(cx.client.clone(), binding.namespace());
    let patch = Patch::Merge(json!({"metadata": {
        "resourceVersion": binding.resource_version(),
        "labels": {keys::INDEXED: is_indexed.then_some("true")},
    }}));
    api.patch_metadata(binding.name(), &PatchParams::apply(MANAGER), &patch)
        .await
        .map(drop)
}

fn hash(spec: &GuardIndexSpec) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(spec)
}
