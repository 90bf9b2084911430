//! The state of one call to [`plan`](super::plan), and how steps come about.

use std::{mem, sync::Arc, time::Duration};

use azbind_api::{
    WorkloadIdentityBinding,
    binding::{BindingStatus, DeletionPolicy},
    conditions,
};
use jiff::Timestamp;

use super::{
    Action, Knowledge, Notice, Plan, Situation, Step,
    knowledge::after,
    obstacle::{Obstacle, Progress},
    report::Findings,
};
use crate::{
    azure,
    cluster::{self, Object, ObjectKey},
    policy::Allowance,
    profile::Profile,
    usage::Usage,
};

pub(super) struct Planner<'a> {
    pub at: &'a Situation,
    pub binding: &'a WorkloadIdentityBinding,
    pub known: &'a Knowledge,
    pub now: Timestamp,
    /// The status to be. It starts as the one last written.
    pub status: BindingStatus,
    pub findings: Findings,
    pub plan: Plan,
}

impl<'a> Planner<'a> {
    pub fn new(at: &'a Situation, known: &'a Knowledge, now: Timestamp) -> Self {
        let mut planner = Self {
            at,
            binding: &at.binding,
            known,
            now,
            status: BindingStatus::default(),
            findings: Findings::default(),
            plan: Plan::default(),
        };
        planner.status = planner.stored_status().cloned().unwrap_or_default();
        planner
    }

    /// The status as the API server holds it.
    pub fn stored_status(&self) -> Option<&'a BindingStatus> {
        let written = self.known.cluster_history().find_map(|entry| match entry {
            (cluster::Call::WriteStatus(status), Ok(_)) => Some(&**status),
            _ => None,
        });
        written.or(self.binding.status.as_ref())
    }

    /// Whether the condition held for this spec when the pass began. If so, what is amiss is drift.
    pub fn held_before(&self, kind: &str) -> bool {
        self.binding.is_observed() && self.binding.holds(kind)
    }

    /// Whether what the binding is done with stays in Azure as it is.
    pub fn orphans(&self) -> bool {
        self.binding.deletion_policy() == DeletionPolicy::Orphan
    }

    pub fn allowance(&self, profile: &Profile) -> Allowance {
        let policies = self.at.policies.iter().map(AsRef::as_ref);
        Allowance::new(
            policies,
            profile,
            self.binding.namespace(),
            &self.at.namespace_labels,
        )
    }

    /// The call's reply. Unless it has been made in this pass, it becomes a step.
    pub fn ask(&mut self, profile: &Profile, call: azure::Call) -> Progress<&'a azure::Reply> {
        self.azure_call(profile, call, None)
    }

    pub fn write(
        &mut self,
        profile: &Profile,
        call: azure::Call,
        notice: Option<Notice>,
    ) -> Progress {
        self.azure_call(profile, call, notice).map(drop)
    }

    fn azure_call(
        &mut self,
        profile: &Profile,
        call: azure::Call,
        notice: Option<Notice>,
    ) -> Progress<&'a azure::Reply> {
        match self.known.azure_history().find(|&(made, _)| *made == call) {
            Some((_, result)) => result
                .as_ref()
                .map_err(|failure| Obstacle::azure(&call, failure)),
            None => Err(self.repeat(profile, call, notice)),
        }
    }

    /// Makes the call a step even if it has been made in this pass.
    pub fn repeat(
        &mut self,
        profile: &Profile,
        call: azure::Call,
        notice: Option<Notice>,
    ) -> Obstacle {
        let obstacle = Obstacle::step(call.is_write(), &call);
        self.push(
            Action::Azure {
                profile: profile.name.clone(),
                call,
            },
            notice,
        );
        obstacle
    }

    pub fn cluster(
        &mut self,
        call: cluster::Call,
        notice: Option<Notice>,
    ) -> Progress<&'a cluster::Reply> {
        // An apply holds the time, so it is recognised by its object. Each is tried once a pass.
        let same = |made: &cluster::Call| match (made, &call) {
            (cluster::Call::Apply { key: a, .. }, cluster::Call::Apply { key: b, .. }) => a == b,
            _ => *made == call,
        };
        if let Some((_, result)) = self.known.cluster_history().find(|(made, _)| same(made)) {
            return result
                .as_ref()
                .map_err(|failure| Obstacle::cluster(&call, failure));
        }
        let obstacle = Obstacle::step(call.is_write(), &call);
        self.push(Action::Cluster(call), notice);
        Err(obstacle)
    }

    fn push(&mut self, action: Action, notice: Option<Notice>) {
        if self.plan.steps.iter().all(|step| step.action != action) {
            self.plan.steps.push(Step { action, notice });
        }
    }

    pub fn object(&mut self, key: &ObjectKey) -> Progress<Option<&'a Object>> {
        let applied = self.known.cluster_history().find_map(|entry| match entry {
            (cluster::Call::Apply { key: applied, .. }, Ok(reply)) if applied == key => Some(reply),
            _ => None,
        });
        match applied.map_or_else(|| self.cluster(cluster::Call::Get(key.clone()), None), Ok)? {
            cluster::Reply::Object(object) => Ok(object.as_ref()),
            _ => Err(Obstacle::mismatch()),
        }
    }

    /// The bindings in a listing that are not being deleted, this one included.
    pub fn live_bindings(
        &mut self,
        listing: cluster::Call,
    ) -> Progress<Vec<&'a WorkloadIdentityBinding>> {
        match self.cluster(listing, None)? {
            cluster::Reply::Bindings(all) => Ok(all
                .iter()
                .map(Arc::as_ref)
                .filter(|b| !b.is_deleting())
                .collect()),
            _ => Err(Obstacle::mismatch()),
        }
    }

    pub fn is_self(&self, other: &WorkloadIdentityBinding) -> bool {
        (other.namespace(), other.name()) == (self.binding.namespace(), self.binding.name())
    }

    pub fn usage(&mut self) -> Progress<&'a Usage> {
        match self.cluster(cluster::Call::GetUsage, None)? {
            cluster::Reply::Usage(usage) => Ok(usage),
            _ => Err(Obstacle::mismatch()),
        }
    }

    /// Whether the delay is over. If not, the binding is woken when it is.
    pub fn has_passed(&mut self, since: Timestamp, delay: Duration) -> bool {
        let end = after(since, delay);
        if self.now < end {
            self.plan.wake_at = Some(self.plan.wake_at.map_or(end, |earlier| earlier.min(end)));
        }
        self.now >= end
    }

    /// Whether the named state has been noticed in every pass for this long. The clock is not
    /// kept in status, where it could be forged, so a restart of the operator starts it again.
    pub fn has_lasted(&mut self, state: String, delay: Duration) -> bool {
        let running = self.known.timers.iter().find(|(name, _)| *name == state);
        let since = running.map_or(self.now, |&(_, since)| since);
        self.plan.timers.push((state, since));
        self.has_passed(since, delay)
    }

    /// Believes what reads say only once they have said it for longer than they can lag.
    pub fn outwait(&mut self, belief: String) -> Progress {
        let message = format!("making sure that {belief}");
        if self.has_lasted(belief, self.at.patience.lag) {
            return Ok(());
        }
        Err(Obstacle::passing(conditions::reason::PROGRESSING, message))
    }

    /// Pods raise no event on this side, so look again: often at first, then less and less.
    pub fn poll_pods(&mut self, waiting_since: Timestamp) {
        let waited = self.now.duration_since(waiting_since).unsigned_abs();
        self.has_passed(
            self.now,
            (waited / 20).clamp(Duration::from_secs(1), Duration::from_secs(60)),
        );
    }

    /// Puts a status write where one is needed: ahead of writes that it must name, and last.
    pub fn finish(mut self) -> Plan {
        let ended = self.known.cluster_history().find_map(|entry| match entry {
            (cluster::Call::RemoveFinalizer, Ok(_)) => Some(Ok(())),
            (call @ cluster::Call::WriteStatus(_), Err(failure)) => {
                Some(Err(Obstacle::cluster(call, failure)))
            }
            _ => None,
        });
        if let Some(result) = ended {
            self.findings.aside(result);
            self.plan.steps.clear();
            self.plan.retry = self.findings.retry();
            return self.plan;
        }

        self.report();
        let stored = self.stored_status().cloned().unwrap_or_default();
        let must_write = if self.plan.steps.is_empty() {
            self.status != stored
        } else {
            let is_stored = |id: &String| stored.inventory.iter().any(|record| record.id == *id);
            // A recovered record must be stored before the marks that it was found by are removed.
            let recovered = !self
                .status
                .inventory
                .iter()
                .all(|record| is_stored(&record.id));
            let needs_hints =
                |step: &Step| step.makes_something() || recovered && step.action.is_write();
            self.plan.steps.iter().any(needs_hints) && !same_hints(&self.status, &stored)
        };
        if must_write {
            let write = cluster::Call::WriteStatus(Box::new(mem::take(&mut self.status)));
            self.plan.steps = vec![Step {
                action: Action::Cluster(write),
                notice: None,
            }];
        }
        self.plan
    }
}

impl Step {
    /// Whether the step makes something that would have to be found again after a crash.
    fn makes_something(&self) -> bool {
        use azure::Call::{CreateIdentity, PutAssignment, PutCredential, SetTags};
        match &self.action {
            Action::Azure { call, .. } => matches!(
                call,
                CreateIdentity { .. } | SetTags { .. } | PutCredential { .. } | PutAssignment(_)
            ),
            Action::Cluster(cluster::Call::Apply { fields, .. }) => !fields.is_empty(),
            Action::Cluster(_) => false,
        }
    }
}

fn same_hints(a: &BindingStatus, b: &BindingStatus) -> bool {
    a.inventory == b.inventory
        && a.service_accounts == b.service_accounts
        && a.config_maps == b.config_maps
        && a.previous_client_ids == b.previous_client_ids
}
