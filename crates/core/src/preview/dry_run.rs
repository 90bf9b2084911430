//! Runs passes as the operator does, but hands its caller only the reads. It pretends the writes
//! in an [`Overlay`], and moves its clock past each delay.

use std::time::Duration;

use azbind_api::{keys, v1alpha1::WorkloadIdentityBinding};
use jiff::Timestamp;
use kube::ResourceExt;

use super::overlay::{Overlay, Replaced};
use crate::{
    cluster,
    reconcile::{Check, Event, Input, Observed, Outcome, Pass, Read, Step, Write},
};

/// More than the delays that can follow one another. A wait for pods would be endless.
const MAX_PASSES: usize = 8;

/// A write that users would care about: not one of status or of a finalizer.
#[derive(Clone, Debug)]
pub struct Change {
    pub write: Write,
    pub replaced: Replaced,
    /// The delays that come before it.
    pub after: Duration,
}

pub struct DryRun {
    pass: Pass,
    passes: usize,
    started: Timestamp,
    now: Timestamp,
    /// The binding as the writes so far have left it.
    binding: WorkloadIdentityBinding,
    changes: Vec<Change>,
}

impl DryRun {
    pub fn new(input: Input, now: Timestamp) -> Self {
        Self {
            binding: input.binding.clone(),
            pass: Pass::begin(input, Observed::default(), Check::Due, now),
            passes: 1,
            started: now,
            now,
            changes: Vec::new(),
        }
    }

    /// The next reads, each to be given to [`Self::record`]. With none, the dry run is complete.
    pub fn next_reads(&mut self, overlay: &mut Overlay) -> Vec<Read> {
        let mut reads = Vec::new();
        while reads.is_empty() {
            let Some(steps) = self.pass.next_steps(self.now) else {
                match self.pass.requeue().wake_at {
                    Some(time) if self.passes < MAX_PASSES => self.skip_to(time),
                    _ => break,
                }
                continue;
            };
            for step in steps {
                match step {
                    Step::Read(read) => reads.push(read),
                    Step::Write(write, event) => self.pretend(overlay, write, event),
                }
            }
        }
        reads
    }

    /// Takes what a read really gave.
    pub fn record(&mut self, overlay: &mut Overlay, read: Read, outcome: Outcome) {
        let outcome = overlay.amend(self.binding.namespace(), &read, outcome);
        self.pass.record(Step::Read(read), outcome, self.now);
    }

    /// The binding with the status that it would end up with, and the changes in their order.
    pub fn finish(self) -> (WorkloadIdentityBinding, Vec<Change>) {
        (self.binding, self.changes)
    }

    fn skip_to(&mut self, time: Timestamp) {
        (self.now, self.passes) = (time, self.passes + 1);
        self.pass.restart(self.binding.clone(), time);
    }

    fn pretend(&mut self, overlay: &mut Overlay, write: Write, event: Option<Event>) {
        use cluster::Write::{
            AddFinalizer, FreezeProfile, ProtectProfile, RemoveFinalizer, Status,
        };
        let (outcome, replaced) = overlay.pretend(&self.binding, &write);
        match &write {
            Write::Cluster(Status(status)) => self.binding.status = Some((**status).clone()),
            Write::Cluster(AddFinalizer) => {
                self.binding.finalizers_mut().push(keys::FINALIZER.into())
            }
            Write::Cluster(RemoveFinalizer) => {
                (self.binding.finalizers_mut()).retain(|name| name != keys::FINALIZER);
            }
            Write::Cluster(ProtectProfile(_) | FreezeProfile(_)) => {}
            write => self.changes.push(Change {
                write: write.clone(),
                replaced,
                after: self.now.duration_since(self.started).unsigned_abs(),
            }),
        }
        self.pass
            .record(Step::Write(write, event), outcome, self.now);
    }
}
