//! An `AzureProfile`, parsed.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::{AzureProfile, Cloud, ProfileSpec};

use crate::{
    arm::{Context, ParseError, Scope, SubscriptionId, Variables},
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
    /// `None` while Graph is off.
    pub graph: Option<GraphEndpoint>,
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
            endpoints: Endpoints::new(spec),
            graph: GraphEndpoint::new(spec),
        })
    }

    pub fn context<'a>(&'a self, namespace: &'a str) -> Context<'a> {
        Context {
            subscription: self.subscription,
            namespace,
            variables: &self.spec.variables,
        }
    }

    /// The variables against which a policy or a template is checked for mistakes.
    pub fn in_any_namespace(&self) -> Variables {
        Variables::new(&self.context("any"), &BTreeMap::new()).in_any_namespace()
    }

    pub fn owner(&self, namespace: &str, binding: &str) -> Owner {
        Owner {
            cluster: self.spec.cluster_name.clone(),
            namespace: namespace.into(),
            binding: binding.into(),
        }
    }

    /// The name of the identity that a binding gets. `stem` is the binding's own choice.
    pub fn identity_name(&self, owner: &Owner, stem: Option<&str>) -> String {
        let by_convention = self.spec.identity_name.as_ref().map(|format| {
            (format.replace("$(CLUSTER)", &owner.cluster))
                .replace("$(NAMESPACE)", &owner.namespace)
                .replace("$(NAME)", &owner.binding)
        });
        owner.identity_name(stem.or(by_convention.as_deref()))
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
    #[doc(hidden)]
    pub fn new(spec: &ProfileSpec) -> Self {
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

/// Where Microsoft Graph is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GraphEndpoint {
    pub url: String,
    pub audience: String,
}

impl GraphEndpoint {
    /// `None` unless the profile turns Graph on.
    pub fn new(spec: &ProfileSpec) -> Option<Self> {
        let custom = (spec.endpoints.as_ref()).and_then(|endpoints| endpoints.graph.as_deref());
        let is_on = spec.graph.as_ref().is_some_and(|graph| graph.enabled);
        is_on.then(|| Self::of_cloud(spec.cloud, custom))
    }

    pub fn of_cloud(cloud: Cloud, custom: Option<&str>) -> Self {
        const DOD: &str = "https://dod-graph.microsoft.us";
        let own = match cloud {
            Cloud::AzurePublic => "https://graph.microsoft.com",
            Cloud::AzureUSGovernment => "https://graph.microsoft.us",
            Cloud::AzureChina => "https://microsoftgraph.chinacloudapi.cn",
        };
        let url = custom.map_or(own, |url| {
            url.trim_end_matches('/').trim_end_matches("/v1.0")
        });
        // Any other host is a way to the cloud's own Graph, and takes its tokens.
        let audience = if url == DOD { DOD } else { own };
        Self {
            url: url.into(),
            audience: audience.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn graph_has_the_host_and_audience_of_its_cloud() {
        let (us, china) = ("graph.microsoft.us", "microsoftgraph.chinacloudapi.cn");
        let (public, dod) = ("graph.microsoft.com", "dod-graph.microsoft.us");
        for (cloud, custom, url, audience) in [
            (Cloud::AzurePublic, None, public, public),
            (Cloud::AzureUSGovernment, None, us, us),
            (Cloud::AzureChina, None, china, china),
            (
                Cloud::AzureUSGovernment,
                Some("https://dod-graph.microsoft.us/"),
                dod,
                dod,
            ),
            (
                Cloud::AzurePublic,
                Some("https://proxy.example/v1.0"),
                "proxy.example",
                public,
            ),
        ] {
            let graph = GraphEndpoint::of_cloud(cloud, custom);
            assert_eq!(graph.url, format!("https://{url}"));
            assert_eq!(graph.audience, format!("https://{audience}"));
        }
    }
}
