//! What stays the same during a pass.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use azbind_api::{
    conditions::{self, kind},
    keys,
    v1alpha1::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy},
};
use kube::ResourceExt;

use crate::{
    arm::{ClientId, IdentityId},
    azure_profile::{Profile, ProfileError},
    inventory::Inventory,
    policy::{DeletionPolicies, EffectivePolicy},
    quarantine::{Hold, Quarantined},
    request::{Desired, References, SpecError},
};

#[derive(Clone, Debug)]
pub struct Input {
    pub binding: WorkloadIdentityBinding,
    /// At least those that the binding's spec, its inventory and its namespace's policies name,
    /// where they exist.
    pub profiles: BTreeMap<String, ProfileState>,
    pub policies: Vec<Arc<WorkloadIdentityPolicy>>,
    pub references: Arc<References>,
    /// The identities as which azbind itself acts, which no binding may have.
    pub own_client_ids: BTreeSet<ClientId>,
    pub quarantine: Option<Quarantined>,
    /// At least those that apply to the binding.
    pub holds: Vec<Arc<Hold>>,
    /// The reconcile annotation has to wait, and has been taken off `binding`.
    pub is_reconcile_limited: bool,
    pub grace: GracePeriods,
}

impl Input {
    /// The profile, if it exists and parses.
    pub fn profile(&self, name: &str) -> Option<&Profile> {
        self.profiles.get(name)?.parsed.as_ref().ok()
    }
}

#[derive(Clone, Debug)]
pub struct ProfileState {
    pub parsed: Result<Profile, ProfileError>,
    /// It has the finalizer, or is being deleted and can no longer get it.
    pub protected: bool,
    pub frozen: bool,
    /// Its last check against Azure succeeded.
    pub synced: bool,
}

impl ProfileState {
    pub fn new(object: &AzureProfile, parsed: Result<Profile, ProfileError>) -> Self {
        let status = object.status.as_ref();
        Self {
            parsed,
            protected: has_finalizer(object) || object.metadata.deletion_timestamp.is_some(),
            frozen: status.is_some_and(|status| status.frozen),
            synced: status.is_some_and(|s| conditions::is_true(&s.conditions, kind::SYNCED)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct GracePeriods {
    /// How long a missing profile or policy may be on its way before the binding is stalled.
    pub stall: Duration,
    /// How long a grant may violate policy before `Revoke` removes it.
    pub revoke: Duration,
    /// How long a read that contradicts azbind's own write is taken for replication lag.
    pub lag: Duration,
}

impl Default for GracePeriods {
    fn default() -> Self {
        Self {
            stall: Duration::from_secs(30),
            revoke: Duration::from_secs(300),
            lag: Duration::from_secs(15),
        }
    }
}

/// The binding's spec, status and policies, parsed once for the whole pass.
pub(crate) struct Parsed {
    /// `None` while the spec's profile is missing or broken.
    pub desired: Option<Result<Desired, SpecError>>,
    pub status: Inventory,
    /// What policy allows the namespace, by the name of the profile.
    pub policies: BTreeMap<String, Arc<EffectivePolicy>>,
    pub deletion_policies: DeletionPolicies,
}

impl Parsed {
    pub fn new(input: &Input) -> Self {
        let binding = &input.binding;
        let profile = input.profile(&binding.spec.profile);
        let policies = || input.policies.iter().map(AsRef::as_ref);
        let (namespace, references) = (binding.namespace(), &input.references);
        let labels = references.labels_of(namespace);
        let policy = |profile: &Profile| {
            let policy = EffectivePolicy::of(policies(), profile, namespace, references);
            (profile.name.clone(), Arc::new(policy))
        };
        let profiles = input.profiles.values().flat_map(|state| &state.parsed);
        Self {
            policies: profiles.map(policy).collect(),
            deletion_policies: DeletionPolicies::of(policies(), namespace, labels),
            desired: profile.map(|profile| Desired::new(binding, profile, references)),
            status: Inventory::of(binding),
        }
    }

    /// Those that spec or status names.
    pub fn identities(&self) -> impl Iterator<Item = &IdentityId> {
        let recorded = self.status.identities.iter().map(|record| &record.id);
        recorded.chain(self.desired.iter().flatten().map(|d| &d.identity))
    }
}

pub(super) fn has_finalizer(object: &impl ResourceExt) -> bool {
    object.finalizers().iter().any(|f| f == keys::FINALIZER)
}
