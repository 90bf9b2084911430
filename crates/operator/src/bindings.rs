//! The Azure side of a binding. It runs passes of [`azbind_core::reconcile`], and decides only when.
//!
//! ```text
//! triggers ──▶ WorkQueue ──▶ Reconciler::work ──▶ the pacer
//!                  ▲               │
//!                  └──── Next ─────┘
//! ```
//!
//! kube's `Controller` serves in order of arrival, so this has a loop of its own.

mod announce;
mod authorization;
mod cluster;
mod executor;
mod memory;
mod output_watch;
mod outputs;
mod pass;
mod queue;
mod rate_limit;
mod reconciler;
mod triggers;
mod usage;
mod work;

use std::{panic::resume_unwind, pin::pin, sync::Arc};

use futures::StreamExt;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};

use self::{queue::WorkQueue, reconciler::Reconciler};
use crate::context::Context;

pub(crate) async fn run(cx: Arc<Context>) {
    let reconciler = Arc::new(Reconciler::new(cx));
    tokio::select! {
        () = reconciler.outputs.follow() => {}
        () = reconciler.keep_small() => {}
        () = dispatch(&reconciler) => {}
    }
}

async fn dispatch(reconciler: &Arc<Reconciler>) {
    let cx = &reconciler.cx;
    reconciler.outputs.loaded().await;
    let mut triggers = pin!(triggers::all(reconciler).ready_chunks(256));
    let mut recoveries = cx.sessions.recoveries();
    let mut queue = WorkQueue::new(|key: &_| reconciler.lane_of(key), cx.tuning.clock_speed);
    let mut passes = JoinSet::new();
    loop {
        while let Some(ticket) = queue.pop(Instant::now()) {
            let reconciler = reconciler.clone();
            passes.spawn(async move { (reconciler.work(&ticket).await, ticket) });
        }
        let timer = queue.next_timer();
        tokio::select! {
            Some(triggered) = triggers.next() => {
                for (key, work) in triggered {
                    queue.add(key, work, Instant::now());
                }
            }
            Some(ended) = passes.join_next() => match ended {
                Ok((next, ticket)) => queue.finish(ticket, next, Instant::now()),
                Err(error) => return error.try_into_panic().map_or((), |panic| resume_unwind(panic)),
            },
            Ok(()) = recoveries.changed() => queue.recover(Instant::now()),
            () = sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {}
        }
    }
}
