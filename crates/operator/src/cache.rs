//! One watch for each kind, shared by all reconcilers.

mod objects;
mod pods;
mod watched;

use azbind_api::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Client, core::PartialObjectMeta, runtime::reflector::ObjectRef};

pub(crate) use self::{
    objects::Objects,
    pods::Pods,
    watched::{Change, Watched},
};
use crate::watch;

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
        let (bindings, watch_bindings) = Objects::new(client, watch::config());
        let (profiles, watch_profiles) = Objects::new(client, watch::config());
        let (policies, watch_policies) = Objects::new(client, watch::config());
        let (namespaces, watch_namespaces) = Objects::new(client, watch::config());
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
}
