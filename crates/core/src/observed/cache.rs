//! What is known about one binding's part of Azure.
//!
//! It outlives a pass, so that an event in the cluster costs no call to Azure. It is only a
//! cache: losing it costs reads, never correctness.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    facts::{Facts, ledger_tags},
    history::History,
    recent_writes::RecentWrites,
    repairs::Repairs,
    timers::{Running, Timers, after},
};
use crate::{
    arm::{IdentityId, PrincipalId},
    azure::{self, Concern, Credential, Identity, Response},
    cluster,
    grants::{GrantId, Held},
    step::{Drift, Event, Outcome, Read, Step, Write},
};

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
pub struct Observed {
    pub(super) identities: Facts<IdentityId, Identity>,
    pub(super) credentials: Facts<(IdentityId, String), Credential>,
    pub(super) grants: Facts<GrantId, Held>,
    /// The listings that have been merged into the facts since the last drift check.
    pub(super) listings: Vec<azure::Read>,
    /// A principal created since the last drift check, for which there is nothing to list.
    pub(super) new_principal: Option<PrincipalId>,
    pub(super) repairs: Repairs,
    timers: Running,
    /// When a read that was corrected for another binding's write can no longer lag behind it.
    corrections_end: Option<Timestamp>,

    pub(super) check: Check,
    pub(super) pass_began: Option<Timestamp>,
    history: History,
    /// What the other bindings had just written when the pass began.
    pub(super) recent_writes: RecentWrites,
    /// How long a read that contradicts azbind's own write is taken for replication lag.
    lag: Duration,
}

impl Observed {
    pub(crate) fn begin_pass(&mut self, check: Check, lag: Duration, now: Timestamp) {
        (self.check, self.lag, self.history) = (check, lag, History::default());
        self.pass_began = Some(now);
        self.repairs.expire(|id| self.identities.last(id), now);
        if check != Check::Skip {
            self.identities.expire(now);
            self.credentials.expire(now);
            self.grants.expire(now);
            self.listings.clear();
            (self.new_principal, self.corrections_end) = (None, None);
        }
    }

    /// Where another binding has written too, a read that contradicts this one's write may be
    /// right. The recent writes, which have both in order, then correct it.
    pub(crate) fn set_recent_writes(&mut self, writes: RecentWrites) {
        use azure::Write;
        for write in writes.by_others() {
            match write {
                Write::PutGrant(held) => _ = self.grants.supersede_write(&held.id()),
                Write::DeleteGrant(id) => _ = self.grants.supersede_write(id),
                Write::PutCredential {
                    identity,
                    credential: Credential { name, .. },
                }
                | Write::DeleteCredential { identity, name } => {
                    let key = (identity.clone(), name.clone());
                    if self.credentials.supersede_write(&key) {
                        self.invalidate_credentials(identity);
                    }
                }
                // Only the identity's own binding has a ledger, and writes its tags.
                Write::CreateIdentity { .. }
                | Write::SetTags { .. }
                | Write::DeleteIdentity(_)
                | Write::DeleteAdoptedCosmosRole { .. } => {}
            }
        }
        self.recent_writes = writes;
    }

    /// Lets azbind put back marks of an adoption that it has put back before.
    pub(crate) fn forget_restored_marks(&mut self) {
        self.repairs.forget_marks();
    }

    /// Takes the timers that the last plan of a pass left running.
    pub(crate) fn set_timers(&mut self, timers: Running) {
        self.timers = timers;
    }

    /// Frees what no later pass reads.
    pub(crate) fn end_pass(&mut self) {
        (self.history, self.recent_writes) = Default::default();
        self.identities.shrink_to_fit();
        self.credentials.shrink_to_fit();
        self.grants.shrink_to_fit();
        self.listings.shrink_to_fit();
        self.repairs.shrink_to_fit();
    }

    pub(crate) fn history(&self) -> &History {
        &self.history
    }

    pub(crate) fn timers(&self, now: Timestamp) -> Timers<'_> {
        Timers::new(&self.timers, now)
    }

    /// When to check again, because a read was put down to lag and may have been right.
    pub fn recheck_at(&self) -> Option<Timestamp> {
        (self.identities.contradictions_end())
            .chain(self.credentials.contradictions_end())
            .chain(self.grants.contradictions_end())
            .chain(self.corrections_end)
            .max()
    }

    /// Whether reads may still lag behind a write that only this knows of.
    #[doc(hidden)]
    pub fn has_defended_writes(&self, now: Timestamp) -> bool {
        self.identities.has_defended_writes(now)
            || self.credentials.has_defended_writes(now)
            || self.grants.has_defended_writes(now)
    }

    /// Only what a drift check cannot find out again, if there is any such thing.
    #[doc(hidden)]
    pub fn without_facts(self) -> Option<Self> {
        (!self.timers.is_empty() || !self.repairs.is_empty()).then(|| Self {
            timers: self.timers,
            repairs: self.repairs,
            ..Self::default()
        })
    }

    pub(crate) fn record(&mut self, step: Step, mut outcome: Outcome, now: Timestamp) {
        if let (Step::Read(Read::Azure { read, .. }), Outcome::Azure(Ok(response))) =
            (&step, &mut outcome)
        {
            let lag_ends = self.recent_writes.correct(read, response);
            self.corrections_end = self.corrections_end.max(lag_ends);
        }
        match (&step, &outcome) {
            (Step::Read(Read::Azure { read, .. }), Outcome::Azure(result)) => {
                match (read, result) {
                    (_, Ok(response)) => self.record_read(read, response, now),
                    (azure::Read::Credentials(id), Err(_)) => self.invalidate_credentials(id),
                    (_, Err(_)) => {}
                }
            }
            (Step::Write(Write::Azure { write, .. }, event), Outcome::Azure(result)) => {
                match result {
                    Ok(response) => {
                        if event.as_ref().and_then(|event| event.drift) == Some(Drift::Mark) {
                            self.repairs.record_marks(write);
                        }
                        self.record_write(write, response, now);
                    }
                    Err(_) => self.invalidate(write),
                }
            }
            (
                Step::Write(
                    Write::Cluster(cluster::Write::Apply { key, .. }),
                    Some(Event {
                        drift: Some(Drift::Value),
                        ..
                    }),
                ),
                Outcome::Cluster(Ok(_)),
            ) => self.repairs.record_object(key, now),
            _ => {}
        }
        self.history.push(step, outcome);
    }

    fn record_read(&mut self, read: &azure::Read, response: &Response, now: Timestamp) {
        use azure::Read;
        match (read, response) {
            (Read::Identity(id), Response::Identity(seen)) => {
                self.record_identity(id, seen.clone(), now);
            }
            // There may be thousands of foreign ones, which only this pass needs.
            (Read::Identities { concern, .. }, Response::Identities(listed))
                if *concern != Concern::Foreign =>
            {
                for identity in listed {
                    let was_read = self.history.has_read(&Read::Identity(identity.id.clone()));
                    if self.identities.current(&identity.id).is_none() && !was_read {
                        self.record_identity(&identity.id, Some(identity.clone()), now);
                    }
                }
                self.listings.push(read.clone());
            }
            (Read::Credentials(id), Response::Credentials(listed)) => {
                self.record_credentials(id, listed, now);
            }
            (Read::Grant(id), Response::Grant(seen)) => {
                self.grants.record_read(id.clone(), seen.clone(), now);
            }
            (Read::Grants { .. }, Response::Grants(listed)) => {
                self.record_listed_grants(listed, now);
                self.listings.push(read.clone());
            }
            (Read::ClaimedRoles { .. }, Response::Grants(listed)) => {
                self.record_listed_grants(listed, now);
            }
            _ => {}
        }
    }

    fn record_write(&mut self, write: &azure::Write, response: &Response, now: Timestamp) {
        use azure::Write;
        let lag_ends = after(now, self.lag);
        match (write, response) {
            (
                _,
                Response::Accepted(_) | Response::Queued(_) | Response::Absent { may_lag: true },
            ) => {
                self.invalidate(write);
            }
            (Write::CreateIdentity { id, .. }, Response::Created(identity)) => {
                self.forget_credentials(id);
                (self.identities).record_write(id.clone(), Some(identity.clone()), lag_ends);
                self.listings.push(azure::Read::Credentials(id.clone()));
                self.new_principal = Some(identity.principal_id);
            }
            (Write::CreateIdentity { id, .. }, Response::Identity(identity)) => {
                (self.identities).record_write(id.clone(), identity.clone(), lag_ends);
            }
            (Write::SetTags { id, tags }, Response::Identity(identity)) => {
                let before = self.identities.last(id);
                if let Some(before) = before {
                    self.repairs.record_tags(before, tags, now);
                }
                // A ledger must not be rewritten from a read that lacks this write.
                let has_ledger = before
                    .into_iter()
                    .chain(identity)
                    .flat_map(ledger_tags)
                    .count()
                    > 0;
                self.record_identity(id, identity.clone(), now);
                if has_ledger {
                    (self.identities).record_write(id.clone(), identity.clone(), lag_ends);
                }
            }
            (Write::CreateIdentity { .. } | Write::SetTags { .. }, _) => {}
            (Write::DeleteIdentity(id), _) => {
                self.forget_credentials(id);
                self.identities.record_write(id.clone(), None, lag_ends);
            }
            (
                Write::PutCredential {
                    identity,
                    credential,
                },
                _,
            ) => {
                let key = (identity.clone(), credential.name.clone());
                (self.credentials).record_write(key, Some(credential.clone()), lag_ends);
            }
            (Write::DeleteCredential { identity, name }, _) => {
                let key = (identity.clone(), name.clone());
                self.credentials.record_write(key, None, lag_ends);
            }
            (Write::PutGrant(_), Response::Grant(Some(held))) | (Write::PutGrant(held), _) => {
                (self.grants).record_write(held.id(), Some(held.clone()), lag_ends);
            }
            (Write::DeleteGrant(_) | Write::DeleteAdoptedCosmosRole { .. }, _) => {
                if let Some(id) = write.deleted_grant() {
                    self.grants.record_write(id, None, lag_ends);
                }
            }
        }
    }

    /// A write that failed may have taken effect all the same.
    fn invalidate(&mut self, write: &azure::Write) {
        use azure::Write;
        match write {
            Write::CreateIdentity { id, .. } => self.identities.invalidate(id),
            // A lagging read must not undo the write before this one, which may hold the ledger.
            Write::SetTags { id, .. } | Write::DeleteIdentity(id) => self.identities.reread(id),
            Write::PutCredential { identity, .. } | Write::DeleteCredential { identity, .. } => {
                self.invalidate_credentials(identity);
            }
            Write::PutGrant(held) => self.grants.invalidate(&held.id()),
            Write::DeleteGrant(_) | Write::DeleteAdoptedCosmosRole { .. } => {
                (write.deleted_grant().iter()).for_each(|id| self.grants.invalidate(id));
            }
        }
    }

    fn record_identity(&mut self, id: &IdentityId, seen: Option<Identity>, now: Timestamp) {
        let principal = |facts: &Facts<_, Identity>| facts.last(id).map(|known| known.principal_id);
        let before = principal(&self.identities);
        // One replica may show a write while the next does not, and would bring back an old ledger.
        let lag_ends = self.identities.defended_until(id).filter(|&end| now < end);
        self.identities.record_read(id.clone(), seen, now);
        self.identities.defend(id, lag_ends);
        // What this pass has listed stands: the principal before may be from an old listing.
        let was_listed = self.history.has_read(&azure::Read::Credentials(id.clone()));
        if before.is_some() && before != principal(&self.identities) && !was_listed {
            self.forget_credentials(id);
        }
    }

    fn record_credentials(&mut self, id: &IdentityId, listed: &[Credential], now: Timestamp) {
        let known = self.credentials.keys().filter(|(on, _)| on == id);
        let names: Vec<_> = (known.map(|(_, name)| name))
            .chain(listed.iter().map(|credential| &credential.name))
            .cloned()
            .collect();
        for name in names {
            let seen = listed.iter().find(|found| found.name == name).cloned();
            self.credentials.record_read((id.clone(), name), seen, now);
        }
        self.invalidate_credentials(id);
        self.listings.push(azure::Read::Credentials(id.clone()));
    }

    fn record_listed_grants(&mut self, listed: &[Held], now: Timestamp) {
        for held in listed {
            let id = held.id();
            // A failed write invalidates a fact, but a listing is still older than this pass's read.
            let was_read = self.history.has_read(&azure::Read::Grant(id.clone()));
            if self.grants.current(&id).is_none() && !was_read {
                self.grants.record_listed(id, held.clone(), now);
            }
        }
    }

    fn forget_credentials(&mut self, id: &IdentityId) {
        self.credentials.remove_where(|(on, _)| on == id);
        self.invalidate_credentials(id);
    }

    fn invalidate_credentials(&mut self, id: &IdentityId) {
        let listing = azure::Read::Credentials(id.clone());
        self.listings.retain(|done| *done != listing);
    }
}
