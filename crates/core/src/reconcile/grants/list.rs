use crate::{
    arm::PrincipalId,
    azure::Freshness,
    blocked::Progress,
    bound::BoundIdentity,
    discover,
    grants::{Entry, GrantKey},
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
    let recorded = record.grant_keys().map(GrantKey::entry);
    let entries: Vec<_> = wanted.into_iter().cloned().chain(recorded).collect();
    let policy = cx.policy(bound.profile);
    let places = policy.rules().places(&entries, bound.profile.subscription);

    // Without a record, the listing is all there is to go by.
    let was_recorded = cx
        .previous_record(bound)
        .is_some_and(|r| r.principal.is_some());
    let freshness = match principal {
        Some(_) if !was_recorded => Freshness::NOW,
        _ => cx.observer.listing_freshness(bound.profile),
    };
    discover::list_grants(&cx.observer, bound, principal, places, freshness)
}
