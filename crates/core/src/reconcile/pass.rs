//! The loop that the operator, the preview and the tests all run.

use azbind_api::WorkloadIdentityBinding;
use jiff::Timestamp;

use super::{
    input::{Input, Parsed},
    plan::{Requeue, plan},
    report::Retry,
};
use crate::{
    arm::IdentityId,
    observed::{Check, Observed},
    step::{Outcome, Step},
};

/// Far more than any pass needs. It turns a fault in the planner into a retry, not a spin.
const MAX_ROUNDS: usize = 100;

/// One reconciliation of one binding.
///
/// ```text
/// while let Some(steps) = pass.next_steps(now()) {
///     for step in steps {
///         let outcome = perform(&step);
///         pass.record(step, outcome, now());
///     }
/// }
/// let (input, observed, requeue) = pass.finish();
/// ```
pub struct Pass {
    input: Input,
    parsed: Parsed,
    observed: Observed,
    rounds: usize,
    /// Set once the pass is over.
    requeue: Option<Requeue>,
}

impl Pass {
    /// `observed` is what the binding's last pass left, or the default.
    pub fn begin(input: Input, mut observed: Observed, check: Check, now: Timestamp) -> Self {
        observed.begin_pass(check, input.grace.lag, now);
        Self {
            parsed: Parsed::new(&input),
            input,
            observed,
            rounds: 0,
            requeue: None,
        }
    }

    pub fn input(&self) -> &Input {
        &self.input
    }

    /// The identities that the pass may write to. Claims have no ETag, so the caller must keep
    /// other passes off these until this one is over.
    pub fn identities(&self) -> Vec<IdentityId> {
        self.parsed.identities().cloned().collect()
    }

    /// Steps that do not depend on each other, and so may run side by side. `None` when the pass
    /// is over.
    pub fn next_steps(&mut self, now: Timestamp) -> Option<Vec<Step>> {
        if self.requeue.is_some() || self.is_endless() {
            return None;
        }
        self.rounds += 1;
        let next = plan(&self.input, &self.parsed, &self.observed, now);
        if next.steps.is_empty() {
            self.observed.set_timers(next.timers);
            self.requeue = Some(next.requeue);
            return None;
        }
        Some(next.steps)
    }

    pub fn record(&mut self, step: Step, outcome: Outcome, now: Timestamp) {
        self.observed.record(step, outcome, now);
    }

    /// Whether the planner has failed to come to an end, which is a bug.
    pub fn is_endless(&self) -> bool {
        self.requeue.is_none() && self.rounds >= MAX_ROUNDS
    }

    /// When the next pass is due. One that was broken off is tried again.
    pub fn requeue(&self) -> Requeue {
        self.requeue.unwrap_or(Requeue {
            wake_at: None,
            retry: Some(Retry::SOON),
        })
    }

    /// The input, what to hand to the binding's next pass, and when that is due.
    pub fn finish(mut self) -> (Input, Observed, Requeue) {
        let requeue = self.requeue();
        self.observed.end_pass();
        (self.input, self.observed, requeue)
    }

    /// Starts the next pass, with nothing changed but the binding.
    pub(crate) fn restart(&mut self, binding: WorkloadIdentityBinding, now: Timestamp) {
        let input = Input {
            binding,
            ..self.input.clone()
        };
        let observed = std::mem::take(&mut self.observed);
        *self = Self::begin(input, observed, Check::Skip, now);
    }
}
