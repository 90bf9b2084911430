//! Ties the writes of a pass to the policies and profiles that it started with.
//!
//! A pass can wait in the pacer for minutes, and an administrator may narrow a policy meanwhile.

use std::{convert::Infallible, sync::Arc};

use azbind_api::WorkloadIdentityBinding;
use azbind_azure::WriteFence;
use azbind_core::policy;
use kube::{Resource, ResourceExt};

use crate::context::Context;

/// The UID and generation of an object.
type Revision = (Option<String>, Option<i64>);

/// What decides the grants of one binding.
#[derive(PartialEq)]
struct Inputs {
    /// Those that select the namespace, which is all that its labels decide.
    policies: Vec<Revision>,
    profiles: Vec<Revision>,
}

pub(super) struct Authorization {
    cx: Arc<Context>,
    fence: WriteFence,
}

impl Authorization {
    /// Must come before the pass reads the caches, or a change could fall in between.
    pub fn snapshot(cx: &Arc<Context>, binding: &WorkloadIdentityBinding) -> Self {
        let namespace = binding.namespace().to_owned();
        let recorded = binding.inventory().iter().map(|record| &record.profile);
        let profiles: Vec<_> = recorded.chain([&binding.spec.profile]).cloned().collect();
        let context = cx.clone();
        let read = move || Inputs::read(&context, &namespace, &profiles);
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
        let mut profiles = cache.profiles.health();
        let mut namespaces = cache.namespaces.health();
        while self.holds() {
            tokio::select! {
                _ = policies.changed() => {}
                _ = profiles.changed() => {}
                _ = namespaces.changed() => {}
            }
        }
        std::future::pending().await
    }
}

impl Inputs {
    /// `None` while a cache is stale.
    fn read(cx: &Context, namespace: &str, profiles: &[String]) -> Option<Self> {
        let cache = &cx.cache;
        let labels = cache.namespaces.named(namespace);
        let labels = labels
            .map(|object| object.labels().clone())
            .unwrap_or_default();
        let mut policies = cache.policies.all();
        policies.retain(|p| policy::selects(&p.spec.namespaces, namespace, &labels));
        let profiles = profiles
            .iter()
            .filter_map(|name| cache.profiles.named(name));
        cache.is_current().then(|| Self {
            policies: policies.into_iter().map(revision).collect(),
            profiles: profiles.map(revision).collect(),
        })
    }
}

fn revision<K: Resource>(object: Arc<K>) -> Revision {
    (object.uid(), object.meta().generation)
}
