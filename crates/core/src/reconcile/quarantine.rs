//! A binding in quarantine, and its way back. `crate::quarantine` does the cutting.

use std::time::Duration;

use azbind_api::{conditions::kind, v1alpha1::RoleState};

use super::{cleanup, context::Context, identity, report::Report, writer::Writer};
use crate::{
    azure::Identity,
    blocked::{Blocked, Progress, Reason},
    bound::BoundIdentity,
    inventory::{GrantStatus, Inventory, Records},
    quarantine::Quarantined,
    request::Ownership,
    step::Event,
};

/// Empties the records of the identities that have a hold, which takes over as the cut's lead.
///
/// An operator that does not know quarantines must then write status before it grants anything,
/// and the CRD refuses that.
pub(super) fn forget_cut_access(cx: &Context, records: &mut Records) {
    let Some(quarantine) = &cx.input.quarantine else {
        return;
    };
    for record in records.iter_mut() {
        if cx
            .holds_on(record.principal)
            .any(|hold| hold.quarantine == quarantine.name)
        {
            record.accounts.clear();
            record.grants.clear();
            record.complete_since = None;
        }
    }
}

/// Has status say that the binding holds nothing.
pub(super) fn report(inventory: &mut Inventory, quarantine: &Quarantined) -> Report {
    mark_pending(inventory);

    let Quarantined { name, reason, .. } = quarantine;
    let why = reason.as_ref().map(|reason| format!(" ({reason})"));
    let cause = format!(
        "quarantine {name} has cut its access off{}",
        why.unwrap_or_default()
    );
    let blocked = Blocked::stalled(Reason::Quarantined, cause)
        .remedy("only a cluster administrator can lift it");
    let mut report = Report::default();
    for part in [
        kind::AUTHORIZED,
        kind::FEDERATION_READY,
        kind::ROLES_ASSIGNED,
    ] {
        report.set(part, Err(blocked.clone()));
    }
    report
}

pub(super) fn mark_pending(inventory: &mut Inventory) {
    inventory
        .grants
        .retain(|grant| grant.state != RoleState::Dropped);
    for grant in &mut inventory.grants {
        *grant = GrantStatus {
            message: Some("quarantined".into()),
            ..GrantStatus::pending(grant.label.clone())
        };
    }
}

/// The quarantine that covers the binding, or whose hold still keeps its access off.
pub(super) fn name(cx: &Context, records: &Records) -> Option<String> {
    if let Some(quarantine) = &cx.input.quarantine {
        return Some(quarantine.name.clone());
    }
    let (target, _) = cx.target().ok()?;
    let mut holds = cx.holds_on(records.principal_of(&target.id));
    let hold = holds.find(|hold| cx.timers.now() < hold.until)?;
    Some(hold.quarantine.clone())
}

/// A clean-up would remove the marks by which the cut finds the principals to hold.
pub(super) fn wait_for_search(quarantine: &Quarantined) -> Progress {
    if quarantine.was_searched {
        return Ok(());
    }
    let cause = format!(
        "waiting for quarantine {} to cut its access off",
        quarantine.name
    );
    Err(Blocked::transient(Reason::Progressing, cause))
}

/// Keeps a token that was issued before a cut useless: by deleting the identity, so that the next
/// round creates a new principal, or else by waiting until that token has expired.
pub(super) fn require_no_hold(
    cx: &Context,
    writer: &mut Writer,
    records: &mut Records,
    target: &BoundIdentity,
    identity: &Identity,
) -> Progress {
    let holds = || cx.holds_on(Some(identity.principal_id));
    let Some(hold) = holds().max_by_key(|hold| hold.until) else {
        return Ok(());
    };
    let was_cut = holds().any(|hold| hold.has_cut(cx.binding));
    let has_expired = cx.timers.has_elapsed(hold.until, Duration::ZERO);
    // The quarantine may have been lifted before its work was done.
    if was_cut && !has_expired {
        cleanup::remove_all_access(cx, writer, records.upsert(target), target)?;
    }
    if was_cut && target.ownership == Ownership::Created {
        match replace(cx, writer, target) {
            Err(refused) if refused.is_refusal() && has_expired => {}
            other => other?,
        }
    }
    if has_expired {
        return Ok(());
    }
    let cause = format!(
        "quarantine {} cut identity {} off, and tokens from before that live until {}",
        hold.quarantine,
        target.id.name(),
        hold.until
    );
    Err(Blocked::stalled(Reason::Quarantined, cause).remedy(
        "others may depend on its client id, so it gets its access back then, or once a cluster \
         administrator runs `azbind quarantine --lift --now`",
    ))
}

/// Succeeds if the identity has to stay.
fn replace(cx: &Context, writer: &mut Writer, target: &BoundIdentity) -> Progress {
    let seen = cx.observer.fresh_identity(target)?;
    let identity = seen.value().ok_or_else(Blocked::unexpected_response)?;
    if identity::is_used_by_others(cx, target, identity)? {
        return Ok(());
    }
    let message = format!(
        "deleted identity {}, to replace its principal",
        target.id.name()
    );
    writer.delete_identity(
        target.profile,
        &seen,
        Some(Event::new("IdentityDeleted", message)),
    )?;
    Err(Blocked::unexpected_response())
}
