//! Where an identity's role assignments are looked for. Its ledger names the other grants.

use crate::{
    arm::PrincipalId,
    azure::Freshness,
    blocked::Progress,
    bound::BoundIdentity,
    discover,
    grants::{
        Entry, GrantKey,
        arm_role::{self, RoleRule},
    },
    inventory::Record,
    reconcile::context::Context,
};

/// Lists the binding's grants wherever its record, its policies or the `wanted` entries point.
pub(in crate::reconcile) fn list<'e>(
    cx: &Context,
    record: &Record,
    bound: &BoundIdentity,
    principal: Option<PrincipalId>,
    wanted: impl IntoIterator<Item = &'e Entry>,
) -> Progress {
    let policy = cx.policy(bound.profile);
    list_under(policy.reach(), cx, record, bound, principal, wanted)
}

/// Like `list`, but without the places that only a policy names.
pub(in crate::reconcile) fn list_known_places<'e>(
    cx: &Context,
    record: &Record,
    bound: &BoundIdentity,
    principal: Option<PrincipalId>,
    wanted: impl IntoIterator<Item = &'e Entry>,
) -> Progress {
    list_under(&[], cx, record, bound, principal, wanted)
}

fn list_under<'e>(
    rules: &[RoleRule],
    cx: &Context,
    record: &Record,
    bound: &BoundIdentity,
    principal: Option<PrincipalId>,
    wanted: impl IntoIterator<Item = &'e Entry>,
) -> Progress {
    // Grants that this pass has revoked are no longer in the record, but their places still count.
    let previous = cx.previous_record(bound);
    let recorded = previous
        .into_iter()
        .chain([record])
        .flat_map(Record::grant_keys);
    let recorded = recorded.map(GrantKey::entry);
    let entries: Vec<_> = wanted.into_iter().cloned().chain(recorded).collect();
    let roles = entries.iter().filter_map(Entry::as_role);
    let places = arm_role::places(rules, roles, bound.profile.subscription);

    // Without a record, the listing is all there is to go by.
    let freshness = match principal {
        Some(_) if previous.is_none_or(|r| r.principal.is_none()) => {
            cx.observer.freshness(Freshness::PRINCIPAL_NOW.0)
        }
        _ => cx.observer.listing_freshness(bound.profile),
    };
    discover::list_grants(&cx.observer, bound, principal, places, freshness)
}
