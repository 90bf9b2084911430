//! Azure, two clusters and a clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use azbind_api::WorkloadIdentityBinding;
use azbind_core::plan::Check;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    Verdict,
    azure::Azure,
    cluster::{Binding, Cluster},
    history::{Edit, Event, Fault},
    wish::{Side, Slot, Who, Wish},
};

pub type Counts = BTreeMap<&'static str, u64>;

/// Longer than any of the planner's delays.
const ROUND: Duration = Duration::from_secs(310);
pub const READ_LAG: Duration = Duration::from_secs(5);
const MAX_ROUNDS: usize = 14;

pub struct World {
    pub now: Timestamp,
    pub azure: Azure,
    pub clusters: [Cluster; 2],
    /// Identities and objects that a binding has orphaned, or whose only hint it has lost.
    pub abandoned: BTreeSet<(Who, String)>,
    /// Identities and assignments that may stay: retained, or hit by a race.
    pub excused: BTreeSet<String>,
    /// When a binding let go of an identity that is to stay.
    pub retained: BTreeMap<(Who, String), Timestamp>,
    /// When a binding lost track of its last writes while reads lagged.
    pub lapses: Vec<(Who, Timestamp)>,
    /// A pass has asked to be woken.
    pub is_waiting: bool,
    pub counts: Counts,
    pub trace: Option<Vec<String>>,
}

impl World {
    pub fn new() -> Self {
        Self {
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            azure: Azure::new(),
            clusters: [Side::Blue, Side::Green].map(Cluster::new),
            abandoned: BTreeSet::new(),
            excused: BTreeSet::new(),
            retained: BTreeMap::new(),
            lapses: Vec::new(),
            is_waiting: false,
            counts: [("histories", 1), ("writes", 0)].into(),
            trace: None,
        }
    }

    /// The events, then calm, then the deletion of every binding.
    pub fn live_through(&mut self, events: &[Event]) -> Verdict {
        for &event in events {
            self.count("events");
            self.happen(event)?;
        }

        self.note(|| "the faults stop".into());
        (self.azure.lock, self.azure.read_lag, self.azure.lists_lag) =
            (None, Duration::ZERO, false);
        self.now += ROUND;
        self.settle(true)?;
        self.judge_outcome()?;

        for (who, suspended) in self
            .bindings()
            .map(|(who, b)| (who, b.wish.suspend))
            .collect::<Vec<_>>()
        {
            if suspended {
                self.happen(Event::Apply(who, Edit::Suspend(false)))?;
            }
            self.happen(Event::Remove(who))?;
        }
        self.settle(true)?;
        self.judge_outcome()
    }

    fn happen(&mut self, event: Event) -> Verdict {
        self.tick();
        self.note(|| format!("  {event:?}"));
        match event {
            Event::Apply(who, edit) => {
                let present = self.cluster(who.0).bindings.get(&who);
                let mut wish = present.map_or_else(|| Wish::new(who), |b| b.wish.clone());
                edit.apply(&mut wish);
                self.apply(who, wish);
            }
            Event::Remove(who) => self.remove(who)?,
            Event::Rename(side) => {
                let [app, next] = [Slot::App, Slot::Next].map(|slot| Who(side, slot));
                let bindings = &self.cluster(side).bindings;
                let (old, new) = if bindings.contains_key(&app) {
                    (app, next)
                } else {
                    (next, app)
                };
                if let Some(wish) = bindings.get(&old).map(|binding| binding.wish.clone()) {
                    self.apply(new, wish);
                    self.remove(old)?;
                }
            }
            Event::Govern(side, ban, revokes) => self.cluster_mut(side).govern(ban, revokes),
            Event::Meddle(what, nth) => drop(self.meddle(what, nth)),
            Event::Lock(group) => self.azure.lock = group,
            Event::Lag(reads, lists) => {
                // Lag does not turn time back.
                self.now += ROUND * 2;
                self.azure.read_lag = READ_LAG * reads.into();
                self.azure.lists_lag = lists;
            }
            Event::LoseStatus(who) => {
                // A restore takes longer than any lag, and the operator does not survive it.
                self.cluster_mut(who.0).pass = None;
                self.now += ROUND * 2;
                self.lose_hints(who);
                if let Some(binding) = self.cluster_mut(who.0).bindings.get_mut(&who) {
                    (Arc::make_mut(&mut binding.object).status, binding.memory) = (None, None);
                }
            }
            Event::RollPods(side) => self.cluster_mut(side).roll_pods(),
            Event::Wait(seconds) => self.now += Duration::from_secs(seconds),
            Event::Reconcile(who, fault, after) => {
                let check = if after % 2 == 0 {
                    Check::Skip
                } else {
                    Check::Due
                };
                self.reconcile(who, check, fault, after)?;
            }
            Event::Settle => self.settle(false)?,
        }
        Ok(())
    }

    fn apply(&mut self, who: Who, wish: Wish) {
        let spec = wish.spec(who);
        let bindings = &mut self.cluster_mut(who.0).bindings;
        let binding = bindings.entry(who).or_insert_with(|| {
            let mut object = WorkloadIdentityBinding::new(who.name(), spec.clone());
            object.metadata.namespace = Some(who.namespace().into());
            Binding {
                wish: wish.clone(),
                object: Arc::new(object),
                memory: None,
            }
        });
        let object = Arc::make_mut(&mut binding.object);
        *object.metadata.generation.get_or_insert(0) += 1;
        (object.spec, binding.wish) = (spec, wish);
    }

    fn remove(&mut self, who: Who) -> Verdict {
        let now = self.now;
        let cluster = self.cluster_mut(who.0);
        let Ok(object) = cluster.binding_mut(who) else {
            return Ok(());
        };
        if object.metadata.finalizers.is_none() {
            cluster.bindings.remove(&who);
            return self.resume(who.0);
        }
        object.metadata.deletion_timestamp.get_or_insert(Time(now));
        *object.metadata.generation.get_or_insert(0) += 1;
        Ok(())
    }

    /// Runs drift checks until a whole round of them writes nothing.
    fn settle(&mut self, pods_roll: bool) -> Verdict {
        let mut quiet_rounds = 0;
        for _ in 0..MAX_ROUNDS {
            let writes = self.counts["writes"];
            self.is_waiting = false;
            for side in [Side::Blue, Side::Green] {
                self.resume(side)?;
                let cluster = self.cluster_mut(side);
                if pods_roll || cluster.pods.is_empty() {
                    cluster.roll_pods();
                }
                for who in Vec::from_iter(cluster.bindings.keys().copied()) {
                    self.reconcile(who, Check::Due, Fault::Undisturbed, 0)?;
                }
            }
            quiet_rounds = if self.counts["writes"] == writes {
                quiet_rounds + 1
            } else {
                0
            };
            // Under a lock, deletions are tried for ever.
            let is_futile = self.azure.lock.is_some() && !self.is_waiting;
            if quiet_rounds > usize::from(self.is_waiting) || is_futile {
                return Ok(());
            }
            self.now += ROUND;
        }
        ensure!(!pods_roll, "the writes never stop");
        Ok(())
    }

    pub fn cluster(&self, side: Side) -> &Cluster {
        &self.clusters[side as usize]
    }

    pub fn cluster_mut(&mut self, side: Side) -> &mut Cluster {
        &mut self.clusters[side as usize]
    }

    pub fn bindings(&self) -> impl Iterator<Item = (Who, &Binding)> {
        let all = self.clusters.iter().flat_map(|cluster| &cluster.bindings);
        all.map(|(who, binding)| (*who, binding))
    }

    pub fn lapse(&mut self, who: Who) {
        if !self.azure.read_lag.is_zero() {
            self.lapses.push((who, self.now));
        }
    }

    /// Whether a write at this time was forgotten before reads could show it.
    pub fn was_forgotten(&self, who: Who, time: Timestamp) -> bool {
        let unseen = time..=time + READ_LAG;
        (self.lapses.iter()).any(|(other, at)| *other == who && unseen.contains(at))
    }

    /// No two things happen at once.
    pub fn tick(&mut self) {
        self.now += Duration::from_millis(7);
    }

    pub fn count(&mut self, name: &'static str) {
        *self.counts.entry(name).or_default() += 1;
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push(line());
        }
    }
}
