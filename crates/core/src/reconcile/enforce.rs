//! `onPolicyViolation: Revoke`.
//!
//! It judges what the binding holds in Azure and ignores the spec, `suspend` included, so that no
//! edit by a tenant can keep a grant that the administrator has taken away.

use std::sync::Arc;

use azbind_api::v1alpha1::OnPolicyViolation;

use super::{context::Context, grants, identity, lookup::Lookup, recover, trust, writer::Writer};
use crate::{
    arm::PrincipalId,
    azure::Identity,
    azure_profile::Profile,
    blocked::{Blocked, Progress, ProgressExt, Reason, all},
    bound::BoundIdentity,
    grants::GrantKey,
    inventory::{Record, Records, insert},
    marks::Account,
    observed::Timer,
    policy::{Denial, EffectivePolicy, Verdict},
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
    let mut listed = Ok(());
    if !cx.observer.is_new(principal) {
        listed = grants::list(cx, record, bound, Some(principal), []);
        listed.clone().ignore_failure()?;
    }
    let judge = Judge::new(cx, record, bound, found)?;
    let is_overdue = |timer| cx.timers.has_lasted(timer, cx.input.grace.revoke);

    let mut forbidden_keys = Vec::new();
    let results = judge.held_keys(record).into_iter().map(|key| {
        if !judge.allows(record, &key)?
            && is_overdue(Timer::ForbiddenGrant(bound.id.clone(), key.clone()))
        {
            // One that cannot be read must stay in status, where pruning would give up on it.
            cx.observer.fresh_grant(bound.profile, &key.id(principal))?;
            forbidden_keys.push(key);
        }
        Ok(())
    });
    let judged = all([listed].into_iter().chain(results));
    judged.clone().ignore_failure()?;

    let mut forbidden_accounts = judge.forbidden_accounts(record)?;
    forbidden_accounts
        .retain(|account| is_overdue(Timer::ForbiddenAccount(bound.id.clone(), account.clone())));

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

/// Holds back the handing back of an identity until `Revoke` has nothing left to remove from it.
/// What has been handed back is beyond policy's reach.
pub(super) fn require_compliance(
    cx: &Context,
    record: &Record,
    bound: &BoundIdentity,
    identity: &Identity,
) -> Progress {
    if !revokes(bound.profile) {
        return Ok(());
    }
    let judge = Judge::new(cx, record, bound, identity)?;
    let accounts = judge.forbidden_accounts(record)?.into_iter();
    let mut forbidden = Vec::from_iter(accounts.map(|account| format!("trust in {account}")));
    for key in judge.held_keys(record) {
        forbidden.extend((!judge.allows(record, &key)?).then(|| key.label().to_string()));
    }
    if forbidden.is_empty() {
        return Ok(());
    }
    let (name, forbidden) = (bound.id.name(), forbidden.join(", "));
    let cause = format!("identity {name} holds what policy does not allow: {forbidden}");
    let remedy = "it is handed back once that has been revoked, or a policy allows it";
    Err(Blocked::transient(Reason::PolicyDenied, cause).remedy(remedy))
}

/// Holds what a binding has on one identity against policy.
struct Judge<'a> {
    policy: Arc<EffectivePolicy>,
    lookup: Lookup<'a>,
    principal: PrincipalId,
    may_have_identity: bool,
}

impl<'a> Judge<'a> {
    fn new(
        cx: &'a Context<'a>,
        record: &Record,
        bound: &'a BoundIdentity<'a>,
        identity: &Identity,
    ) -> Progress<Self> {
        let policy = cx.policy(bound.profile);
        let lookup = Lookup::new(cx, bound, record.principal);
        // The record's word is not enough: whatever Azure does not show to be the binding's own
        // making needs to be allowed.
        let is_created = !bound.is_borrowed()
            && !bound.has_foreign_past()
            && identity::is_owned(&cx.observer, bound, identity)?;
        let ownership = match is_created {
            true => Ownership::Created,
            false => Ownership::Borrowed,
        };
        let verdict = policy.evaluate_identity(&bound.id, ownership, &lookup);
        Ok(Self {
            may_have_identity: verdict.is_allowed()?,
            principal: identity.principal_id,
            policy,
            lookup,
        })
    }

    fn held_keys(&self, record: &Record) -> Vec<GrantKey> {
        let (observer, bound) = (&self.lookup.cx.observer, self.lookup.bound);
        let mut keys: Vec<_> = record.grant_keys().cloned().collect();
        for held in observer.known_grants() {
            if held.principal() == self.principal && held.claims().contains(&bound.claim) {
                insert(&mut keys, held.key());
            }
        }
        for key in grants::claimed_keys(observer, bound, self.principal, |c| *c == bound.claim) {
            insert(&mut keys, key);
        }
        keys
    }

    fn allows(&self, record: &Record, key: &GrantKey) -> Progress<bool> {
        if !self.may_have_identity {
            return Ok(false);
        }
        if self.awaits_template(key) {
            return Ok(true);
        }
        let evaluate = |entry| self.policy.evaluate_grant(&entry, &self.lookup);
        match evaluate(key.entry()) {
            // A key has no terms, so only Azure shows which condition the role has.
            Verdict::Denied(Denial::Condition { .. }) => {
                let (observer, bound) = (&self.lookup.cx.observer, self.lookup.bound);
                let id = record.id_of(key).unwrap_or_else(|| key.id(self.principal));
                let held = observer.grant(bound.profile, &id, true)?;
                held.map_or(Ok(true), |held| evaluate(held.entry()).is_allowed())
            }
            verdict => verdict.is_allowed(),
        }
    }

    /// Whether the grant rests on a template that a policy still names, but that is missing or
    /// broken. Only the policy can take it away then.
    fn awaits_template(&self, key: &GrantKey) -> bool {
        let cx = self.lookup.cx;
        let mut templates = self.policy.allowed_templates().iter();
        templates.any(|(name, allowed)| {
            allowed.parsed.is_err()
                && match cx.previous.status_of(key) {
                    Some(status) => status.template.as_ref() == Some(name),
                    None => cx.binding.spec.uses_template(name),
                }
        })
    }

    fn forbidden_accounts(&self, record: &Record) -> Progress<Vec<Account>> {
        let (observer, bound) = (&self.lookup.cx.observer, self.lookup.bound);
        let mut accounts = record.accounts.clone();
        let made = observer
            .credentials(bound)?
            .into_iter()
            .filter(|c| bound.made(c));
        for account in made.filter_map(|credential| Account::from_subject(&credential.subject)) {
            insert(&mut accounts, account);
        }
        accounts.retain(|account| !(self.may_have_identity && self.policy.allows_account(account)));
        Ok(accounts)
    }
}
