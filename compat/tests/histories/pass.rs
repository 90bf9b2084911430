//! The operator's loop, one step at a time so that anything can happen in between.

use std::{collections::BTreeMap, mem};

use azbind_core::{
    azure::{Failure, FailureKind, Reply},
    cluster,
    plan::{Action, Check, Knowledge, Outcome, Patience, Situation, Step, plan},
};
use jiff::Timestamp;

use crate::{
    Verdict,
    azure::target,
    history::Fault,
    wish::{Ban, Side, Who, Wish},
    world::World,
};

const MAX_STAGES: usize = 40;

pub struct Pass {
    pub who: Who,
    /// These three as they were when the pass began.
    pub wish: Wish,
    pub ban: Ban,
    pub revokes: bool,
    pub situation: Situation,
    /// For each thing in Azure that the pass has read, the moment whose state it saw.
    pub read: BTreeMap<String, Timestamp>,
    /// When it created an identity, which it may take to have no roles.
    pub created_at: Option<Timestamp>,
    /// It is a drift check of a spec that had been looked at.
    is_check: bool,
    knowledge: Knowledge,
    basis: String,
    steps: Vec<Step>,
    stages: usize,
}

impl World {
    /// Finishes a paused pass of the same cluster first.
    pub fn reconcile(&mut self, who: Who, check: Check, fault: Fault, after: usize) -> Verdict {
        self.resume(who.0)?;
        match self.begin(who, check) {
            Some(pass) => self.carry_out(pass, fault, after),
            None => Ok(()),
        }
    }

    pub fn resume(&mut self, side: Side) -> Verdict {
        let paused = self.cluster_mut(side).pass.take();
        paused.map_or(Ok(()), |pass| self.carry_out(pass, Fault::Undisturbed, 0))
    }

    fn begin(&mut self, who: Who, check: Check) -> Option<Pass> {
        let now = self.now;
        if self.cluster(who.0).bindings.get(&who)?.memory.is_none() {
            self.lapse(who);
        }
        let cluster = self.cluster_mut(who.0);
        let binding = cluster.bindings.get_mut(&who)?;
        let (wish, patience) = (binding.wish.clone(), Patience::default());
        let basis = (
            wish.suspend,
            binding.object.is_deleting(),
            wish.profile,
            cluster.revokes,
        );
        let basis = format!("{basis:?}");
        let (mut knowledge, before) = binding.memory.take().unwrap_or_default();
        let check = if basis == before { check } else { Check::Due };
        let is_check = check == Check::Due && binding.object.is_observed();
        knowledge.begin(check, patience.lag, now);
        let situation = Situation {
            binding: (*binding.object).clone(),
            profiles: cluster.profiles.clone(),
            policies: cluster.policies.clone(),
            namespace_labels: BTreeMap::new(),
            own_client_ids: [].into(),
            patience,
        };
        let (ban, revokes) = (cluster.ban, cluster.revokes);
        self.count("passes");
        let (read, steps) = Default::default();
        Some(Pass {
            who,
            wish,
            ban,
            revokes,
            situation,
            read,
            created_at: None,
            is_check,
            knowledge,
            basis,
            steps,
            stages: 0,
        })
    }

    fn carry_out(&mut self, mut pass: Pass, mut fault: Fault, mut after: usize) -> Verdict {
        let who = pass.who;
        loop {
            if pass.steps.is_empty() {
                let mut next = plan(&pass.situation, &pass.knowledge, self.now);
                if next.steps.is_empty() {
                    pass.knowledge.finish(&next);
                    self.is_waiting |= next.wake_at.is_some();
                    let binding = self.cluster(who.0).bindings.get(&who);
                    let holds = |kind| binding.is_some_and(|b| b.object.holds(kind));
                    let is_whole = pass.created_at.is_none() && next.retry.is_none();
                    if pass.is_check && is_whole && holds("Ready") && holds("Synced") {
                        self.expect_recovery(&pass);
                    }
                    if let Some(binding) = self.cluster_mut(who.0).bindings.get_mut(&who) {
                        binding.memory = Some((pass.knowledge, pass.basis));
                    }
                    return Ok(());
                }
                pass.stages += 1;
                ensure!(pass.stages < MAX_STAGES, "a pass of {who:?} does not end");
                pass.steps = mem::take(&mut next.steps);
                // The steps of one plan may run in any order.
                let first = self.now.as_millisecond().unsigned_abs() as usize % pass.steps.len();
                pass.steps.rotate_left(first);
            }

            let action = &pass.steps[0].action;
            let is_exposed = match fault {
                Fault::Undisturbed => false,
                Fault::ReadFails => matches!(action, Action::Azure { .. }) && !action.is_write(),
                _ => action.is_write(),
            };
            let strikes = is_exposed && after == 0;
            after = after.saturating_sub(is_exposed.into());
            let struck = if strikes {
                mem::replace(&mut fault, Fault::Undisturbed)
            } else {
                Fault::Undisturbed
            };
            if strikes {
                self.count("faults");
                self.note(|| format!("    {struck:?}"));
            }
            match struck {
                Fault::Crash => {
                    (self.cluster_mut(who.0).bindings.values_mut()).for_each(|b| b.memory = None);
                    return Ok(());
                }
                Fault::Pause => {
                    self.cluster_mut(who.0).pass = Some(pass);
                    return Ok(());
                }
                _ => {}
            }
            let step = pass.steps.remove(0);
            let outcome = match struck {
                Fault::Undisturbed => self.perform(&mut pass, &step.action)?,
                Fault::ReplyLost => self
                    .perform(&mut pass, &step.action)
                    .map(|_| failure(&step))?,
                _ => failure(&step),
            };
            if struck == Fault::ReplyLost {
                self.lapse(who);
            }
            pass.knowledge.learn(step, outcome, self.now);
        }
    }

    fn perform(&mut self, pass: &mut Pass, action: &Action) -> Result<Outcome, String> {
        self.tick();
        let who = pass.who;
        if action.is_write() {
            self.count("writes");
            self.note(|| describe(who, action));
            self.judge_write(pass, action)?;
            self.note_hints(pass, action)?;
        }
        Ok(match action {
            Action::Azure { call, .. } => {
                if let Some(key) = target(call).filter(|_| !call.is_write()) {
                    pass.read.insert(key, self.azure.as_of(call, self.now));
                }
                let reply = self.azure.perform(call, Some(who), self.now);
                if matches!(reply, Ok(Reply::Created(_))) {
                    pass.created_at = Some(self.now);
                }
                Outcome::Azure(reply)
            }
            Action::Cluster(call) => Outcome::Cluster(self.cluster_mut(who.0).perform(who, call)),
        })
    }
}

fn failure(step: &Step) -> Outcome {
    match step.action {
        Action::Azure { .. } => {
            Outcome::Azure(Err(Failure::new(FailureKind::Unavailable, "timed out")))
        }
        Action::Cluster(_) => Outcome::Cluster(Err(cluster::Failure::Other("timed out".into()))),
    }
}

fn describe(who: Who, action: &Action) -> String {
    match action {
        Action::Cluster(cluster::Call::WriteStatus(status)) => {
            let ready = status.conditions.iter().find(|c| c.type_ == "Ready");
            format!("    {who:?}: status {}", ready.map_or("", |c| &c.message))
        }
        Action::Cluster(call) => format!("    {who:?}: {call}"),
        Action::Azure { call, .. } => format!("    {who:?}: {call}"),
    }
}
