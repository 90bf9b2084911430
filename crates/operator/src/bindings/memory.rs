//! What is kept about a binding between passes. All of it may be lost at any time.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::reconcile::{Observed, Retry};
use futures::channel::mpsc::UnboundedSender;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::AbortHandle};

use super::gates::Permit;
use crate::{backoff, cache::BindingRef};

#[derive(Default)]
pub(super) struct Memory {
    uid: Option<String>,
    pub observed: Observed,
    /// What `observed` was gathered under. When that changes, a check is due.
    pub basis: Option<u64>,
    /// Passes in a row that asked for a retry.
    pub failures: usize,
    pub unready_since: Option<Instant>,
    /// Present when the binding's drift check is due, and may run.
    pub check_permit: Permit,
    timer: Option<Timer>,
}

struct Timer(AbortHandle);

impl Drop for Timer {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[derive(Clone, Default)]
pub(super) struct Memories(Arc<Mutex<HashMap<BindingRef, Box<Memory>>>>);

impl Memories {
    pub fn knows(&self, binding: &WorkloadIdentityBinding) -> bool {
        let memories = self.0.lock();
        memories
            .get(&BindingRef::from_obj(binding))
            .is_some_and(|known| known.uid == binding.metadata.uid)
    }

    /// A new binding under an old name starts afresh.
    pub fn with<T>(
        &self,
        binding: &WorkloadIdentityBinding,
        use_it: impl FnOnce(&mut Memory) -> T,
    ) -> T {
        let mut memories = self.0.lock();
        let memory = memories.entry(BindingRef::from_obj(binding)).or_default();
        if memory.uid != binding.metadata.uid {
            **memory = Memory {
                uid: binding.metadata.uid.clone(),
                ..Memory::default()
            };
        }
        use_it(memory)
    }

    pub fn forget(&self, key: &BindingRef) {
        self.0.lock().remove(key);
    }

    /// After the delay, waits for a permit of `gate`, stores it and requeues the binding.
    pub fn schedule_check(
        &self,
        binding: &WorkloadIdentityBinding,
        delay: Duration,
        gate: Arc<Semaphore>,
        requeue: UnboundedSender<BindingRef>,
    ) {
        let (key, memories) = (BindingRef::from_obj(binding), Arc::downgrade(&self.0));
        // Spawned under the lock, so that the task finds the memory there.
        self.with(binding, |memory| {
            let task = tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                let permit = gate.acquire_owned().await.ok();
                let Some(memories) = memories.upgrade() else {
                    return;
                };
                if let Some(memory) = memories.lock().get_mut(&key) {
                    memory.check_permit = permit;
                }
                requeue.unbounded_send(key).ok();
            });
            memory.timer = Some(Timer(task.abort_handle()));
        });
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
    fn retry_after_is_never_cut_short() {
        let not_before = Duration::from_secs(900);
        let wait = Memory::default().back_off(Some(Retry { not_before, ..SOON }));
        assert_eq!(wait, Some(not_before));
    }
}
