//! The Azure side of a binding. It runs passes of [`azbind_core::reconcile`], and decides only when.

mod authorization;
mod cluster;
mod executor;
mod gates;
mod memory;
mod outputs;
mod pass;
mod publishers;
mod reconciler;
mod triggers;
mod usage;

use std::{convert::Infallible, sync::Arc};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::reconcile::RecentWrites;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::runtime::{Controller, controller::Action};
use tracing::{Instrument, info_span};

use self::{
    gates::Gates,
    memory::Memories,
    reconciler::{Reconciler, is_settled},
    triggers::Triggers,
};
use crate::{cache::BindingRef, context::Context};

pub(crate) async fn run(cx: Arc<Context>) {
    let memories = Memories::default();
    let (triggers, triggered) = Triggers::start(&cx, memories.clone()).await;
    let store = cx.cache.bindings.store();
    let recent_writes = RecentWrites::new(cx.tuning.lag_grace, Timestamp::now());
    let reconciler = Reconciler {
        cx,
        recent_writes: recent_writes.into(),
        gates: Gates::default(),
        memories,
        triggers,
    };
    Controller::for_stream(stream::pending(), store)
        .reconcile_on(triggered)
        .run(
            reconcile,
            |_, never, _| match *never {},
            Arc::new(reconciler),
        )
        .for_each(|_| async {})
        .await;
}

/// Failures are part of the plan, which says when to try again.
async fn reconcile(
    binding: Arc<WorkloadIdentityBinding>,
    reconciler: Arc<Reconciler>,
) -> Result<Action, Infallible> {
    let key = BindingRef::from_obj(&binding);
    reconciler.triggers.publishers.add(&binding);

    // After a start, bindings that are settled queue for a drift check.
    let cache = &reconciler.cx.cache;
    let is_quarantined = cache.quarantine_of(&binding).is_some();
    let is_held = || {
        cache
            .holds_of(&binding)
            .iter()
            .any(|hold| hold.has_cut(&binding))
    };
    if is_settled(&binding) && !is_quarantined && !is_held() && !reconciler.memories.knows(&binding)
    {
        reconciler.schedule_check(&binding, Default::default());
        return Ok(Action::await_change());
    }

    let span = info_span!(
        "reconcile",
        namespace = binding.namespace(),
        binding = binding.name()
    );
    cache.current().await;
    // In quarantine a pass only writes status, which should not wait behind calls to Azure.
    let _admitted = tokio::select! {
        biased;
        () = cache.quarantined(&binding) => None,
        permits = reconciler.gates.admit(&binding) => Some(permits),
    };
    // Boxed, so that thousands of bindings waiting at the gate stay small.
    let again = Box::pin(reconciler.pass(&binding).instrument(span)).await;
    if cache.bindings.store().get(&key).is_none() {
        reconciler.memories.forget(&key);
    }
    Ok(again.map_or_else(Action::await_change, Action::requeue))
}
