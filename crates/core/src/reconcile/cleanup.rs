//! Applies the deletion policy to an identity that the binding is done with.

use azbind_api::v1alpha1::DeletionPolicy;

use super::{context::Context, grants, identity, tags, trust, writer::Writer};
use crate::{
    blocked::{Progress, ProgressExt, all},
    bound::BoundIdentity,
    inventory::{Record, Records},
    marks::{self, ISSUER_TAG, Tagged},
    observed::FreshIdentity,
    request::Desired,
};

/// Drops the identity's record once that is done.
pub(super) fn clean_up(
    cx: &Context,
    writer: &mut Writer,
    records: &mut Records,
    bound: &BoundIdentity,
) -> Progress {
    let mut unrecorded = Record::new(bound);
    let record = records.get_mut(&bound.id).unwrap_or(&mut unrecorded);
    remove_recorded_access(cx, writer, record, bound)?;
    match cx.observer.fresh_identity(bound) {
        Ok(seen) => remove_from_azure(cx, writer, record, bound, &seen)?,
        // azbind could not have written where it may not even read.
        Err(refused) if refused.is_refusal() && record.principal.is_none() => {}
        Err(blocked) => return Err(blocked),
    }
    records.retain(|record| record.id != bound.id);
    Ok(())
}

/// Removes the access that status knows of. This comes before any search, which may be slow or
/// fail. It is blocked only by its own steps: `clean_up` reports what fails.
pub(super) fn remove_recorded_access(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    bound: &BoundIdentity,
) -> Progress {
    if !record.was_set_up() {
        return Ok(());
    }
    let seen = cx.observer.fresh_identity(bound);
    (seen.and_then(|seen| remove_access(cx, writer, record, bound, &seen))).ignore_failure()
}

fn remove_from_azure(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    bound: &BoundIdentity,
    seen: &FreshIdentity,
) -> Progress {
    remove_all_access(cx, writer, record, bound)?;
    match seen.value() {
        _ if deletes(cx, bound) => identity::delete(cx, writer, bound, seen),
        Some(found)
            if marks::tag(&found.tags, ISSUER_TAG).is_none() && !bound.is_adopted_here() =>
        {
            identity::confirm_unmarked(cx, bound)
        }
        Some(_) => identity::retain(cx, writer, bound, seen, None),
        // One that is to stay cannot be deleted blindly, with whatever credentials it has.
        None => identity::confirm_absent(cx, bound),
    }
}

/// Removes the binding's access, also where status does not know of it.
pub(super) fn remove_all_access(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    bound: &BoundIdentity,
) -> Progress {
    let seen = &cx.observer.fresh_identity(bound)?;
    let principal = seen.value().map(|identity| identity.principal_id);
    let desired = cx.desired_of(cx.binding, bound.profile);
    let entries = || desired.iter().flat_map(Desired::entries);
    let listed = all([
        grants::list_known_places(cx, record, bound, principal, entries()),
        cx.give_up_on_search(grants::list(cx, record, bound, principal, entries())),
    ]);
    listed.clone().ignore_failure()?;
    // What was found goes now. The identity and its record stay until the search is over.
    all([listed, remove_access(cx, writer, record, bound, seen)])
}

fn remove_access(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    bound: &BoundIdentity,
    seen: &FreshIdentity,
) -> Progress {
    // Grants go first, since only that cuts off a token that has been issued. If a lock keeps
    // one, the credentials still go, so that no more are issued.
    let principal = seen.value().map(|identity| identity.principal_id);
    let revoked = grants::revoke_except(cx, writer, record, bound, principal, |_| false);
    revoked.clone().ignore_refusal()?;
    let Some(found) = seen.value() else {
        return revoked;
    };

    // Stripped tags are put back while a credential still shows whose the identity is.
    if deletes(cx, bound)
        && bound.owner().judge(&found.tags) == Tagged::Unclear
        && identity::is_owned(&cx.observer, bound, found)?
    {
        tags::restore_marks(cx, writer, bound, seen)?;
    }
    all([
        revoked,
        trust::record_inherited(cx, record, bound),
        trust::prune(cx, writer, record, bound, |_| false),
        trust::prune_retired_issuers(cx, writer, bound),
    ])
}

fn deletes(cx: &Context, bound: &BoundIdentity) -> bool {
    cx.deletion_policy() == DeletionPolicy::Delete && !bound.is_borrowed()
}
