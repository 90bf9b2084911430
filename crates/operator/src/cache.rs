//! One watch for each kind, shared by all reconcilers.

mod watched;

use azbind_api::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Client, core::PartialObjectMeta};

pub(crate) use self::watched::{Change, Kind, PAGE_SIZE, Watched};

#[derive(Clone)]
pub(crate) struct Cache {
    pub bindings: Watched<WorkloadIdentityBinding>,
    pub profiles: Watched<AzureProfile>,
    pub policies: Watched<WorkloadIdentityPolicy>,
    pub namespaces: Watched<PartialObjectMeta<Namespace>>,
}

impl Cache {
    /// The cache fills and stays current for as long as the returned future runs.
    pub fn new(client: &Client) -> (Self, impl Future<Output = ()> + use<>) {
        let (bindings, watch_bindings) = Watched::new(client);
        let (profiles, watch_profiles) = Watched::new(client);
        let (policies, watch_policies) = Watched::new(client);
        let (namespaces, watch_namespaces) = Watched::new(client);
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
