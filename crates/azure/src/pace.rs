//! Holds requests back until Azure's rate limits have room, and decides which goes next.

mod budget;
mod limits;
mod queue;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use azbind_core::azure::{Failure, FailureKind};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, timeout, timeout_at},
};

pub use self::queue::{Caller, Priority, RoundRobin, Urgency};
use self::{budget::Budgets, queue::Queue};
pub(crate) use self::{
    budget::SHORT_WAIT,
    limits::{Account, Class, Cost, Lane},
};

const QUEUE_DEADLINE: Duration = Duration::from_secs(300);

tokio::task_local! {
    static URGENCY: Urgency;
}

impl Urgency {
    /// Gives this place to every request that `work` makes, whatever its caller's priority.
    pub async fn scope<T>(self, work: impl Future<Output = T>) -> T {
        URGENCY.scope(self, work).await
    }
}

pub(crate) struct Pacer(Arc<Inner>);

struct Inner {
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    budgets: Budgets,
    lanes: BTreeMap<Lane, Queue<Waiter>>,
    dispatching: bool,
}

struct Waiter {
    cost: Cost,
    go: oneshot::Sender<Result<(), Failure>>,
}

impl Pacer {
    pub fn new(pace: f64) -> Self {
        let state = State {
            budgets: Budgets::new(pace),
            lanes: BTreeMap::new(),
            dispatching: false,
        };
        Self(Arc::new(Inner {
            state: Mutex::new(state),
            changed: Notify::new(),
        }))
    }

    /// Returns when the request may be sent, having charged all of its accounts at once.
    pub async fn admit(&self, cost: &Cost, caller: &Caller) -> Result<(), Failure> {
        let (go, admission) = oneshot::channel();
        {
            let mut state = self.0.state.lock();
            let urgency = URGENCY.try_get().unwrap_or(caller.priority.into());
            if urgency == Urgency::Quarantine && state.budgets.draw_on_reserve(cost, Instant::now())
            {
                return Ok(());
            }
            let waiter = Waiter {
                cost: cost.clone(),
                go,
            };
            let queue = state.lanes.entry(cost.lane).or_default();
            queue.push(&caller.tenant, urgency, waiter);
            if !std::mem::replace(&mut state.dispatching, true) {
                tokio::spawn(dispatch(self.0.clone()));
            }
        }
        self.0.changed.notify_one();
        match timeout(QUEUE_DEADLINE, admission).await {
            Ok(Ok(verdict)) => verdict,
            _ => Err(Failure::new(
                FailureKind::Throttled,
                "more calls are waiting than Azure's rate limits let through",
            )),
        }
    }

    /// Azure refused all the same, so somebody else spends from this account too.
    pub fn throttled(&self, account: Account, wait: Duration) {
        self.0.state.lock().budgets.hold(account, wait);
        self.0.changed.notify_one();
    }
}

/// Runs for as long as anybody waits.
async fn dispatch(inner: Arc<Inner>) {
    loop {
        let Some(next) = inner.state.lock().serve(Instant::now()) else {
            return;
        };
        let _ = timeout_at(next, inner.changed.notified()).await;
    }
}

impl State {
    /// Lets through whoever can go, and returns when to look again.
    fn serve(&mut self, now: Instant) -> Option<Instant> {
        loop {
            let mut next = now + QUEUE_DEADLINE;
            let mut served = false;
            // One from each lane in a round, since lanes share the wider accounts.
            for (lane, queue) in &mut self.lanes {
                let mut is_due = |accounts: &mut dyn Iterator<Item = Account>| {
                    let opens = self.budgets.available_at(accounts, now).unwrap_or(now);
                    if opens > now {
                        next = next.min(opens);
                    }
                    opens <= now
                };
                if !is_due(&mut lane.accounts()) {
                    continue;
                }
                let ready = queue.pop(|w| w.go.is_closed() || is_due(&mut w.cost.accounts()));
                if let Some(Waiter { cost, go }) = ready {
                    let verdict = self.budgets.available_at(cost.accounts(), now).map(drop);
                    let admitted = verdict.is_ok();
                    if go.send(verdict).is_ok() && admitted {
                        self.budgets.charge(cost.accounts(), now);
                    }
                    served = true;
                }
            }
            self.lanes.retain(|_, queue| !queue.is_empty());
            if !served {
                self.dispatching = !self.lanes.is_empty();
                return self.dispatching.then_some(next);
            }
        }
    }
}
