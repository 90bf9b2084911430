//! Azure, two clusters and a clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use azbind_core::arm::PrincipalId;
use jiff::Timestamp;

use crate::{
    azure::Azure,
    cluster::{Binding, Cluster},
    quarantine::Incident,
    spec::{BindingKey, ClusterId},
};

pub type Counts = BTreeMap<&'static str, u64>;

pub const READ_LAG: Duration = Duration::from_secs(5);

pub struct Model {
    pub now: Timestamp,
    pub azure: Azure,
    pub clusters: [Cluster; 2],
    /// Identities and objects that a deleted binding has orphaned, or that a lost status named.
    pub abandoned: BTreeSet<(BindingKey, String)>,
    /// Those too that have been found again since, but whose past is lost.
    pub once_abandoned: BTreeSet<(BindingKey, String)>,
    /// What a lost status named, and only spec and policy can lead to again: other bindings'
    /// credentials, and roles in another subscription.
    pub forgotten: BTreeSet<(BindingKey, String)>,
    /// The identities whose client id a binding has published.
    pub published: BTreeSet<(BindingKey, String)>,
    /// Identities and assignments that may stay: retained, or hit by a race.
    pub excused: BTreeSet<String>,
    /// Grants of the ledger's kinds of which neither a ledger nor a status knows any more.
    pub unrecorded: BTreeSet<String>,
    /// Those that somebody else made while azbind was making them too.
    pub contested: BTreeSet<String>,
    /// The principals whose tags two clusters have written at once.
    pub raced_ledgers: BTreeSet<PrincipalId>,
    /// When a binding let go of an identity that is to stay.
    pub retained: BTreeMap<(BindingKey, String), Timestamp>,
    /// When a binding lost track of its last writes while reads lagged.
    pub lost_writes: Vec<(BindingKey, Timestamp)>,
    pub incident: Option<Incident>,
    /// A pass has asked to be woken.
    pub is_waiting: bool,
    pub counts: Counts,
    pub trace: Option<Vec<String>>,
}

impl Model {
    pub fn new() -> Self {
        Self {
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            azure: Azure::new(),
            clusters: [ClusterId::Blue, ClusterId::Green].map(Cluster::new),
            abandoned: BTreeSet::new(),
            once_abandoned: BTreeSet::new(),
            forgotten: BTreeSet::new(),
            published: BTreeSet::new(),
            excused: BTreeSet::new(),
            unrecorded: BTreeSet::new(),
            contested: BTreeSet::new(),
            raced_ledgers: BTreeSet::new(),
            retained: BTreeMap::new(),
            lost_writes: Vec::new(),
            incident: None,
            is_waiting: false,
            counts: [("histories", 1), ("writes", 0)].into(),
            trace: None,
        }
    }

    pub fn cluster(&self, cluster_id: ClusterId) -> &Cluster {
        &self.clusters[cluster_id as usize]
    }

    pub fn cluster_mut(&mut self, cluster_id: ClusterId) -> &mut Cluster {
        &mut self.clusters[cluster_id as usize]
    }

    pub fn bindings(&self) -> impl Iterator<Item = (BindingKey, &Binding)> {
        let all = self.clusters.iter().flat_map(|cluster| &cluster.bindings);
        all.map(|(owner, binding)| (*owner, binding))
    }

    pub fn note_lost_writes(&mut self, owner: BindingKey) {
        if !self.azure.read_lag.is_zero() {
            self.lost_writes.push((owner, self.now));
        }
    }

    /// Whether a write at this time was forgotten before reads could show it.
    pub fn was_forgotten(&self, owner: BindingKey, time: Timestamp) -> bool {
        let unseen = time..=time + READ_LAG;
        (self.lost_writes.iter()).any(|(other, at)| *other == owner && unseen.contains(at))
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
