//! What the passes of all bindings share.

use std::{sync::Arc, time::Duration};

use azbind_api::{conditions::kind, v1alpha1::WorkloadIdentityBinding};
use azbind_core::reconcile::RecentWrites;
use parking_lot::Mutex;

use super::{gates::Gates, memory::Memories, triggers::Triggers};
use crate::context::Context;

pub(super) struct Reconciler {
    pub cx: Arc<Context>,
    pub gates: Gates,
    pub memories: Memories,
    pub recent_writes: Mutex<RecentWrites>,
    pub triggers: Triggers,
}

impl Reconciler {
    /// After the delay the binding queues for a drift check, outside the controller, so that a
    /// user's change to it never waits behind other bindings' checks.
    pub fn schedule_check(&self, binding: &WorkloadIdentityBinding, delay: Duration) {
        let gate = self.gates.checks(&binding.spec.profile);
        (self.memories).schedule_check(binding, delay, gate, self.triggers.requeue());
    }
}

/// Whether the binding works, and nobody is waiting for anything.
pub(super) fn is_settled(binding: &WorkloadIdentityBinding) -> bool {
    !binding.is_deleting()
        && binding.requested_reconcile().is_none()
        && binding.is_observed()
        && binding.holds(kind::READY)
}
