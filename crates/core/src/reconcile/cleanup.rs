//! Applies the deletion policy to an identity that the binding is done with.

use azbind_api::binding::DeletionPolicy;

use super::{context::Context, grants, identity, tags, trust, writer::Writer};
use crate::{
    blocked::{Progress, ProgressExt, all},
    bound::BoundIdentity,
    inventory::{Record, Records},
    marks::Tagged,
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
    if !cx.is_orphaning() {
        let mut unrecorded = Record::new(bound);
        let record = records.get_mut(&bound.id).unwrap_or(&mut unrecorded);
        match cx.observer.fresh_identity(bound) {
            Ok(seen) => remove_from_azure(cx, writer, record, bound, &seen)?,
            // azbind could not have written where it may not even read.
            Err(refused) if refused.is_refusal() && record.principal.is_none() => {}
            Err(blocked) => return Err(blocked),
        }
    }
    records.retain(|record| record.id != bound.id);
    Ok(())
}

fn remove_from_azure(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    bound: &BoundIdentity,
    seen: &FreshIdentity,
) -> Progress {
    let deletes = cx.binding.deletion_policy() == DeletionPolicy::Delete && !bound.is_borrowed();
    let principal = seen.value().map(|identity| identity.principal_id);
    let desired = Desired::new(cx.binding, bound.profile);
    grants::list(
        cx,
        record,
        bound,
        principal,
        desired.iter().flat_map(Desired::entries),
    )?;

    // Grants go first, since only that cuts off a token that has been issued. If a lock keeps
    // one, the credentials still go, so that no more are issued.
    let revoked = grants::revoke_except(cx, writer, record, bound, principal, |_| false);
    revoked.clone().ignore_refusal()?;
    let Some(found) = seen.value() else {
        revoked?;
        return if deletes {
            identity::delete(cx, writer, bound, seen)
        } else {
            // One that is to stay cannot be deleted blindly, with whatever credentials it has.
            identity::confirm_absent(cx, bound)
        };
    };

    // Stripped tags are put back while a credential still shows whose the identity is.
    if deletes
        && bound.owner().judge(&found.tags) == Tagged::Unclear
        && identity::is_owned(&cx.observer, bound, found)?
    {
        tags::restore_marks(writer, bound, seen)?;
    }
    all([
        revoked,
        trust::prune(cx, writer, record, bound, |_| false),
        trust::prune_retired_issuers(cx, writer, bound),
    ])?;
    if deletes {
        identity::delete(cx, writer, bound, seen)?;
    }
    tags::mark_retained(writer, bound, seen)
}
