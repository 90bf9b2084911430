//! Replaced identities: kept while pods may need them, then cleaned up.

use super::{
    authorize::Authorized,
    cleanup::clean_up,
    context::Context,
    grants::{self, Retained},
    identity, publish,
    report::Report,
    trust,
    writer::Writer,
};
use crate::{
    azure::Identity,
    blocked::{Blocked, Progress, ProgressExt, Reason, all},
    bound::BoundIdentity,
    inventory::{Inventory, Published, Record, Records},
    observed::after,
    request::wanted_outputs,
};

/// This many of the latest wait for `retireAfter`. Each holds every role, and a subscription has
/// room for only so many assignments.
const MAX_WAITING: usize = 3;
/// With those that pods still use, and those that `Orphan` has left.
const MAX_REPLACED: usize = 10;

const UNTIL_PODS_MOVE: &str = "until every pod has moved on and is ready";

/// Refuses a new identity while the binding has too many old ones.
pub(super) fn require_room(records: &Records, target: &BoundIdentity) -> Progress {
    if records.get(&target.id).is_some() || records.len() <= MAX_REPLACED {
        return Ok(());
    }
    let cause = format!("the binding still has {MAX_REPLACED} replaced identities");
    Err(Blocked::stalled(Reason::ReplacementLimit, cause).remedy(
        "restart the pods that use one of those in status.inventory, or under deletionPolicy \
         Orphan delete one in Azure",
    ))
}

/// Works on every recorded identity but the target. For each that is kept, gives a clause that
/// says why.
pub(super) fn replaced(
    cx: &Context,
    writer: &mut Writer,
    inventory: &mut Inventory,
    authorized: &Authorized,
    successor: Option<&Identity>,
    report: &mut Report,
) -> Vec<String> {
    let (published, records) = (&inventory.published, &mut inventory.identities);
    let is_replaced = successor.is_some_and(|identity| published.is(identity));
    let mut kept = Vec::new();
    for old in cx.bind_all(records) {
        report.housekeeping(old.and_then(|old| {
            if old.id == authorized.target.id {
                return Ok(());
            }
            let is_surplus = is_surplus(records, &old);
            let record = records.upsert(&old);
            let why = if cx.is_orphaned(record) {
                None
            } else if may_have_been_published(cx, published, record, &old)? {
                reason_to_keep(cx, record, &old, is_replaced, is_surplus)?
            } else {
                reason_to_keep_unpublished(cx, record)?
            };
            let name = old.id.name();
            match why {
                Some(why) => {
                    kept.push(format!("{name} is kept {why}"));
                    trim(cx, writer, record, &old, authorized)
                }
                None if !cx.is_orphaning() => clean_up(cx, writer, records, &old),
                None => {
                    let result = orphan(cx, writer, records, &old);
                    let is_left = records.get(&old.id).is_some();
                    kept.extend(
                        is_left.then(|| format!("{name} is left by deletionPolicy Orphan")),
                    );
                    result
                }
            }
        }));
    }
    kept
}

fn is_surplus(records: &Records, old: &BoundIdentity) -> bool {
    let mut retiring: Vec<_> = records
        .iter()
        .filter(|r| r.retiring_since.is_some())
        .collect();
    retiring.sort_by_key(|record| record.retiring_since);
    let mut oldest = retiring.iter().rev().skip(MAX_WAITING);
    oldest.any(|record| record.id == old.id)
}

fn may_have_been_published(
    cx: &Context,
    published: &Published,
    record: &Record,
    old: &BoundIdentity,
) -> Progress<bool> {
    let Some(client_id) = record.client_id else {
        return Ok(false);
    };
    let is_known = record.retiring_since.is_some()
        || cx.previous.published.has(record)
        || published.previous_client_ids.contains(&client_id);
    // Clean-up empties a record too, but leaves no credential by which a pod could sign in.
    Ok(is_known
        || !record.was_set_up() && cx.observer.credentials(old)?.iter().any(|c| old.made(c)))
}

fn reason_to_keep(
    cx: &Context,
    record: &mut Record,
    old: &BoundIdentity,
    is_replaced: bool,
    is_surplus: bool,
) -> Progress<Option<&'static str>> {
    if !is_replaced && record.retiring_since.is_none() {
        return Ok(Some("until the new one is published"));
    }
    let since = *(record.retiring_since).get_or_insert(cx.timers.now_in_microseconds());
    let retire_after = old.profile.spec.retire_after.get();
    if !is_surplus && !cx.timers.has_elapsed(since, retire_after) {
        return Ok(Some("until the profile's retireAfter has passed"));
    }
    let usage = cx.observer.usage()?;
    // Usage goes by the status that the pass began with, which lacks the change to these.
    let spec = &cx.binding.spec;
    let has_just_changed = cx.previous.published.has(record)
        && (spec.config_map.is_some() || !spec.publish_to.is_empty());
    let are_pods_moving = has_just_changed || usage.reads_old_config || usage.starting;
    let why = current_use(cx, record)?.or(are_pods_moving.then_some(UNTIL_PODS_MOVE));
    if why == Some(UNTIL_PODS_MOVE) {
        let due = after(since, retire_after);
        cx.timers.poll_pods(if is_surplus { since } else { due });
    }
    Ok(why)
}

/// Publishing may have been cut short, or status lost, so accounts and pods have the last word.
fn reason_to_keep_unpublished(cx: &Context, record: &Record) -> Progress<Option<&'static str>> {
    let why = current_use(cx, record)?;
    if why == Some(UNTIL_PODS_MOVE) {
        (cx.timers).poll_pods(record.complete_since.unwrap_or(cx.timers.now()));
    }
    Ok(why)
}

fn current_use(cx: &Context, record: &Record) -> Progress<Option<&'static str>> {
    // One that was never seen in Azure has no client id to use.
    let Some(client_id) = record.client_id else {
        return Ok(None);
    };
    let outputs = wanted_outputs(cx.binding);
    all(outputs.iter().map(|key| cx.observer.object(key).map(drop)))?;
    let mut shown = (outputs.iter()).filter_map(|key| publish::shown_client_id(&cx.observer, key));
    if shown.any(|shown| shown == client_id.to_string()) {
        return Ok(Some("while an account still shows its client id"));
    }
    let is_carried = cx.observer.usage()?.carried.contains_key(&client_id);
    Ok(is_carried.then_some(UNTIL_PODS_MOVE))
}

/// Leaves the identity as it is. Its record stays for as long as `Revoke` could find anything.
fn orphan(
    cx: &Context,
    writer: &mut Writer,
    records: &mut Records,
    old: &BoundIdentity,
) -> Progress {
    let record = records.upsert(old);
    record.retiring_since = None;
    // The grants of a principal that has been deleted serve nobody, and count towards the quota.
    match cx.observer.identity(old, record.principal) {
        Ok(Some(identity)) => {
            record.set_ids(identity);
            grants::revoke_except(cx, writer, record, old, record.principal, |_| true)?;
            if !(old.is_borrowed() && record.accounts.is_empty() && record.grants.is_empty()) {
                return Ok(());
            }
        }
        Ok(None) => {
            identity::confirm_absent(cx, old)?;
            grants::revoke_except(cx, writer, record, old, None, |_| false)?;
        }
        // azbind could not have written where it may not even read.
        Err(refused) if refused.is_refusal() && record.principal.is_none() => {}
        Err(blocked) => return Err(blocked),
    }
    records.retain(|record| record.id != old.id);
    Ok(())
}

/// Takes from a kept identity what has left the spec.
fn trim(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    old: &BoundIdentity,
    authorized: &Authorized,
) -> Progress {
    let identity = cx.observer.identity(old, record.principal)?;
    let accounts = &authorized.desired.accounts;
    let distrusted = match identity {
        Some(_) => trust::prune(cx, writer, record, old, |account| {
            accounts.contains(account) && !trust::is_edited(&cx.observer, old, account)
        }),
        None => Ok(()),
    };

    let principal = identity.map(|identity| identity.principal_id);
    let listed = grants::list(cx, record, old, principal, []);
    listed.clone().ignore_failure()?;
    let retained = Retained::new(cx, old, authorized.desired, &authorized.reviews);
    // If it was deleted in Azure, its client id works no more, whatever has its name now.
    let is_alive = principal == record.principal;
    let revoked = grants::revoke_except(cx, writer, record, old, principal, |key| {
        is_alive && retained.contains(key)
    });
    all([revoked, distrusted, listed])
}
