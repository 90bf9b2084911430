//! One asynchronous lock for each key, which exists only while somebody wants it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use tokio::sync::{Mutex, OwnedMutexGuard};

pub struct Locks<K>(parking_lot::Mutex<BTreeMap<K, Weak<Mutex<()>>>>);

/// Releases its locks when dropped.
#[must_use]
pub struct Held {
    _guards: Vec<OwnedMutexGuard<()>>,
}

impl<K> Default for Locks<K> {
    fn default() -> Self {
        Self(parking_lot::Mutex::default())
    }
}

impl<K: Ord> Locks<K> {
    /// Takes the locks in order, so that two callers cannot wait for each other.
    pub fn lock<I>(&self, keys: I) -> impl Future<Output = Held> + use<K, I>
    where
        I: IntoIterator<Item = K>,
    {
        let keys = BTreeSet::from_iter(keys);
        let locks: Vec<_> = keys.into_iter().map(|key| self.of(key)).collect();
        async move {
            let mut guards = Vec::new();
            for lock in locks {
                guards.push(lock.lock_owned().await);
            }
            Held { _guards: guards }
        }
    }

    fn of(&self, key: K) -> Arc<Mutex<()>> {
        let mut locks = self.0.lock();
        if let Some(lock) = locks.get(&key).and_then(Weak::upgrade) {
            return lock;
        }
        if locks.len().is_power_of_two() {
            locks.retain(|_, lock| lock.strong_count() > 0);
        }
        let lock = Arc::default();
        locks.insert(key, Arc::downgrade(&lock));
        lock
    }
}
