//! An `AzureProfile`, parsed.

use azbind_api::{
    AzureProfile,
    profile::{Cloud, ProfileSpec},
};

use crate::{
    arm::{Context, ParseError, Scope, SubscriptionId},
    marks::Owner,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub name: String,
    pub spec: ProfileSpec,
    pub subscription: SubscriptionId,
    /// Where identities are created.
    pub group: Scope,
    /// Byte for byte as the cluster's tokens carry it.
    pub issuer: String,
    pub endpoints: Endpoints,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProfileError {
    #[error("spec.{0} is wrong: {1}")]
    Field(&'static str, ParseError),
    #[error("the API server does not tell its issuer; set spec.issuer")]
    IssuerUnknown,
}

impl Profile {
    /// `cluster_issuer` is what the API server reports, if it does.
    pub fn new(object: &AzureProfile, cluster_issuer: Option<&str>) -> Result<Self, ProfileError> {
        let spec = &object.spec;
        let subscription = (spec.subscription_id.parse())
            .map_err(|cause| ProfileError::Field("subscriptionId", cause))?;
        let group = Scope::of_group(subscription, &spec.resource_group)
            .map_err(|cause| ProfileError::Field("resourceGroup", cause))?;
        let issuer = spec
            .issuer
            .as_deref()
            .or(cluster_issuer)
            .ok_or(ProfileError::IssuerUnknown)?;
        Ok(Self {
            name: object.metadata.name.clone().unwrap_or_default(),
            spec: spec.clone(),
            subscription,
            group,
            issuer: issuer.into(),
            endpoints: Endpoints::of(spec),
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
        Owner {
            cluster: self.spec.cluster_name.clone(),
            namespace: namespace.into(),
            binding: binding.into(),
        }
    }

    /// The listed issuers but the profile's own, which is never retired.
    pub fn retired_issuers(&self) -> impl Iterator<Item = &str> {
        self.spec
            .retired_issuers
            .iter()
            .map(String::as_str)
            .filter(|&issuer| issuer != self.issuer)
    }

    pub fn resync_interval(&self) -> std::time::Duration {
        self.spec
            .resync_interval
            .get()
            .max(std::time::Duration::from_secs(1))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoints {
    /// Ends with a slash, as `AZURE_AUTHORITY_HOST` does.
    pub authority_host: String,
    pub resource_manager: String,
    pub resource_manager_audience: String,
}

impl Endpoints {
    pub fn of(spec: &ProfileSpec) -> Self {
        let cloud = Self::of_cloud(spec.cloud);
        let custom = spec.endpoints.clone().unwrap_or_default();
        let authority_host = custom.authority_host.unwrap_or(cloud.authority_host);
        Self {
            authority_host: format!("{}/", authority_host.trim_end_matches('/')),
            resource_manager: custom.resource_manager.unwrap_or(cloud.resource_manager),
            resource_manager_audience: (custom.resource_manager_audience)
                .unwrap_or(cloud.resource_manager_audience),
        }
    }

    pub fn of_cloud(cloud: Cloud) -> Self {
        let (authority_host, resource_manager, audience) = match cloud {
            Cloud::AzurePublic => (
                "https://login.microsoftonline.com/",
                "https://management.azure.com",
                "https://management.core.windows.net/",
            ),
            Cloud::AzureUSGovernment => (
                "https://login.microsoftonline.us/",
                "https://management.usgovcloudapi.net",
                "https://management.core.usgovcloudapi.net",
            ),
            Cloud::AzureChina => (
                "https://login.chinacloudapi.cn/",
                "https://management.chinacloudapi.cn",
                "https://management.core.chinacloudapi.cn",
            ),
        };
        Self {
            authority_host: authority_host.into(),
            resource_manager: resource_manager.into(),
            resource_manager_audience: audience.into(),
        }
    }
}
