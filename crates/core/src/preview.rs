//! What the operator would do about a binding, found out without writing anything.
//!
//! A [`Preview`] runs the passes of [`plan`] as the operator does. It hands the reads to its
//! caller, pretends the writes in a [`World`], and moves its clock past each delay.

mod world;

use std::time::Duration;

use azbind_api::{WorkloadIdentityBinding, keys};
use jiff::Timestamp;
use kube::ResourceExt;

pub use self::world::{Before, World};
use crate::{
    cluster,
    plan::{Action, Check, Knowledge, Outcome, Situation, Step, plan},
};

/// More than the delays that can follow one another, but a wait for pods is endless.
const MAX_PASSES: usize = 8;
const MAX_STAGES: usize = 100 * MAX_PASSES;

/// A write that users would care about: not one of status or of a finalizer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Write {
    pub action: Action,
    pub before: Before,
    /// The delays that come before it.
    pub after: Duration,
}

pub struct Preview {
    situation: Situation,
    knowledge: Knowledge,
    started: Timestamp,
    now: Timestamp,
    passes: usize,
    stages: usize,
    /// The binding as the writes so far have left it.
    binding: WorkloadIdentityBinding,
    writes: Vec<Write>,
}

impl Preview {
    pub fn new(situation: Situation, now: Timestamp) -> Self {
        let mut knowledge = Knowledge::default();
        knowledge.begin(Check::Due, situation.patience.lag, now);
        Self {
            binding: situation.binding.clone(),
            situation,
            knowledge,
            started: now,
            now,
            passes: 1,
            stages: 0,
            writes: Vec::new(),
        }
    }

    /// The next reads, each to be given to [`Self::learn`]. With none, the preview is complete.
    pub fn reads(&mut self, world: &mut World) -> Vec<Action> {
        let mut reads = Vec::new();
        while reads.is_empty() && self.stages < MAX_STAGES {
            self.stages += 1;
            let next = plan(&self.situation, &self.knowledge, self.now);
            if next.steps.is_empty() {
                self.knowledge.finish(&next);
                match next.wake_at.filter(|_| self.passes < MAX_PASSES) {
                    Some(time) => self.begin_pass(time),
                    None => self.stages = MAX_STAGES,
                }
            }
            for step in next.steps {
                if step.action.is_write() {
                    self.pretend(world, step);
                } else {
                    reads.push(step.action);
                }
            }
        }
        reads
    }

    /// Takes what a read really gave.
    pub fn learn(&mut self, world: &mut World, action: Action, outcome: Outcome) {
        let outcome = world.amend(self.binding.namespace(), &action, outcome);
        let step = Step {
            action,
            notice: None,
        };
        self.knowledge.learn(step, outcome, self.now);
    }

    /// The binding with the status that it would end up with, and the writes in their order.
    pub fn finish(self) -> (WorkloadIdentityBinding, Vec<Write>) {
        (self.binding, self.writes)
    }

    fn begin_pass(&mut self, time: Timestamp) {
        (self.now, self.passes) = (time, self.passes + 1);
        self.situation.binding = self.binding.clone();
        (self.knowledge).begin(Check::Skip, self.situation.patience.lag, time);
    }

    fn pretend(&mut self, world: &mut World, step: Step) {
        let (outcome, before) = world.pretend(&self.binding, &step.action);
        match &step.action {
            Action::Cluster(cluster::Call::WriteStatus(status)) => {
                self.binding.status = Some((**status).clone());
            }
            Action::Cluster(cluster::Call::AddFinalizer) => {
                self.binding.finalizers_mut().push(keys::FINALIZER.into());
            }
            Action::Cluster(cluster::Call::RemoveFinalizer) => {
                (self.binding.finalizers_mut()).retain(|name| name != keys::FINALIZER);
            }
            Action::Cluster(cluster::Call::ProtectProfile(_) | cluster::Call::FreezeProfile(_)) => {
            }
            action => self.writes.push(Write {
                action: action.clone(),
                before,
                after: self.now.duration_since(self.started).unsigned_abs(),
            }),
        }
        self.knowledge.learn(step, outcome, self.now);
    }
}
