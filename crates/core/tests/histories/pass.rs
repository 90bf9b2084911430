//! A pass under way, with what the judges need to know about it.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::reconcile::{self, Step};
use jiff::Timestamp;

use crate::spec::{BindingKey, Restriction, Role, Spec};

pub struct Pass {
    pub owner: BindingKey,
    /// These four as they were when the pass began.
    pub spec: Spec,
    pub beside_typo: BTreeSet<Role>,
    pub restriction: Restriction,
    pub revokes: bool,
    /// Policy denies nothing that the spec names and Azure knows.
    pub is_allowed: bool,
    /// For each thing in Azure that the pass has read, the moment whose state it saw.
    pub read: BTreeMap<String, Timestamp>,
    /// The specs of the cluster's bindings, as the pass has listed them.
    pub listed_specs: BTreeMap<BindingKey, Spec>,
    /// When it created an identity, which it may take to have no roles.
    pub created_at: Option<Timestamp>,
    /// It is a drift check of a spec that had been looked at.
    pub is_check: bool,
    /// The settings whose change makes the operator start a drift check.
    pub basis: String,
    pub planner: reconcile::Pass,
    /// What is left of the current round.
    pub steps: Vec<Step>,
    pub rounds: usize,
}

impl Pass {
    /// As it was when the pass began.
    pub fn binding(&self) -> &WorkloadIdentityBinding {
        &self.planner.input().binding
    }

    pub fn is_deleting(&self) -> bool {
        self.binding().metadata.deletion_timestamp.is_some()
    }

    /// The operator locks the identities that the spec or status names as a pass begins.
    pub fn has_lock_on(&self, identity: &str) -> bool {
        let mut recorded = self.binding().inventory().iter();
        self.spec.names(self.owner, identity) || recorded.any(|record| record.id == identity)
    }

    pub fn may_grant(&self, identity: &str) -> bool {
        self.is_allowed
            && self.spec.names(self.owner, identity)
            && !self.spec.suspend
            && !self.is_deleting()
    }

    /// Whether the binding may take something away, given whether its spec asks for that.
    pub fn may_take(&self, identity: &str, is_wanted: bool) -> bool {
        (self.is_deleting() || self.is_allowed) && self.may_drop(identity, is_wanted)
    }

    /// Like `may_take`, for what goes even while policy denies the binding.
    pub fn may_drop(&self, identity: &str, is_wanted: bool) -> bool {
        let is_needed = is_wanted && self.spec.names(self.owner, identity);
        !self.spec.suspend && (self.is_deleting() || !is_needed)
    }
}
