//! Searches for one binding's marks. They use listings that all bindings share.

use std::collections::BTreeSet;

use super::walk::Walk;
use crate::{
    arm::{IdentityId, PrincipalId, Scope, ScopePattern},
    azure::Freshness,
    azure_profile::Profile,
    blocked::{Blocked, Progress, ProgressExt, all},
    bound::BoundIdentity,
    grants::{Place, arm_role},
    marks::Owner,
    observed::Observer,
    policy::EffectivePolicy,
};

/// Lists the grants that the binding claims, or the principal holds, in all the places. One that
/// azbind may not list is left out, since it cannot have written there either.
pub(crate) fn list_grants(
    observer: &Observer,
    bound: &BoundIdentity,
    principal: Option<PrincipalId>,
    places: Vec<Place>,
    freshness: Freshness,
) -> Progress {
    let mut walk = Walk::new(places);
    let mut results = Vec::new();
    while let Some(place) = walk.next_place() {
        let result = observer.list_grants(bound, principal, place.clone(), freshness);
        if !result.as_ref().is_err_and(Blocked::is_refusal) {
            walk.mark_listed(place);
            results.push(result);
        }
    }
    all(results)
}

/// Looks for the owner's claims at each narrow place that policy names. A wider listing may be
/// refused, or may leave out what lies below it.
pub(crate) fn list_claimed_grants(
    observer: &Observer,
    profile: &Profile,
    owner: &Owner,
    policy: &EffectivePolicy,
) -> Progress {
    let scopes = arm_role::named_scopes(policy.reach());
    if scopes.is_empty() {
        return Ok(());
    }
    (observer.list_claimed_roles(profile, owner.clone(), scopes)).ignore_refusal()
}

/// The existing identities that policy lends to the namespace.
pub(crate) fn borrowable_identities(
    observer: &Observer,
    profile: &Profile,
    policy: &EffectivePolicy,
) -> Progress<BTreeSet<IdentityId>> {
    let (mut ids, mut places) = (BTreeSet::new(), BTreeSet::new());
    for pattern in policy.identity_patterns() {
        match pattern.root().map(IdentityId::try_from) {
            Some(Ok(id)) => _ = ids.insert(id),
            _ => places.extend(where_to_list(pattern, profile)),
        }
    }
    let mut list = |scope| {
        let listed = observer.foreign_identities(profile, scope)?.iter();
        let lent = listed.filter(|identity| policy.covers_identity(&identity.id));
        ids.extend(lent.map(|identity| identity.id.clone()));
        Ok(())
    };
    all(places.into_iter().map(|scope| list(scope).ignore_refusal()))?;
    Ok(ids)
}

/// Adds the owner's identities, among those that policy lets it adopt, to the known ones.
pub(crate) fn list_adopted_identities(
    observer: &Observer,
    profile: &Profile,
    owner: &Owner,
    policy: &EffectivePolicy,
) -> Progress {
    let patterns = policy.adoptable_patterns().iter();
    let places = BTreeSet::from_iter(patterns.filter_map(|p| where_to_list(p, profile)));
    let list = |scope| (observer.list_own_identities(profile, scope, owner)).ignore_refusal();
    all(places.into_iter().map(list))
}

/// The group or subscription that holds the identities which the pattern covers.
fn where_to_list(pattern: &ScopePattern, profile: &Profile) -> Option<Scope> {
    let home = || Scope::of_subscription(profile.subscription);
    let root = pattern.root().unwrap_or_else(home);
    (root.group()).or_else(|| root.subscription().map(Scope::of_subscription))
}
