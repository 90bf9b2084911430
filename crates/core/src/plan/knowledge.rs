//! What is known about one binding's part of Azure.
//!
//! It outlives a pass, so that an event in the cluster costs no call to Azure. It is only a
//! cache: losing it costs reads, never correctness.

use std::time::Duration;

use jiff::Timestamp;

use super::{Action, Outcome, Plan};
use crate::{
    arm::{AssignmentId, IdentityId, PrincipalId},
    azure::{self, Assignment, Call, Concern, Credential, Identity, Reply},
    cluster::{self, ObjectKey},
};

/// How long an overwritten value counts towards "somebody keeps putting it back".
const FIGHT_WINDOW: Duration = Duration::from_secs(600);

/// How far a pass looks into Azure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Check {
    /// Only as far as a change requires.
    #[default]
    Skip,
    /// At everything, accepting listings that other bindings have caused.
    Due,
    /// At everything, as it is now.
    Forced,
}

#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    pub(super) identities: Facts<IdentityId, Identity>,
    pub(super) credentials: Facts<(IdentityId, String), Credential>,
    pub(super) assignments: Facts<AssignmentId, Assignment>,
    /// The listings that have been merged into the facts since the last check.
    pub(super) listings: Vec<Call>,
    /// A principal created since the last check, for which there is nothing to list.
    pub(super) newborn: Option<PrincipalId>,
    pub(super) timers: Vec<(String, Timestamp)>,
    /// When azbind last replaced somebody's value on an object.
    pub(super) overwrites: Vec<(ObjectKey, Timestamp)>,

    pub(super) check: Check,
    /// Every step of this pass, oldest first.
    pub(super) history: Vec<(Action, Outcome)>,
    lag: Duration,
}

impl Knowledge {
    /// Starts a pass. `lag` is [`Patience::lag`](super::Patience::lag).
    pub fn begin(&mut self, check: Check, lag: Duration, now: Timestamp) {
        self.history.clear();
        self.check = check;
        self.lag = lag;
        self.overwrites
            .retain(|&(_, at)| now < after(at, FIGHT_WINDOW));
        if check != Check::Skip {
            self.identities.expire(now);
            self.credentials.expire(now);
            self.assignments.expire(now);
            self.listings.clear();
            self.newborn = None;
        }
    }

    /// Ends a pass with its last plan.
    pub fn finish(&mut self, plan: &Plan) {
        self.timers.clone_from(&plan.timers);
        self.history = Vec::new();
    }

    /// When to check again because a read was put down to lag, and may have been right.
    pub fn doubts_end(&self) -> Option<Timestamp> {
        let ends = self.identities.doubts().chain(self.credentials.doubts());
        ends.chain(self.assignments.doubts()).max()
    }

    pub fn learn(&mut self, step: super::Step, outcome: Outcome, now: Timestamp) {
        match (&step.action, &outcome) {
            (Action::Azure { call, .. }, Outcome::Azure(Ok(reply))) => self.merge(call, reply, now),
            (Action::Azure { call, .. }, Outcome::Azure(Err(_))) => self.distrust(call),
            (Action::Cluster(cluster::Call::Apply { key, .. }), Outcome::Cluster(Ok(_)))
                if step
                    .notice
                    .is_some_and(|notice| notice.drifted == Some(EDITED)) =>
            {
                self.overwrites.push((key.clone(), now));
            }
            _ => {}
        }
        self.history.push((step.action, outcome));
    }

    fn merge(&mut self, call: &Call, reply: &Reply, now: Timestamp) {
        let lag_ends = after(now, self.lag);
        match (call, reply) {
            (Call::GetIdentity(id), Reply::Identity(seen)) => {
                self.see_identity(id, seen.clone(), now)
            }
            // There may be thousands of foreign ones, which only this pass needs.
            (Call::ListIdentities { concern, .. }, Reply::Identities(listed))
                if *concern != Concern::Foreign =>
            {
                for identity in listed {
                    if self.identities.current(&identity.id).is_none() {
                        self.see_identity(&identity.id, Some(identity.clone()), now);
                    }
                }
                self.listings.push(call.clone());
            }
            (Call::CreateIdentity { id, .. }, Reply::Created(identity)) => {
                self.forget_credentials(id);
                self.identities
                    .wrote(id.clone(), Some(identity.clone()), lag_ends);
                self.listings.push(Call::ListCredentials(id.clone()));
                self.newborn = Some(identity.principal_id);
            }
            (Call::CreateIdentity { id, .. }, Reply::Identity(identity)) => {
                self.identities
                    .wrote(id.clone(), identity.clone(), lag_ends);
            }
            (Call::SetTags { id, .. }, Reply::Identity(identity)) => {
                self.see_identity(id, identity.clone(), now);
            }
            (Call::DeleteIdentity(id), _) => {
                self.forget_credentials(id);
                self.identities.wrote(id.clone(), None, lag_ends);
            }

            (Call::ListCredentials(id), Reply::Credentials(listed)) => {
                let known = self
                    .credentials
                    .keys()
                    .filter(|(identity, _)| identity == id);
                let mut names: Vec<_> = known.map(|(_, name)| name.clone()).collect();
                names.extend(listed.iter().map(|credential| credential.name.clone()));
                for name in names {
                    let seen = listed
                        .iter()
                        .find(|credential| credential.name == name)
                        .cloned();
                    self.credentials.saw((id.clone(), name), seen, now);
                }
                self.distrust(call);
                self.listings.push(call.clone());
            }
            (
                Call::PutCredential {
                    identity,
                    credential,
                },
                _,
            ) => {
                let key = (identity.clone(), credential.name.clone());
                self.credentials
                    .wrote(key, Some(credential.clone()), lag_ends);
            }
            (Call::DeleteCredential { identity, name }, _) => {
                self.credentials
                    .wrote((identity.clone(), name.clone()), None, lag_ends);
            }

            (Call::GetAssignment(id), Reply::Assignment(seen)) => {
                self.assignments.saw(id.clone(), seen.clone(), now);
            }
            (Call::ListAssignments { .. }, Reply::Assignments(listed)) => {
                self.see_listed(listed, now);
                self.listings.push(call.clone());
            }
            (Call::FindClaims { .. }, Reply::Assignments(listed)) => self.see_listed(listed, now),
            (Call::PutAssignment(assignment), _) => {
                self.assignments
                    .wrote(assignment.id.clone(), Some(assignment.clone()), lag_ends);
            }
            (Call::DeleteAssignment(id), _) => self.assignments.wrote(id.clone(), None, lag_ends),
            _ => {}
        }
    }

    fn see_identity(&mut self, id: &IdentityId, seen: Option<Identity>, now: Timestamp) {
        let principal = |facts: &Facts<_, Identity>| facts.last(id).map(|known| known.principal_id);
        let before = principal(&self.identities);
        self.identities.saw(id.clone(), seen, now);
        if before.is_some() && before != principal(&self.identities) {
            self.forget_credentials(id);
        }
    }

    fn see_listed(&mut self, listed: &[Assignment], now: Timestamp) {
        for assignment in listed {
            if self.assignments.current(&assignment.id).is_none() {
                (self.assignments).saw_listed(assignment.id.clone(), assignment.clone(), now);
            }
        }
    }

    fn forget_credentials(&mut self, id: &IdentityId) {
        self.credentials.0.retain(|fact| fact.key.0 != *id);
        self.distrust(&Call::ListCredentials(id.clone()));
    }

    /// A write that failed may have taken effect all the same.
    fn distrust(&mut self, call: &Call) {
        match call {
            Call::CreateIdentity { id, .. }
            | Call::SetTags { id, .. }
            | Call::DeleteIdentity(id) => {
                self.identities.distrust(id);
            }
            Call::ListCredentials(identity)
            | Call::PutCredential { identity, .. }
            | Call::DeleteCredential { identity, .. } => {
                self.listings
                    .retain(|done| !matches!(done, Call::ListCredentials(id) if id == identity));
            }
            Call::PutAssignment(Assignment { id, .. }) | Call::DeleteAssignment(id) => {
                self.assignments.distrust(id);
            }
            _ => {}
        }
    }

    /// The Azure calls of this pass, newest first.
    pub(super) fn azure_history(
        &self,
    ) -> impl Iterator<Item = (&Call, &Result<Reply, azure::Failure>)> {
        self.history.iter().rev().filter_map(|entry| match entry {
            (Action::Azure { call, .. }, Outcome::Azure(result)) => Some((call, result)),
            _ => None,
        })
    }

    /// The cluster calls of this pass, newest first.
    pub(super) fn cluster_history(
        &self,
    ) -> impl Iterator<Item = (&cluster::Call, &Result<cluster::Reply, cluster::Failure>)> {
        self.history.iter().rev().filter_map(|entry| match entry {
            (Action::Cluster(call), Outcome::Cluster(result)) => Some((call, result)),
            _ => None,
        })
    }
}

/// The kind of drift in which somebody changed a published value.
pub(super) const EDITED: &str = "value";

pub(super) fn after(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

/// A list and not a map: there are a handful for each of thousands of bindings.
#[derive(Clone, Debug)]
pub(super) struct Facts<K, T>(Vec<Fact<K, T>>);

#[derive(Clone, Debug)]
struct Fact<K, T> {
    key: K,
    value: Option<T>,
    /// Read or written since the last check began.
    current: bool,
    /// Set while the value is azbind's own write, which no read has shown yet.
    lag_ends: Option<Timestamp>,
    /// A read has contradicted that write.
    doubted: bool,
    /// Only a shared listing has shown it, and those can be minutes old.
    hearsay: bool,
}

/// Tells a resource from an earlier one with the same id.
pub(super) trait Incarnation {
    fn same_as(&self, _other: &Self) -> bool {
        true
    }
}

impl Incarnation for Credential {}
impl Incarnation for Assignment {}
impl Incarnation for Identity {
    fn same_as(&self, other: &Self) -> bool {
        self.principal_id == other.principal_id
    }
}

impl<K, T> Default for Facts<K, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq, T: Incarnation> Facts<K, T> {
    /// `Some(None)` when it is known to be absent.
    pub fn current(&self, key: &K) -> Option<Option<&T>> {
        self.find(key)
            .filter(|fact| fact.current)
            .map(|fact| fact.value.as_ref())
    }

    /// The last value, however old.
    pub fn last(&self, key: &K) -> Option<&T> {
        self.find(key)?.value.as_ref()
    }

    pub fn is_hearsay(&self, key: &K) -> bool {
        self.find(key).is_some_and(|fact| fact.hearsay)
    }

    pub fn present(&self) -> impl Iterator<Item = (&K, &T)> {
        self.0
            .iter()
            .filter_map(|fact| Some((&fact.key, fact.value.as_ref()?)))
    }

    fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.iter().map(|fact| &fact.key)
    }

    fn find(&self, key: &K) -> Option<&Fact<K, T>> {
        self.0.iter().find(|fact| fact.key == *key)
    }

    fn doubts(&self) -> impl Iterator<Item = Timestamp> {
        self.0
            .iter()
            .filter(|fact| fact.doubted)
            .filter_map(|fact| fact.lag_ends)
    }

    fn saw(&mut self, key: K, seen: Option<T>, now: Timestamp) {
        if let Some(fact) = self.0.iter_mut().find(|fact| fact.key == key) {
            let agrees = match (&fact.value, &seen) {
                (Some(written), Some(seen)) => written.same_as(seen),
                (written, seen) => written.is_none() && seen.is_none(),
            };
            if !agrees && fact.lag_ends.is_some_and(|end| now < end) {
                (fact.current, fact.doubted) = (true, true);
                return;
            }
        }
        self.set(Fact {
            key,
            value: seen,
            current: true,
            lag_ends: None,
            doubted: false,
            hearsay: false,
        });
    }

    fn saw_listed(&mut self, key: K, seen: T, now: Timestamp)
    where
        K: Clone,
    {
        self.saw(key.clone(), Some(seen), now);
        for fact in self.0.iter_mut().filter(|fact| fact.key == key) {
            fact.hearsay = true;
        }
    }

    fn wrote(&mut self, key: K, value: Option<T>, lag_ends: Timestamp) {
        self.set(Fact {
            key,
            value,
            current: true,
            lag_ends: Some(lag_ends),
            doubted: false,
            hearsay: false,
        });
    }

    fn set(&mut self, fact: Fact<K, T>) {
        match self.0.iter_mut().find(|known| known.key == fact.key) {
            Some(known) => *known = fact,
            None => {
                self.0.reserve_exact(1);
                self.0.push(fact);
            }
        }
    }

    fn distrust(&mut self, key: &K) {
        for fact in self.0.iter_mut().filter(|fact| fact.key == *key) {
            (fact.current, fact.lag_ends) = (false, None);
        }
    }

    fn expire(&mut self, now: Timestamp) {
        self.0
            .retain(|fact| fact.lag_ends.is_some_and(|end| now < end));
        self.0.iter_mut().for_each(|fact| fact.current = false);
    }
}
