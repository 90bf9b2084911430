//! What has been spent from each account, as sliding windows.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use azbind_core::azure::{Failure, FailureKind};
use tokio::time::Instant;

use super::limits::{Account, Cost};

/// A longer `Retry-After` is reported rather than waited out.
pub(crate) const SHORT_WAIT: Duration = Duration::from_secs(20);

/// Requests do not reach Azure as evenly as they leave, so windows are a little longer here.
const MARGIN: f64 = 1.025;
const JITTER: Duration = Duration::from_millis(10);

/// Each refusal stretches an account's windows, and the stretch then fades.
const STRETCH: f64 = 1.5;
const MAX_STRETCH: f64 = 8.0;
const HALF_LIFE_SECONDS: f64 = 120.0;

/// Longer than any window. Each identity has accounts of its own, so idle ones are forgotten.
const MEMORY: Duration = Duration::from_secs(75);
/// The same for one that was refused, whose windows are stretched.
const MEMORY_OF_HOLD: Duration = Duration::from_secs(300);

pub(super) struct Budgets {
    pace: f64,
    spent: HashMap<Account, Budget>,
    tidied: Instant,
}

#[derive(Default)]
struct Budget {
    /// The newest first.
    sent: VecDeque<Instant>,
    hold: Option<Hold>,
}

#[derive(Clone, Copy)]
struct Hold {
    until: Instant,
    stretch: f64,
}

impl Budgets {
    pub fn new(pace: f64) -> Self {
        Self {
            pace,
            spent: HashMap::new(),
            tidied: Instant::now(),
        }
    }

    /// When all of the accounts have room, unless Azure asked for a long wait.
    pub fn available_at(
        &self,
        accounts: impl Iterator<Item = Account>,
        now: Instant,
    ) -> Result<Instant, Failure> {
        let mut opens = now;
        for account in accounts {
            let Some(budget) = self.spent.get(&account) else {
                continue;
            };
            let held_until = budget.hold.map_or(now, |hold| hold.until);
            if held_until > now + SHORT_WAIT {
                return Err(Failure {
                    kind: FailureKind::Throttled,
                    detail: "Azure has asked for a pause".into(),
                    retry_after: Some(held_until - now),
                });
            }
            opens = opens.max(held_until);
            for &(requests, seconds) in account.limits() {
                if let Some(&oldest) = budget.sent.get(requests - 1) {
                    let stretch = budget.stretch(oldest, self.pace) * MARGIN / self.pace;
                    opens =
                        opens.max(oldest + Duration::from_secs(seconds).mul_f64(stretch) + JITTER);
                }
            }
        }
        Ok(opens)
    }

    pub fn charge(&mut self, accounts: impl Iterator<Item = Account>, now: Instant) {
        for account in accounts {
            if let Some(&(most, _)) = account.limits().last() {
                let sent = &mut self.spent.entry(account).or_default().sent;
                sent.truncate(most - 1);
                sent.push_front(now);
            }
        }
        let memory = MEMORY.div_f64(self.pace);
        if now > self.tidied + memory {
            self.tidied = now;
            let memory_of_hold = MEMORY_OF_HOLD.div_f64(self.pace.min(1.0));
            self.spent.retain(|_, budget| {
                let held_until = budget.hold.map(|hold| hold.until);
                let memory = held_until.map_or(memory, |_| memory_of_hold);
                let last = budget.sent.front().copied().max(held_until);
                last.is_some_and(|last| now < last + memory)
            });
        }
    }

    /// Charges the request although its accounts may be spent, unless Azure has asked for a pause.
    pub fn draw_on_reserve(&mut self, cost: &Cost, now: Instant) -> bool {
        let Some(reserve) = cost.lane.reserve() else {
            return false;
        };
        let mut holds = cost
            .accounts()
            .filter_map(|account| self.spent.get(&account)?.hold);
        let is_paused = holds.any(|hold| hold.until > now);
        let has_room =
            !is_paused && self.available_at([reserve.clone()].into_iter(), now) == Ok(now);
        if has_room {
            self.charge(cost.accounts().chain([reserve]), now);
        }
        has_room
    }

    pub fn hold(&mut self, account: Account, wait: Duration) {
        let now = Instant::now();
        let budget = self.spent.entry(account).or_default();
        budget.hold = Some(match budget.hold {
            // Requests that were on their way together count as one refusal.
            Some(hold) if now < hold.until => Hold {
                until: hold.until.max(now + wait),
                ..hold
            },
            _ => Hold {
                until: now + wait,
                stretch: (budget.stretch(now, self.pace) * STRETCH).min(MAX_STRETCH),
            },
        });
    }
}

impl Budget {
    fn stretch(&self, at: Instant, pace: f64) -> f64 {
        self.hold.map_or(1.0, |hold| {
            let calm = at.saturating_duration_since(hold.until).as_secs_f64() * pace;
            1.0 + (hold.stretch - 1.0) * 0.5_f64.powf(calm / HALF_LIFE_SECONDS)
        })
    }
}
