//! The order of service: urgent work, then changes, then background work, and tenants round-robin.

use std::collections::VecDeque;

/// On whose behalf a call is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    /// Tenants are served round-robin. The operator passes the namespace.
    pub tenant: String,
    pub priority: Priority,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Somebody is waiting for this.
    Change,
    /// A drift check or a sweep.
    Background,
}

/// After this many changes in a row, one background request is served.
const MAX_CHANGES_IN_A_ROW: usize = 15;

pub(super) struct Queue<T> {
    urgent: RoundRobin<T>,
    changes: RoundRobin<T>,
    background: RoundRobin<T>,
    passed_over: usize,
}

/// Each tenant's waiters; the tenant in front is next.
struct RoundRobin<T>(VecDeque<(String, VecDeque<T>)>);

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            urgent: RoundRobin(VecDeque::new()),
            changes: RoundRobin(VecDeque::new()),
            background: RoundRobin(VecDeque::new()),
            passed_over: 0,
        }
    }
}

impl<T> Queue<T> {
    pub fn is_empty(&self) -> bool {
        self.urgent.0.is_empty() && self.changes.0.is_empty() && self.background.0.is_empty()
    }

    pub fn push(&mut self, caller: &Caller, is_urgent: bool, waiter: T) {
        let RoundRobin(tenants) = match caller.priority {
            _ if is_urgent => &mut self.urgent,
            Priority::Change => &mut self.changes,
            Priority::Background => &mut self.background,
        };
        match tenants.iter_mut().find(|(name, _)| *name == caller.tenant) {
            Some((_, waiters)) => waiters.push_back(waiter),
            None => tenants.push_back((caller.tenant.clone(), [waiter].into())),
        }
    }

    /// The first in order that is ready. One that is not holds up nobody.
    pub fn pop(&mut self, mut is_ready: impl FnMut(&T) -> bool) -> Option<T> {
        if let Some(waiter) = self.urgent.pop(&mut is_ready) {
            return Some(waiter);
        }
        if self.passed_over >= MAX_CHANGES_IN_A_ROW
            && let Some(waiter) = self.background.pop(&mut is_ready)
        {
            self.passed_over = 0;
            return Some(waiter);
        }
        if let Some(waiter) = self.changes.pop(&mut is_ready) {
            self.passed_over += usize::from(!self.background.0.is_empty());
            return Some(waiter);
        }
        (self.background.pop(&mut is_ready)).inspect(|_| self.passed_over = 0)
    }
}

impl<T> RoundRobin<T> {
    fn pop(&mut self, is_ready: &mut impl FnMut(&T) -> bool) -> Option<T> {
        let (index, place) = (self.0.iter().enumerate()).find_map(|(index, (_, waiters))| {
            Some((index, waiters.iter().position(&mut *is_ready)?))
        })?;
        let (tenant, mut waiters) = self.0.remove(index)?;
        let waiter = waiters.remove(place);
        if !waiters.is_empty() {
            self.0.push_back((tenant, waiters));
        }
        waiter
    }
}
