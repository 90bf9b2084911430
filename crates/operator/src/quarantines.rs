//! Runs the rounds of [`azbind_core::quarantine`].
//!
//! It does not wait in the bindings' queue, and takes no lock on an identity: a pass that holds
//! one can be minutes in the pacer. What such a pass has already sent, a later round removes.

mod executor;
mod holds;
mod reconciler;
mod status;

use std::{convert::Infallible, sync::Arc};

use azbind_api::{keys, v1alpha1::WorkloadIdentityQuarantine};
use futures::{Stream, StreamExt, stream};
use kube::{
    ResourceExt,
    runtime::{Controller, controller::Action, reflector::ObjectRef},
};
use tracing::{Instrument, info_span};

use self::reconciler::Reconciler;
use crate::context::Context;

pub(crate) async fn run(cx: Arc<Context>) {
    let reconciler = Arc::new(Reconciler::new(cx.clone()));
    let controller = Controller::for_stream(stream::pending(), cx.cache.quarantines.store())
        .reconcile_on(triggers(&cx))
        .run(reconcile, |_, never, _| match *never {}, reconciler.clone());
    tokio::select! {
        () = controller.for_each(|_| async {}) => {}
        never = reconciler.holds.collect_garbage() => match never {},
    }
}

async fn reconcile(
    quarantine: Arc<WorkloadIdentityQuarantine>,
    reconciler: Arc<Reconciler>,
) -> Result<Action, Infallible> {
    let span = info_span!("quarantine", quarantine = quarantine.name());
    Ok(tokio::select! {
        biased;
        () = superseded(&reconciler.cx, &quarantine) => Action::await_change(),
        wait = Box::pin(reconciler.round(&quarantine).instrument(span)) => Action::requeue(wait),
    })
}

/// Waits until the quarantine has been lifted or edited.
async fn superseded(cx: &Context, quarantine: &WorkloadIdentityQuarantine) {
    let revision = |q: &WorkloadIdentityQuarantine| (q.uid(), q.metadata.generation);
    let present = || cx.cache.quarantines.named(quarantine.name());
    let mut changes = cx.cache.quarantines.health();
    while present().is_some_and(|present| revision(&present) == revision(quarantine)) {
        changes.changed().await.ok();
    }
}

/// A quarantine's own changes, a binding that comes or goes, and an edited profile.
fn triggers(cx: &Context) -> impl Stream<Item = ObjectRef<WorkloadIdentityQuarantine>> + use<> {
    let own = cx.cache.quarantines.replay().map(|change| {
        let matters = change.touches(|q| {
            let requested = q.annotations().get(keys::RECONCILE);
            (q.uid(), q.metadata.generation, requested)
        });
        Vec::from_iter(change.new.filter(|_| matters))
    });
    let cache = cx.cache.clone();
    let bindings = cx.cache.bindings.changes().map(move |change| {
        let mut quarantines = Vec::new();
        if change.touches(|binding| binding.uid()) {
            quarantines = cache.quarantines.all();
            quarantines.retain(|q| change.versions().any(|b| q.covers(b.namespace(), b.name())));
        }
        quarantines
    });
    let cache = cx.cache.clone();
    let profiles = cx.cache.profiles.changes().map(move |change| {
        match change.touches(|profile| (profile.uid(), profile.metadata.generation)) {
            true => cache.quarantines.all(),
            false => Vec::new(),
        }
    });
    stream::select_all([own.boxed(), bindings.boxed(), profiles.boxed()])
        .flat_map(stream::iter)
        .map(|quarantine| ObjectRef::new(quarantine.name()))
}
