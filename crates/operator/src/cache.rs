//! One watch for each kind, shared by all reconcilers.

mod holds;
mod objects;
mod pods;
pub(crate) mod slim;
mod watched;

use std::sync::Arc;

use azbind_api::v1alpha1::{
    AzureProfile, WorkloadAccessTemplate, WorkloadIdentityBinding, WorkloadIdentityPolicy,
    WorkloadIdentityQuarantine,
};
use azbind_core::{
    quarantine::{Hold, Quarantined},
    request::References,
};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Client, ResourceExt, core::PartialObjectMeta, runtime::reflector::ObjectRef};
use parking_lot::Mutex;

pub(crate) use self::{
    objects::Objects,
    pods::Pods,
    watched::{Change, Watched},
};
use crate::watch;

/// A connection that dies silently is noticed only when its watch should have ended. kube's
/// default is nearly five minutes.
const WATCH_SECONDS: u32 = 60;

/// A page is held whole, and a binding can be a megabyte.
const BINDINGS_PER_PAGE: u32 = 10;

pub(crate) type BindingRef = ObjectRef<WorkloadIdentityBinding>;

#[derive(Clone)]
pub(crate) struct Cache {
    /// Only what [`slim`] leaves of each.
    pub bindings: Objects<WorkloadIdentityBinding>,
    pub profiles: Objects<AzureProfile>,
    pub policies: Objects<WorkloadIdentityPolicy>,
    pub templates: Objects<WorkloadAccessTemplate>,
    pub namespaces: Objects<PartialObjectMeta<Namespace>>,
    pub quarantines: Objects<WorkloadIdentityQuarantine>,
    pub holds: Watched<Hold>,
    /// With the versions of the templates and namespaces that it was made from.
    references: Arc<Mutex<([u64; 2], Arc<References>)>>,
}

impl Cache {
    /// The cache fills and stays current for as long as the returned future runs.
    pub fn new(client: &Client, namespace: &str) -> (Self, impl Future<Output = ()> + use<>) {
        let config = || watch::config().timeout(WATCH_SECONDS);
        let small_pages = config().page_size(BINDINGS_PER_PAGE);
        let (bindings, watch_bindings) = Objects::reduced(client, small_pages, slim::binding);
        let (profiles, watch_profiles) = Objects::new(client, config());
        let (policies, watch_policies) = Objects::new(client, config());
        let (templates, watch_templates) = Objects::new(client, config());
        let (namespaces, watch_namespaces) = Objects::new(client, config());
        let (quarantines, watch_quarantines) = Objects::new(client, config());
        let (holds, watch_holds) = holds::watch(client, namespace, config());
        let watches = async {
            tokio::join!(
                watch_bindings,
                watch_profiles,
                watch_policies,
                watch_templates,
                watch_namespaces,
                watch_quarantines,
                watch_holds
            );
        };
        (
            Self {
                bindings,
                profiles,
                policies,
                templates,
                references: Arc::default(),
                namespaces,
                quarantines,
                holds,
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
            self.templates.loaded(),
            self.namespaces.loaded(),
            self.quarantines.loaded(),
            self.holds.loaded(),
        );
    }

    /// Each kind, and whether its watch works.
    pub fn health(&self) -> [(&'static str, bool); 7] {
        [
            ("bindings", self.bindings.is_current()),
            ("profiles", self.profiles.is_current()),
            ("policies", self.policies.is_current()),
            ("templates", self.templates.is_current()),
            ("namespaces", self.namespaces.is_current()),
            ("quarantines", self.quarantines.is_current()),
            ("holds", self.holds.is_current()),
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
            self.templates.current().await;
            self.namespaces.current().await;
            self.quarantines.current().await;
            self.holds.current().await;
        }
    }

    /// All passes share one copy, until a template or a namespace changes.
    pub fn references(&self) -> Arc<References> {
        let mut last = self.references.lock();
        let versions = [self.templates.version(), self.namespaces.version()];
        if last.0 != versions {
            let (templates, namespaces) = (self.templates.all(), self.namespaces.all());
            let references = References {
                templates: templates.into_iter().map(|t| (t.name_any(), t)).collect(),
                labels: (namespaces
                    .iter()
                    .map(|n| (n.name_any(), n.labels().clone())))
                .collect(),
            };
            *last = (versions, references.into());
        }
        last.1.clone()
    }

    pub fn quarantine_of(&self, binding: &WorkloadIdentityBinding) -> Option<Quarantined> {
        Quarantined::of(&self.quarantines.all(), binding)
    }

    pub fn holds_of(&self, binding: &WorkloadIdentityBinding) -> Vec<Arc<Hold>> {
        let mut holds = self.holds.all();
        holds.retain(|hold| hold.applies_to(binding));
        holds
    }
}
