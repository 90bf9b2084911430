//! The parts of a cache of single values.

use std::time::Duration;

use azbind_core::azure::Freshness;
use tokio::time::{Instant, timeout};

use crate::locks::{Held, Locks};

/// How long to wait for a caller who is fetching the same. A miss helps nobody who waits.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// Whether the response to a request sent at `sent` will do for a call made at `called`.
pub(super) fn is_fresh(sent: Instant, called: Instant, freshness: Freshness) -> bool {
    sent > called || called - sent < freshness.0
}

pub(crate) struct Cached<T> {
    pub value: T,
    /// When the request for it was sent.
    pub sent: Instant,
}

impl<T: Clone> Cached<T> {
    pub fn if_fresh(&self, called: Instant, freshness: Freshness) -> Option<T> {
        is_fresh(self.sent, called, freshness).then(|| self.value.clone())
    }
}

/// Lets one caller at a time fetch a key, so that the others find its value in the cache.
pub(crate) struct SingleFlight<K>(Locks<K>);

pub(crate) enum Lookup<T> {
    Hit(T),
    /// The caller is to fetch the value, and holds this lock until it has cached it.
    Miss(Option<Held>),
}

impl<K> Default for SingleFlight<K> {
    fn default() -> Self {
        Self(Locks::default())
    }
}

impl<K: Ord> SingleFlight<K> {
    pub async fn look_up<T>(&self, key: K, cached: impl Fn() -> Option<T>) -> Lookup<T> {
        if let Some(value) = cached() {
            return Lookup::Hit(value);
        }
        let lock = timeout(MAX_WAIT, self.0.lock([key])).await.ok();
        cached().map_or(Lookup::Miss(lock), Lookup::Hit)
    }
}
