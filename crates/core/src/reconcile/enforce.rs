//! `onPolicyViolation: Revoke`.
//!
//! It judges what the binding holds in Azure and ignores the spec, `suspend` included, so that no
//! edit by a tenant can keep a grant that the administrator has taken away.

use azbind_api::v1alpha1::OnPolicyViolation;

use super::{context::Context, grants, identity, lookup::Lookup, recover, trust, writer::Writer};
use crate::{
    azure_profile::Profile,
    blocked::{Progress, ProgressExt, all},
    bound::BoundIdentity,
    inventory::{Record, Records, insert},
    marks::Account,
    observed::Timer,
    request::Ownership,
};

/// Removes what policy has forbidden for longer than the grace period. Gives a result for each
/// identity.
pub(super) fn revoke_forbidden(
    cx: &Context,
    writer: &mut Writer,
    records: &mut Records,
    is_authorized: bool,
) -> Vec<Progress> {
    let mut results = Vec::new();
    // A restored binding that is denied has no records, but may hold grants all the same.
    let is_idle = writer.is_empty() && !cx.observer.has_planned_reads();
    if let Ok(profile) = cx.profile(&cx.binding.spec.profile)
        && revokes(profile)
        && !is_authorized
        && is_idle
    {
        results.push(recover::identities(cx, records, profile));
    }
    for bound in cx.bind_all(records).into_iter().flatten() {
        if revokes(bound.profile) {
            results.push(enforce(cx, writer, records.upsert(&bound), &bound));
        }
    }
    results
}

fn revokes(profile: &Profile) -> bool {
    profile.spec.on_policy_violation == OnPolicyViolation::Revoke
}

fn enforce(
    cx: &Context,
    writer: &mut Writer,
    record: &mut Record,
    bound: &BoundIdentity,
) -> Progress {
    let Some(found) = cx.observer.identity(bound, record.principal)? else {
        return Ok(());
    };
    let principal = found.principal_id;
    // Neither a place that cannot be listed nor a grant that cannot be judged shields the others.
    let mut results = Vec::new();
    if !cx.observer.is_new(principal) {
        let listed = grants::list(cx, record, bound, Some(principal), []);
        listed.clone().ignore_failure()?;
        results.push(listed);
    }
    let policy = cx.policy(bound.profile);
    let lookup = Lookup::new(cx, bound, record.principal);
    // The record's word is not enough: whatever Azure does not show as the binding's own needs
    // to be allowed.
    let ownership = if bound.is_borrowed() || !identity::is_owned(&cx.observer, bound, found)? {
        Ownership::Borrowed
    } else {
        Ownership::Created
    };
    let may_have_identity = policy
        .evaluate_identity(&bound.id, ownership, &lookup)
        .is_allowed()?;
    let is_overdue = |timer| cx.timers.has_lasted(timer, cx.input.grace.revoke);

    let mut keys: Vec<_> = record.grant_keys().cloned().collect();
    for held in cx.observer.known_grants() {
        if held.principal() == principal && held.claims().contains(&bound.claim) {
            insert(&mut keys, held.key());
        }
    }
    for key in grants::claimed_keys(&cx.observer, bound, principal, |c| *c == bound.claim) {
        insert(&mut keys, key);
    }
    let mut forbidden_keys = Vec::new();
    results.extend(keys.into_iter().map(|key| {
        let is_allowed =
            may_have_identity && policy.evaluate_grant(&key.entry(), &lookup).is_allowed()?;
        if !is_allowed && is_overdue(Timer::ForbiddenGrant(bound.id.clone(), key.clone())) {
            // One that cannot be read must stay in status, where pruning would give up on it.
            cx.observer.fresh_grant(bound.profile, &key.id(principal))?;
            forbidden_keys.push(key);
        }
        Ok(())
    }));
    let judged = all(results);
    judged.clone().ignore_failure()?;

    let mut forbidden_accounts = record.accounts.clone();
    let made = cx
        .observer
        .credentials(bound)?
        .into_iter()
        .filter(|c| bound.made(c));
    for account in made.filter_map(|credential| Account::from_subject(&credential.subject)) {
        insert(&mut forbidden_accounts, account);
    }
    forbidden_accounts.retain(|account| {
        !(may_have_identity && policy.allows_account(account))
            && is_overdue(Timer::ForbiddenAccount(bound.id.clone(), account.clone()))
    });

    if forbidden_keys.is_empty() && forbidden_accounts.is_empty() {
        return judged;
    }
    all([
        judged,
        grants::revoke_except(cx, writer, record, bound, Some(principal), |key| {
            !forbidden_keys.contains(key)
        }),
        trust::prune(cx, writer, record, bound, |account| {
            !forbidden_accounts.contains(account)
        }),
    ])
}
