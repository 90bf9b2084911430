//! Undoing an adoption: the marks come off, and nothing is deleted.

use super::{context::Context, enforce, entries, grants, identity, writer::Writer};
use crate::{
    adoption,
    blocked::{Blocked, Progress, Reason, all},
    bound::BoundIdentity,
    inventory::{Records, insert},
    observed::Timer,
    request::{Desired, Ownership},
    step::Event,
};

/// Succeeds once the binding only borrows the identity, as its spec says. Until then nothing may
/// be pruned or cleaned up there, since that would delete what was to be handed back.
pub(super) fn ensure(
    cx: &Context,
    writer: &mut Writer,
    records: &mut Records,
    target: &BoundIdentity,
    desired: &Desired,
) -> Progress {
    if !target.is_borrowed() {
        return Ok(());
    }
    let was_adopted = is_pending(records, target);
    let identity = match cx
        .observer
        .identity(target, records.principal_of(&target.id))
    {
        Ok(Some(identity)) => identity,
        Err(blocked) if was_adopted || blocked.is_planned() => return Err(blocked),
        _ => return Ok(()),
    };
    let principal = identity.principal_id;
    let claimed = (cx.observer.known_grants())
        .filter(|held| held.principal() == principal && held.claims().contains(&target.claim));
    let mut adopted = Vec::from_iter(claimed.filter(|h| h.has_foreign_id()).map(|h| h.id()));
    if !was_adopted && !target.is_adopted_here() && adopted.is_empty() {
        return Ok(());
    }

    let bound = cx.bind(target.profile, target.id.clone(), Ownership::Adopted);
    let record = records.upsert(&bound);
    record.set_ids(identity);
    record.adopted_at = None;
    all([
        grants::list_known_places(cx, record, &bound, Some(principal), desired.entries()),
        // What this misses is handed back by the pass that first sees it.
        cx.give_up_on_search(grants::list(
            cx,
            record,
            &bound,
            Some(principal),
            desired.entries(),
        )),
    ])?;
    enforce::require_compliance(cx, record, &bound, identity)?;

    for id in record.grants.iter().filter_map(|g| g.adopted_id.clone()) {
        insert(&mut adopted, id);
    }
    all(adopted.iter().map(|id| {
        grants::hand_back(cx, writer, record, &bound, id)?;
        (record.grants).retain(|grant| grant.adopted_id.as_ref() != Some(id));
        Ok(())
    }))?;

    // The tags go last, since they are what tells a later pass that there is more to do.
    cx.observer.fresh_identity(&bound)?;
    if bound.is_adopted_here() {
        let message = format!("handed back identity {}", bound.id.name());
        let event = Event::new("IdentityHandedBack", message);
        remove_marks(cx, writer, &bound, Some(event))?;
    }
    identity::confirm_unmarked(cx, &bound)?;
    wait_for_other_clusters(cx, &bound)?;
    record
        .grants
        .retain(|grant| grant.key.as_ledger().is_none());
    record.ownership = Ownership::Borrowed;
    Ok(())
}

/// A cluster that still has the identity may write its tags from a read that lags, which brings
/// this one's marks back. That can take as long again to show.
fn wait_for_other_clusters(cx: &Context, bound: &BoundIdentity) -> Progress {
    let (timer, lag) = (Timer::MarkAbsent(bound.id.clone()), cx.input.grace.lag);
    if bound.adoption.claims().is_empty() || cx.timers.has_lasted(timer, cx.read_lag() + lag) {
        return Ok(());
    }
    let name = bound.id.name();
    let cause = format!("making sure that no other cluster is tagging identity {name}");
    Err(Blocked::transient(Reason::Progressing, cause))
}

/// Whether the spec has stopped adopting the identity, and status has not followed yet.
pub(super) fn is_pending(records: &Records, target: &BoundIdentity) -> bool {
    let record = records.get(&target.id);
    target.is_borrowed() && record.is_some_and(|record| record.ownership == Ownership::Adopted)
}

/// Takes this cluster's marks off an adopted identity, and all of them if no other has any.
pub(super) fn remove_marks(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    event: Option<Event>,
) -> Progress {
    let mut theirs = cx.observer.fresh_credentials(bound)?.value();
    theirs.retain(|credential| bound.made_in_another_cluster(credential));
    let is_theirs = |name: &str| theirs.iter().any(|found| found.name == name);
    entries::edit(cx, writer, bound, "that", event, |tags| {
        let tags = adoption::retain_credentials(tags, is_theirs);
        Ok(adoption::release(&tags, |claim| bound.withdraws(claim)))
    })
}
