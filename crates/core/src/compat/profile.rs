//! An `AzureProfile`, parsed.

use std::time::Duration;

use azbind_api::{AzureProfile, profile::ProfileSpec};

pub use crate::azure_profile::{Endpoints, ProfileError};
use crate::{
    arm::{Context, Scope, SubscriptionId},
    azure_profile,
    marks::Owner,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub name: String,
    pub spec: ProfileSpec,
    pub subscription: SubscriptionId,
    pub group: Scope,
    pub issuer: String,
    pub endpoints: Endpoints,
}

impl Profile {
    pub fn new(object: &AzureProfile, cluster_issuer: Option<&str>) -> Result<Self, ProfileError> {
        let current = azure_profile::Profile::new(&object.clone().into(), cluster_issuer)?;
        Ok(Self {
            name: current.name,
            spec: object.spec.clone(),
            subscription: current.subscription,
            group: current.group,
            issuer: current.issuer,
            endpoints: current.endpoints,
        })
    }

    pub fn context<'a>(&'a self, namespace: &'a str) -> Context<'a> {
        Context {
            subscription: self.subscription,
            namespace,
            variables: &self.spec.variables,
        }
    }

    pub fn owner(&self, namespace: &str, binding: &str) -> Owner {
        self.current().owner(namespace, binding)
    }

    pub fn retired_issuers(&self) -> impl Iterator<Item = &str> {
        let listed = self.spec.retired_issuers.iter().map(String::as_str);
        listed.filter(|&issuer| issuer != self.issuer)
    }

    pub fn resync_interval(&self) -> Duration {
        self.current().resync_interval()
    }

    pub(super) fn current(&self) -> azure_profile::Profile {
        azure_profile::Profile {
            name: self.name.clone(),
            spec: self.spec.clone().into(),
            subscription: self.subscription,
            group: self.group.clone(),
            issuer: self.issuer.clone(),
            endpoints: self.endpoints.clone(),
            graph: None,
        }
    }
}

impl Endpoints {
    pub fn of(spec: &ProfileSpec) -> Self {
        Self::new(&spec.clone().into())
    }
}
