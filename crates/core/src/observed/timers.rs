//! Delays, and states that count only once they have lasted.
//!
//! Timers are not kept in status, where they could be forged. A restart of the operator starts
//! them again.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    arm::{IdentityId, PrincipalId},
    cluster::OutputKey,
    grants::{GrantId, GrantKey},
    marks::Account,
};

/// A state whose duration matters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Timer {
    /// The identity holds a grant that policy does not allow.
    ForbiddenGrant(IdentityId, GrantKey),
    /// The identity trusts an account that policy does not allow.
    ForbiddenAccount(IdentityId, Account),
    /// Reads do not show an identity that may have been created a moment ago.
    IdentityAbsent(IdentityId),
    /// Reads do not show a credential, by name, that may have been added a moment ago.
    CredentialAbsent(IdentityId, String),
    /// Reads do not show a tag of azbind's that may have been added a moment ago.
    MarkAbsent(IdentityId),
    /// Reads show the marks of an adoption, which another cluster may yet overwrite.
    MarkPresent(IdentityId),
    /// Reads do not show a claim that may have been added a moment ago.
    ClaimAbsent(GrantId),
    /// Azure does not show a grant of the ledger, which may have been added a moment ago.
    GrantAbsent(GrantId),
    /// Graph still shows a principal that status says was deleted.
    PrincipalPresent(PrincipalId),
    /// Azure refuses every read at the place of a recorded grant.
    PlaceForbidden(GrantId),
    /// A search of places that only policy names is failing.
    SearchFailing,
    /// A published object has been deleted.
    OutputAbsent(OutputKey),
}

/// Each timer with the time at which its state was first seen.
pub(crate) type Running = Vec<(Timer, Timestamp)>;

/// The clock of one plan. It collects when the binding is to be woken.
pub(crate) struct Timers<'a> {
    now: Timestamp,
    last_pass: &'a Running,
    running: RefCell<Running>,
    wake_at: Cell<Option<Timestamp>>,
}

impl<'a> Timers<'a> {
    pub fn new(last_pass: &'a Running, now: Timestamp) -> Self {
        Self {
            now,
            last_pass,
            running: RefCell::default(),
            wake_at: Cell::default(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Now, as status stores it. A finer value would never equal its stored self.
    pub fn now_in_microseconds(&self) -> Timestamp {
        Timestamp::from_microsecond(self.now.as_microsecond()).unwrap_or(self.now)
    }

    /// Whether the delay is over. If not, the binding is woken when it is.
    pub fn has_elapsed(&self, since: Timestamp, delay: Duration) -> bool {
        let end = after(since, delay);
        if self.now < end {
            self.wake_at(end);
        }
        self.now >= end
    }

    /// Whether every pass has asked about this state for so long. A pass that does not ask
    /// stops the timer.
    pub fn has_lasted(&self, timer: Timer, delay: Duration) -> bool {
        let earlier = self.last_pass.iter().find(|(other, _)| *other == timer);
        let since = earlier.map_or(self.now, |&(_, since)| since);
        self.running.borrow_mut().push((timer, since));
        self.has_elapsed(since, delay)
    }

    pub fn wake_at(&self, time: Timestamp) {
        let earliest = self.wake_at.get().map_or(time, |other| other.min(time));
        self.wake_at.set(Some(earliest));
    }

    pub fn wake_in(&self, delay: Duration) {
        self.has_elapsed(self.now, delay);
    }

    /// Changes to pods trigger no pass, so a wait for them polls: often at first, then less so.
    pub fn poll_pods(&self, waiting_since: Timestamp) {
        let waited = self.now.duration_since(waiting_since).unsigned_abs();
        self.wake_in((waited / 20).clamp(Duration::from_secs(1), Duration::from_secs(60)));
    }

    /// When to wake the binding, and the timers that go on running.
    pub fn finish(self) -> (Option<Timestamp>, Running) {
        (self.wake_at.get(), self.running.into_inner())
    }
}

pub(crate) fn after(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}
