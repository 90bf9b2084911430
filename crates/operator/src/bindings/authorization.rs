//! Ties the writes of a pass to the policies, templates, profiles and quarantines that it started with.
//!
//! A pass can wait in the pacer for minutes, and an administrator may narrow a policy meanwhile.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_azure::WriteFence;
use azbind_core::{
    arm::{ClientId, IdentityId, PrincipalId},
    azure::Failure,
    azure_profile::Profile,
    policy,
    request::Desired,
};
use kube::{Resource, ResourceExt};

use crate::context::Context;

/// The UID and generation of an object.
type Revision = (Option<String>, Option<i64>);

/// What decides the grants of one binding.
#[derive(PartialEq)]
struct Inputs {
    labels: BTreeMap<String, String>,
    /// Those that select the namespace.
    policies: Vec<Revision>,
    /// Those that the binding or one of those policies names.
    templates: Vec<Revision>,
    profiles: Vec<Revision>,
    /// They matter only to a binding that asks for an existing identity.
    own_client_ids: Option<BTreeSet<ClientId>>,
    quarantine: Option<String>,
    holds: BTreeSet<PrincipalId>,
}

pub(super) struct Authorization {
    cx: Arc<Context>,
    fence: WriteFence,
}

impl Authorization {
    /// Must come before the pass reads the caches, or a change could fall in between.
    pub fn snapshot(cx: &Arc<Context>, binding: &WorkloadIdentityBinding) -> Self {
        let (context, binding) = (cx.clone(), binding.clone());
        let read = move || Inputs::read(&context, &binding);
        let start = read();
        Self {
            cx: cx.clone(),
            fence: WriteFence::new(move || start.is_some() && read() == start),
        }
    }

    /// Once this is false, the pass must take no further step, and the binding needs a new one.
    pub fn holds(&self) -> bool {
        self.fence.is_open()
    }

    /// Runs `work`, whose writes to Azure fail unsent from the moment that an input changes.
    pub async fn enforce<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            output = self.fence.scope(work) => output,
            never = self.recheck_on_change() => match never {},
        }
    }

    async fn recheck_on_change(&self) -> Infallible {
        let cache = &self.cx.cache;
        let mut policies = cache.policies.health();
        let mut templates = cache.templates.health();
        let mut profiles = cache.profiles.health();
        let mut namespaces = cache.namespaces.health();
        let mut quarantines = cache.quarantines.health();
        let mut holds = cache.holds.health();
        while self.holds() {
            tokio::select! {
                _ = policies.changed() => {}
                _ = templates.changed() => {}
                _ = profiles.changed() => {}
                _ = namespaces.changed() => {}
                _ = quarantines.changed() => {}
                _ = holds.changed() => {}
            }
        }
        std::future::pending().await
    }
}

impl Inputs {
    /// `None` while a cache is stale.
    fn read(cx: &Context, binding: &WorkloadIdentityBinding) -> Option<Self> {
        let (cache, namespace) = (&cx.cache, binding.namespace());
        let labels = cache.namespaces.named(namespace);
        let labels = labels
            .map(|object| object.labels().clone())
            .unwrap_or_default();
        let mut policies = cache.policies.all();
        policies.retain(|p| policy::selects(&p.spec.namespaces, namespace, &labels));
        let recorded = binding.inventory().iter().map(|record| &record.profile);
        let profiles = recorded
            .chain([&binding.spec.profile])
            .filter_map(|name| cache.profiles.named(name));
        let templates = (policies.iter().flat_map(|policy| &policy.spec.templates))
            .chain(binding.spec.access.iter().map(|access| &access.template))
            .filter_map(|name| cache.templates.named(name));
        let templates = templates.map(revision).collect();
        cache.is_current().then(|| Self {
            labels,
            templates,
            policies: policies.into_iter().map(revision).collect(),
            profiles: profiles.map(revision).collect(),
            own_client_ids: asks_for_existing_identity(binding)
                .then(|| cx.sessions.own_client_ids()),
            quarantine: cache
                .quarantine_of(binding)
                .map(|quarantine| quarantine.name),
            holds: cache
                .holds_of(binding)
                .iter()
                .map(|hold| hold.principal)
                .collect(),
        })
    }
}

/// Fails a call that leads to an existing identity being trusted, unless the operator knows all of
/// its own client ids: the identity could be one of them. Learning an id ends the [`Authorization`],
/// so that the next plan sees it.
///
/// An identity that the binding has published passed this check before, and is not held up.
pub(super) async fn require_own_client_ids(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    profile: &Profile,
    identity: &IdentityId,
) -> Result<(), Failure> {
    if !asks_for_existing_identity(binding) || binding.is_deleting() {
        return Ok(());
    }
    let is_in_spec = Desired::new(binding, profile, &cx.cache.references())
        .is_ok_and(|d| d.identity == *identity);
    let published = (binding.status.as_ref()).and_then(|s| s.identity_id.as_ref()?.parse().ok());
    if !is_in_spec || published.as_ref() == Some(identity) {
        return Ok(());
    }
    let resolved = cx.sessions.resolve_own_client_ids(profile).await;
    resolved.map_err(|failure| Failure {
        detail: format!(
            "it may be the operator's own, since the operator or a profile signs in by managed \
             identity with no client id, and that sign-in fails: {failure}"
        ),
        ..failure
    })
}

fn asks_for_existing_identity(binding: &WorkloadIdentityBinding) -> bool {
    (binding.spec.identity.as_ref()).is_some_and(|identity| identity.existing.is_some())
}

fn revision<K: Resource>(object: Arc<K>) -> Revision {
    (object.uid(), object.meta().generation)
}
