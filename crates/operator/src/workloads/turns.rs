//! The limit on workloads that restart at once across the cluster.
//!
//! The bindings' status is the record, and seeds this at start. Counting here as well closes the
//! gap between a decision and its arrival in the cache.

use std::collections::{HashMap, VecDeque};

use futures::channel::mpsc::{self, UnboundedReceiver, UnboundedSender};
use parking_lot::Mutex;

use super::Key;

pub(super) struct Turns {
    limit: usize,
    state: Mutex<State>,
    call: UnboundedSender<Key>,
}

#[derive(Default)]
struct State {
    held: HashMap<Key, usize>,
    waiting: VecDeque<Key>,
}

/// One binding's pass. Turns that it takes are given back unless they are committed.
pub(super) struct Turn<'a> {
    turns: &'a Turns,
    binding: Key,
    committed: usize,
    refused: bool,
}

impl Turns {
    /// The stream names bindings that waited, once there is room for them.
    pub fn new(limit: usize) -> (Self, UnboundedReceiver<Key>) {
        let (call, called) = mpsc::unbounded();
        let state = Mutex::default();
        (Self { limit, state, call }, called)
    }

    pub fn begin(&self, binding: Key) -> Turn<'_> {
        let committed = self.state.lock().held.get(&binding).copied();
        Turn {
            turns: self,
            committed: committed.unwrap_or(0),
            refused: false,
            binding,
        }
    }

    fn room(&self, state: &State) -> usize {
        self.limit.saturating_sub(state.held.values().sum())
    }

    /// No namespace gets every turn, so that its stuck rollouts hold up nobody else.
    fn has_room_for(&self, state: &State, binding: &Key) -> bool {
        let neighbours = (state.held.iter()).filter(|(key, _)| key.namespace == binding.namespace);
        let held: usize = neighbours.map(|(_, held)| held).sum();
        self.room(state) > 0 && (held == 0 || held + 1 < self.limit)
    }
}

impl Turn<'_> {
    /// Takes a turn for one more workload, or joins the queue.
    pub fn take(&mut self) -> bool {
        let mut state = self.turns.state.lock();
        let granted = self.turns.has_room_for(&state, &self.binding);
        if granted {
            *state.held.entry(self.binding.clone()).or_default() += 1;
        }
        self.refused |= !granted;
        granted
    }

    /// Returns a turn that was taken in this pass and not used.
    pub fn give_back(&mut self) {
        if let Some(held) = self.turns.state.lock().held.get_mut(&self.binding) {
            *held = held.saturating_sub(1);
        }
    }

    /// The binding's stored status now shows this many workloads rolling.
    pub fn commit(&mut self, rolling: usize) {
        self.committed = rolling;
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.turns.state.lock();
        match self.committed {
            0 => state.held.remove(&self.binding),
            rolling => state.held.insert(self.binding.clone(), rolling),
        };
        if self.refused && !state.waiting.contains(&self.binding) {
            state.waiting.push_back(self.binding.clone());
        }
        for _ in 0..self.turns.room(&state) {
            let next = (state.waiting.iter()).position(|key| self.turns.has_room_for(&state, key));
            let Some(binding) = next.and_then(|at| state.waiting.remove(at)) else {
                break;
            };
            self.turns.call.unbounded_send(binding).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};

    use super::*;

    #[test]
    fn the_first_to_wait_is_called_when_a_turn_ends() {
        let (turns, mut called) = Turns::new(1);
        let [a, b, c] = ["a", "b", "c"].map(Key::new);
        turns.begin(a.clone()).commit(1);
        assert!(!turns.begin(b.clone()).take());
        assert!(!turns.begin(c).take());
        assert_eq!(called.next().now_or_never(), None);

        turns.begin(a).commit(0);

        assert_eq!(called.next().now_or_never(), Some(Some(b)));
        assert_eq!(called.next().now_or_never(), None);
    }

    #[test]
    fn one_turn_is_kept_for_other_namespaces() {
        let (turns, mut called) = Turns::new(3);
        turns.begin(Key::new("a").within("busy")).commit(2);
        assert!(!turns.begin(Key::new("b").within("busy")).take());
        assert_eq!(called.next().now_or_never(), None);
        assert!(turns.begin(Key::new("a").within("other")).take());
    }

    #[test]
    fn a_turn_that_status_never_showed_is_given_back() {
        let (turns, _called) = Turns::new(1);
        let mut failing = turns.begin(Key::new("a"));
        assert!(failing.take());
        assert!(!turns.begin(Key::new("b")).take());
        drop(failing);
        assert!(turns.begin(Key::new("b")).take());
    }
}
