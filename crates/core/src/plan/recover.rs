//! What a lost status has forgotten, found again by its marks.
//!
//! Whatever is found gets a record, and is from then on retired or released like anything else.

use std::{collections::BTreeSet, time::Duration};

use azbind_api::conditions::{kind, reason};

use super::{
    Check,
    authorize::Entry,
    has_finalizer,
    holding::{Holding, insert},
    observe::Need,
    obstacle::{Obstacle, Progress, all, unless_refused},
    planner::Planner,
    revoke::all_grants,
};
use crate::{
    arm::{IdentityId, PrincipalId, Scope, ScopePattern},
    azure::{Assignment, Call, Concern, Credential, Freshness, Identity, Reply},
    cluster,
    marks::{Account, Claim, Tagged, is_azbind_credential},
    profile::Profile,
    request::Request,
};

/// Azure lists credentials only by identity, so one reading serves this many drift checks.
const CHECKS_PER_READING: u32 = 6;

impl<'a> Planner<'a> {
    /// Recovers a live binding's earlier identities, and revokes the roles of those that are
    /// not to be found.
    pub fn tidy_forgotten(
        &mut self,
        target: &Holding<'a>,
        identity: &Identity,
        entries: &[Entry],
    ) -> Progress {
        // Most new identities are a binding's first, so that waits for a drift check.
        let is_new = self.known.newborn == Some(identity.principal_id);
        if self.orphans() || is_new && self.strays(&target.claim).is_empty() {
            return Ok(());
        }
        self.recover_records(target.profile)?;
        let is_published = self.status.client_id == Some(identity.client_id.to_string());
        if is_published && all_grants(entries).is_some() {
            self.revoke_strays(target)?;
        }
        Ok(())
    }

    /// Records the identities that bear the binding's marks. `profile` is the spec's.
    pub fn recover_records(&mut self, profile: &'a Profile) -> Progress {
        if !self.may_search_widely(profile) {
            return self.recover_own(profile);
        }
        // One that is out of order must not hold up bindings that do not use it.
        let working = self.at.profiles.values().filter(|state| state.synced);
        let others: Vec<_> = (working.filter_map(|state| state.parsed.as_ref().ok()))
            .filter(|other| other.name != profile.name && self.allowance(other).applies())
            .collect();
        // Profiles may share a group, and then the spec's is to have what is there.
        all([self.recover_own(profile), self.find_claims(profile)])?;
        all(others.iter().map(|other| self.recover_own(other)))?;
        self.recover_borrowed(profile)?;
        all(others.iter().map(|other| self.recover_borrowed(other)))
    }

    /// Looking beyond the profile's group can take many reads, so no change waits for it without
    /// a sign that something was forgotten.
    fn may_search_widely(&self, profile: &Profile) -> bool {
        let binding = self.binding;
        let has_failed = (binding.condition(kind::SYNCED)).is_some_and(|c| c.status != "True");
        let is_checking = binding.is_observed()
            && (self.known.check != Check::Skip || has_failed && binding.holds(kind::READY));
        let owner = profile.owner(binding.namespace(), binding.name());
        is_checking
            || binding.is_deleting()
            || !self.strays(&Claim::new(owner, &profile.issuer)).is_empty()
    }

    /// In the profile's group. One with neither the issuer tag nor a credential was retained.
    fn recover_own(&mut self, profile: &'a Profile) -> Progress {
        unless_refused(self.list_identities(profile))?;
        let known = self.known;
        let mut recover = |id: &IdentityId, identity: &Identity| {
            let holding = self.holding(profile, id.clone(), false);
            if self.record(&holding).is_some()
                || !profile.group.contains(id.scope())
                || holding.owner().judge(&identity.tags) != Tagged::Ours
            {
                return Ok(());
            }
            if self.leftovers(&holding)?.is_empty() {
                // Somebody may have taken over an orphan, and left its tags.
                let trusted = self.credentials(&holding, Need::Remembered)?;
                let is_adopted = trusted.iter().any(|c| !is_azbind_credential(&c.name));
                if is_adopted || !holding.keeps(identity) {
                    return Ok(());
                }
                // An old listing still shows the tag of an identity that has been retained.
                self.identity(&holding, Need::Fresh)?;
            }
            self.record_identity(&holding, identity);
            Ok(())
        };
        all((known.identities.present()).map(|(id, found)| unless_refused(recover(id, found))))
    }

    /// An existing identity carries no tags of azbind's, so only a credential gives it away.
    fn recover_borrowed(&mut self, profile: &'a Profile) -> Progress {
        let mut among = self.borrowable(profile)?;
        among.retain(|id| {
            let holding = self.holding(profile, id.clone(), true);
            self.record(&holding)
                .or(self.record_before(&holding))
                .is_none()
        });
        if among.is_empty() {
            return Ok(());
        }
        let age = if self.binding.is_deleting() {
            profile.resync_interval() / 2
        } else {
            profile.resync_interval().saturating_mul(CHECKS_PER_READING)
        };
        let call = Call::FindCredentials {
            among: among.into_iter().collect(),
            owner: profile.owner(self.binding.namespace(), self.binding.name()),
            // Checks that are forced together still share their reads.
            freshness: Freshness(self.freshness(age).0.max(self.at.patience.lag)),
        };
        let found = match self.ask(profile, call) {
            Ok(Reply::Found(found)) => found,
            Ok(_) => return Err(Obstacle::mismatch()),
            Err(obstacle) => return unless_refused(Err(obstacle)),
        };
        all(found.iter().map(|(id, credential)| {
            let holding = self.holding(profile, id.clone(), true);
            unless_refused(self.recover_trust(&holding, credential))
        }))
    }

    fn recover_trust(&mut self, holding: &Holding, found: &Credential) -> Progress {
        if !self.is_leftover(holding, found)? {
            return Ok(());
        }
        let leftovers = self.leftovers(holding)?;
        if !leftovers.is_empty()
            && let Some(identity) = self.identity(holding, Need::Fresh)?
        {
            self.record_identity(holding, identity);
            // Only pods on a recorded account keep an existing identity from being retired.
            for account in leftovers
                .iter()
                .filter_map(|c| Account::from_subject(&c.subject))
            {
                insert(&mut self.record_mut(holding).accounts, account.to_string());
            }
        }
        Ok(())
    }

    fn leftovers(&mut self, holding: &Holding) -> Progress<Vec<&'a Credential>> {
        let mut leftovers = Vec::new();
        for credential in self.credentials(holding, Need::Remembered)? {
            if self.is_leftover(holding, credential)? {
                leftovers.push(credential);
            }
        }
        Ok(leftovers)
    }

    /// Only what retiring would remove counts, or it would be found and retired for ever.
    fn is_leftover(&mut self, holding: &Holding, credential: &Credential) -> Progress<bool> {
        let is_ours = holding.surely_made(credential);
        match Account::from_subject(&credential.subject) {
            Some(account) if is_ours => Ok(!self.another_binding_trusts(holding, &account)?),
            _ => Ok(is_ours),
        }
    }

    /// The existing identities that policy lends to the namespace, and the one in the spec.
    fn borrowable(&mut self, profile: &Profile) -> Progress<BTreeSet<IdentityId>> {
        let allowance = self.allowance(profile);
        let named = Request::new(self.binding, profile)
            .ok()
            .filter(|request| request.existing && profile.name == self.binding.spec.profile);
        let mut ids = BTreeSet::from_iter(named.map(|request| request.identity));
        let mut places = BTreeSet::new();
        for pattern in allowance.identity_patterns() {
            let home = || Scope::of_subscription(profile.subscription);
            let root = pattern.root().unwrap_or_else(home);
            match IdentityId::try_from(root.clone()) {
                Ok(id) => drop(ids.insert(id)),
                Err(_) => {
                    let whole = || root.subscription().map(Scope::of_subscription);
                    places.extend(root.group().or_else(whole));
                }
            }
        }
        all(places.into_iter().map(|scope| {
            let call = Call::ListIdentities {
                scope,
                concern: Concern::Foreign,
                freshness: self.freshness(profile.resync_interval() / 2),
            };
            unless_refused(self.ask(profile, call).map(|reply| {
                if let Reply::Identities(listed) = reply {
                    let listed = listed.iter().map(|identity| &identity.id);
                    ids.extend(listed.filter(|id| allowance.covers_identity(id)).cloned());
                }
            }))
        }))?;
        Ok(ids)
    }

    /// Bindings take turns on the identities that they name as a pass begins, so one that is
    /// shared and has only just been found is left to the next pass.
    pub fn await_turn(&mut self, holding: Holding<'a>) -> Progress<Holding<'a>> {
        let is_news = self.known.azure_history().any(|(_, reply)| {
            matches!(reply, Ok(Reply::Found(found)) if found.iter().any(|(id, _)| *id == holding.id))
        });
        if !is_news {
            return Ok(holding);
        }
        self.has_passed(self.now, Duration::from_secs(1));
        let message = format!("found a credential left on identity {}", holding.id.name());
        Err(Obstacle::passing(reason::PROGRESSING, message))
    }

    /// A subscription's listing may be refused, or may leave out what lies below it.
    fn find_claims(&mut self, profile: &Profile) -> Progress {
        let allowance = self.allowance(profile);
        let roots = allowance.scope_patterns().filter_map(ScopePattern::root);
        let scopes = BTreeSet::from_iter(roots.filter(|root| root.group_name().is_some()));
        if scopes.is_empty() {
            return Ok(());
        }
        let call = Call::FindClaims {
            scopes: scopes.into_iter().collect(),
            owner: profile.owner(self.binding.namespace(), self.binding.name()),
            // What it finds also vouches for roles, so it must be as fresh as the survey.
            freshness: self.freshness(profile.resync_interval() / 2),
        };
        unless_refused(self.ask(profile, call).map(drop))
    }

    /// Revokes the binding's claims on principals that no record accounts for.
    pub fn revoke_strays(&mut self, holding: &Holding) -> Progress {
        all((self.strays(&holding.claim).into_iter())
            .map(|a| self.withdraw(holding, &a.grant(), a.principal, false)))
    }

    fn strays(&self, claim: &Claim) -> Vec<&'a Assignment> {
        let is_recorded = |principal: PrincipalId| {
            let text = Some(principal.to_string());
            (self.status.inventory.iter()).any(|record| record.principal_id == text)
        };
        (self.known_assignments())
            .filter(|a| a.claims.contains(claim) && !is_recorded(a.principal))
            .collect()
    }

    /// Records the accounts and ConfigMaps that the binding has applied to, if status names none
    /// although the finalizer shows that the binding is not new.
    pub fn recover_outputs(&mut self) -> Progress {
        let mut before = self.binding.status.iter();
        let names_any = before.any(|s| !s.service_accounts.is_empty() || !s.config_maps.is_empty());
        if names_any
            || self.held_before(kind::READY)
            || !has_finalizer(self.binding)
            || self.orphans()
        {
            return Ok(());
        }
        let cluster::Reply::Outputs(keys) = self.cluster(cluster::Call::ListOutputs, None)? else {
            return Err(Obstacle::mismatch());
        };
        keys.iter().for_each(|key| self.record_output(key));
        Ok(())
    }
}
