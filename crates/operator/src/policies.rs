//! Gives each policy its status, and carries out `nodeMetadata: Block`.
//!
//! Policies overlap in their namespaces, so one pass covers them all. It reads only caches, and
//! calls the API server only where something differs.

mod blocker;

use std::{sync::Arc, time::Duration};

use azbind_api::v1alpha1::{PolicyStatus, WorkloadIdentityPolicy};
use azbind_core::policy::PolicyState;
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use self::blocker::{Blocker, MANAGER, Outcome, WRITES_AT_ONCE};
use crate::{
    context::Context,
    statuses::{self, Passed},
};

pub(crate) async fn run(cx: Arc<Context>) {
    let blocker = Blocker::new(cx.clone());
    tokio::select! {
        () = blocker.watch() => {}
        () = reconcile(&cx, &blocker) => {}
    }
}

async fn reconcile(cx: &Context, blocker: &Blocker) {
    let changes = stream::select_all([
        cx.cache.policies.changes().map(drop).boxed(),
        cx.cache.templates.changes().map(drop).boxed(),
        cx.cache.profiles.changes().map(drop).boxed(),
        cx.cache.namespaces.changes().map(drop).boxed(),
        blocker.changes(),
    ]);
    statuses::keep_current(cx, changes, || pass(cx, blocker)).await;
}

async fn pass(cx: &Context, blocker: &Blocker) -> Passed {
    let policies = cx.cache.policies.all();
    let outcomes = blocker.enforce(&policies).await;
    let profiles = statuses::profiles(cx);
    let (mut again_in, mut writes) = (Duration::MAX, Vec::new());
    for policy in &policies {
        let own = || outcomes.iter().filter(|outcome| outcome.concerns(policy));
        let findings = PolicyState {
            profiles: &profiles,
            missing_templates: (policy.spec.templates.iter().map(String::as_str))
                .filter(|name| cx.cache.templates.named(name).is_none())
                .collect(),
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
    Passed {
        holds_for: again_in,
        has_failed: written.contains(&false) || outcomes.iter().any(Outcome::failed),
    }
}

async fn write_status(cx: &Context, policy: &WorkloadIdentityPolicy, status: PolicyStatus) -> bool {
    // A merge patch removes only what it sets to null.
    let mut status = json!(status);
    match status.get_mut("nodeMetadata") {
        Some(node) => node["exposed"] = node["exposed"].take(),
        None => status["nodeMetadata"] = json!(null),
    }
    statuses::write(cx, policy, MANAGER, status).await
}
