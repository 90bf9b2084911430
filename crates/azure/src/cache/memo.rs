//! The last answer for each key, which callers share. Writes do not update it: what it lacks, the
//! planner reads again, and before any write it reads afresh.

use std::{collections::BTreeMap, time::Duration};

use azbind_core::azure::{Failure, Freshness};
use parking_lot::Mutex;
use tokio::{task::yield_now, time::Instant};

use super::lookup::Cached;
use crate::locks::Locks;

/// Answers are dropped after `KEEP_SECONDS`.
pub(crate) struct Memo<K, V, const KEEP_SECONDS: u64 = 86_400> {
    answers: Mutex<BTreeMap<K, Cached<Result<V, Failure>>>>,
    fetching: Locks<K>,
}

impl<K, V, const KEEP_SECONDS: u64> Default for Memo<K, V, KEEP_SECONDS> {
    fn default() -> Self {
        Self {
            answers: Mutex::default(),
            fetching: Locks::default(),
        }
    }
}

impl<K: Ord + Clone, V: Clone, const KEEP_SECONDS: u64> Memo<K, V, KEEP_SECONDS> {
    pub async fn get(
        &self,
        key: &K,
        freshness: Freshness,
        fetch: impl Future<Output = Result<V, Failure>>,
    ) -> Result<V, Failure> {
        let called = Instant::now();
        let known = || {
            let answers = self.answers.lock();
            let answer = answers.get(key)?;
            // A failure answers only those who were waiting when it came.
            answer.if_fresh(
                called,
                if answer.value.is_ok() {
                    freshness
                } else {
                    Freshness::NOW
                },
            )
        };
        if let Some(answer) = known() {
            return answer;
        }
        let _lock = self.fetching.lock([key.clone()]).await;
        if let Some(answer) = known() {
            return answer;
        }
        // The other reads of the same round get to ask first, so that this one answers them too.
        yield_now().await;
        let sent = Instant::now();
        let value = fetch.await;
        let sent = if value.is_ok() { sent } else { Instant::now() };
        self.store(
            key.clone(),
            Cached {
                value: value.clone(),
                sent,
            },
        );
        value
    }

    pub fn insert(&self, key: K, value: V) {
        let (value, sent) = (Ok(value), Instant::now());
        self.store(key, Cached { value, sent });
    }

    fn store(&self, key: K, answer: Cached<Result<V, Failure>>) {
        let mut answers = self.answers.lock();
        if answers.len().is_power_of_two() {
            answers.retain(|_, old| old.sent.elapsed() < Duration::from_secs(KEEP_SECONDS));
        }
        answers.insert(key, answer);
    }
}
