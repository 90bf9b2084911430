//! Gives each policy its status, and carries out `nodeMetadata: Block`.
//!
//! Policies overlap in their namespaces, so one pass covers them all. It reads only caches, and
//! calls the API server only where something differs.

mod blocker;

use std::{sync::Arc, time::Duration};

use azbind_api::v1alpha1::{PolicyStatus, WorkloadIdentityPolicy};
use azbind_core::{azure_profile::Profile, policy::PolicyState};
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tracing::warn;

use self::blocker::{Blocker, MANAGER, Outcome, WRITES_AT_ONCE};
use crate::{backoff, context::Context};

/// Lets a burst of changes end, and the caches catch up with the last pass's writes.
const DEBOUNCE: Duration = Duration::from_millis(200);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_mins(1);

pub(crate) async fn run(cx: Arc<Context>) {
    let blocker = Blocker::new(cx.clone());
    tokio::select! {
        () = blocker.watch() => {}
        () = reconcile(&cx, &blocker) => {}
    }
}

async fn reconcile(cx: &Context, blocker: &Blocker) {
    let mut changes = stream::select_all([
        cx.cache.policies.changes().map(drop).boxed(),
        cx.cache.profiles.changes().map(drop).boxed(),
        cx.cache.namespaces.changes().map(drop).boxed(),
        blocker.changes(),
    ]);
    let mut failures = 0;
    loop {
        cx.cache.current().await;
        while let Some(Some(())) = changes.next().now_or_never() {}
        let (mut again_in, failed) = pass(cx, blocker).await;
        if failed {
            again_in = again_in.min(backoff::exponential(FIRST_RETRY, LAST_RETRY, failures));
            failures += 1;
        } else {
            failures = 0;
        }
        timeout(again_in, changes.next()).await.ok();
        sleep(DEBOUNCE).await;
    }
}

/// Returns how long the statuses hold if nothing changes, and whether a write failed.
async fn pass(cx: &Context, blocker: &Blocker) -> (Duration, bool) {
    let policies = cx.cache.policies.all();
    let outcomes = blocker.enforce(&policies).await;
    // Patterns do not depend on the issuer.
    let profiles: Vec<_> = (cx.cache.profiles.all().iter())
        .filter_map(|profile| Profile::new(profile, Some("")).ok())
        .collect();

    let (mut again_in, mut writes) = (Duration::MAX, Vec::new());
    for policy in &policies {
        let own = || outcomes.iter().filter(|outcome| outcome.concerns(policy));
        let findings = PolicyState {
            profiles: &profiles,
            exposures: own().map(|outcome| &*outcome.exposures).collect(),
            failure: own().find_map(|outcome| outcome.failure.as_deref()),
        };
        let (status, holds) = findings.report(policy, Timestamp::now(), cx.tuning.stall_grace);
        again_in = again_in.min(holds.unwrap_or(Duration::MAX));
        if policy.status.as_ref() != Some(&status) {
            writes.push(write_status(cx, policy, status).boxed());
        }
    }
    let written = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE);
    let written: Vec<_> = written.collect().await;
    let failed = written.contains(&false) || outcomes.iter().any(Outcome::failed);
    (again_in, failed)
}

async fn write_status(cx: &Context, policy: &WorkloadIdentityPolicy, status: PolicyStatus) -> bool {
    // A merge patch removes only what it sets to null.
    let mut status = json!(status);
    match status.get_mut("nodeMetadata") {
        Some(node) => node["exposed"] = node["exposed"].take(),
        None => status["nodeMetadata"] = json!(null),
    }
    let patch = Patch::Merge(json!({"metadata": {"uid": policy.uid()}, "status": status}));
    let (name, params) = (policy.name_any(), PatchParams::apply(MANAGER));
    let policies = Api::<WorkloadIdentityPolicy>::all(cx.client.clone());
    match policies.patch_status(&name, &params, &patch).await {
        Ok(_) => true,
        Err(kube::Error::Api(status)) if status.code == 404 => true,
        Err(error) => {
            warn!(policy = name, %error, "cannot write the policy's status");
            false
        }
    }
}
