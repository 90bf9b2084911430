//! Decides which binding has a pass next.
//!
//! Each urgency has workers of its own in each lane, so none waits for another's, and namespaces
//! take turns at them. Azure's rate limits are shared out by the pacer, in the same order.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    time::Duration,
};

use azbind_azure::{RoundRobin, Urgency};
use tokio::time::Instant;

use super::work::{Cause, Key, Lane, Next, NextPass, Work};

/// Enough to use a subscription's whole write rate, and too few to take all of a lane's workers.
const PASSES_PER_NAMESPACE: usize = 24;
/// For this long after an edit or a deletion, somebody is taken to wait for its retries.
const ATTENTION: Duration = Duration::from_secs(15);
/// After an outage, the number of bindings that have resumed doubles in this time.
const RECOVERY_STEP: Duration = Duration::from_secs(2);

/// They bound memory. The pace of calls is the pacer's matter.
fn workers(lane: &Lane, urgency: Urgency) -> usize {
    match urgency {
        _ if *lane == Lane::Large => 1,
        Urgency::Quarantine | Urgency::Check => 8,
        Urgency::Deletion => 32,
        Urgency::Edit => 48,
        Urgency::Bulk => 16,
    }
}

/// The right to run one pass, to be handed back to [`WorkQueue::finish`].
#[derive(Debug)]
pub(super) struct Ticket {
    pub key: Key,
    pub work: Work,
    lane: Lane,
    recoveries: u64,
}

pub(super) struct WorkQueue<L> {
    lane_of: L,
    clock_speed: f64,
    bindings: HashMap<Key, Entry>,
    pools: BTreeMap<(Urgency, Lane), Pool>,
    /// Counts the running passes of each namespace, by its share.
    shares: HashMap<Share, usize>,
    timers: BTreeSet<(Instant, Timer, Key)>,
    /// Those that wait for an outage to end.
    parked: BTreeSet<Key>,
    recoveries: u64,
}

#[derive(Default)]
struct Entry {
    /// Apart from a drift check, which an edit should not wait for.
    work: Option<Work>,
    is_check_due: bool,
    is_running: bool,
    /// By urgency, whether a pool lists it. It may do so for work that is done.
    is_listed: [bool; 5],
    /// By [`Timer`].
    timers: [Option<(Instant, Work)>; 3],
    /// The last edit or deletion.
    attention: Option<(Instant, Urgency)>,
}

#[derive(Default)]
struct Pool {
    waiting: RoundRobin<Key>,
    running: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Pass,
    Check,
    Request,
}

/// A spec can name any subscription, so all such lanes count together.
#[derive(PartialEq, Eq, Hash)]
struct Share(String, Urgency, Option<Lane>);

impl Share {
    fn new(namespace: &str, urgency: Urgency, lane: &Lane) -> Self {
        let is_elsewhere = matches!(
            lane,
            Lane::Profile {
                elsewhere: Some(_),
                ..
            }
        );
        Self(
            namespace.into(),
            urgency,
            (!is_elsewhere).then(|| lane.clone()),
        )
    }
}

impl<L: Fn(&Key) -> Lane> WorkQueue<L> {
    pub fn new(lane_of: L, clock_speed: f64) -> Self {
        Self {
            lane_of,
            clock_speed,
            bindings: HashMap::new(),
            pools: BTreeMap::new(),
            shares: HashMap::new(),
            timers: BTreeSet::new(),
            parked: BTreeSet::new(),
            recoveries: 0,
        }
    }

    pub fn add(&mut self, key: Key, work: Work, now: Instant) {
        if matches!(work.urgency, Urgency::Deletion | Urgency::Edit) {
            self.bindings.entry(key.clone()).or_default().attention = Some((now, work.urgency));
        }
        self.make_due(key, work);
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, ..)| *at)
    }

    /// The next pass for which a worker is free.
    pub fn pop(&mut self, now: Instant) -> Option<Ticket> {
        while let Some((_, timer, key)) = self.timers.first().filter(|t| t.0 <= now).cloned() {
            if let Some(work) = self.set_timer(&key, timer, None) {
                self.make_due(key, work);
            }
        }
        let ticket = (self.pools.iter_mut()).find_map(|((urgency, lane), pool)| {
            let share = |namespace: &str| Share::new(namespace, *urgency, lane);
            while pool.running < workers(lane, *urgency) {
                // A namespace that has no worker does not wait for a round of those that have.
                let key = [1, PASSES_PER_NAMESPACE].iter().find_map(|most| {
                    (pool.waiting).pop_of(|name| self.shares.get(&share(name)) < Some(most))
                })?;
                if let Some(work) = self.bindings.get_mut(&key).and_then(|e| e.start(*urgency)) {
                    pool.running += 1;
                    *self.shares.entry(share(key.namespace())).or_default() += 1;
                    let (lane, recoveries) = (lane.clone(), self.recoveries);
                    return Some(Ticket {
                        key,
                        work,
                        lane,
                        recoveries,
                    });
                }
            }
            None
        });
        self.pools
            .retain(|_, pool| pool.running > 0 || !pool.waiting.is_empty());
        ticket
    }

    pub fn finish(&mut self, ticket: Ticket, next: Next, now: Instant) {
        let (key, urgency) = (&ticket.key, ticket.work.urgency);
        let share = Share::new(key.namespace(), urgency, &ticket.lane);
        self.shares.entry(share).and_modify(|running| *running -= 1);
        self.shares.retain(|_, running| *running > 0);
        (self.pools.entry((urgency, ticket.lane.clone()))).and_modify(|pool| pool.running -= 1);

        let entry = self.bindings.entry(key.clone()).or_default();
        entry.is_running = false;
        entry.is_check_due &= next.check_in.is_none();
        if next.is_gone && entry.work.is_none() {
            return self.forget(key);
        }
        if let Some(pass) = next.pass {
            self.schedule_pass(&ticket, pass, now);
        }
        if let Some(wait) = next.check_in {
            self.set_timer(
                key,
                Timer::Check,
                now.checked_add(wait).map(|at| (at, Work::CHECK)),
            );
        }
        if let Some(wait) = next.request_in {
            let (urgency, cause) = (Urgency::Bulk, Cause::ReconcileRequest);
            self.set_timer(
                key,
                Timer::Request,
                Some((now + wait, Work { urgency, cause })),
            );
        }
        self.list(key);
    }

    /// An outage has ended. If it was another one, the bindings find out without a call.
    pub fn recover(&mut self, now: Instant) {
        self.recoveries += 1;
        let step = RECOVERY_STEP.div_f64(self.clock_speed);
        let mut parked = RoundRobin::default();
        for key in mem::take(&mut self.parked) {
            parked.push(key.namespace(), key.clone());
        }
        for (number, key) in (1_u32..).zip(std::iter::from_fn(|| parked.pop_of(|_| true))) {
            let work = self.retry(&key, now);
            let at = match work.urgency {
                Urgency::Bulk => now + step.mul_f64(f64::from(number).log2()),
                _ => now,
            };
            self.set_timer(&key, Timer::Pass, Some((at, work)));
        }
    }

    fn schedule_pass(&mut self, ticket: &Ticket, pass: NextPass, now: Instant) {
        let key = &ticket.key;
        self.parked.remove(key);
        let timer = match pass {
            NextPass::OnChange => None,
            NextPass::Continue(wait) => {
                Some((wait, Work::new(ticket.work.urgency.min(Urgency::Bulk))))
            }
            NextPass::Retry(wait) => Some((wait, self.retry(key, now + wait.min(ATTENTION)))),
            // It ended while the pass ran.
            NextPass::AfterOutage(_) if ticket.recoveries < self.recoveries => {
                Some((Duration::ZERO, self.retry(key, now)))
            }
            NextPass::AfterOutage(wait) => {
                self.parked.insert(key.clone());
                Some((wait, Work::new(Urgency::Bulk)))
            }
        };
        let timer = timer.and_then(|(wait, work)| Some((now.checked_add(wait)?, work)));
        self.set_timer(key, Timer::Pass, timer);
    }

    fn retry(&self, key: &Key, at: Instant) -> Work {
        let attention = self.bindings.get(key).and_then(|entry| entry.attention);
        let recent = attention.filter(|(since, _)| at < *since + ATTENTION);
        Work::new(recent.map_or(Urgency::Bulk, |(_, urgency)| urgency))
    }

    fn make_due(&mut self, key: Key, work: Work) {
        let entry = self.bindings.entry(key.clone()).or_default();
        match work.urgency {
            Urgency::Check => entry.is_check_due = true,
            _ => entry.work = Some(entry.work.map_or(work, |other| other.merge(work))),
        }
        self.list(&key);
    }

    /// Puts the binding into the pools for what is due.
    fn list(&mut self, key: &Key) {
        let Some(entry) = self.bindings.get_mut(key).filter(|entry| !entry.is_running) else {
            return;
        };
        for work in entry
            .work
            .into_iter()
            .chain(entry.is_check_due.then_some(Work::CHECK))
        {
            if !mem::replace(&mut entry.is_listed[work.urgency as usize], true) {
                let pool = self.pools.entry((work.urgency, (self.lane_of)(key)));
                pool.or_default().waiting.push(key.namespace(), key.clone());
            }
        }
    }

    /// Gives the work of the timer that this replaces.
    fn set_timer(&mut self, key: &Key, timer: Timer, new: Option<(Instant, Work)>) -> Option<Work> {
        let old = mem::replace(&mut self.bindings.get_mut(key)?.timers[timer as usize], new);
        if let Some((at, _)) = old {
            self.timers.remove(&(at, timer, key.clone()));
        }
        self.timers
            .extend(new.map(|(at, _)| (at, timer, key.clone())));
        old.map(|(_, work)| work)
    }

    fn forget(&mut self, key: &Key) {
        for timer in [Timer::Pass, Timer::Check, Timer::Request] {
            self.set_timer(key, timer, None);
        }
        self.parked.remove(key);
        self.bindings.remove(key);
    }
}

impl Entry {
    /// Takes the work that is due at this urgency, if any is and no pass runs.
    fn start(&mut self, urgency: Urgency) -> Option<Work> {
        self.is_listed[urgency as usize] = false;
        let work = match urgency {
            _ if self.is_running => None,
            Urgency::Check => mem::take(&mut self.is_check_due).then_some(Work::CHECK),
            _ => self.work.take_if(|work| work.urgency == urgency),
        };
        self.is_running |= work.is_some();
        work
    }
}

#[cfg(test)]
mod tests;
