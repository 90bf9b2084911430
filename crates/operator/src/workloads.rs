//! The workload side: wake what the guard refused, and restart what is out of date.
//!
//! It reads what the Azure side has published in a binding's status and never calls Azure. While
//! every pod is current it calls nothing at all.

mod cluster;
mod limiter;
mod restarts;
mod shortages;

use std::{convert::Infallible, future::ready, sync::Arc, time::Duration};

use azbind_api::{
    conditions::{self, kind},
    v1alpha1::WorkloadIdentityBinding,
};
use azbind_core::restart::{Published, is_rolling};
use futures::{FutureExt, Stream, StreamExt, stream};
use kube::runtime::{
    Controller,
    controller::{self, Action},
};
use tokio::time::sleep;
use tracing::instrument;

use self::limiter::RolloutLimiter;
use crate::{
    cache::{BindingRef, Change},
    context::Context,
};

const CONCURRENCY: u16 = 8;
const FIRST_PASSES_AT_ONCE: usize = 100;
const FIRST_PASS_INTERVAL: Duration = Duration::from_millis(100);

struct Reconciler {
    cx: Arc<Context>,
    limiter: RolloutLimiter,
}

pub(crate) async fn run(cx: Arc<Context>) {
    let (limiter, dequeued) = RolloutLimiter::new(cx.tuning.max_rollouts);
    for binding in cx.cache.bindings.all() {
        let entries = binding.status.iter().flat_map(|s| &s.outdated_workloads);
        let rolling = entries.filter(|entry| is_rolling(entry)).count();
        limiter
            .begin(BindingRef::from_obj(&binding))
            .commit(rolling);
    }
    let pods = affected_bindings(&cx, cx.pods.changes(), |published, pod| {
        published.judge(pod).is_some()
    });
    let short = affected_bindings(&cx, cx.pods.shortage_changes(), |published, shortage| {
        published.is_on(&shortage.account)
    });
    let reconciler = Arc::new(Reconciler { cx, limiter });
    let no_objects = stream::pending();
    Controller::for_stream(no_objects, reconciler.cx.cache.bindings.store())
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(changed_bindings(reconciler.clone()))
        .reconcile_on(every_binding(&reconciler.cx))
        .reconcile_on(pods)
        .reconcile_on(short)
        .reconcile_on(dequeued)
        .run(reconcile, |_, never, _| match *never {}, reconciler)
        .for_each(|_| ready(()))
        .await;
}

#[instrument(skip_all, fields(namespace = binding.namespace(), binding = binding.name()))]
async fn reconcile(
    binding: Arc<WorkloadIdentityBinding>,
    reconciler: Arc<Reconciler>,
) -> Result<Action, Infallible> {
    let Reconciler { cx, limiter } = &*reconciler;
    let key = BindingRef::from_obj(&binding);
    let mut slots = limiter.begin(key.clone());
    let Some(published) = Published::new(&binding).filter(|_| !binding.is_deleting()) else {
        slots.commit(0);
        return Ok(Action::await_change());
    };
    let next_wake = shortages::pass(cx, &binding, &published).await;
    let next_poll = restarts::pass(cx, &binding, &published, &mut slots).await;
    drop(slots);
    // A binding that went during this pass gets no other in which to return its slots.
    if cx.cache.bindings.store().get(&key).is_none() {
        limiter.begin(key).commit(0);
    }
    let next = next_wake.into_iter().chain(next_poll).min();
    Ok(next.map_or_else(Action::await_change, Action::requeue))
}

/// The bindings to which a changed pod or shortage matters.
fn affected_bindings<S: Send + Sync + 'static, T: Stream<Item = Change<S>> + Send>(
    cx: &Context,
    changes: T,
    matters: fn(&Published, &S) -> bool,
) -> impl Stream<Item = BindingRef> + Send + use<S, T> {
    let bindings = cx.cache.bindings.clone();
    changes.flat_map(move |change| {
        let is_affected = |published: Published| change.versions().any(|v| matters(&published, v));
        let mut bindings = bindings.in_namespace(&change.namespace);
        bindings.retain(|binding| Published::new(binding).is_some_and(is_affected));
        stream::iter(bindings).map(|binding| BindingRef::from_obj(&binding))
    })
}

/// A few at a time, since the controller takes a kilobyte for each that waits, and keeps it.
fn every_binding(cx: &Context) -> impl Stream<Item = BindingRef> + Send + use<> {
    let batches = stream::iter(cx.cache.bindings.all()).chunks(FIRST_PASSES_AT_ONCE);
    let paced = batches.then(|batch| sleep(FIRST_PASS_INTERVAL).map(|()| stream::iter(batch)));
    (paced.flatten()).map(|binding| BindingRef::from_obj(&binding))
}

/// Each binding whose inputs changed, with those that publish the same client id: one of them
/// does the restarting for all, and which one may have changed.
fn changed_bindings(reconciler: Arc<Reconciler>) -> impl Stream<Item = BindingRef> + Send {
    let changes = reconciler.cx.cache.bindings.changes();
    changes.flat_map(move |change| {
        let mut keys = Vec::new();
        if let Some(old) = &change.old {
            if change.new.is_none() {
                reconciler
                    .limiter
                    .begin(BindingRef::from_obj(old))
                    .commit(0);
            }
            if let Some(id) = Published::new(old).map(|p| p.client_id)
                && change.touches(publication)
            {
                let mut sharers = reconciler.cx.cache.bindings.in_namespace(old.namespace());
                sharers.retain(|b| Published::new(b).is_some_and(|p| p.client_id == id));
                keys.extend(sharers.iter().map(|sharer| BindingRef::from_obj(sharer)));
            }
        }
        if change.touches(publication) || change.touches(report) {
            keys.extend(change.new.as_deref().map(BindingRef::from_obj));
        }
        stream::iter(keys)
    })
}

fn publication(binding: &WorkloadIdentityBinding) -> impl PartialEq {
    let status = binding.status.as_ref().map(|status| {
        let outputs = (&status.service_accounts, &status.config_maps);
        let identity = (&status.client_id, &status.claims_changed_at);
        (identity, outputs, &status.last_handled_reconcile)
    });
    (&binding.metadata.uid, binding.metadata.generation, status)
}

/// This reconciler's own part of status, less the messages: they may quote errors that read
/// differently each time, and each write would then cause another.
fn report(binding: &WorkloadIdentityBinding) -> impl PartialEq {
    binding.status.as_ref().map(|status| {
        let entries = status.outdated_workloads.iter();
        let entries = entries.map(|w| (&w.kind, &w.name, w.pods, &w.reason, &w.restart));
        let condition = conditions::find(&status.conditions, kind::WORKLOADS_CURRENT);
        (entries.collect::<Vec<_>>(), condition.map(|c| &c.reason))
    })
}
