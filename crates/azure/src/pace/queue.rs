//! The order of service: by urgency, and within each the tenants in turn.

use std::collections::{BTreeMap, VecDeque};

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

/// The one order of the operator's work queue and the pacer, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Urgency {
    Quarantine,
    Deletion,
    /// Somebody has just changed this very object.
    Edit,
    /// A change that reaches many bindings, or a retry.
    Bulk,
    Check,
}

impl From<Priority> for Urgency {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::Change => Self::Edit,
            Priority::Background => Self::Check,
        }
    }
}

/// A class that has been passed over this often is served next, unless a quarantine waits.
const MAX_PASSED_OVER: usize = 15;

pub(super) struct Queue<T>(BTreeMap<Urgency, Class<T>>);

struct Class<T> {
    waiting: RoundRobin<T>,
    passed_over: usize,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Queue<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, tenant: &str, urgency: Urgency, waiter: T) {
        let class = self.0.entry(urgency).or_insert_with(|| Class {
            waiting: RoundRobin::default(),
            passed_over: 0,
        });
        class.waiting.push(tenant, waiter);
    }

    /// The first in order that is ready. One that is not holds up nobody.
    pub fn pop(&mut self, mut is_ready: impl FnMut(&T) -> bool) -> Option<T> {
        let mut classes = Vec::from_iter(&mut self.0);
        classes.sort_by_key(|(urgency, class)| {
            (
                **urgency != Urgency::Quarantine,
                class.passed_over < MAX_PASSED_OVER,
            )
        });
        let (served, waiter) = (classes.into_iter())
            .find_map(|(urgency, class)| Some((*urgency, class.waiting.pop(&mut is_ready)?)))?;
        self.0.retain(|&urgency, class| {
            class.passed_over = match urgency == served {
                true => 0,
                false => class.passed_over + usize::from(urgency > served),
            };
            !class.waiting.is_empty()
        });
        Some(waiter)
    }
}

/// Each tenant's waiters; the tenant in front is next.
pub struct RoundRobin<T>(VecDeque<(String, VecDeque<T>)>);

impl<T> Default for RoundRobin<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> RoundRobin<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, tenant: &str, waiter: T) {
        match self.0.iter_mut().find(|(name, _)| name == tenant) {
            Some((_, waiters)) => waiters.push_back(waiter),
            None => self.0.push_back((tenant.into(), [waiter].into())),
        }
    }

    /// The oldest waiter of the first tenant that may have a turn.
    pub fn pop_of(&mut self, mut may_go: impl FnMut(&str) -> bool) -> Option<T> {
        let index = self.0.iter().position(|(tenant, _)| may_go(tenant))?;
        self.take(index, 0)
    }

    fn pop(&mut self, is_ready: &mut impl FnMut(&T) -> bool) -> Option<T> {
        let (index, place) = (self.0.iter().enumerate()).find_map(|(index, (_, waiters))| {
            Some((index, waiters.iter().position(&mut *is_ready)?))
        })?;
        self.take(index, place)
    }

    fn take(&mut self, index: usize, place: usize) -> Option<T> {
        let (tenant, mut waiters) = self.0.remove(index)?;
        let waiter = waiters.remove(place);
        if !waiters.is_empty() {
            self.0.push_back((tenant, waiters));
        }
        waiter
    }
}

#[cfg(test)]
mod tests {
    use super::{Urgency::*, *};

    #[test]
    fn classes_go_in_order_and_only_a_quarantine_can_starve_another() {
        let mut queue = Queue::default();
        for urgency in [Check, Bulk, Edit, Deletion, Quarantine] {
            (0..100).for_each(|_| queue.push("team", urgency, urgency));
        }
        let served = Vec::from_iter(std::iter::from_fn(|| queue.pop(|_| true)));
        assert_eq!(served[..100], [Quarantine; 100]);
        for window in served[100..200].windows(MAX_PASSED_OVER + 4) {
            assert!(
                [Edit, Bulk, Check]
                    .iter()
                    .all(|class| window.contains(class))
            );
        }
        let last = |class| served.iter().rposition(|other| *other == class);
        assert!([Deletion, Edit, Bulk, Check].map(last).is_sorted());
    }
}
