//! What the stages found, and the one place where that turns into conditions and a retry.

use std::time::Duration;

use azbind_api::conditions::{self, Condition, READY_PARTS, kind, reason};

use super::context::Context;
use crate::{
    blocked::{Blocked, Progress, Severity, Source, State},
    conditions::{Conditions, Stall},
};

const SUSPENDED: &str = "nothing is changed or checked until spec.suspend is cleared";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    /// Nothing will change until a person acts.
    pub slowly: bool,
    /// Azure's `Retry-After`.
    pub not_before: Duration,
}

impl Retry {
    pub const SOON: Self = Self {
        slowly: false,
        not_before: Duration::ZERO,
    };
}

#[derive(Default)]
pub(super) struct Report {
    /// By condition type. Success carries the condition's message.
    results: Vec<(&'static str, Progress<String>)>,
    /// Trouble that does not make a working binding unready. It shows in `Synced`.
    housekeeping: Vec<Blocked>,
    retry: Option<Retry>,
}

/// Collecting.
impl Report {
    pub fn set(&mut self, condition: &'static str, result: Progress<String>) {
        if let Err(blocked) = &result {
            self.retry_for(blocked);
        }
        self.results.push((condition, result));
    }

    pub fn housekeeping(&mut self, result: Progress) {
        if let Err(blocked) = result {
            self.retry_for(&blocked);
            self.housekeeping.push(blocked);
        }
    }

    /// Asks for a retry, unless something else will trigger the next pass.
    pub fn retry_for(&mut self, blocked: &Blocked) {
        let not_before = match blocked.state {
            State::Failed { retry_after, .. } => retry_after.unwrap_or_default(),
            State::Waiting(Source::Polled) => Duration::ZERO,
            State::Waiting(Source::Watched) | State::Planned(_) => return,
        };
        let slowly = blocked.severity == Severity::Stalled;
        let earlier = self.retry.unwrap_or(Retry { slowly, not_before });
        self.retry = Some(Retry {
            slowly: slowly && earlier.slowly,
            not_before: not_before.max(earlier.not_before),
        });
    }

    pub fn retry(&self) -> Option<Retry> {
        self.retry
    }

    pub fn is_authorized(&self) -> bool {
        self.get(kind::AUTHORIZED).is_some_and(Result::is_ok)
    }

    pub fn is_ready(&self) -> bool {
        self.is_authorized() && self.blocked().next().is_none()
    }

    fn get(&self, condition: &str) -> Option<&Progress<String>> {
        let found = self.results.iter().find(|(kind, _)| *kind == condition);
        found.map(|(_, result)| result)
    }

    fn blocked(&self) -> impl Iterator<Item = &Blocked> {
        (self.results.iter()).filter_map(|(_, result)| result.as_ref().err())
    }
}

/// Writing conditions.
impl Report {
    /// Whether a ready binding keeps its status because only reads are missing. A check that
    /// fails says nothing about what it was meant to check.
    pub fn keeps_previous(&self, cx: &Context, stored: &[Condition]) -> bool {
        self.blocked().next().is_some()
            && self.blocked().all(Blocked::is_unobserved)
            && cx.was_true(kind::READY)
            && conditions::is_true(stored, kind::READY)
            && !cx.binding.is_deleting()
    }

    /// `is_last` says that the pass has no steps left.
    pub fn conditions(&self, cx: &Context, stored: &[Condition], is_last: bool) -> Vec<Condition> {
        let mut next = Conditions::new(stored, cx.binding.metadata.generation, cx.timers.now());
        let is_suspended = cx.is_suspended() && !cx.binding.is_deleting();
        if is_suspended {
            set_suspended(&mut next);
        } else if self.keeps_previous(cx, stored) {
            keep(&mut next, [kind::READY].iter().chain(&READY_PARTS));
        } else if self.results.is_empty() {
            keep(
                &mut next,
                [kind::READY, kind::RECONCILING, kind::STALLED]
                    .iter()
                    .chain(&READY_PARTS),
            );
        } else {
            READY_PARTS
                .iter()
                .for_each(|part| self.set_part(cx, &mut next, part));
            self.set_ready(cx, &mut next);
        }
        self.set_synced(&mut next, is_suspended, is_last);
        if cx.input.is_reconcile_limited {
            let message = "this namespace has asked for more checks with azbind.dev/reconcile than \
                           its rate limit allows; the latest request waits for its turn";
            next.set(kind::RECONCILE_LIMITED, true, reason::RATE_LIMITED, message);
        }
        // That one belongs to the workload reconciler.
        next.keep(kind::WORKLOADS_CURRENT);
        next.build()
    }

    fn set_ready(&self, cx: &Context, next: &mut Conditions) {
        let Some(worst) = self.blocked().cloned().reduce(Blocked::worse) else {
            return next.ready("the identity is ready to use");
        };
        let stall = match worst.severity {
            Severity::Transient => Stall::Never,
            Severity::StalledAfterGrace => Stall::After(cx.input.grace.stall),
            Severity::Stalled => Stall::Now,
        };
        if let Some(stalls_in) = next.not_ready(worst.reason.as_str(), &worst.to_string(), stall) {
            cx.timers.wake_in(stalls_in);
        }
    }

    fn set_part(&self, cx: &Context, next: &mut Conditions, part: &str) {
        let was_true = next.previous(part).is_some_and(|c| c.status == "True");
        match self.get(part) {
            Some(Ok(message)) => next.set_true(part, message),
            Some(Err(blocked)) => set_blocked(next, part, blocked),
            // Nothing was looked at, so what worked stays as it was.
            None if cx.binding.is_deleting() || was_true && !self.is_authorized() => {
                next.keep(part)
            }
            None => {
                if let Some((first, _)) = self.results.iter().find(|(_, result)| result.is_err()) {
                    next.set_false(part, reason::PROGRESSING, &format!("waiting for {first}"));
                }
            }
        }
    }

    fn set_synced(&self, next: &mut Conditions, is_suspended: bool, is_last: bool) {
        let failures = self.blocked().filter(|b| b.azure_failure().is_some());
        let housekeeping = self.housekeeping.iter().filter(|b| !b.is_planned());
        match failures.chain(housekeeping).cloned().reduce(Blocked::worse) {
            Some(worst) => set_blocked(next, kind::SYNCED, &worst),
            None if is_suspended => next.set_false(kind::SYNCED, reason::SUSPENDED, SUSPENDED),
            None if self.is_authorized() && is_last => {
                next.set_true(kind::SYNCED, "the last check against Azure succeeded");
            }
            None => next.keep(kind::SYNCED),
        }
    }
}

/// A suspended binding that worked stays ready, so that it holds up no deployment. One that did
/// not is neither `Reconciling` nor `Stalled`.
fn set_suspended(next: &mut Conditions) {
    match next.previous(kind::READY).filter(|c| c.status == "True") {
        Some(ready) => next.set(kind::READY, true, &ready.reason, &ready.message),
        None => next.set_false(kind::READY, reason::SUSPENDED, SUSPENDED),
    }
    keep(next, &READY_PARTS);
}

fn set_blocked(next: &mut Conditions, kind: &str, blocked: &Blocked) {
    next.set_false(kind, blocked.reason.as_str(), &blocked.to_string());
}

fn keep<'k>(next: &mut Conditions, kinds: impl IntoIterator<Item = &'k &'static str>) {
    kinds.into_iter().for_each(|kind| next.keep(kind));
}
