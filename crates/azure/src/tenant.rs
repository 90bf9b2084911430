//! Finds a subscription's tenant, which Resource Manager tells anybody who comes without a token.

use azbind_core::{
    arm::{SubscriptionId, TenantId},
    azure::{Failure, FailureKind},
    azure_profile::Endpoints,
};

use crate::{client::Azure, http::HttpResponse, transport::ArmError};

impl Azure {
    pub async fn tenant_of(
        &self,
        subscription: SubscriptionId,
        endpoints: &Endpoints,
    ) -> Result<TenantId, Failure> {
        let base = endpoints.resource_manager.trim_end_matches('/');
        let url = format!("{base}/subscriptions/{subscription}?api-version=2022-12-01");
        let response = HttpResponse::fetch(self.0.http.proxied.get(url)).await?;
        if let Some(tenant) = response
            .header("www-authenticate")
            .and_then(challenged_tenant)
        {
            return Ok(tenant);
        }
        match ArmError::of(&response).failure {
            failure if failure.kind.is_transient() => Err(failure),
            _ => Err(Failure::new(
                FailureKind::SignIn,
                format!(
                    "Azure names no tenant for subscription {subscription}; check the \
                     subscription and the cloud, or set the tenant id"
                ),
            )),
        }
    }
}

/// Reads `Bearer authorization_uri="https://login.windows.net/TENANT", ...`.
fn challenged_tenant(challenge: &str) -> Option<TenantId> {
    let (_, rest) = challenge.split_once("authorization_uri=\"")?;
    let (uri, _) = rest.split_once('"')?;
    uri.split('/').find_map(|segment| segment.parse().ok())
}
