//! Bounds on concurrent passes. They limit memory; the pace of Azure calls is set elsewhere.
//!
//! Each profile has its own, so that a broken or throttled one holds up no other.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Enough to use a subscription's whole write rate, and too few to fill the profile's gate.
const PASSES_PER_NAMESPACE: usize = 24;
const PASSES_PER_PROFILE: usize = 96;
const CHECKS_PER_PROFILE: usize = 8;

#[derive(PartialEq, Eq, Hash)]
enum Gate {
    Namespace { profile: String, namespace: String },
    Profile(String),
    Checks(String),
}

/// A gate lasts for as long as somebody holds it or waits at it.
#[derive(Default)]
pub(super) struct Gates(Mutex<HashMap<Gate, Weak<Semaphore>>>);

pub(super) type Permit = Option<OwnedSemaphorePermit>;

impl Gates {
    pub async fn admit(&self, binding: &WorkloadIdentityBinding) -> [Permit; 2] {
        let (profile, namespace) = (&binding.spec.profile, binding.namespace().into());
        let gates = [
            self.gate(
                Gate::Namespace {
                    profile: profile.clone(),
                    namespace,
                },
                PASSES_PER_NAMESPACE,
            ),
            self.gate(Gate::Profile(profile.clone()), PASSES_PER_PROFILE),
        ];
        let [inner, outer] = gates.map(Semaphore::acquire_owned);
        [inner.await.ok(), outer.await.ok()]
    }

    /// Bounds the profile's concurrent drift checks.
    pub fn checks(&self, profile: &str) -> Arc<Semaphore> {
        self.gate(Gate::Checks(profile.into()), CHECKS_PER_PROFILE)
    }

    fn gate(&self, gate: Gate, width: usize) -> Arc<Semaphore> {
        let mut gates = self.0.lock();
        if let Some(open) = gates.get(&gate).and_then(Weak::upgrade) {
            return open;
        }
        if gates.len() == gates.capacity() {
            gates.retain(|_, gate| gate.strong_count() > 0);
        }
        let new = Arc::new(Semaphore::new(width));
        gates.insert(gate, Arc::downgrade(&new));
        new
    }
}
