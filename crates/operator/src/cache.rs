//! One watch for each kind, shared by all reconcilers.

mod objects;
mod pods;
mod watched;

use azbind_api::v1alpha1::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Client, core::PartialObjectMeta, runtime::reflector::ObjectRef};

pub(crate) use self::{
    objects::Objects,
    pods::Pods,
    watched::{Change, Watched},
};
use crate::watch;

/// A connection that dies silently is noticed only when its watch should have ended. kube's
/// default is nearly five minutes.
const WATCH_SECONDS: u32 = 60;

pub(crate) type BindingRef = ObjectRef<WorkloadIdentityBinding>;

#[derive(Clone)]
pub(crate) struct Cache {
    pub bindings: Objects<WorkloadIdentityBinding>,
    pub profiles: Objects<AzureProfile>,
    pub policies: Objects<WorkloadIdentityPolicy>,
    pub namespaces: Objects<PartialObjectMeta<Namespace>>,
}

impl Cache {
    /// The cache fills and stays current for as long as the returned future runs.
    pub fn new(client: &Client) -> (Self, impl Future<Output = ()> + use<>) {
        let config = || watch::config().timeout(WATCH_SECONDS);
        let (bindings, watch_bindings) = Objects::new(client, config());
        let (profiles, watch_profiles) = Objects::new(client, config());
        let (policies, watch_policies) = Objects::new(client, config());
        let (namespaces, watch_namespaces) = Objects::new(client, config());
        let watches = async {
            tokio::join!(
                watch_bindings,
                watch_profiles,
                watch_policies,
                watch_namespaces
            );
        };
        (
            Self {
                bindings,
                profiles,
                policies,
                namespaces,
            },
            watches,
        )
    }

    /// No reconciler may start before this: an empty policy cache reads as "deny everything".
    pub async fn loaded(&self) {
        tokio::join!(
            self.bindings.loaded(),
            self.profiles.loaded(),
            self.policies.loaded(),
            self.namespaces.loaded(),
        );
    }

    /// Each kind, and whether its watch works.
    pub fn health(&self) -> [(&'static str, bool); 4] {
        [
            ("bindings", self.bindings.is_current()),
            ("profiles", self.profiles.is_current()),
            ("policies", self.policies.is_current()),
            ("namespaces", self.namespaces.is_current()),
        ]
    }

    /// While this is false, nothing may be granted or revoked.
    pub fn is_current(&self) -> bool {
        self.health().iter().all(|&(_, is_current)| is_current)
    }

    /// Waits until every watch works.
    pub async fn current(&self) {
        while !self.is_current() {
            self.bindings.current().await;
            self.profiles.current().await;
            self.policies.current().await;
            self.namespaces.current().await;
        }
    }
}
