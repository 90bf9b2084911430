//! The order in which the stages bring a live binding about.

use azbind_api::conditions::kind;

use super::{
    adopt,
    authorize::{self, Authorized},
    context::Context,
    enforce,
    grants::{self, Retained},
    hand_back, identity,
    input::has_finalizer,
    publish, quarantine, recover,
    report::Report,
    retire, tags, trust, unmanaged,
    writer::Writer,
};
use crate::{
    azure::Identity,
    blocked::{Blocked, Progress, Reason, all},
    grants::Kind,
    inventory::{Inventory, Records},
};

pub(super) fn converge(cx: &Context, writer: &mut Writer, inventory: &mut Inventory) -> Report {
    if let Some(quarantine) = &cx.input.quarantine {
        return quarantine::report(inventory, quarantine);
    }
    let mut report = Report::default();
    if !cx.is_suspended() {
        match admit(cx, writer, inventory, &mut report) {
            Ok(authorized) => {
                report.set(kind::AUTHORIZED, Ok("allowed by policy".into()));
                build(cx, writer, inventory, &authorized, &mut report);
            }
            Err(blocked) => report.set(kind::AUTHORIZED, Err(blocked)),
        }
    }
    let held = published_grants(inventory);
    let records = &mut inventory.identities;
    for result in enforce::revoke_forbidden(cx, writer, records, report.is_authorized()) {
        report.housekeeping(result);
    }
    // A denied binding otherwise keeps the conditions that it had.
    if !report.is_authorized() && published_grants(inventory) < held {
        let cause = "a role that policy does not allow has been revoked";
        let revoked = Blocked::stalled_after_grace(Reason::PolicyDenied, cause);
        report.set(kind::ROLES_ASSIGNED, Err(revoked));
    }
    report
}

fn published_grants(inventory: &Inventory) -> usize {
    let published = (inventory.identities.iter()).find(|record| inventory.published.has(record));
    published.map_or(0, |record| record.grants.len())
}

/// Everything that must hold before anything is granted.
fn admit<'a>(
    cx: &Context<'a>,
    writer: &mut Writer,
    inventory: &mut Inventory,
    report: &mut Report,
) -> Progress<Authorized<'a>> {
    if !has_finalizer(cx.binding) {
        writer.add_finalizer()?;
    }
    let profile = cx.profile(&cx.binding.spec.profile)?;
    if (cx.input.profiles.get(&profile.name)).is_some_and(|state| !state.protected) {
        writer.protect_profile(profile)?;
    }
    let (target, desired) = cx.target()?;
    let record = inventory.identities.get(&target.id);
    let (reviews, verdict) = authorize::review(cx, &target, record, desired);
    if verdict.as_ref().is_err_and(|b| !b.is_unobserved()) {
        let records = &mut inventory.identities;
        if !hand_back::is_pending(records, &target) {
            let pruned = grants::prune_while_denied(cx, writer, records, desired, &reviews);
            report.housekeeping(pruned);
        }
        let record = records.get(&target.id);
        inventory.grants = grants::status::while_denied(cx.previous, record, &reviews);
        if let Some(record) = record {
            let retained = Retained::new(cx, &target, desired, &reviews).while_denied(record);
            grants::status::add_unrevoked(cx.previous, &mut inventory.grants, record, &retained);
        }
    }
    verdict.map(|()| Authorized {
        target,
        desired,
        reviews,
    })
}

fn build(
    cx: &Context,
    writer: &mut Writer,
    inventory: &mut Inventory,
    authorized: &Authorized,
    report: &mut Report,
) {
    let Authorized {
        target, desired, ..
    } = authorized;
    if let Err(full) = retire::require_room(&inventory.identities, target) {
        retire::replaced(cx, writer, inventory, authorized, None, report);
        return report.set(kind::IDENTITY_READY, Err(full));
    }
    let identity = match ensure_identity(cx, writer, &mut inventory.identities, authorized) {
        Ok(identity) => identity,
        Err(blocked) => {
            if blocked.is_progressing() && !blocked.is_planned() {
                retire::replaced(cx, writer, inventory, authorized, None, report);
            } else if [Reason::IdentityConflict, Reason::AdoptionContested]
                .contains(&blocked.reason)
            {
                let records = &mut inventory.identities;
                report.housekeeping(grants::prune_in_conflict(cx, writer, records, authorized));
            } else if blocked.reason == Reason::Quarantined {
                quarantine::mark_pending(inventory);
            } else if blocked.reason == Reason::IdentityNotFound {
                retire::replaced(cx, writer, inventory, authorized, None, report);
                report.housekeeping(adopt::clean_up_deleted(
                    cx,
                    writer,
                    &mut inventory.identities,
                    target,
                ));
            }
            return report.set(kind::IDENTITY_READY, Err(blocked));
        }
    };
    let principal = identity.principal_id;

    // Tags, credentials and grants do not depend on each other, so they go side by side.
    let record = inventory.identities.upsert(target);
    report.housekeeping(tags::ensure(
        cx,
        writer,
        record,
        target,
        identity,
        &desired.tags,
    ));
    let trusted = trust::ensure(cx, writer, record, target, &desired.accounts);
    if let Ok(others) = trust::in_other_clusters(&cx.observer, target) {
        inventory.other_credentials = others;
    }
    let (mut under_way, mut listing) = (Vec::new(), None);
    let assigned = grants::assign(cx, writer, record, authorized, principal).and_then(|assigned| {
        listing = Some(assigned.listing.clone());
        report.housekeeping(assigned.listing);
        (assigned.blocked.iter()).for_each(|blocked| report.retry_for(blocked));
        (inventory.grants, under_way) = (assigned.statuses, assigned.under_way);
        all(assigned.blocked.into_iter().map(Err))?;
        let are_roles = (inventory.grants.iter()).all(|g| g.label.kind() == Kind::ArmRole);
        let noun = if are_roles { "role" } else { "grant" };
        Ok(format!("{} {noun}(s) assigned", inventory.grants.len()))
    });

    // The client id goes out last, so that no pod gets one that does not work yet.
    let complete = all([trusted.clone().map(drop), assigned.clone().map(drop)]);
    let published = publish::ensure(cx, writer, inventory, authorized, identity, complete);

    // Then whatever the spec no longer asks for is removed.
    let record = inventory.identities.upsert(target);
    let pruned = grants::prune(cx, writer, record, authorized, principal, &under_way);
    report.housekeeping(pruned.former_principals);
    if let Some(listing) = listing {
        let found = unmanaged::find(cx, record, authorized, identity, listing.is_ok());
        report.housekeeping(found.map(|found| inventory.unmanaged = found));
    }
    if let Some(wanted) = authorized.wanted_keys() {
        grants::status::add_other_clusters(cx, &mut inventory.grants, target, identity, &wanted);
    }
    report.housekeeping(recover::forgotten(
        cx, writer, inventory, authorized, identity,
    ));
    let kept = retire::replaced(cx, writer, inventory, authorized, Some(identity), report);
    let retained = Retained::new(cx, target, desired, &authorized.reviews);
    let record = inventory.identities.upsert(target);
    grants::status::add_unrevoked(cx.previous, &mut inventory.grants, record, &retained);

    let exists = format!("identity {} exists", identity.id.name());
    let summary = [vec![exists], kept].concat().join("; ");
    report.set(kind::IDENTITY_READY, Ok(summary));
    report.set(kind::FEDERATION_READY, trusted);
    let settled = all([assigned.clone().map(drop), pruned.dropped]);
    report.set(kind::ROLES_ASSIGNED, settled.and(assigned));
    report.set(kind::SERVICE_ACCOUNT_READY, published);
}

/// The profile is frozen only once the identity exists, so that a typo in it can be corrected.
fn ensure_identity<'a>(
    cx: &Context<'a>,
    writer: &mut Writer,
    records: &mut Records,
    Authorized {
        target, desired, ..
    }: &Authorized,
) -> Progress<&'a Identity> {
    hand_back::ensure(cx, writer, records, target, desired)?;
    let identity = identity::ensure(cx, writer, records, target, desired)?;
    quarantine::require_no_hold(cx, writer, records, target, identity)?;
    if (cx.input.profiles.get(&target.profile.name)).is_some_and(|state| !state.frozen) {
        writer.freeze_profile(target.profile)?;
    }
    Ok(identity)
}
