//! Tells of changes to a binding's status, in the log, the metrics and Events.

use azbind_api::{
    conditions::{self, kind, reason},
    v1alpha1::{BindingStatus, WorkloadIdentityBinding},
};
use azbind_core::reconcile::new_unmanaged_grants;
use kube::{Resource, runtime::events::EventType};
use tracing::{info, warn};

use super::{executor::Executor, reconciler::Reconciler};
use crate::context::Context;

/// Reports new unmanaged grants, and a change of `Ready` but for the steps on the way there.
pub(super) fn announce(
    executor: &Executor,
    binding: &WorkloadIdentityBinding,
    before: &BindingStatus,
    after: &BindingStatus,
) {
    let Reconciler { cx, memories, .. } = executor.reconciler;
    if let Some(news) = new_unmanaged_grants(before, after) {
        warn!("{news}");
        emit(cx, binding, EventType::Warning, "UnmanagedGrant", &news);
    }
    let Some(ready) = conditions::find(&after.conditions, kind::READY) else {
        return;
    };
    let is_ready = ready.status == "True";
    if is_ready && let Some(since) = memories.with(binding, |memory| memory.unready_since.take()) {
        cx.metrics.ready_after(since.elapsed());
    }
    let is_routine = conditions::is_under_way(ready) || ready.reason == reason::DELETING;
    let is_news = conditions::find(&before.conditions, kind::READY)
        .is_none_or(|old| old.reason != ready.reason);
    if is_news && !is_routine {
        if !executor.has_met_an_outage() {
            info!(ready = is_ready, reason = ready.reason, "{}", ready.message);
        }
        let (kind, reason) = match is_ready {
            true => (EventType::Normal, kind::READY),
            false => (EventType::Warning, &*ready.reason),
        };
        emit(cx, binding, kind, reason, &ready.message);
    }
}

/// Publishes an Event without waiting for it.
pub(super) fn emit(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    kind: EventType,
    reason: &str,
    note: &str,
) {
    let (events, mut about) = (cx.events.clone(), binding.object_ref(&()));
    about.resource_version = None;
    let (reason, note) = (reason.to_owned(), note.to_owned());
    tokio::spawn(async move { events.publish(&about, kind, &reason, &note).await });
}
