//! Questions about Azure. Each is answered from knowledge, or plans the read that will answer it.

use std::{collections::BTreeSet, time::Duration};

use azbind_api::conditions::kind;

use super::{
    Check,
    holding::Holding,
    obstacle::{Obstacle, Progress, all, unless_refused},
    planner::Planner,
};
use crate::{
    arm::{AssignmentId, PrincipalId, RoleId, RoleRef, Scope},
    azure::{Assignment, Call, Concern, Credential, Freshness, Identity, Reply},
    profile::Profile,
};

/// Role names and a group's region almost never change.
const STABLE: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// Anything since the last check. Enough to leave things alone.
    Remembered,
    /// A read of this very object in this pass. Required before a write.
    Fresh,
}

impl<'a> Planner<'a> {
    pub fn identity(&mut self, holding: &Holding, need: Need) -> Progress<Option<&'a Identity>> {
        let (facts, id) = (&self.known.identities, &holding.id);
        let recorded = self.recorded_principal(holding);
        if need == Need::Remembered && recorded.is_some() {
            if facts.current(id).is_none() && holding.profile.group.contains(id.scope()) {
                // If the listing fails, the read below says why.
                self.list_identities(holding.profile).or_else(keep_steps)?;
            }
            // A listing can be minutes old, so it is believed only where it brings no news.
            if let Some(Some(identity)) = facts.current(id)
                && Some(identity.principal_id) == recorded
            {
                return Ok(Some(identity));
            }
        }
        self.ask(holding.profile, Call::GetIdentity(id.clone()))?;
        Ok(facts.last(id))
    }

    pub fn list_identities(&mut self, profile: &Profile) -> Progress {
        let owner = profile.owner(self.binding.namespace(), self.binding.name());
        let call = Call::ListIdentities {
            scope: profile.group.clone(),
            concern: Concern::Binding {
                owner,
                principals: Vec::new(),
            },
            freshness: self.freshness(profile.resync_interval() / 2),
        };
        self.list(profile, call)
    }

    pub fn credentials(&mut self, holding: &Holding, need: Need) -> Progress<Vec<&'a Credential>> {
        let call = Call::ListCredentials(holding.id.clone());
        let remembered = need == Need::Remembered && self.known.listings.contains(&call);
        if !remembered && !self.created_in_this_pass(|identity| identity.id == holding.id) {
            self.ask(holding.profile, call)?;
        }
        let present = self.known.credentials.present();
        Ok(present
            .filter(|((id, _), _)| *id == holding.id)
            .map(|(_, found)| found)
            .collect())
    }

    pub fn assignment(
        &mut self,
        profile: &Profile,
        id: &AssignmentId,
        need: Need,
    ) -> Progress<Option<&'a Assignment>> {
        // A listing may still show what was revoked, so it only confirms what held already.
        let facts = &self.known.assignments;
        let held = self.held_before(kind::AUTHORIZED) && self.held_before(kind::ROLES_ASSIGNED);
        if need == Need::Fresh || facts.current(id).is_none() || facts.is_hearsay(id) && !held {
            self.ask(profile, Call::GetAssignment(id.clone()))?;
        }
        Ok(facts.last(id))
    }

    /// Every assignment that a listing, read or write has shown.
    pub fn known_assignments(&self) -> impl Iterator<Item = &'a Assignment> + use<'a> {
        self.known
            .assignments
            .present()
            .map(|(_, assignment)| assignment)
    }

    /// Lists the binding's assignments wherever it may have any: one shared listing for each
    /// subscription, or for each scope where azbind may not read the whole subscription.
    pub fn survey<'s>(
        &mut self,
        holding: &Holding,
        principal: Option<PrincipalId>,
        wanted: impl IntoIterator<Item = &'s Scope>,
    ) -> Progress {
        let profile = holding.profile;
        let mut scopes: BTreeSet<_> = wanted.into_iter().cloned().collect();
        scopes.extend(
            self.recorded_grants(holding)
                .into_iter()
                .map(|(grant, _)| grant.scope),
        );
        let mut subscriptions = self.allowance(profile).subscriptions();
        subscriptions.extend(scopes.iter().filter_map(Scope::subscription));
        subscriptions.insert(profile.subscription);

        // Without a record, the listing is all there is to go by.
        let is_recorded = self
            .record_before(holding)
            .is_some_and(|r| r.principal_id.is_some());
        let freshness = match principal {
            Some(_) if !is_recorded => Freshness::NOW,
            _ => self.freshness(profile.resync_interval() / 2),
        };
        let mut list = |scope: &Scope| {
            self.list(
                profile,
                assignments_at(holding, principal, scope, freshness),
            )
        };
        let mut results = Vec::new();
        for whole in subscriptions.into_iter().map(Scope::of_subscription) {
            let result = list(&whole);
            if !result.as_ref().is_err_and(Obstacle::is_refusal) {
                scopes.retain(|scope| !whole.contains(scope));
                results.push(result);
            }
        }
        let is_outermost =
            |s: &&Scope| !scopes.iter().any(|outer| outer != *s && outer.contains(s));
        results.extend(
            scopes
                .iter()
                .filter(is_outermost)
                .map(|scope| unless_refused(list(scope))),
        );
        all(results)
    }

    /// `None` when no role has this name.
    pub fn role_id(
        &mut self,
        profile: &Profile,
        role: &RoleRef,
        scope: &Scope,
    ) -> Progress<Option<RoleId>> {
        let name = match role {
            RoleRef::Id(id) => return Ok(Some(*id)),
            RoleRef::Name(name) => name.clone(),
        };
        let call = Call::FindRole {
            name,
            scope: scope.clone(),
            freshness: self.freshness(STABLE),
        };
        match self.ask(profile, call)? {
            Reply::Role(id) => Ok(*id),
            _ => Err(Obstacle::mismatch()),
        }
    }

    pub fn location(&mut self, profile: &Profile) -> Progress<String> {
        if let Some(location) = &profile.spec.location {
            return Ok(location.clone());
        }
        let call = Call::GetGroup {
            group: profile.group.clone(),
            freshness: self.freshness(STABLE),
        };
        match self.ask(profile, call)? {
            Reply::Location(location) => Ok(location.clone()),
            _ => Err(Obstacle::mismatch()),
        }
    }

    pub fn created_in_this_pass(&self, is_it: impl Fn(&Identity) -> bool) -> bool {
        let mut replies = self.known.azure_history().map(|(_, result)| result);
        replies.any(|result| matches!(result, Ok(Reply::Created(identity)) if is_it(identity)))
    }

    pub fn freshness(&self, usually: Duration) -> Freshness {
        if self.known.check == Check::Forced {
            Freshness::NOW
        } else {
            Freshness(usually)
        }
    }

    /// Makes a listing unless it has been made since the last check, however fresh that one was.
    fn list(&mut self, profile: &Profile, call: Call) -> Progress {
        use Call::{ListAssignments, ListIdentities};
        let covers = |done: &Call| match (done, &call) {
            (
                ListIdentities {
                    scope: a,
                    concern: b,
                    ..
                },
                ListIdentities { scope, concern, .. },
            )
            | (
                ListAssignments {
                    scope: a,
                    concern: b,
                    ..
                },
                ListAssignments { scope, concern, .. },
            ) => (a, b) == (scope, concern),
            _ => false,
        };
        if self.known.listings.iter().any(covers) {
            Ok(())
        } else {
            self.ask(profile, call).map(drop)
        }
    }
}

pub(super) fn assignments_at(
    holding: &Holding,
    principal: Option<PrincipalId>,
    scope: &Scope,
    freshness: Freshness,
) -> Call {
    let owner = holding.owner().clone();
    let concern = Concern::Binding {
        owner,
        principals: principal.into_iter().collect(),
    };
    Call::ListAssignments {
        scope: scope.clone(),
        concern,
        freshness,
    }
}

/// Waits for a planned read, but goes on without one that failed.
pub(super) fn keep_steps(obstacle: Obstacle) -> Progress {
    if obstacle.is_step() {
        Err(obstacle)
    } else {
        Ok(())
    }
}
