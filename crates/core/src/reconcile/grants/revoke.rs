//! Taking grants away. Only a claim in Azure proves that one is the binding's.

use super::status::{also_held, previous_label};
use crate::{
    arm::PrincipalId,
    azure,
    blocked::{Progress, ProgressExt, all},
    bound::BoundIdentity,
    grants::{GrantId, GrantKey, Release, release},
    inventory::{Record, insert},
    observed::{Observer, Timer},
    reconcile::{authorize::Authorized, context::Context, writer::Writer},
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
) -> Pruned {
    let Some(wanted) = authorized.wanted_keys() else {
        return Pruned {
            dropped: Ok(()),
            former_principals: Ok(()),
        };
    };
    let keep = |key: &GrantKey| wanted.contains(key);
    revoke_all(
        cx,
        writer,
        record,
        &authorized.target,
        Some(principal),
        keep,
    )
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
    let listed: Vec<_> = (cx.observer.known_grants())
        .filter(|held| held.principal() == principal)
        .filter(|held| held.claims().iter().any(|claim| bound.withdraws(claim)))
        .map(|held| held.key())
        .collect();
    let mut keys = Vec::new();
    for key in record.grant_keys().chain(&listed).filter(|key| !keep(key)) {
        insert(&mut keys, key.clone());
    }
    let revoke = |key: GrantKey| {
        let recorded = record.grant(&key);
        let mut result = withdraw(
            cx,
            writer,
            recorded.and(Some(record)),
            bound,
            &key,
            principal,
        );
        // An attempt at a scope where azbind has no rights must not block for ever.
        if recorded.is_some_and(|grant| !grant.confirmed) && !listed.contains(&key) {
            result = result.ignore_refusal();
        }
        (key, result)
    };
    keys.into_iter().map(revoke).collect()
}

/// Takes the binding's claim off one grant. `recorded` is the identity's record, if it lists
/// the grant.
pub(in crate::reconcile) fn withdraw(
    cx: &Context,
    writer: &mut Writer,
    recorded: Option<&Record>,
    bound: &BoundIdentity,
    key: &GrantKey,
    principal: PrincipalId,
) -> Progress {
    let (profile, id) = (bound.profile, key.id(principal));
    let seen = cx.observer.fresh_grant(profile, &id)?;
    let Some(held) = seen.value() else {
        if recorded.is_none() {
            return Ok(());
        }
        // The read may lag behind a write from before a crash. A lock refuses the delete whether
        // or not there is anything to delete.
        return match writer.delete_grant(profile, &seen, None) {
            Err(blocked) if blocked.is_refusal() => confirm_withdrawn(cx, &id),
            deleted => deleted,
        };
    };

    let release = match (release(held, |claim| bound.withdraws(claim)), recorded) {
        (Some(release), _) => release,
        (None, None) => return Ok(()),
        // Wiping the claims must not make a grant permanent. Its id is still azbind's.
        (None, Some(record))
            if held.claims().is_empty()
                && has_credential_on(&cx.observer, record, bound, principal)? =>
        {
            Release::Delete
        }
        (None, Some(_)) => return confirm_withdrawn(cx, &id),
    };
    let label = previous_label(cx.previous, key, &id);
    let event = |outcome: &str| Event::new("RoleRevoked", format!("gave up {label}{outcome}"));
    match release {
        Release::Delete => writer.delete_grant(profile, &seen, Some(event(""))),
        Release::Keep(rest) => {
            let others = also_held(rest.claims()).unwrap_or_default();
            let event = event(&format!(", which stays since it is {others}"));
            writer.put_grant(profile, &seen, rest, &key.label(), event)
        }
    }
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
