//! The identity itself: whose it is, its creation and its deletion.

use super::{adopt, context::Context, hand_back, tags, unmanaged, writer::Writer};
use crate::{
    azure::Identity,
    blocked::{Blocked, Progress, Reason},
    bound::BoundIdentity,
    grants::{Held, Ledger},
    inventory::Records,
    marks::{self, Owner, Tagged},
    observed::{FreshIdentity, Observer, Timer, after},
    request::{Desired, Ownership},
    step::{Drift, Event},
};

/// Finds, adopts or creates the identity, and records its ids.
pub(super) fn ensure<'a>(
    cx: &Context<'a>,
    writer: &mut Writer,
    records: &mut Records,
    target: &BoundIdentity,
    desired: &Desired,
) -> Progress<&'a Identity> {
    let id = &target.id;
    let Some(identity) = cx.observer.identity(target, records.principal_of(id))? else {
        if target.ownership != Ownership::Created {
            let cause = format!("identity {id} does not exist");
            let blocked = Blocked::transient(Reason::IdentityNotFound, cause);
            return Err(blocked.remedy("azbind waits for it").polled());
        }
        create(cx, writer, records, target, desired)?;
        return Err(Blocked::unexpected_response());
    };
    if target.adopts() {
        adopt::identity(cx, writer, records, target, identity)?;
    } else if !target.is_borrowed() && !is_owned(&cx.observer, target, identity)? {
        let cause = match Owner::from_tags(&identity.tags) {
            Some(owner) => format!("identity {id} belongs to {owner}"),
            None => format!("identity {id} does not carry this binding's tags"),
        };
        let blocked = Blocked::stalled(Reason::IdentityConflict, cause);
        return Err(blocked.remedy("choose another spec.identity.name").polled());
    }
    let record = records.upsert(target);
    record.set_ids(identity);
    record.retiring_since = None;
    Ok(identity)
}

fn create(
    cx: &Context,
    writer: &mut Writer,
    records: &mut Records,
    target: &BoundIdentity,
    desired: &Desired,
) -> Progress {
    let absent = cx.observer.fresh_identity(target)?;
    let location = cx.observer.location(target.profile)?;
    let (name, record) = (target.id.name(), records.upsert(target));
    // The read may lag behind an identity whose ledger this write would replace.
    if record.has_ledger() || desired.entries().any(|entry| entry.as_role().is_none()) {
        tags::wait_for_uncertain_tags(cx, target)?;
    }
    let event = match record.principal {
        Some(_) if cx.holds_on(record.principal).next().is_some() => Event::new(
            "IdentityCreated",
            format!("gave identity {name} a new principal"),
        ),
        Some(_) => Event::repair(
            Drift::Identity,
            format!("identity {name} was deleted in Azure"),
        ),
        None => Event::new("IdentityCreated", format!("created identity {name}")),
    };
    record.complete_since = None;
    record.tag_keys = desired.tags.keys().cloned().collect();
    let tags = tags::marked_in_use(desired.tags.clone(), target);
    writer.create_identity(target.profile, &absent, location, tags, event)
}

/// Whether azbind created the identity for this binding. The tags decide. Where they have all
/// been stripped, a credential's name does.
pub(super) fn is_owned(
    observer: &Observer,
    bound: &BoundIdentity,
    identity: &Identity,
) -> Progress<bool> {
    let owner = bound.owner();
    Ok(match owner.judge(&identity.tags) {
        Tagged::Ours => true,
        Tagged::Theirs => false,
        Tagged::Unclear if !owner.named_identity(identity.id.name()) => false,
        Tagged::Unclear => {
            let has_tag = |(key, _): &(&str, _)| marks::tag(&identity.tags, key).is_some();
            owner.tags().iter().any(has_tag)
                || (observer.credentials(bound)?.iter()).any(|c| owner.made_credential(&c.name))
        }
    })
}

/// Deletes the identity if it is the binding's, and nobody else uses it.
pub(super) fn delete(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    seen: &FreshIdentity,
) -> Progress {
    let Some(identity) = seen.value() else {
        return delete_unseen(cx, writer, bound, seen);
    };
    match bound.owner().judge(&identity.tags) {
        Tagged::Ours => {}
        Tagged::Unclear => return confirm_unmarked(cx, bound),
        Tagged::Theirs => return Ok(()),
    }
    let name = bound.id.name();
    // Two clusters that leave together each look after removing their own credential, so the
    // later one sees none.
    let remaining = cx.observer.remaining_credentials(bound)?;
    let foreign = remaining.iter().filter(|found| bound.is_foreign(found));
    let foreign = Vec::from_iter(foreign.map(|credential| &*credential.name));
    if !foreign.is_empty() {
        let message = format!(
            "kept identity {name}, since it has a federated credential that azbind did not make: \
             {}; delete the identity in Azure once nothing needs that",
            foreign.join(", ")
        );
        let event = Event::new("IdentityKept", message);
        return retain(cx, writer, bound, seen, Some(event));
    }
    // That listing can lag, so another cluster's claim on a grant counts as well.
    let is_adopted_elsewhere = !(bound.adoption.claims().iter()).all(|c| bound.withdraws(c));
    if !remaining.is_empty() || is_adopted_elsewhere || has_claimed_grants(cx, bound, identity)? {
        return retain(cx, writer, bound, seen, None);
    }
    if bound.has_foreign_past() {
        if let Some(grant) = unmanaged::find_forbidden(cx, bound, identity)? {
            let message = format!(
                "kept identity {name}, since somebody else gave it {grant}, which policy does not \
                 let this binding ask for; delete the identity in Azure once nothing needs that"
            );
            let event = Event::new("IdentityKept", message);
            return retain(cx, writer, bound, seen, Some(event));
        }
        if (cx.previous_record(bound)).is_none_or(|record| record.adopted_at.is_none()) {
            // Only a mark leads to it, and another cluster's write can bring an old one back.
            if !cx.target().is_ok_and(|(target, _)| target.id == bound.id) {
                let message = format!(
                    "kept identity {name}, since neither spec nor status says that this binding \
                     adopted it; delete the identity in Azure once nothing needs it"
                );
                let event = Event::new("IdentityKept", message);
                return retain(cx, writer, bound, seen, Some(event));
            }
            adopt::wait_for_rivals(cx, bound)?;
        }
    }
    tags::wait_for_disputed_ledger(cx, bound)?;
    let event = Event::new("IdentityDeleted", format!("deleted identity {name}"));
    writer.delete_identity(bound.profile, seen, Some(event))
}

/// Leaves an identity that stays. One that was adopted loses azbind's marks, so that it can be
/// adopted again.
pub(super) fn retain(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    seen: &FreshIdentity,
    event: Option<Event>,
) -> Progress {
    let has_issuer_tag = |found: &Identity| marks::tag(&found.tags, marks::ISSUER_TAG).is_some();
    if bound.is_adopted_here() {
        hand_back::remove_marks(cx, writer, bound, event)
    } else if bound.has_foreign_past() && !seen.value().is_some_and(has_issuer_tag) {
        confirm_unmarked(cx, bound)
    } else {
        tags::mark_retained(cx, writer, bound, seen, event)
    }
}

/// Whether it has a credential that the binding did not make here, or a grant that is still claimed.
pub(super) fn is_used_by_others(
    cx: &Context,
    bound: &BoundIdentity,
    identity: &Identity,
) -> Progress<bool> {
    let remaining = cx.observer.remaining_credentials(bound)?;
    Ok(
        remaining.iter().any(|found| !bound.made(found))
            || has_claimed_grants(cx, bound, identity)?,
    )
}

fn has_claimed_grants(cx: &Context, bound: &BoundIdentity, identity: &Identity) -> Progress<bool> {
    let ledger = Ledger::of(&identity.tags, bound.owner());
    if (ledger.iter()).any(|(_, claims)| claims.iter().any(|claim| !bound.withdraws(claim))) {
        return Ok(true);
    }
    let observer = &cx.observer;
    let is_claimed =
        |held: &Held| held.principal() == identity.principal_id && !held.claims().is_empty();
    for listed in observer.known_grants().filter(|held| is_claimed(held)) {
        let seen = observer.remaining_grant(bound, &listed.id())?;
        if seen.value().is_some_and(is_claimed) {
            // The other cluster may have deleted what this binding has just left to it.
            if let Some(end) = observer.grant_in_doubt_until(seen.key()) {
                cx.timers.wake_at(end);
                let cause = format!(
                    "making sure that identity {} is still in use",
                    bound.id.name()
                );
                return Err(Blocked::transient(Reason::Progressing, cause));
            }
            return Ok(true);
        }
    }
    Ok(false)
}

/// An identity that was created a moment ago may not be visible yet, so it is deleted blindly.
fn delete_unseen(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    absent: &FreshIdentity,
) -> Progress {
    if !may_be_unseen(cx, bound) {
        return Ok(());
    }
    match writer.delete_identity(bound.profile, absent, None) {
        Err(blocked) if blocked.is_refusal() => confirm_absent(cx, bound),
        deleted => deleted,
    }
}

/// Waits until an identity that reads do not show can no longer be one that they lag behind.
pub(super) fn confirm_absent(cx: &Context, bound: &BoundIdentity) -> Progress {
    if !may_be_unseen(cx, bound) {
        return Ok(());
    }
    let timer = Timer::IdentityAbsent(bound.id.clone());
    cx.wait_out_lag(timer, format_args!("identity {} is gone", bound.id.name()))
}

/// Waits until a mark that reads do not show can no longer be one that an earlier pass has added.
pub(super) fn confirm_unmarked(cx: &Context, bound: &BoundIdentity) -> Progress {
    let name = bound.id.name();
    let may_be_marked = (cx.previous_record(bound)).is_some_and(|record| {
        record.ownership == Ownership::Adopted || bound.owner().named_identity(name)
    });
    if !may_be_marked || cx.observer.history().has_tagged(&bound.id) {
        return Ok(());
    }
    let timer = Timer::MarkAbsent(bound.id.clone());
    cx.wait_out_lag(
        timer,
        format_args!("identity {name} has not just been tagged"),
    )
}

fn may_be_unseen(cx: &Context, bound: &BoundIdentity) -> bool {
    let is_recent = |since| cx.timers.now() < after(since, cx.read_lag());
    let may_be_new =
        (cx.previous_record(bound)).is_some_and(|r| r.complete_since.is_none_or(is_recent));
    may_be_new && bound.owner().named_identity(bound.id.name())
}
