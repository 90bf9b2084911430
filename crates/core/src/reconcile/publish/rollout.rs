//! When a client id is published, and what status says about it.

use std::mem;

use azbind_api::{keys, v1alpha1::OutputState};
use jiff::Timestamp;

use super::{
    diff::{Change, diff},
    release::{recover_outputs, release_except},
};
use crate::{
    azure::Identity,
    blocked::{Blocked, Progress, Reason, all},
    bound::BoundIdentity,
    cluster::{Object, OutputKey},
    inventory::{Inventory, OutputRecord, Revision, insert},
    marks::digest,
    observed::Observer,
    reconcile::{authorize::Authorized, context::Context, writer::Writer},
    request::{self, Output},
};

const MAX_PREVIOUS_IDS: usize = 10;

/// `complete` says whether the identity has all its credentials and grants.
pub(in crate::reconcile) fn ensure(
    cx: &Context,
    writer: &mut Writer,
    inventory: &mut Inventory,
    authorized: &Authorized,
    identity: &Identity,
    complete: Progress,
) -> Progress<String> {
    let target = &authorized.target;
    let outputs = request::outputs(cx.binding, target.profile, authorized.desired, identity)?;
    let changes: Vec<_> = outputs.iter().map(|output| diff(cx, output)).collect();
    recover_outputs(cx, &mut inventory.outputs)?;
    let wanted = request::wanted_outputs(cx.binding);
    let released = release_except(cx, writer, &mut inventory.outputs, &wanted);
    let mut blocked = changes.iter().filter_map(|change| change.as_ref().err());
    if let Some(unread) = blocked.find(|blocked| blocked.is_unobserved()) {
        return Err(unread.clone());
    }

    let is_published = inventory.published.is(identity);
    let mut needed = changes.iter().flatten().flatten();
    // A missing grant is not the fault of accounts that are as they should be.
    let is_unaffected = is_published && complete.is_err() && needed.clone().next().is_none();
    let displaces = needed.any(|change| change.displaces);
    let propagated = wait_for_propagation(cx, inventory, target, complete, is_published, displaces);
    if propagated.is_ok() {
        let previous = &mut inventory.published.previous_client_ids;
        previous.retain(|id| *id != identity.client_id);
        // Only now would a new pod get a token with them. Its creation is known to the second.
        if mem::take(&mut inventory.identities.upsert(target).has_new_claims) {
            let now = Timestamp::from_second(cx.timers.now().as_second());
            inventory.published.claims_changed_at = now.ok();
        }
    }

    let mut results = Vec::new();
    for (Output { key, .. }, change) in outputs.iter().zip(changes) {
        // What already works is kept in repair while something new is on its way.
        let may_write = propagated.is_ok() || is_published && cx.previous.outputs.is_published(key);
        results.push(match change {
            Ok(Some(Change {
                seen,
                fields,
                event,
                ..
            })) if may_write => {
                let result = writer.apply(&seen, fields, event);
                Applied {
                    key,
                    is_unwritten: result.is_err(),
                    result,
                }
            }
            other => Applied {
                key,
                is_unwritten: false,
                result: other.map(drop),
            },
        });
    }
    if propagated.is_ok() && !results.iter().any(|applied| applied.is_unwritten) {
        switch_to(cx, inventory, identity, &wanted);
    }
    for applied in &results {
        record_state(cx, inventory, applied);
    }

    let propagated = if is_unaffected { Ok(()) } else { propagated };
    let results = results.into_iter().map(|applied| applied.result);
    all(results.chain([propagated, released]))?;
    Ok(format!("client id {} is published", identity.client_id))
}

/// What became of one output.
struct Applied<'a> {
    key: &'a OutputKey,
    result: Progress,
    /// Its write is planned, or has failed.
    is_unwritten: bool,
}

/// Waits until Entra and ARM can be expected to know what was last written.
fn wait_for_propagation(
    cx: &Context,
    inventory: &mut Inventory,
    target: &BoundIdentity,
    complete: Progress,
    is_published: bool,
    displaces: bool,
) -> Progress {
    let complete_since = &mut inventory.identities.upsert(target).complete_since;
    if let Err(blocked) = complete {
        if !blocked.is_unobserved() {
            *complete_since = None;
        }
        let cause = "waiting for the identity's credentials and roles";
        return Err(Blocked {
            state: blocked.state,
            ..Blocked::transient(Reason::Progressing, cause)
        });
    }
    let since = *complete_since.get_or_insert(cx.timers.now_in_microseconds());
    // Pods that have a working identity lose nothing by a longer wait.
    let is_replacement =
        !is_published && (displaces || has_working_identity(cx, inventory, target)?);
    let spec = &target.profile.spec;
    let (delay, field) = if is_replacement {
        (spec.replacement_delay, "replacementDelay")
    } else {
        (spec.propagation_delay, "propagationDelay")
    };
    if !cx.timers.has_elapsed(since, delay.get()) {
        let cause = format!("giving Azure {delay} to spread the change (the profile's {field})");
        return Err(Blocked::transient(Reason::Propagating, cause));
    }
    if !is_published {
        cx.observer.fresh_identity(target)?;
    }
    Ok(())
}

/// Whether the published identity is another one than the target, and still exists.
fn has_working_identity(
    cx: &Context,
    inventory: &Inventory,
    target: &BoundIdentity,
) -> Progress<bool> {
    let (records, published) = (&inventory.identities, inventory.published.client_id);
    let is_it = |bound: &BoundIdentity| {
        bound.id != target.id
            && records
                .get(&bound.id)
                .is_some_and(|r| r.client_id == published)
    };
    let found = cx.bind_all(records).into_iter().flatten().find(is_it);
    let Some(old) = found.filter(|_| published.is_some()) else {
        return Ok(false);
    };
    match cx.observer.identity(&old, records.principal_of(&old.id)) {
        Ok(identity) => Ok(identity.map(|identity| identity.client_id) == published),
        Err(blocked) if blocked.is_planned() => Err(blocked),
        Err(_) => Ok(true),
    }
}

/// Makes the identity the published one. The guard refuses previous client ids, so one is listed
/// only when no output shows it.
fn switch_to(cx: &Context, inventory: &mut Inventory, identity: &Identity, outputs: &[OutputKey]) {
    let published = &mut inventory.published;
    let previous = &mut published.previous_client_ids;
    let retiring = inventory
        .identities
        .iter()
        .filter(|r| r.retiring_since.is_some());
    for old in retiring
        .filter_map(|record| record.client_id)
        .chain(published.client_id)
    {
        // An older one that has been pushed off a full list must not come back in every pass.
        if cx.previous.published.client_id == Some(old) || previous.len() < MAX_PREVIOUS_IDS {
            insert(previous, old);
        }
    }
    let shown: Vec<_> = outputs
        .iter()
        .filter_map(|key| shown_client_id(&cx.observer, key))
        .collect();
    previous.retain(|old| *old != identity.client_id && !shown.contains(&&*old.to_string()));
    previous.drain(..previous.len().saturating_sub(MAX_PREVIOUS_IDS));

    published.client_id = Some(identity.client_id);
    published.principal = Some(identity.principal_id);
    published.tenant = Some(identity.tenant_id);
    published.identity = Some(identity.id.clone());
}

/// What the object has where the client id belongs, if it has been read.
pub(in crate::reconcile) fn shown_client_id<'a>(
    observer: &Observer<'a>,
    key: &OutputKey,
) -> Option<&'a str> {
    let object = observer.object(key).ok()?.value()?;
    object
        .values
        .get(&key.kind.client_id_field())
        .map(String::as_str)
}

fn record_state(cx: &Context, inventory: &mut Inventory, applied: &Applied) {
    let (observer, key) = (&cx.observer, applied.key);
    let published = inventory.published.client_id.map(|id| id.to_string());
    let shows_it = published.is_some() && shown_client_id(observer, key) == published.as_deref();
    let record = inventory.outputs.upsert(key);
    record.state = match applied.result.as_ref().map_err(|blocked| blocked.reason) {
        Err(Reason::ServiceAccountNotFound) => OutputState::Missing,
        _ if shows_it && !applied.is_unwritten => OutputState::Published,
        Err(Reason::ServiceAccountConflict | Reason::ConfigMapConflict) => OutputState::Conflict,
        _ => OutputState::Pending,
    };
    if key.kind.is_custom() {
        note_change(cx, record);
    } else if record.state == OutputState::Published
        && let Some(revision) = observer
            .object(key)
            .ok()
            .and_then(|seen| revision(seen.value()?))
    {
        record.revision = Some(revision);
    }
}

/// Such an object has no annotation for when its client id changed, so only status knows. Neither
/// its first id nor a repair is a change to the pods that mount it.
fn note_change(cx: &Context, record: &mut OutputRecord) {
    let Some(shown) = shown_client_id(&cx.observer, &record.key) else {
        return;
    };
    let digest = digest([shown], 16);
    let changed_at = match &record.revision {
        None => None,
        Some(old) if old.digest != digest && record.state == OutputState::Published => {
            Some(cx.timers.now_in_microseconds())
        }
        Some(_) => return,
    };
    record.revision = Some(Revision { digest, changed_at });
}

fn revision(config_map: &Object) -> Option<Revision> {
    let changed_at: Timestamp = config_map.annotation(keys::CHANGED_AT)?.parse().ok()?;
    Some(Revision {
        digest: config_map.annotation(keys::DIGEST)?.into(),
        changed_at: Timestamp::from_microsecond(changed_at.as_microsecond()).ok(),
    })
}
