//! Taking away a grant of the ledger.

use super::write::{edit_ledger, wait_for_operation};
use crate::{
    arm::PrincipalId,
    azure::{FailureKind, Freshness, Identity, Response, TargetId},
    blocked::{Blocked, Progress, Reason, Severity},
    bound::BoundIdentity,
    grants::{GrantId, GrantKey, Held, Kind, Label, Ledger, LedgerId, LedgerKey, Maker},
    inventory::Record,
    marks::{Claim, Tagged},
    observed::{FreshIdentity, Observer, Timer},
    reconcile::{
        context::Context,
        grants::status::{also_held, previous_label},
        identity::is_owned,
        lookup::Lookup,
        tags::wait_for_disputed_ledger,
        writer::Writer,
    },
    step::Event,
};

/// The principal's grants with such a claim in the ledger, as it was last seen.
pub(in crate::reconcile) fn claimed_keys(
    observer: &Observer,
    bound: &BoundIdentity,
    principal: PrincipalId,
    is_it: impl Fn(&Claim) -> bool,
) -> Vec<GrantKey> {
    let identity = observer.known_identities().find(|identity| {
        identity.principal_id == principal && bound.owner().judge(&identity.tags) != Tagged::Theirs
    });
    let ledger = identity.map(|identity| Ledger::of(&identity.tags, bound.owner()));
    let entries = ledger.iter().flat_map(Ledger::iter);
    let claimed = entries.filter(|(_, claims)| claims.iter().any(&is_it));
    claimed
        .map(|(key, _)| GrantKey::Ledger(key.clone()))
        .collect()
}

/// Takes the binding's claim off one grant. The last claim out removes the grant first.
pub(in crate::reconcile::grants) fn withdraw(
    cx: &Context,
    writer: &mut Writer,
    record: &Record,
    bound: &BoundIdentity,
    id: &LedgerId,
) -> Progress {
    let seen = cx.observer.fresh_identity(bound)?;
    let Some(identity) = seen
        .value()
        .filter(|found| found.principal_id == id.principal)
    else {
        return remove_from_former(cx, writer, bound, &seen, id);
    };
    if !is_owned(&cx.observer, bound, identity)? && !has_lost_its_marks(cx, record, bound, identity)
    {
        return Ok(());
    }
    wait_for_disputed_ledger(cx, bound)?;
    let claims = Ledger::of(&identity.tags, bound.owner()).claims(&id.key);
    let others = claims.without(|claim| bound.withdraws(claim));
    let grant_id = GrantId::Ledger(id.clone());
    let is_recorded = record.grant(&GrantKey::Ledger(id.key.clone())).is_some();
    if others == claims {
        if claims.is_empty() && has_lost_its_entry(cx, record, bound, id)? {
            return remove(cx, writer, bound, &seen, id);
        }
        // The read may lag behind an entry from before a crash.
        if is_recorded && !cx.observer.history().has_tagged(&bound.id) {
            let what = format_args!("{} is given up", grant_id.describe());
            return cx.wait_out_lag(Timer::ClaimAbsent(grant_id.clone()), what);
        }
        return Ok(());
    }

    let event = match also_held(&others) {
        Some(others) => Some(gave_up(
            cx,
            id,
            &format!(", which stays since it is {others}"),
        )),
        None => match remove_adopted(cx, writer, bound, &seen, id)
            .and_then(|()| remove(cx, writer, bound, &seen, id))
        {
            Err(blocked) if blocked.is_refusal() => {
                if is_out_of_reach(cx, bound, id, is_recorded, blocked)? {
                    return Ok(());
                }
                None
            }
            removed => removed.map(|()| None)?,
        },
    };
    edit_ledger(cx, writer, bound, event, |ledger| {
        ledger.release(&id.key, |claim| bound.withdraws(claim));
    })
}

/// Whether status has an identity whose tags no longer show it to be the binding's. Status can be
/// forged, so it counts only if the name has the binding's hash, or the binding could adopt it anew.
fn has_lost_its_marks(
    cx: &Context,
    record: &Record,
    bound: &BoundIdentity,
    identity: &Identity,
) -> bool {
    let may_adopt =
        || record.adopted_at.is_some() && cx.policy(bound.profile).allows_adoption(&bound.id);
    record.principal == Some(identity.principal_id)
        && bound.owner().judge(&identity.tags) == Tagged::Unclear
        && (bound.owner().named_identity(identity.id.name()) || may_adopt())
}

/// Whether the grant is azbind's although somebody has stripped its tag.
fn has_lost_its_entry(
    cx: &Context,
    record: &Record,
    bound: &BoundIdentity,
    id: &LedgerId,
) -> Progress<bool> {
    let Some(recorded) = record.grant(&GrantKey::Ledger(id.key.clone())) else {
        return Ok(false);
    };
    // An adopted identity has others' grants, which a forged status must not be a way to remove.
    if cx.observer.history().has_removed(id)
        || bound.has_foreign_past() && !is_allowed(cx, bound, &id.key)?
    {
        return Ok(false);
    }
    let found = match cx
        .observer
        .fresh_grant(bound.profile, &GrantId::Ledger(id.clone()))
    {
        Err(blocked) if blocked.is_refusal() && !recorded.confirmed => None,
        seen => seen?.value().and_then(Held::as_ledger),
    };
    // An identity that somebody has made again has none of what status saw.
    let was_seen = recorded.confirmed && record.principal == Some(id.principal);
    Ok(found.is_some_and(|held| {
        held.maker == Maker::Azbind || held.maker == Maker::Unknown && was_seen
    }))
}

/// A Cosmos DB assignment that was adopted has a name of its maker's, which only a read shows.
fn remove_adopted(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    seen: &FreshIdentity,
    id: &LedgerId,
) -> Progress {
    if !bound.has_foreign_past() || id.key.place().kind() != Kind::CosmosRole {
        return Ok(());
    }
    let found = (cx.observer).fresh_grant(bound.profile, &GrantId::Ledger(id.clone()))?;
    let (label, event) = (label(cx, id), gave_up(cx, id, ""));
    match writer.delete_adopted_grant(bound.profile, seen, &found, &label, event)? {
        Some(response) => wait_for_operation(cx, response, &format!("remove {label}")),
        None => Ok(()),
    }
}

/// Removes the grant whether or not reads show it, since they lag.
fn remove(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    seen: &FreshIdentity,
    id: &LedgerId,
) -> Progress {
    let label = label(cx, id);
    if label.names.is_in_token && bound.profile.graph.is_none() {
        let cause = format!("cannot remove {label} without Microsoft Graph");
        let name = &bound.profile.name;
        let remedy = format!("set spec.graph.enabled: true in AzureProfile {name}");
        return Err(Blocked::stalled(Reason::InvalidSpec, cause).remedy(remedy));
    }
    let event = gave_up(cx, id, label.removal_note());
    match writer.delete_ledger_grant(bound.profile, seen, id.clone(), &label, event)? {
        Response::Absent { may_lag: true } => confirm_absent(cx, id),
        response => wait_for_operation(cx, response, &format!("remove {label}")),
    }
}

fn confirm_absent(cx: &Context, id: &LedgerId) -> Progress {
    let timer = Timer::GrantAbsent(GrantId::Ledger(id.clone()));
    if cx.timers.has_lasted(timer, cx.grant_lag()) {
        return Ok(());
    }
    let cause = format!("making sure that {} is gone", label(cx, id));
    Err(Blocked::transient(Reason::Progressing, cause))
}

/// After a refusal: false if there turns out to be nothing to remove, and true if nothing more can
/// be done. A vault or account that is deleted takes azbind's rights on it along, which cannot be
/// told from rights that were withdrawn. The entry then stays, in case they come back.
fn is_out_of_reach(
    cx: &Context,
    bound: &BoundIdentity,
    id: &LedgerId,
    is_recorded: bool,
    refused: Blocked,
) -> Progress<bool> {
    let grant_id = GrantId::Ledger(id.clone());
    let is_in_arm = !id.key.place().kind().names().is_in_token;
    match cx.observer.fresh_grant(bound.profile, &grant_id) {
        Ok(seen) if seen.value().is_none() => confirm_absent(cx, id).map(|()| false),
        Err(read) if is_in_arm && read.azure_failure() == Some(FailureKind::Forbidden) => {
            let timer = Timer::PlaceForbidden(grant_id);
            if !is_recorded || cx.timers.has_lasted(timer, cx.input.grace.stall) {
                return Ok(true);
            }
            let severity = Severity::Transient;
            Err(Blocked {
                severity,
                ..refused
            })
        }
        Err(read) if read.is_planned() => Err(read),
        _ => Err(refused),
    }
}

/// An identity that is deleted takes its ledger along, and its groups and app roles, but leaves
/// the rest. Only status then knows of that, so all that can be checked is checked.
fn remove_from_former(
    cx: &Context,
    writer: &mut Writer,
    bound: &BoundIdentity,
    seen: &FreshIdentity,
    id: &LedgerId,
) -> Progress {
    let LedgerId { principal, key } = id;
    if key.place().kind().names().is_in_token
        || !may_have_given(cx, bound, key)?
        || is_of_another_identity(cx, bound, *principal)?
    {
        return Ok(());
    }
    if bound.profile.graph.is_some() {
        let target = TargetId::ServicePrincipal(*principal);
        if (cx.observer.target(bound.profile, &target, Freshness::NOW)?).is_some() {
            return wait_for_deletion(cx, *principal);
        }
    }
    match remove(cx, writer, bound, seen, id) {
        Err(blocked) if blocked.is_refusal() => {
            is_out_of_reach(cx, bound, id, true, blocked).map(drop)
        }
        removed => removed,
    }
}

/// A Cosmos DB assignment has a name that azbind derived, but a vault's entry has no mark at all.
fn may_have_given(cx: &Context, bound: &BoundIdentity, key: &LedgerKey) -> Progress<bool> {
    Ok(key.place().kind() != Kind::VaultPolicy || is_allowed(cx, bound, key)?)
}

fn is_allowed(cx: &Context, bound: &BoundIdentity, key: &LedgerKey) -> Progress<bool> {
    let lookup = Lookup::new(cx, bound, None);
    (cx.policy(bound.profile)
        .evaluate_grant(&key.entry(), &lookup))
    .is_allowed()
}

/// Whether another binding knows the principal as that of another identity.
fn is_of_another_identity(
    cx: &Context,
    bound: &BoundIdentity,
    principal: PrincipalId,
) -> Progress<bool> {
    let principal = Some(principal.to_string());
    let bindings = cx.observer.all_bindings_even_deleted()?;
    let others = bindings.iter().filter(|other| !cx.is_this_binding(other));
    Ok((others.flat_map(|other| other.inventory()))
        .any(|r| r.principal_id == principal && r.id.parse().as_ref() != Ok(&bound.id)))
}

/// Graph hears of a deletion late. A principal that stays there was never the binding's.
fn wait_for_deletion(cx: &Context, principal: PrincipalId) -> Progress {
    if (cx.timers).has_lasted(Timer::PrincipalPresent(principal), cx.input.grace.revoke) {
        return Ok(());
    }
    let cause = format!("making sure that principal {principal} has been deleted");
    Err(Blocked::transient(Reason::Progressing, cause).polled())
}

fn label(cx: &Context, id: &LedgerId) -> Label {
    let key = GrantKey::Ledger(id.key.clone());
    previous_label(cx.previous, &key, &key.id(id.principal))
}

fn gave_up(cx: &Context, id: &LedgerId, outcome: &str) -> Event {
    Event::new("RoleRevoked", format!("gave up {}{outcome}", label(cx, id)))
}
