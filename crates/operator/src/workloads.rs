//! The workload side: wake what the guard refused, and restart what is out of date.
//!
//! It reads what the Azure side has published in a binding's status and never calls Azure. While
//! every pod is current it calls nothing at all.

mod cluster;
pub(crate) mod index;
mod pods;
mod restarts;
mod turns;
mod wakes;

use std::{convert::Infallible, future::ready, sync::Arc, time::Duration};

use azbind_api::{
    WorkloadIdentityBinding,
    conditions::{self, kind},
};
use azbind_core::restart::{Published, is_rolling};
use futures::{Stream, StreamExt, stream};
use kube::runtime::{
    Controller,
    controller::{self, Action},
    reflector::ObjectRef,
};
use tracing::instrument;

pub(crate) use self::pods::Pods;
use self::{index::Touched, turns::Turns};
use crate::context::Context;

type Key = ObjectRef<WorkloadIdentityBinding>;

const CONCURRENCY: u16 = 8;
const RETRY: Duration = Duration::from_secs(5);

struct Reconciler {
    cx: Arc<Context>,
    turns: Turns,
}

pub(crate) async fn run(cx: Arc<Context>) {
    let (turns, called) = Turns::new(cx.tuning.max_rollouts);
    for binding in cx.cache.bindings.all() {
        let entries = binding.status.iter().flat_map(|s| &s.outdated_workloads);
        let rolling = entries.filter(|entry| is_rolling(entry)).count();
        turns.begin(Key::from_obj(&binding)).commit(rolling);
    }
    let pods = concerned(&cx, cx.pods.changes(), |published, pod| {
        published.judge(pod).is_some()
    });
    let shortages = concerned(&cx, cx.pods.shortage_changes(), |published, shortage| {
        published.is_on(&shortage.account)
    });
    let reconciler = Arc::new(Reconciler { cx, turns });
    let no_objects = stream::pending();
    Controller::for_stream(no_objects, reconciler.cx.cache.bindings.store())
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(changed_bindings(reconciler.clone()))
        .reconcile_on(pods)
        .reconcile_on(shortages)
        .reconcile_on(called)
        .run(reconcile, |_, never, _| match *never {}, reconciler)
        .for_each(|_| ready(()))
        .await;
}

#[instrument(skip_all, fields(namespace = binding.namespace(), binding = binding.name()))]
async fn reconcile(
    binding: Arc<WorkloadIdentityBinding>,
    reconciler: Arc<Reconciler>,
) -> Result<Action, Infallible> {
    let Reconciler { cx, turns } = &*reconciler;
    let key = Key::from_obj(&binding);
    let mut turn = turns.begin(key.clone());
    let Some(published) = Published::of(&binding).filter(|_| !binding.is_deleting()) else {
        turn.commit(0);
        return Ok(Action::await_change());
    };
    let next_wake = wakes::pass(cx, &binding, &published).await;
    let next_look = restarts::pass(cx, &binding, &published, &mut turn).await;
    drop(turn);
    // A binding that went during this pass gets no other in which to return its turns.
    if cx.cache.bindings.store().get(&key).is_none() {
        turns.begin(key).commit(0);
    }
    let next = next_wake.into_iter().chain(next_look).min();
    Ok(next.map_or_else(Action::await_change, Action::requeue))
}

/// The bindings to which a changed pod or shortage matters.
fn concerned<S: Send + Sync + 'static, T: Stream<Item = Touched<S>> + Send>(
    cx: &Context,
    changes: T,
    matters: fn(&Published, &S) -> bool,
) -> impl Stream<Item = Key> + Send + use<S, T> {
    let bindings = cx.cache.bindings.clone();
    changes.flat_map(move |(namespace, summary)| {
        let mut bindings = bindings.in_namespace(&namespace);
        bindings.retain(|b| Published::of(b).is_some_and(|p| matters(&p, &summary)));
        stream::iter(bindings).map(|binding| Key::from_obj(&binding))
    })
}

/// Each binding whose inputs changed, with those that publish the same client id: one of them
/// does the restarting for all, and which one may have changed.
fn changed_bindings(reconciler: Arc<Reconciler>) -> impl Stream<Item = Key> + Send {
    let changes = reconciler.cx.cache.bindings.changes();
    changes.flat_map(move |change| {
        let mut keys = Vec::new();
        if let Some(old) = &change.old {
            if change.new.is_none() {
                reconciler.turns.begin(Key::from_obj(old)).commit(0);
            }
            if let Some(id) = Published::of(old).map(|p| p.client_id)
                && change.touches(publication)
            {
                let mut twins = reconciler.cx.cache.bindings.in_namespace(old.namespace());
                twins.retain(|b| Published::of(b).is_some_and(|p| p.client_id == id));
                keys.extend(twins.iter().map(|twin| Key::from_obj(twin)));
            }
        }
        if change.touches(publication) || change.touches(report) {
            keys.extend(change.new.as_deref().map(Key::from_obj));
        }
        stream::iter(keys)
    })
}

fn publication(binding: &WorkloadIdentityBinding) -> impl PartialEq {
    let status = binding.status.as_ref().map(|status| {
        let outputs = (&status.service_accounts, &status.config_maps);
        (&status.client_id, outputs, &status.last_handled_reconcile)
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
