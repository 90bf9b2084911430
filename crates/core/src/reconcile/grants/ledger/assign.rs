//! Giving a grant of the ledger.

use azbind_api::v1alpha1::RoleState;

use super::write::{edit_ledger, wait_for_operation};
use crate::{
    azure::{self, FailureKind},
    blocked::{Blocked, Progress, Reason},
    grants::{Held, Ledger, LedgerGrant, LedgerKey, Maker},
    inventory::{GrantStatus, Record},
    marks::Claims,
    observed::{FreshGrant, Timer},
    reconcile::{
        context::Context,
        grants::{
            status::also_held,
            wanted::{Wanted, trusts_listings},
        },
        tags::wait_for_uncertain_tags,
        writer::Writer,
    },
    step::{Drift, Event},
};

pub(in crate::reconcile::grants) fn ensure(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    wanted: &Wanted,
    key: &LedgerKey,
    status: &mut GrantStatus,
) -> Progress {
    let Wanted {
        target,
        principal,
        ref id,
        ..
    } = *wanted;
    let observer = &cx.observer;
    let found = match observer.grant_of_created(principal, id) {
        Some(seen) => seen.value(),
        None => observer.listed_grant(target, principal, id, trusts_listings(cx))?,
    };
    let Some(found) = found
        .and_then(Held::as_ledger)
        .filter(|held| !held.is_ignored)
    else {
        return give(cx, writer, record, wanted, key);
    };

    let identity = observer.identity(target, record.principal)?;
    let ledger = identity.map(|identity| Ledger::of(&identity.tags, target.owner()));
    let claims = ledger.unwrap_or_default().claims(key);
    let grant_key = wanted.grant.key();
    status.id = Some(id.clone());
    if !target.adopts() && !is_azbinds(found, &claims, record.is_confirmed(&grant_key)) {
        let was_external =
            |s: &GrantStatus| s.state == RoleState::External && s.id.as_ref() == Some(id);
        if !cx.previous.grants.iter().any(was_external) {
            observer.fresh_identity(target)?;
            wait_for_uncertain_tags(cx, target)?;
        }
        if !claims.contains(&target.claim) {
            record.forget_grant(&grant_key);
        }
        status.state = RoleState::External;
        return Ok(());
    }
    if !claims.contains(&target.claim) {
        read_for_write(cx, wanted)?;
        let lost = format!(
            "identity {} had lost its record of {}",
            target.id.name(),
            wanted.label
        );
        let event = match record.is_confirmed(&grant_key) {
            true => Some(Event::repair(Drift::Tag, lost)),
            false => target.adopts().then(|| wanted.adoption_event()),
        };
        record.add_grant(grant_key.clone(), false);
        edit_ledger(cx, writer, target, event, |l| {
            l.add(key, target.claim.clone())
        })?;
    }
    record.add_grant(grant_key, true);
    status.state = RoleState::Assigned;
    status.message = also_held(&claims.without(|claim| *claim == target.claim));
    Ok(())
}

/// Stripping the tags must not make a grant permanent, so status counts here. A forged one could
/// cost only the binding's own identity a grant.
fn is_azbinds(found: &LedgerGrant, claims: &Claims, is_confirmed: bool) -> bool {
    match found.maker {
        Maker::Azbind => true,
        Maker::Unknown => !claims.is_empty() || is_confirmed,
        Maker::SomebodyElse(_) => false,
    }
}

fn give(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    wanted: &Wanted,
    key: &LedgerKey,
) -> Progress {
    let Wanted {
        target,
        principal,
        grant,
        label,
        ..
    } = *wanted;
    let (seen, suitable) = (read_for_write(cx, wanted), check_target(cx, wanted, key));
    let seen = match (seen, suitable) {
        (Err(one), Err(other)) => return Err(other.worse(one)),
        (seen, suitable) => suitable.and(seen)?,
    };
    let held = grant.held_by(principal, Claims::default());
    let was_sent = (cx.observer.history()).azure_write(&azure::Write::PutGrant(held.clone()));
    if was_sent.is_none() {
        let claimed = edit_ledger(cx, writer, target, None, |l| {
            l.add(key, target.claim.clone())
        });
        if claimed.as_ref().err().is_none_or(Blocked::is_planned) {
            record.add_grant(grant.key(), false);
            record.complete_since = None;
            record.has_new_claims |= label.names.is_in_token && cx.previous.published.has(record);
        }
        claimed?;
    }
    // A repair may wait its turn for several passes, during which its state is no longer Assigned.
    let event = match record.is_confirmed(&grant.key()) {
        true => wanted.repair_event(false),
        false => wanted.event(cx, false),
    };
    match writer.put_grant(target.profile, &seen, held, label, event) {
        Ok(response) => wait_for_operation(cx, response, &format!("assign {label}")),
        Err(blocked) => {
            take_back_entry(cx, writer, record, wanted, key, &blocked)?;
            Err(blocked)
        }
    }
}

fn read_for_write<'a>(cx: &Context<'a>, wanted: &Wanted) -> Progress<FreshGrant<'a>> {
    match cx.observer.grant_of_created(wanted.principal, &wanted.id) {
        Some(seen) => Ok(seen),
        None => wanted.read_afresh(cx),
    }
}

/// Azure would store some grants that give nothing, and some that give too much.
fn check_target(cx: &Context, wanted: &Wanted, key: &LedgerKey) -> Progress {
    let (id, freshness) = (key.target(), cx.observer.freshness(cx.input.grace.lag));
    let found = cx.observer.target(wanted.target.profile, &id, freshness)?;
    let checked = key.check(found.ok_or_else(|| Blocked::target_missing(&id))?);
    checked.map_err(|problem| {
        Blocked::stalled(Reason::GrantUnsupported, problem.cause)
            .remedy(problem.remedy)
            .polled()
    })
}

/// If azbind has certainly not made the grant, its entry must not claim one that somebody else has
/// just made, or will make by hand to get round a refusal.
fn take_back_entry(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    wanted: &Wanted,
    key: &LedgerKey,
    failed: &Blocked,
) -> Progress {
    let (target, grant_key) = (wanted.target, wanted.grant.key());
    let as_read = cx.observer.history().identity_as_read(&target.id);
    let is_new_entry = as_read.is_none_or(|found| {
        Ledger::of(&found.tags, target.owner())
            .claims(key)
            .is_empty()
    });
    let is_first_attempt = is_new_entry
        && (cx.previous_record(target)).is_none_or(|before| before.grant(&grant_key).is_none());
    let is_theirs = failed.azure_failure() == Some(FailureKind::Duplicate) && is_first_attempt;
    let stays_absent =
        || (cx.timers).has_lasted(Timer::GrantAbsent(wanted.id.clone()), cx.grant_lag());
    let is_refused =
        failed.is_refusal() && !record.is_confirmed(&grant_key) && (is_new_entry || stays_absent());
    if is_theirs || is_refused {
        edit_ledger(cx, writer, target, None, |l| {
            l.release(key, |c| *c == target.claim)
        })?;
    }
    if is_theirs {
        record.forget_grant(&grant_key);
    }
    Ok(())
}
