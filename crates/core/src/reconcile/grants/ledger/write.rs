//! Changing the ledger, and waiting for an operation on one of its grants.

use crate::{
    azure::Response,
    blocked::{Blocked, Progress, Reason},
    bound::BoundIdentity,
    grants::Ledger,
    reconcile::{context::Context, entries, writer::Writer},
    step::Event,
};

/// Succeeds once the identity's tags show the change.
pub(super) fn edit_ledger(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    event: Option<Event>,
    change: impl Fn(&mut Ledger),
) -> Progress {
    entries::edit(cx, writer, bound, "this grant", event, |tags| {
        Ledger::edit(tags, bound.owner(), &change)
    })
}

/// Ends the pass while Azure is busy with an operation, so that it holds no worker.
pub(super) fn wait_for_operation(cx: &Context, response: &Response, what: &str) -> Progress {
    let (Response::Accepted(wait) | Response::Queued(wait)) = response else {
        return Ok(());
    };
    cx.timers.wake_in(*wait);
    let cause = format!("waiting for Azure to {what}, since it makes one such change at a time");
    Err(Blocked::transient(Reason::Progressing, cause))
}
