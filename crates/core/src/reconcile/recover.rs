//! What a lost status has forgotten, found again by its marks.
//!
//! Whatever is found gets a record, and is from then on retired or cleaned up like anything else.

use azbind_api::conditions::kind;

use super::{authorize::Authorized, context::Context, grants, trust, writer::Writer};
use crate::{
    azure::{Credential, Freshness, Identity},
    azure_profile::Profile,
    blocked::{Progress, ProgressExt, all},
    bound::{BoundIdentity, claim_of},
    discover,
    grants::Held,
    inventory::{Inventory, Records, insert},
    marks::{Account, Claim, Tagged, is_azbind_credential},
    observed::Observer,
    request::Ownership,
};

/// Azure lists credentials only by identity, so one reading serves this many drift checks.
const CHECKS_PER_READING: u32 = 6;

/// Records a live binding's earlier identities, and revokes the grants of those that are not to
/// be found.
pub(super) fn forgotten(
    cx: &Context,
    writer: &mut Writer,
    inventory: &mut Inventory,
    authorized: &Authorized,
    identity: &Identity,
) -> Progress {
    let (target, records) = (&authorized.target, &mut inventory.identities);
    // Most new identities are a binding's first, so their search waits for a drift check.
    let is_first = cx.observer.is_new(identity.principal_id)
        && unrecorded_grants(&cx.observer, records, &target.claim).is_empty();
    if is_first {
        return Ok(());
    }
    identities(cx, records, target.profile)?;
    if !cx.is_orphaning() && inventory.published.is(identity) && authorized.wanted_keys().is_some()
    {
        revoke_unrecorded(cx, writer, records, target)?;
    }
    Ok(())
}

/// Records the identities that bear the binding's marks. `profile` is the spec's.
pub(super) fn identities(cx: &Context, records: &mut Records, profile: &Profile) -> Progress {
    if !should_search_widely(cx, records, profile) {
        return created_identities(cx, records, profile);
    }
    // A profile that is out of order must not hold up bindings that do not use it.
    let working = cx.input.profiles.values().filter(|state| state.synced);
    let others: Vec<_> = (working.flat_map(|state| &state.parsed))
        .filter(|other| other.name != profile.name && cx.policy(other).applies())
        .collect();
    let (owner, policy) = (cx.owner(profile), cx.policy(profile));
    let claimed = discover::list_claimed_grants(&cx.observer, profile, &owner, &policy);
    // Profiles may share a group, so the spec's goes first and gets what is there.
    created_identities(cx, records, profile)?;
    // A place whose grants cannot be listed hides no identity.
    claimed.clone().ignore_failure()?;
    all(others
        .iter()
        .map(|other| created_identities(cx, records, other)))?;
    let profiles = [profile].into_iter().chain(others.iter().copied());
    all(profiles.map(|profile| adopted_identities(cx, records, profile)))?;
    borrowed_identities(cx, records, profile)?;
    all(others
        .iter()
        .map(|other| borrowed_identities(cx, records, other)))?;
    claimed
}

/// Looking beyond the profile's group can take many reads, so no change waits for it without a
/// sign that something was forgotten.
fn should_search_widely(cx: &Context, records: &Records, profile: &Profile) -> bool {
    let binding = cx.binding;
    let check_failed = binding
        .condition(kind::SYNCED)
        .is_some_and(|c| c.status != "True");
    let is_retried_check = check_failed && binding.holds(kind::READY);
    binding.is_observed() && (cx.observer.is_drift_check() || is_retried_check)
        || binding.is_deleting()
        || !unrecorded_grants(&cx.observer, records, &claim_of(binding, profile)).is_empty()
}

/// Those in the profile's group. One with neither the issuer tag nor a credential was retained.
pub(super) fn created_identities(
    cx: &Context,
    records: &mut Records,
    profile: &Profile,
) -> Progress {
    let observer = &cx.observer;
    let (group, owner) = (profile.group.clone(), cx.owner(profile));
    (observer.list_own_identities(profile, group, &owner)).ignore_refusal()?;
    let mut recover = |identity: &Identity| {
        let bound = cx.bind(profile, identity.id.clone(), Ownership::Created);
        if records.get(&bound.id).is_some()
            || !profile.group.contains(bound.id.scope())
            || bound.owner().judge(&identity.tags) != Tagged::Ours
            || bound.has_foreign_past()
        {
            return Ok(());
        }
        if leftover_credentials(cx, &bound)?.is_empty() {
            // Somebody may have taken over an orphan, and left its tags.
            let trusted = observer.credentials(&bound)?;
            let is_taken_over = trusted.iter().any(|c| !is_azbind_credential(&c.name));
            if is_taken_over || !bound.is_tagged_in_use(identity) {
                return Ok(());
            }
            // An old listing still shows the tag of an identity that has been retained.
            observer.fresh_identity(&bound)?;
        }
        records.upsert(&bound).set_ids(identity);
        Ok(())
    };
    all((observer.known_identities()).map(|identity| recover(identity).ignore_refusal()))
}

/// Those that the spec names or policy lets the namespace adopt, and those in the profile's group.
fn adopted_identities(cx: &Context, records: &mut Records, profile: &Profile) -> Progress {
    let (observer, owner) = (&cx.observer, cx.owner(profile));
    discover::list_adopted_identities(observer, profile, &owner, &cx.policy(profile))?;
    if let Ok((target, _)) = cx.target()
        && target.ownership != Ownership::Created
        && records.get(&target.id).is_none()
    {
        observer
            .fresh_identity(&target)
            .map(drop)
            .ignore_refusal()?;
    }
    all(observer.known_identities().map(|identity| {
        let bound = cx.bind(profile, identity.id.clone(), Ownership::Adopted);
        if records.get(&bound.id).is_some() || !bound.is_adopted_here() {
            return Ok(());
        }
        record_existing(cx, records, &bound, &leftover_credentials(cx, &bound)?)
    }))
}

/// A borrowed identity carries no tags of azbind's, so only a credential gives it away.
fn borrowed_identities(cx: &Context, records: &mut Records, profile: &Profile) -> Progress {
    let mut among = discover::borrowable_identities(&cx.observer, profile, &cx.policy(profile))?;
    if let Ok((target, _)) = cx.target()
        && target.ownership != Ownership::Created
        && target.profile.name == profile.name
    {
        among.insert(target.id);
    }
    among.retain(|id| records.get(id).is_none() && cx.previous.identities.get(id).is_none());
    if among.is_empty() {
        return Ok(());
    }

    let age = if cx.binding.is_deleting() {
        profile.resync_interval() / 2
    } else {
        profile.resync_interval().saturating_mul(CHECKS_PER_READING)
    };
    // Checks that are forced together still share their reads.
    let freshness = Freshness(cx.observer.freshness(age).0.max(cx.input.grace.lag));
    let among = among.into_iter().collect();
    let found = match cx
        .observer
        .owned_credentials(profile, cx.owner(profile), among, freshness)
    {
        Ok(found) => found,
        Err(blocked) => return Err(blocked).ignore_refusal(),
    };
    all(found.iter().map(|(id, credential)| {
        let bound = cx.bind(profile, id.clone(), Ownership::Borrowed);
        record_borrowed(cx, records, &bound, credential).ignore_refusal()
    }))
}

fn record_borrowed(
    cx: &Context,
    records: &mut Records,
    bound: &BoundIdentity,
    found: &Credential,
) -> Progress {
    if !is_leftover(cx, bound, found)? {
        return Ok(());
    }
    let leftovers = leftover_credentials(cx, bound)?;
    if leftovers.is_empty() {
        return Ok(());
    }
    record_existing(cx, records, bound, &leftovers)
}

fn record_existing(
    cx: &Context,
    records: &mut Records,
    bound: &BoundIdentity,
    leftovers: &[&Credential],
) -> Progress {
    if let Some(identity) = cx.observer.fresh_identity(bound)?.value() {
        let record = records.upsert(bound);
        record.set_ids(identity);
        // Only pods on a recorded account keep an existing identity from being retired.
        for account in leftovers
            .iter()
            .filter_map(|c| Account::from_subject(&c.subject))
        {
            insert(&mut record.accounts, account);
        }
    }
    Ok(())
}

fn leftover_credentials<'a>(
    cx: &Context<'a>,
    bound: &BoundIdentity,
) -> Progress<Vec<&'a Credential>> {
    let mut leftovers = Vec::new();
    for credential in cx.observer.credentials(bound)? {
        if is_leftover(cx, bound, credential)? {
            leftovers.push(credential);
        }
    }
    Ok(leftovers)
}

/// Only what retiring would remove counts, or it would be found and retired for ever.
fn is_leftover(cx: &Context, bound: &BoundIdentity, credential: &Credential) -> Progress<bool> {
    let is_ours = bound.certainly_made(credential);
    match Account::from_subject(&credential.subject) {
        Some(account) if is_ours => Ok(!trust::is_needed_by_another_binding(cx, bound, &account)?),
        _ => Ok(is_ours),
    }
}

/// Withdraws the binding's claims from principals that no record accounts for.
pub(super) fn revoke_unrecorded(
    cx: &Context,
    writer: &mut Writer,
    records: &Records,
    bound: &BoundIdentity,
) -> Progress {
    let unrecorded = unrecorded_grants(&cx.observer, records, &bound.claim).into_iter();
    all(unrecorded.map(|held| {
        let (key, id) = (held.key(), held.id());
        grants::withdraw(cx, writer, None, bound, (&key, &id), held.principal())
    }))
}

fn unrecorded_grants<'a>(
    observer: &Observer<'a>,
    records: &Records,
    claim: &Claim,
) -> Vec<&'a Held> {
    let is_recorded = |held: &Held| {
        records
            .iter()
            .any(|r| r.principal == Some(held.principal()))
    };
    let known = observer.known_grants();
    known
        .filter(|held| held.claims().contains(claim) && !is_recorded(held))
        .collect()
}
