//! Everything that a stage may read.

use std::{collections::BTreeMap, fmt::Display, sync::Arc, time::Duration};

use azbind_api::{
    conditions::kind,
    v1alpha1::{DeletionPolicy, WorkloadIdentityBinding},
};
use jiff::Timestamp;

use super::input::{Input, Parsed};
use crate::{
    arm::{IdentityId, PrincipalId},
    azure_profile::{Profile, ProfileError},
    blocked::{Blocked, Progress, Reason},
    bound::BoundIdentity,
    inventory::{Inventory, Record, Records},
    marks::Owner,
    observed::{Observed, Observer, Timer, Timers},
    policy::{DeletionPolicies, EffectivePolicy},
    quarantine::Hold,
    request::{Desired, Ownership, SpecError},
};

pub(super) struct Context<'a> {
    pub input: &'a Input,
    pub binding: &'a WorkloadIdentityBinding,
    /// Status as it was when the pass began.
    pub previous: &'a Inventory,
    pub observer: Observer<'a>,
    pub timers: Timers<'a>,
    pub deletion_policies: &'a DeletionPolicies,
    desired: Option<&'a Result<Desired, SpecError>>,
    policies: &'a BTreeMap<String, Arc<EffectivePolicy>>,
}

impl<'a> Context<'a> {
    pub fn new(
        input: &'a Input,
        parsed: &'a Parsed,
        observed: &'a Observed,
        now: Timestamp,
    ) -> Self {
        Self {
            input,
            binding: &input.binding,
            previous: &parsed.status,
            observer: Observer::new(observed),
            timers: observed.timers(now),
            deletion_policies: &parsed.deletion_policies,
            desired: parsed.desired.as_ref(),
            policies: &parsed.policies,
        }
    }

    pub fn profile(&self, name: &str) -> Progress<&'a Profile> {
        let Some(state) = self.input.profiles.get(name) else {
            let cause = format!("AzureProfile {name} does not exist");
            return Err(Blocked::stalled_after_grace(Reason::ProfileNotFound, cause)
                .remedy("create it, or correct spec.profile"));
        };
        state.parsed.as_ref().map_err(|error| {
            let reason = match error {
                ProfileError::IssuerUnknown => Reason::IssuerUnknown,
                _ => Reason::ProfileInvalid,
            };
            Blocked::stalled_after_grace(reason, format!("AzureProfile {name}: {error}")).polled()
        })
    }

    /// The identity that the spec asks for, and what it is to have.
    pub fn target(&self) -> Progress<(BoundIdentity<'a>, &'a Desired)> {
        let profile = self.profile(&self.binding.spec.profile)?;
        let parsed = self.desired.ok_or_else(Blocked::unexpected_response)?;
        let desired = parsed.as_ref().map_err(SpecError::clone)?;
        let target = self.bind(profile, desired.identity.clone(), desired.ownership);
        Ok((target, desired))
    }

    /// What a binding, this one or another, would want under the profile.
    pub fn desired_of(
        &self,
        binding: &WorkloadIdentityBinding,
        profile: &Profile,
    ) -> Option<Desired> {
        Desired::new(binding, profile, &self.input.references).ok()
    }

    pub fn bind(&self, profile: &'a Profile, id: IdentityId, how: Ownership) -> BoundIdentity<'a> {
        let last_seen = self.observer.known_identity(&id);
        BoundIdentity::new(self.binding, profile, id, how, last_seen)
    }

    /// The identity of each record, or why it cannot be worked on now.
    pub fn bind_all(&self, records: &Records) -> Vec<Progress<BoundIdentity<'a>>> {
        let bind = |record: &Record| {
            let profile = self.profile(&record.profile)?;
            self.require_lock(&record.id)?;
            Ok(self.bind(profile, record.id.clone(), record.ownership))
        };
        records.iter().map(bind).collect()
    }

    /// The operator locks the identities that a binding names as a pass begins. A shared one that
    /// this pass has only just found is not locked, so it is left to the next pass.
    fn require_lock(&self, id: &IdentityId) -> Progress {
        if !self.observer.history().has_found_credential_on(id) {
            return Ok(());
        }
        self.timers.wake_in(Duration::from_secs(1));
        let cause = format!("found a credential left on identity {}", id.name());
        Err(Blocked::transient(Reason::Progressing, cause))
    }

    pub fn policy(&self, profile: &Profile) -> Arc<EffectivePolicy> {
        (self.policies.get(&profile.name).cloned()).unwrap_or_default()
    }

    pub fn owner(&self, profile: &Profile) -> Owner {
        profile.owner(self.binding.namespace(), self.binding.name())
    }

    pub fn previous_record(&self, bound: &BoundIdentity) -> Option<&'a Record> {
        self.previous.identities.get(&bound.id)
    }

    /// Whether the condition was true for this spec when the pass began. If so, whatever is
    /// amiss now is drift.
    pub fn was_true(&self, condition: &str) -> bool {
        self.binding.is_observed() && self.binding.holds(condition)
    }

    /// A quarantine overrides `spec.suspend`.
    pub fn is_suspended(&self) -> bool {
        self.binding.spec.suspend && self.input.quarantine.is_none()
    }

    /// The holds on the principal that apply to this binding, expired or not.
    pub fn holds_on(&self, principal: Option<PrincipalId>) -> impl Iterator<Item = &'a Hold> {
        let holds = self.input.holds.iter().map(AsRef::as_ref);
        holds.filter(move |hold: &&Hold| {
            Some(hold.principal) == principal && hold.applies_to(self.binding)
        })
    }

    /// The spec's, if policy allows it.
    pub fn deletion_policy(&self) -> DeletionPolicy {
        self.deletion_policies.apply(self.binding.deletion_policy())
    }

    pub fn is_orphaning(&self) -> bool {
        self.deletion_policy() == DeletionPolicy::Orphan
    }

    /// Whether the identity was replaced and left as it is. Its record stays, for `Revoke`.
    pub fn is_orphaned(&self, record: &Record) -> bool {
        let is_target = (self.desired.into_iter().flatten()).any(|spec| spec.identity == record.id);
        self.is_orphaning()
            && !is_target
            && record.retiring_since.is_none()
            && !self.previous.published.has(record)
    }

    pub fn is_this_binding(&self, other: &WorkloadIdentityBinding) -> bool {
        (other.namespace(), other.name()) == (self.binding.namespace(), self.binding.name())
    }

    /// Whether status was there before the binding was deleted, and so names what it has.
    fn has_history(&self) -> bool {
        self.binding.condition(kind::AUTHORIZED).is_some()
    }

    /// Passes on the result of a search that is only a precaution, until it has failed for so long
    /// that it would spread another subscription's trouble.
    pub fn give_up_on_search(&self, result: Progress) -> Progress {
        let has_failed = result.as_ref().is_err_and(|b| b.azure_failure().is_some());
        if has_failed
            && self.has_history()
            && (self.timers).has_lasted(Timer::SearchFailing, self.input.grace.lag)
        {
            return Ok(());
        }
        result
    }

    /// How far behind the present a read of this pass may be.
    pub fn read_lag(&self) -> Duration {
        self.input.grace.lag + self.observer.age_of_reads(self.timers.now())
    }

    /// The same for Graph and Cosmos DB, which replicate more slowly.
    pub fn grant_lag(&self) -> Duration {
        self.read_lag() + self.input.grace.lag * 3
    }

    /// Succeeds once reads have shown the same for longer than they can lag. `what` completes
    /// "making sure that ...".
    pub fn wait_out_lag(&self, timer: Timer, what: impl Display) -> Progress {
        if self.timers.has_lasted(timer, self.read_lag()) {
            return Ok(());
        }
        let cause = format!("making sure that {what}");
        Err(Blocked::transient(Reason::Progressing, cause))
    }
}
