//! What is kept about a binding between passes. All of it may be lost at any time.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::reconcile::{Observed, Retry};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::work::Key;
use crate::backoff;

/// So many bindings at rest keep what they have observed. An event costs the others a drift check.
const OBSERVED_AT_REST: usize = 250;

#[derive(Default)]
pub(super) struct Memory {
    uid: Option<String>,
    pub observed: Option<Box<Observed>>,
    /// What `observed` was gathered under. When that changes, a check is due.
    pub basis: Option<u64>,
    /// Passes in a row that asked for a retry.
    pub failures: usize,
    /// The last pass left it ready, with nothing to wait for.
    pub is_at_rest: bool,
    pub unready_since: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Memories(Mutex<HashMap<Key, Box<Memory>>>);

impl Memories {
    pub fn knows(&self, binding: &WorkloadIdentityBinding) -> bool {
        let memories = self.0.lock();
        memories
            .get(&Key::of(binding))
            .is_some_and(|known| known.uid == binding.metadata.uid)
    }

    /// A new binding under an old name starts afresh.
    pub fn with<T>(
        &self,
        binding: &WorkloadIdentityBinding,
        use_it: impl FnOnce(&mut Memory) -> T,
    ) -> T {
        let mut memories = self.0.lock();
        let memory = memories.entry(Key::of(binding)).or_default();
        if memory.uid != binding.metadata.uid {
            **memory = Memory {
                uid: binding.metadata.uid.clone(),
                ..Memory::default()
            };
        }
        use_it(memory)
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().remove(key);
    }

    pub fn trim(&self, now: Timestamp) {
        let mut memories = self.0.lock();
        let spare = memories.values_mut().filter(|memory| {
            let observed = memory.basis.and(memory.observed.as_ref());
            memory.is_at_rest && observed.is_some_and(|o| !o.has_defended_writes(now))
        });
        for memory in spare.skip(OBSERVED_AT_REST) {
            let rest = memory.observed.take().and_then(|o| o.without_facts());
            (memory.observed, memory.basis) = (rest.map(Box::new), None);
        }
    }
}

impl Memory {
    /// The wait before the next attempt, which doubles with each failure in a row.
    pub fn back_off(&mut self, retry: Option<Retry>) -> Option<Duration> {
        let Some(retry) = retry else {
            self.failures = 0;
            return None;
        };
        let (first, longest) = if retry.slowly {
            (Duration::from_secs(5), Duration::from_mins(5))
        } else {
            (Duration::from_millis(500), Duration::from_mins(1))
        };
        let delay = backoff::exponential(first, longest, self.failures);
        self.failures += 1;
        Some(backoff::jitter(delay).max(retry.not_before))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOON: Retry = Retry {
        slowly: false,
        not_before: Duration::ZERO,
    };

    #[test]
    fn the_wait_grows_to_a_limit_and_starts_again_after_success() {
        let mut memory = Memory::default();
        let waits: Vec<_> = (0..100)
            .filter_map(|_| memory.back_off(Some(SOON)))
            .collect();
        assert!(waits[0] < Duration::from_secs(1) && waits[..7].is_sorted());
        assert!((54..=66).contains(&waits[99].as_secs()));

        assert_eq!(memory.back_off(None), None);
        assert!(memory.back_off(Some(SOON)).unwrap() < Duration::from_secs(1));
    }

    #[test]
    fn only_bindings_at_rest_lose_what_they_observed_and_then_a_check_is_due() {
        let memories = Memories::default();
        for number in 0..2000 {
            let binding = serde_json::json!({"metadata": {"name": number.to_string()}, "spec": {}});
            memories.with(&serde_json::from_value(binding).unwrap(), |memory| {
                (memory.observed, memory.basis) = (Some(Box::default()), Some(1));
                memory.is_at_rest = number % 2 == 0;
            });
        }
        memories.trim(Timestamp::now());

        let all = memories.0.lock();
        let trimmed = Vec::from_iter(all.values().filter(|memory| memory.observed.is_none()));
        assert_eq!(trimmed.len(), 1000 - OBSERVED_AT_REST);
        assert!(trimmed.iter().all(|m| m.is_at_rest && m.basis.is_none()));
    }

    #[test]
    fn retry_after_is_never_cut_short() {
        let not_before = Duration::from_secs(900);
        let wait = Memory::default().back_off(Some(Retry { not_before, ..SOON }));
        assert_eq!(wait, Some(not_before));
    }
}
