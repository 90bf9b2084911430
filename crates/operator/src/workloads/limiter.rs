//! The limit on workloads that restart at once across the cluster.
//!
//! The bindings' status is the record, and seeds this at start. Counting here as well closes the
//! gap between a decision and its arrival in the cache.

use std::collections::{HashMap, VecDeque};

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use parking_lot::Mutex;

use crate::cache::BindingRef;

pub(super) struct RolloutLimiter {
    limit: usize,
    state: Mutex<State>,
    requeue: UnboundedSender<BindingRef>,
}

#[derive(Default)]
struct State {
    held: HashMap<BindingRef, usize>,
    waiting: VecDeque<BindingRef>,
}

/// One binding's pass. Slots that it takes are given back unless they are committed.
pub(super) struct Slots<'a> {
    limiter: &'a RolloutLimiter,
    binding: BindingRef,
    committed: usize,
    refused: bool,
}

impl RolloutLimiter {
    /// The stream names bindings that waited, once there is room for them.
    pub fn new(limit: usize) -> (Self, UnboundedReceiver<BindingRef>) {
        let (requeue, requeued) = mpsc::unbounded();
        let state = Mutex::default();
        (
            Self {
                limit,
                state,
                requeue,
            },
            requeued,
        )
    }

    pub fn begin(&self, binding: BindingRef) -> Slots<'_> {
        let committed = self.state.lock().held.get(&binding).copied();
        Slots {
            limiter: self,
            committed: committed.unwrap_or(0),
            refused: false,
            binding,
        }
    }

    fn free_slots(&self, state: &State) -> usize {
        self.limit.saturating_sub(state.held.values().sum())
    }

    /// No namespace gets every slot, so that its stuck rollouts hold up nobody else.
    fn has_room_for(&self, state: &State, binding: &BindingRef) -> bool {
        let neighbours = (state.held.iter()).filter(|(key, _)| key.namespace == binding.namespace);
        let held: usize = neighbours.map(|(_, held)| held).sum();
        self.free_slots(state) > 0 && (held == 0 || held + 1 < self.limit)
    }
}

impl Slots<'_> {
    /// Takes a slot for one more workload, or joins the queue.
    pub fn acquire(&mut self) -> bool {
        let mut state = self.limiter.state.lock();
        let granted = self.limiter.has_room_for(&state, &self.binding);
        if granted {
            *state.held.entry(self.binding.clone()).or_default() += 1;
        }
        self.refused |= !granted;
        granted
    }

    /// Returns a slot that was taken in this pass and not used.
    pub fn release(&mut self) {
        if let Some(held) = self.limiter.state.lock().held.get_mut(&self.binding) {
            *held = held.saturating_sub(1);
        }
    }

    /// The binding's stored status now shows this many workloads rolling.
    pub fn commit(&mut self, rolling: usize) {
        self.committed = rolling;
    }
}

impl Drop for Slots<'_> {
    fn drop(&mut self) {
        let mut state = self.limiter.state.lock();
        match self.committed {
            0 => state.held.remove(&self.binding),
            rolling => state.held.insert(self.binding.clone(), rolling),
        };
        if self.refused && !state.waiting.contains(&self.binding) {
            state.waiting.push_back(self.binding.clone());
        }
        for _ in 0..self.limiter.free_slots(&state) {
            let next =
                (state.waiting.iter()).position(|key| self.limiter.has_room_for(&state, key));
            let Some(binding) = next.and_then(|at| state.waiting.remove(at)) else {
                break;
            };
            self.limiter.requeue.unbounded_send(binding).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::*;

    #[test]
    fn the_first_to_wait_is_requeued_when_a_slot_is_free() {
        let (limiter, mut requeued) = RolloutLimiter::new(1);
        let [a, b, c] = ["a", "b", "c"].map(BindingRef::new);
        limiter.begin(a.clone()).commit(1);
        assert!(!limiter.begin(b.clone()).acquire());
        assert!(!limiter.begin(c).acquire());
        assert_eq!(requeued.next().now_or_never(), None);

        limiter.begin(a).commit(0);

        assert_eq!(requeued.next().now_or_never(), Some(Some(b)));
        assert_eq!(requeued.next().now_or_never(), None);
    }

    #[test]
    fn one_slot_is_kept_for_other_namespaces() {
        let (limiter, mut requeued) = RolloutLimiter::new(3);
        limiter.begin(BindingRef::new("a").within("busy")).commit(2);
        assert!(!limiter.begin(BindingRef::new("b").within("busy")).acquire());
        assert_eq!(requeued.next().now_or_never(), None);
        assert!(
            limiter
                .begin(BindingRef::new("a").within("other"))
                .acquire()
        );
    }

    #[test]
    fn a_slot_that_status_never_showed_is_given_back() {
        let (limiter, _requeued) = RolloutLimiter::new(1);
        let mut failing = limiter.begin(BindingRef::new("a"));
        assert!(failing.acquire());
        assert!(!limiter.begin(BindingRef::new("b")).acquire());
        drop(failing);
        assert!(limiter.begin(BindingRef::new("b")).acquire());
    }
}
