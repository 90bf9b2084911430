//! Taking grants away. Only a claim in Azure proves that one is the binding's.

use super::{
    ledger,
    retain::Retained,
    sharing::{wait_for_certain_read, wait_for_uncertain_writes},
    status::{also_held, previous_label},
};
use crate::{
    arm::PrincipalId,
    azure::{self, FailureKind},
    blocked::{Blocked, Progress, ProgressExt, Severity, all},
    bound::BoundIdentity,
    grants::{GrantId, GrantKey, Place, Release, release},
    inventory::{Record, Records, insert},
    observed::{Observer, Timer},
    reconcile::{
        authorize::{Authorized, Review},
        context::Context,
        writer::Writer,
    },
    request::Desired,
    step::Event,
};

pub(in crate::reconcile) struct Pruned {
    /// The grants that have left the spec.
    pub dropped: Progress,
    /// What the identity left behind when it was deleted in Azure.
    pub former_principals: Progress,
}

/// Revokes what the spec does not ask for.
pub(in crate::reconcile) fn prune(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    authorized: &Authorized,
    principal: PrincipalId,
    under_way: &[Place],
) -> Pruned {
    let target = &authorized.target;
    let retained = Retained::new(cx, target, authorized.desired, &authorized.reviews);
    let keep = |key: &GrantKey| {
        retained.contains(key)
            || key
                .as_ledger()
                .is_some_and(|key| under_way.contains(&key.place()))
    };
    revoke_all(cx, writer, record, target, Some(principal), keep)
}

/// A denial stops all granting, but must not shield a grant that has left the spec. Azure is
/// consulted only if there is one.
pub(in crate::reconcile) fn prune_while_denied(
    cx: &Context,
    writer: &mut Writer,
    records: &mut Records,
    desired: &Desired,
    reviews: &[Review],
) -> Progress {
    all(cx.bind_all(records).into_iter().flatten().map(|bound| {
        let record = records.upsert(&bound);
        let retained = Retained::new(cx, &bound, desired, reviews).while_denied(record);
        if cx.is_orphaned(record) || record.grant_keys().all(|key| retained.contains(key)) {
            return Ok(());
        }
        revoke_except(cx, writer, record, &bound, None, |key| {
            retained.contains(key)
        })
    }))
}

/// Nor must an identity that has lost its marks. A role still shows the binding's claim, but the
/// ledger of such an identity proves nothing.
pub(in crate::reconcile) fn prune_in_conflict(
    cx: &Context,
    writer: &mut Writer,
    records: &mut Records,
    authorized: &Authorized,
) -> Progress {
    let target = &authorized.target;
    let retained = Retained::new(cx, target, authorized.desired, &authorized.reviews);
    let keep = |key: &GrantKey| key.as_ledger().is_some() || retained.contains(key);
    match records.get_mut(&target.id) {
        Some(record) if !record.grant_keys().all(keep) => {
            revoke_except(cx, writer, record, target, None, keep)
        }
        _ => Ok(()),
    }
}

/// Revokes every grant that is not to be kept. `principal` is the one that Azure shows.
pub(in crate::reconcile) fn revoke_except(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    bound: &BoundIdentity,
    principal: Option<PrincipalId>,
    keep: impl Fn(&GrantKey) -> bool,
) -> Progress {
    let pruned = revoke_all(cx, writer, record, bound, principal, keep);
    all([pruned.dropped, pruned.former_principals])
}

fn revoke_all(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    bound: &BoundIdentity,
    principal: Option<PrincipalId>,
    keep: impl Fn(&GrantKey) -> bool,
) -> Pruned {
    let former_principals = all(record.former_principals.clone().into_iter().map(|former| {
        let results = revoke_from(cx, writer, record, bound, former, |_| false);
        all(results.into_iter().map(|(_, result)| result))?;
        record.former_principals.retain(|other| *other != former);
        Ok(())
    }));

    let mut principals = Vec::from_iter(principal.into_iter().chain(record.principal));
    principals.dedup();
    let results: Vec<_> = (principals.into_iter())
        .flat_map(|principal| revoke_from(cx, writer, record, bound, principal, &keep))
        .collect();
    // The recorded grants are also where a former principal's are looked for.
    if former_principals.is_ok() {
        let is_left = |key: &GrantKey| {
            results
                .iter()
                .any(|(of, result)| of == key && result.is_err())
        };
        record
            .grants
            .retain(|grant| keep(&grant.key) || is_left(&grant.key));
    }
    Pruned {
        dropped: all(results.into_iter().map(|(_, result)| result)),
        former_principals,
    }
}

/// Finds the principal's grants in the record, since listings lag, and in listings, since status
/// can be lost.
fn revoke_from(
    cx: &Context,
    writer: &mut Writer,
    record: &Record,
    bound: &BoundIdentity,
    principal: PrincipalId,
    keep: impl Fn(&GrantKey) -> bool,
) -> Vec<(GrantKey, Progress)> {
    let in_ledger = ledger::claimed_keys(&cx.observer, bound, principal, |c| bound.withdraws(c));
    let listed: Vec<_> = (cx.observer.known_grants())
        .filter(|held| held.principal() == principal)
        .filter(|held| held.claims().iter().any(|claim| bound.withdraws(claim)))
        .map(|held| (held.key(), held.id()))
        .chain(in_ledger.iter().map(|key| (key.clone(), key.id(principal))))
        .collect();
    let recorded = record.grants.iter().flat_map(|grant| {
        // An adopted id is that of one principal's grant, so a former one's may be elsewhere.
        let may_be_derived = grant.adopted_id.is_none() || record.principal != Some(principal);
        let derived = may_be_derived.then(|| grant.key.id(principal));
        (derived.into_iter().chain(grant.adopted_id.clone())).map(|id| (grant.key.clone(), id))
    });
    let mut grants = Vec::new();
    for grant in recorded.chain(listed.clone()).filter(|(key, _)| !keep(key)) {
        insert(&mut grants, grant);
    }
    let revoke = |(key, id): (GrantKey, GrantId)| {
        if let GrantId::Ledger(id) = &id {
            return (key, ledger::withdraw(cx, writer, record, bound, id));
        }
        let recorded = record.grant(&key);
        let record = recorded.and(Some(record));
        let result = withdraw(cx, writer, record, bound, (&key, &id), principal);
        let result = match recorded {
            Some(grant) if grant.confirmed => {
                result.or_else(|blocked| give_up_if_out_of_reach(cx, bound, id, principal, blocked))
            }
            // An attempt at a scope where azbind has no rights must not block for ever.
            Some(_) if listed.iter().all(|(other, _)| *other != key) => result.ignore_refusal(),
            _ => result,
        };
        (key, result)
    };
    grants.into_iter().map(revoke).collect()
}

/// A scope that is deleted takes azbind's rights on it along, so Azure answers 403 and not 404.
/// That cannot be told from rights that were withdrawn, and either way nothing more can be done.
fn give_up_if_out_of_reach(
    cx: &Context,
    bound: &BoundIdentity,
    id: GrantId,
    principal: PrincipalId,
    blocked: Blocked,
) -> Progress {
    let is_forbidden_read =
        |b: &Blocked| b.is_unobserved() && b.azure_failure() == Some(FailureKind::Forbidden);
    let read = cx.observer.fresh_grant(bound.profile, &id);
    if !read.is_err_and(|b| is_forbidden_read(&b)) {
        return Err(blocked);
    }
    match cx.observer.relist_grants(bound, principal, id.place()) {
        Err(listing) if is_forbidden_read(&listing) => {}
        Err(listing) if listing.is_planned() => return Err(listing),
        _ => return Err(blocked),
    }
    if (cx.timers).has_lasted(Timer::PlaceForbidden(id), cx.input.grace.stall) {
        return Ok(());
    }
    Err(Blocked {
        severity: Severity::Transient,
        ..blocked
    })
}

/// Takes the binding's claim off a grant that carries it. `recorded` is the identity's record, if
/// it lists the grant.
pub(in crate::reconcile) fn withdraw(
    cx: &Context,
    writer: &mut Writer,
    recorded: Option<&Record>,
    bound: &BoundIdentity,
    (key, id): (&GrantKey, &GrantId),
    principal: PrincipalId,
) -> Progress {
    let profile = bound.profile;
    let seen = cx.observer.fresh_grant(profile, id)?;
    wait_for_uncertain_writes(cx, bound, &seen)?;
    // Any other id may come from a forged status, so there only a claim counts.
    let is_derived = *id == key.id(principal);
    if !is_derived
        && seen
            .value()
            .is_none_or(|held| held.principal() != principal)
    {
        return Ok(());
    }
    let Some(held) = seen.value() else {
        // One that reads still show after the binding's own delete may be another cluster's by now.
        if recorded.is_none() || cx.observer.grant_in_doubt_until(id).is_some() {
            return Ok(());
        }
        // The read may lag behind a write from before a crash. A lock refuses the delete whether
        // or not there is anything to delete.
        return match writer.delete_grant(profile, &seen, None) {
            Err(blocked) if blocked.is_refusal() => confirm_withdrawn(cx, id),
            deleted => deleted,
        };
    };

    let release = match (release(held, |claim| bound.withdraws(claim)), recorded) {
        (Some(release), _) => release,
        (None, None) => return Ok(()),
        // Wiping the claims must not make a grant permanent. Its id is still azbind's.
        (None, Some(record))
            if is_derived
                && held.claims().is_empty()
                && has_credential_on(&cx.observer, record, bound, principal)? =>
        {
            Release::Delete
        }
        (None, Some(_)) => return confirm_withdrawn(cx, id),
    };
    if !is_derived {
        // It may have been handed back a moment ago.
        wait_for_certain_read(cx, &seen)?;
    }
    let label = previous_label(cx.previous, key, id);
    let event = |outcome: &str| Event::new("RoleRevoked", format!("gave up {label}{outcome}"));
    match release {
        Release::Delete => writer.delete_grant(profile, &seen, Some(event(""))),
        Release::Keep(rest) => {
            let others = also_held(rest.claims()).unwrap_or_default();
            let event = event(&format!(", which stays since it is {others}"));
            writer
                .put_grant(profile, &seen, rest, &key.label(), event)
                .map(drop)
        }
    }
}

/// Takes the binding's claim off an adopted grant, which stays even if that was its last.
pub(in crate::reconcile) fn hand_back(
    cx: &Context,
    writer: &mut Writer,
    record: &Record,
    bound: &BoundIdentity,
    id: &GrantId,
) -> Progress {
    let seen = cx.observer.fresh_grant(bound.profile, id)?;
    wait_for_uncertain_writes(cx, bound, &seen)?;
    let Some(held) = seen
        .value()
        .filter(|held| Some(held.principal()) == record.principal)
    else {
        return Ok(());
    };
    if !held.claims().contains(&bound.claim) {
        return confirm_withdrawn(cx, id);
    }
    wait_for_certain_read(cx, &seen)?;
    let label = previous_label(cx.previous, &held.key(), id);
    let event = Event::new("RoleHandedBack", format!("handed back {label}"));
    let rest = held.with_claims(held.claims().without(|claim| bound.withdraws(claim)));
    (writer.put_grant(bound.profile, &seen, rest, &label, event)).map(drop)
}

/// A recorded claim that a read does not show may have been added a moment ago.
fn confirm_withdrawn(cx: &Context, id: &GrantId) -> Progress {
    let mut writes = cx.observer.history().azure_writes();
    if writes.any(|(write, _)| matches!(write, azure::Write::PutGrant(put) if put.id() == *id)) {
        return Ok(());
    }
    let resource = id.place().kind().names().resource;
    let timer = Timer::ClaimAbsent(id.clone());
    cx.wait_out_lag(timer, format_args!("{resource} {id} is given up"))
}

/// Whether Azure shows a credential of the binding's on the identity with this principal.
fn has_credential_on(
    observer: &Observer,
    record: &Record,
    bound: &BoundIdentity,
    principal: PrincipalId,
) -> Progress<bool> {
    let identity = observer.identity(bound, record.principal)?;
    Ok(
        identity.is_some_and(|identity| identity.principal_id == principal)
            && observer.credentials(bound)?.iter().any(|c| bound.made(c)),
    )
}
