//! The last known state of some Azure resources, with how far each can be trusted.
//!
//! A GET can give 404 just after a PUT. So for a while after azbind's own write, a read that
//! contradicts it is taken for replication lag.

use jiff::Timestamp;

use crate::{
    azure::{Credential, Identity},
    grants::{Held, is_ledger_tag},
};

/// A list and not a map: there are a handful for each of thousands of bindings.
#[derive(Clone, Debug)]
pub(super) struct Facts<K, T>(Vec<Fact<K, T>>);

#[derive(Clone, Debug)]
struct Fact<K, T> {
    key: K,
    value: Option<T>,
    /// It was read or written since the last drift check began.
    current: bool,
    /// Set while the value is azbind's own write, which no read has shown yet.
    lag_ends: Option<Timestamp>,
    /// A read has contradicted that write.
    contradicted: bool,
    /// That read showed another value, and not just none, so it may be somebody's later write.
    disputed: bool,
    /// Only a shared listing has shown it, and those can be minutes old.
    only_listed: bool,
}

pub(super) trait Resource {
    /// Whether a read that gives `seen` has caught up with this write.
    fn is_shown_by(&self, _seen: &Self) -> bool {
        true
    }
}

impl Resource for Credential {}
impl Resource for Held {
    /// Its claims may differ, since other clusters write them too. But one that was handed back is
    /// somebody else's, and an old claim must not lead to writing it again.
    fn is_shown_by(&self, seen: &Self) -> bool {
        self.grant() == seen.grant() && (!self.claims().is_empty() || seen.claims().is_empty())
    }
}
impl Resource for Identity {
    fn is_shown_by(&self, seen: &Self) -> bool {
        self.principal_id == seen.principal_id && ledger_tags(self).eq(ledger_tags(seen))
    }
}

pub(super) fn ledger_tags(identity: &Identity) -> impl Iterator<Item = (&String, &String)> {
    identity.tags.iter().filter(|(key, _)| is_ledger_tag(key))
}

impl<K, T> Default for Facts<K, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq + Clone, T: Resource> Facts<K, T> {
    /// `Some(None)` when it is known to be absent.
    pub fn current(&self, key: &K) -> Option<Option<&T>> {
        let fact = self.find(key).filter(|fact| fact.current);
        fact.map(|fact| fact.value.as_ref())
    }

    /// The last value, however old.
    pub fn last(&self, key: &K) -> Option<&T> {
        self.find(key)?.value.as_ref()
    }

    pub fn is_only_listed(&self, key: &K) -> bool {
        self.find(key).is_some_and(|fact| fact.only_listed)
    }

    pub fn present(&self) -> impl Iterator<Item = (&K, &T)> {
        let facts = self.0.iter();
        facts.filter_map(|fact| Some((&fact.key, fact.value.as_ref()?)))
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.iter().map(|fact| &fact.key)
    }

    /// For each read that was put down to lag, when it no longer could be.
    pub fn contradictions_end(&self) -> impl Iterator<Item = Timestamp> {
        let contradicted = self.0.iter().filter(|fact| fact.contradicted);
        contradicted.filter_map(|fact| fact.lag_ends)
    }

    /// Like `contradictions_end`, for one resource.
    pub fn contradiction_ends(&self, key: &K) -> Option<Timestamp> {
        self.find(key).filter(|fact| fact.contradicted)?.lag_ends
    }

    pub fn has_defended_writes(&self, now: Timestamp) -> bool {
        (self.0.iter()).any(|fact| fact.lag_ends.is_some_and(|end| now < end))
    }

    pub fn is_disputed(&self, key: &K) -> bool {
        self.find(key).is_some_and(|fact| fact.disputed)
    }

    pub fn record_read(&mut self, key: K, seen: Option<T>, now: Timestamp) {
        if let Some(fact) = self.find_mut(&key) {
            let agrees = match (&fact.value, &seen) {
                (Some(written), Some(seen)) => written.is_shown_by(seen),
                (written, seen) => written.is_none() && seen.is_none(),
            };
            if !agrees && fact.lag_ends.is_some_and(|end| now < end) {
                (fact.current, fact.contradicted) = (true, true);
                fact.disputed |= seen.is_some();
                return;
            }
        }
        self.set(key, seen, None);
    }

    pub fn record_listed(&mut self, key: K, seen: T, now: Timestamp) {
        self.record_read(key.clone(), Some(seen), now);
        if let Some(fact) = self.find_mut(&key) {
            fact.only_listed = true;
        }
    }

    pub fn record_write(&mut self, key: K, value: Option<T>, lag_ends: Timestamp) {
        self.set(key, value, Some(lag_ends));
    }

    /// Has the resource read again before it is relied on.
    pub fn invalidate(&mut self, key: &K) {
        if let Some(fact) = self.find_mut(key) {
            (fact.current, fact.lag_ends) = (false, None);
        }
    }

    /// Until then, a read that contradicts the value is put down to lag.
    pub fn defended_until(&self, key: &K) -> Option<Timestamp> {
        self.find(key)?.lag_ends
    }

    pub fn defend(&mut self, key: &K, lag_ends: Option<Timestamp>) {
        if let Some(fact) = self.find_mut(key) {
            fact.lag_ends = lag_ends;
        }
    }

    /// Like `invalidate`, but the last write is still defended against reads that lag.
    pub fn reread(&mut self, key: &K) {
        if let Some(fact) = self.find_mut(key) {
            fact.current = false;
        }
    }

    /// Stops defending a write against reads. Gives whether there was one.
    pub fn supersede_write(&mut self, key: &K) -> bool {
        let is_defended = self.find(key).is_some_and(|fact| fact.lag_ends.is_some());
        if is_defended {
            self.invalidate(key);
        }
        is_defended
    }

    pub fn remove_where(&mut self, goes: impl Fn(&K) -> bool) {
        self.0.retain(|fact| !goes(&fact.key));
    }

    /// Starts a drift check. Only writes that reads may not show yet are remembered.
    pub fn expire(&mut self, now: Timestamp) {
        self.0
            .retain(|fact| fact.lag_ends.is_some_and(|end| now < end));
        self.0.iter_mut().for_each(|fact| fact.current = false);
    }

    pub fn shrink_to_fit(&mut self) {
        self.0.shrink_to_fit();
    }

    fn find(&self, key: &K) -> Option<&Fact<K, T>> {
        self.0.iter().find(|fact| fact.key == *key)
    }

    fn find_mut(&mut self, key: &K) -> Option<&mut Fact<K, T>> {
        self.0.iter_mut().find(|fact| fact.key == *key)
    }

    fn set(&mut self, key: K, value: Option<T>, lag_ends: Option<Timestamp>) {
        let fact = Fact {
            key,
            value,
            current: true,
            lag_ends,
            contradicted: false,
            disputed: false,
            only_listed: false,
        };
        match self.find_mut(&fact.key) {
            Some(known) => *known = fact,
            None => {
                self.0.reserve_exact(1);
                self.0.push(fact);
            }
        }
    }
}
