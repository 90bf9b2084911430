//! What an identity holds that no binding asks for. It is reported, and never removed.

use std::collections::BTreeSet;

use azbind_api::v1alpha1::{BindingStatus, UnmanagedGrant};

use super::{authorize::Authorized, context::Context, lookup::Lookup};
use crate::{
    azure::{Credential, Identity},
    blocked::{Progress, ProgressExt, all},
    bound::BoundIdentity,
    grants::{GrantKey, Held, Kind, Label, Ledger, Place},
    inventory::{Inventory, Record, Unmanaged},
    marks,
};

const MAX_LISTED: usize = 50;
/// The `kind` of a credential in `status.unmanagedGrants`.
pub const CREDENTIAL_KIND: &str = "FederatedCredential";

/// Looks only at the listings that a drift check makes in any case. Unless those are complete, a
/// role that they do not show stays on the list.
pub(super) fn find(
    cx: &Context,
    record: &Record,
    authorized: &Authorized,
    identity: &Identity,
    is_complete: bool,
) -> Progress<Unmanaged> {
    let target = &authorized.target;
    let wanted = authorized.reviews.iter().filter_map(|r| r.grant());
    let wanted: Vec<_> = (wanted.map(|grant| grant.key()))
        .chain(record.grant_keys().cloned())
        .collect();
    list(cx, target, identity, &wanted, [])?;
    let mut grants = unclaimed(cx, target, identity);
    grants.retain(|held| !wanted.contains(&held.key()));
    let mut credentials = cx.observer.credentials(target)?;
    credentials.retain(|found| !is_azbinds(target, found) && !trusts_any(target, found, record));

    if !grants.is_empty() || !credentials.is_empty() {
        for other in cx.observer.all_bindings()? {
            if let Some(record) = Record::of(other, &target.id)
                && !cx.is_this_binding(other)
            {
                let asked = Inventory::of(other).grants;
                grants.retain(|held| asked.iter().all(|status| status.id != Some(held.id())));
                credentials.retain(|found| !trusts_any(target, found, &record));
            }
        }
    }
    all(grants.iter().map(|held| confirm_if_new(cx, target, held)))?;

    let grants = grants.into_iter().map(of_grant);
    let credentials = credentials.iter().map(|c| of_credential(identity, c));
    let mut listed = Vec::from_iter(grants.chain(credentials));
    let mut unlisted = 0;
    if !is_complete {
        let seen =
            BTreeSet::from_iter(cx.observer.known_grants().map(|held| held.id().to_string()));
        let is_unseen = |old: &&UnmanagedGrant| {
            old.kind == Kind::ArmRole.to_string() && !seen.contains(&old.id)
        };
        listed.extend(
            cx.previous
                .unmanaged
                .listed
                .iter()
                .filter(is_unseen)
                .cloned(),
        );
        unlisted = cx.previous.unmanaged.more;
    }
    listed.sort();
    let more = listed.len().saturating_sub(MAX_LISTED).max(unlisted);
    listed.truncate(MAX_LISTED);
    Ok(Unmanaged { listed, more })
}

/// What the Event says when a write of status brings news of unmanaged grants.
pub fn new_unmanaged_grants(before: &BindingStatus, after: &BindingStatus) -> Option<String> {
    let added = (after.unmanaged_count()).saturating_sub(before.unmanaged_count());
    // One that has moved up from those beyond the list is no news.
    let has_moved_up = |grant: &UnmanagedGrant| {
        before.more_unmanaged_grants.is_some() && before.unmanaged_grants.last() < Some(grant)
    };
    let is_new = |grant: &&_| !before.unmanaged_grants.contains(grant) && !has_moved_up(grant);
    let new = Vec::from_iter(after.unmanaged_grants.iter().filter(is_new));
    let what = match (new.first(), new.len().max(added)) {
        (_, 0) => return None,
        (None, count) => format!("{count} more grant(s)"),
        (Some(first), 1) => describe(first),
        (Some(first), count) => format!("{} and {} more", describe(first), count - 1),
    };
    Some(format!(
        "the identity has {what}, which no binding asks for; see `azbind access`"
    ))
}

fn describe(grant: &UnmanagedGrant) -> String {
    let UnmanagedGrant { kind, target, .. } = grant;
    match &grant.role {
        Some(role) => format!("{kind} {role} at {target}"),
        None => format!("{kind} {target}"),
    }
}

/// A grant of somebody else's that policy would not let the binding ask for. Deleting the identity
/// would be a way to take it away.
pub(super) fn find_forbidden(
    cx: &Context,
    bound: &BoundIdentity,
    identity: &Identity,
) -> Progress<Option<Label>> {
    let recorded = cx.previous_record(bound).into_iter();
    let recorded = Vec::from_iter(recorded.flat_map(Record::grant_keys).cloned());
    let in_graph = bound.profile.graph.iter();
    let in_graph = in_graph.flat_map(|_| [Place::Group, Place::AppRole]);
    list(cx, bound, identity, &recorded, in_graph)?;

    let policy = cx.policy(bound.profile);
    let lookup = Lookup::new(cx, bound, Some(identity.principal_id));
    for held in unclaimed(cx, bound, identity) {
        if !policy.evaluate_grant(&held.entry(), &lookup).is_allowed()? {
            // The listing may still show one that has been removed.
            cx.observer.fresh_grant(bound.profile, &held.id())?;
            return Ok(Some(held.key().label()));
        }
    }
    Ok(None)
}

/// Lists the places of those of the keys that the ledger keeps, and the `others`. Role assignments
/// have been listed by now.
fn list(
    cx: &Context,
    bound: &BoundIdentity,
    identity: &Identity,
    keys: &[GrantKey],
    others: impl IntoIterator<Item = Place>,
) -> Progress {
    let (observer, principal) = (&cx.observer, identity.principal_id);
    if observer.is_new(principal) {
        return Ok(());
    }
    let places = keys.iter().filter_map(|key| Some(key.as_ledger()?.place()));
    let mut places = BTreeSet::from_iter(places.chain(others));
    places.retain(|place| bound.profile.graph.is_some() || !place.kind().names().is_in_token);
    let freshness = observer.listing_freshness(bound.profile);
    let list = |place| observer.list_grants(bound, Some(principal), place, freshness);
    all(places.into_iter().map(|place| list(place).ignore_refusal()))
}

/// The identity's grants that give access, and that no binding has marked as its own.
fn unclaimed<'a>(cx: &Context<'a>, bound: &BoundIdentity, identity: &Identity) -> Vec<&'a Held> {
    let ledger = Ledger::of(&identity.tags, bound.owner());
    let is_unclaimed = |held: &&Held| match held.as_ledger() {
        Some(held) => !held.is_ignored && ledger.claims(&held.id.key).is_empty(),
        None => held.claims().is_empty(),
    };
    let known = cx.observer.known_grants();
    let own = known.filter(|held| held.principal() == identity.principal_id);
    own.filter(is_unclaimed).collect()
}

/// A grant and its entry in the ledger come from two listings, of which either may be the older.
fn confirm_if_new(cx: &Context, bound: &BoundIdentity, held: &Held) -> Progress {
    let (reported, id) = (&cx.previous.unmanaged, held.id().to_string());
    let is_new = reported.more == 0 && reported.listed.iter().all(|known| known.id != id);
    if is_new && held.as_ledger().is_some() {
        cx.observer.fresh_identity(bound)?;
        cx.observer.fresh_grant(bound.profile, &held.id())?;
    }
    Ok(())
}

/// Whether the credential is this binding's, or is as a binding of this cluster made it.
fn is_azbinds(bound: &BoundIdentity, credential: &Credential) -> bool {
    let (name, issuer) = (&credential.name, &bound.profile.issuer);
    bound.certainly_made(credential)
        || bound.made_in_another_cluster(credential)
        || credential.issuer == *issuer
            && marks::credential_was_made_for(name, issuer, &credential.subject)
}

fn trusts_any(bound: &BoundIdentity, credential: &Credential, record: &Record) -> bool {
    let mut subjects = record.accounts.iter().map(|account| account.subject());
    credential.issuer == bound.profile.issuer && subjects.any(|own| own == credential.subject)
}

fn of_grant(held: &Held) -> UnmanagedGrant {
    let label = held.key().label();
    UnmanagedGrant {
        kind: label.kind().to_string(),
        target: label.target,
        role: Some(label.name).filter(|name| !name.is_empty()),
        id: held.id().to_string(),
    }
}

fn of_credential(on: &Identity, credential: &Credential) -> UnmanagedGrant {
    UnmanagedGrant {
        kind: CREDENTIAL_KIND.into(),
        target: credential.trusted(),
        role: None,
        id: format!("{}/federatedIdentityCredentials/{}", on.id, credential.name),
    }
}
