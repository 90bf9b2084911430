//! What the cluster holds as a round begins.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use azbind_api::{
    Reconciled,
    v1alpha1::{
        PolicySpec, WorkloadIdentityBinding, WorkloadIdentityPolicy, WorkloadIdentityQuarantine,
    },
};

use super::hold::Hold;
use crate::{arm::PrincipalId, request::References};

/// A quarantine as one of its bindings sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quarantined {
    pub name: String,
    pub reason: Option<String>,
    /// A round has looked for this binding's access.
    pub was_searched: bool,
}

impl Quarantined {
    /// The first of the quarantines that covers the binding.
    pub fn of(
        quarantines: &[Arc<WorkloadIdentityQuarantine>],
        binding: &WorkloadIdentityBinding,
    ) -> Option<Self> {
        let (namespace, name) = (binding.namespace(), binding.name());
        let quarantine = quarantines.iter().find(|q| q.covers(namespace, name))?;
        let mut found = quarantine.status.iter().flat_map(|status| &status.bindings);
        Some(Self {
            name: quarantine.name().into(),
            reason: quarantine.spec.reason.clone(),
            was_searched: quarantine.is_observed() && found.any(|found| found == name),
        })
    }
}

/// Each list has all of the cluster's.
pub struct Round {
    pub quarantine: Arc<WorkloadIdentityQuarantine>,
    pub quarantines: Vec<Arc<WorkloadIdentityQuarantine>>,
    pub bindings: Vec<Arc<WorkloadIdentityBinding>>,
    pub policies: Vec<Arc<WorkloadIdentityPolicy>>,
    pub references: Arc<References>,
    pub holds: Vec<Arc<Hold>>,
    pub namespace_exists: bool,
    /// How long a token lives.
    pub hold_for: Duration,
    /// Graph and Cosmos DB may not show the last writes yet.
    pub may_lag: bool,
}

impl Round {
    pub fn namespace(&self) -> &str {
        &self.quarantine.spec.namespace
    }

    /// The profiles under which the bindings are known to have written.
    pub fn used_profiles(&self) -> BTreeSet<&str> {
        let recorded = self.covered().flat_map(WorkloadIdentityBinding::inventory);
        let recorded = recorded.filter(|record| record.principal_id.is_some());
        (recorded.map(|record| &*record.profile))
            .chain(self.own_holds().map(|hold| &*hold.profile))
            .collect()
    }

    /// Those under which they may have written.
    pub fn possible_profiles(&self) -> BTreeSet<&str> {
        let allowed = self.possible_policies().flat_map(|spec| &spec.profiles);
        let named = allowed.chain(self.covered().map(|binding| &binding.spec.profile));
        let mut profiles = self.used_profiles();
        profiles.extend(named.map(String::as_str).chain(["default"]));
        profiles
    }

    pub(super) fn covered(&self) -> impl Iterator<Item = &WorkloadIdentityBinding> {
        let bindings = self.bindings.iter().map(AsRef::as_ref);
        bindings.filter(|binding: &&WorkloadIdentityBinding| {
            self.quarantine.covers(binding.namespace(), binding.name())
        })
    }

    /// Labels change, and go with their namespace, so any selector counts.
    pub(super) fn possible_policies(&self) -> impl Iterator<Item = &PolicySpec> {
        self.policies.iter().map(|p| &p.spec).filter(|spec| {
            let mut names = spec.namespaces.names.iter();
            spec.namespaces.selector.is_some() || names.any(|name| name == self.namespace())
        })
    }

    /// Those on what the bindings have held, also if an earlier quarantine made them.
    pub(super) fn own_holds(&self) -> impl Iterator<Item = &Hold> {
        let holds = self.holds.iter().map(AsRef::as_ref);
        holds.filter(|hold: &&Hold| self.is_about(hold))
    }

    pub(super) fn is_about(&self, hold: &Hold) -> bool {
        let quarantine = &self.quarantine;
        hold.namespace == self.namespace()
            && (quarantine.spec.bindings.is_empty()
                || (hold.bindings.iter()).any(|name| quarantine.covers(&hold.namespace, name)))
    }

    /// The bindings in no quarantine that have pods sign in as the principal.
    pub(super) fn sharers(&self, principal: PrincipalId) -> Vec<&WorkloadIdentityBinding> {
        let principal = Some(principal.to_string());
        let shares = |binding: &&WorkloadIdentityBinding| {
            let mut records = binding.inventory().iter();
            records.any(|record| record.principal_id == principal && !record.accounts.is_empty())
                && Quarantined::of(&self.quarantines, binding).is_none()
        };
        self.bindings
            .iter()
            .map(AsRef::as_ref)
            .filter(shares)
            .collect()
    }
}
