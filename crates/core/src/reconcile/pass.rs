//! The loop that the operator, the preview and the tests all run.

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use jiff::Timestamp;

use super::{
    adopt,
    input::{Input, Parsed},
    plan::{Requeue, plan},
    report::Retry,
};
use crate::{
    arm::IdentityId,
    azure,
    bound::claim_of,
    observed::{Author, Check, Observed, RecentWrites, after},
    step::{Outcome, Step, Write},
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
    written: RecentWrites,
    rounds: usize,
    /// Set once the pass is over.
    requeue: Option<Requeue>,
}

impl Pass {
    /// `observed` is what the binding's last pass left, or the default.
    pub fn begin(input: Input, mut observed: Observed, check: Check, now: Timestamp) -> Self {
        observed.begin_pass(check, input.grace.lag, now);
        if adopt::is_asked_to_resume(&input.binding) {
            observed.forget_restored_marks();
        }
        Self {
            parsed: Parsed::new(&input),
            input,
            observed,
            written: RecentWrites::default(),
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

    /// Tells the pass what other bindings have just written. Call it once the identities are
    /// locked, and hand [`Self::take_writes`] on before they are released.
    pub fn follow(&mut self, recent: &RecentWrites, now: Timestamp) {
        let uid = self.input.binding.metadata.uid.clone();
        self.observed.set_recent_writes(recent.for_pass(uid, now));
    }

    /// The writes that the pass has made, for [`RecentWrites::extend`].
    pub fn take_writes(&mut self) -> RecentWrites {
        std::mem::take(&mut self.written)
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
        if let (Step::Write(Write::Azure { profile, write }, _), Outcome::Azure(result)) =
            (&step, &outcome)
        {
            self.record_write(profile, write, result, now);
        }
        self.observed.record(step, outcome, now);
    }

    fn record_write(
        &mut self,
        profile: &str,
        write: &azure::Write,
        result: &Result<azure::Response, azure::Failure>,
        now: Timestamp,
    ) {
        let Some(profile) = self.input.profile(profile) else {
            return;
        };
        let author = Author {
            uid: self.input.binding.metadata.uid.clone(),
            claim: claim_of(&self.input.binding, profile),
        };
        let lag_ends = after(now, self.input.grace.lag);
        self.written.push(author, write, result, lag_ends);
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
