//! The ways to get a token. None falls back to another.

use std::{fmt, path::PathBuf, sync::Arc};

use azbind_core::{
    arm::{ClientId, TenantId},
    azure::{Failure, FailureKind},
};
use azure_core::{
    cloud::CustomConfiguration,
    credentials::{AccessToken, TokenCredential},
    http::{ClientMethodOptions, ClientOptions, RetryOptions, Transport},
};
use azure_identity::{
    AzureCliCredential, AzureCliCredentialOptions, ClientAssertion, ClientAssertionCredential,
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions,
    ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId,
};
use futures::{FutureExt, future::BoxFuture};

use super::token_endpoint::TokenTransport;
use crate::{http::Http, scrub::scrub};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum SignIn {
    /// Exchanges a ServiceAccount token.
    WorkloadIdentity {
        tenant: TenantId,
        client: ClientId,
        token: Secret,
    },
    /// An identity of the node; without a client id, its system-assigned one.
    ManagedIdentity { client: Option<ClientId> },
    ClientSecret {
        tenant: TenantId,
        client: ClientId,
        secret: Secret,
    },
    /// Whoever ran `az login`.
    AzureCli { tenant: Option<TenantId> },
}

/// A client secret or a ServiceAccount token. It is read anew for every sign-in, so that
/// rotating it needs no restart.
#[derive(Clone)]
pub struct Secret(Arc<dyn Fn() -> BoxFuture<'static, Result<String, Failure>> + Send + Sync>);

impl Secret {
    pub fn fixed(value: String) -> Self {
        Self::from_fn(move || std::future::ready(Ok(value.clone())))
    }

    pub fn file(path: PathBuf) -> Self {
        Self::from_fn(move || {
            let path = path.clone();
            async move {
                let read = tokio::fs::read_to_string(&path).await;
                read.map_err(|error| refused(format!("cannot read {}: {error}", path.display())))
            }
        })
    }

    pub fn from_fn<F>(read: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<String, Failure>> + Send + 'static,
    {
        Self(Arc::new(move || read().boxed()))
    }

    async fn read(&self) -> Result<String, Failure> {
        // Files and Secrets made in a shell tend to end in a newline.
        match self.0().await?.trim() {
            "" => Err(refused("the client secret or token is empty")),
            value => Ok(value.into()),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

struct Assertion(String);

impl fmt::Debug for Assertion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Assertion")
    }
}

#[async_trait::async_trait]
impl ClientAssertion for Assertion {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        Ok(self.0.clone())
    }
}

impl SignIn {
    pub(super) fn ids(&self) -> (Option<TenantId>, Option<ClientId>) {
        match *self {
            Self::WorkloadIdentity { tenant, client, .. }
            | Self::ClientSecret { tenant, client, .. } => (Some(tenant), Some(client)),
            Self::ManagedIdentity { client } => (None, client),
            Self::AzureCli { tenant } => (tenant, None),
        }
    }

    pub(super) async fn exchange(
        &self,
        http: &Http,
        authority_host: &str,
        audience: &str,
    ) -> Result<AccessToken, Failure> {
        let (client, secret) = match self {
            Self::WorkloadIdentity { token: secret, .. } | Self::ClientSecret { secret, .. } => {
                (&http.proxied, secret.read().await?)
            }
            Self::ManagedIdentity { .. } | Self::AzureCli { .. } => (&http.direct, String::new()),
        };
        let transport = Arc::new(TokenTransport::new(client.clone(), secret.clone()));
        let mut cloud = CustomConfiguration::default();
        cloud.authority_host = authority_host.into();
        let options = ClientOptions {
            retry: RetryOptions::none(),
            transport: Some(Transport::new(transport.clone())),
            cloud: Some(Arc::new(cloud.into())),
            ..ClientOptions::default()
        };
        let scope = format!("{audience}/.default");
        let token = async {
            self.credential(secret, options)?
                .get_token(&[&scope], None)
                .await
        };
        token.await.map_err(|error| {
            let text = error.to_string();
            let cause = text.split("To troubleshoot").next().unwrap_or_default();
            transport.failure().unwrap_or_else(|| refused(scrub(cause)))
        })
    }

    /// A new one for each exchange: azure_identity's own cache cannot drop a refused token, and
    /// keeps none that lasts under five minutes.
    fn credential(
        &self,
        secret: String,
        client_options: ClientOptions,
    ) -> azure_core::Result<Arc<dyn TokenCredential>> {
        Ok(match self {
            Self::WorkloadIdentity { tenant, client, .. } => ClientAssertionCredential::new(
                tenant.to_string(),
                client.to_string(),
                Assertion(secret),
                Some(ClientAssertionCredentialOptions { client_options }),
            )?,
            Self::ClientSecret { tenant, client, .. } => ClientSecretCredential::new(
                &tenant.to_string(),
                client.to_string(),
                secret.into(),
                Some(ClientSecretCredentialOptions { client_options }),
            )?,
            Self::ManagedIdentity { client } => {
                ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                    user_assigned_id: client.map(|id| UserAssignedId::ClientId(id.to_string())),
                    client_options,
                }))?
            }
            Self::AzureCli { tenant } => {
                AzureCliCredential::new(Some(AzureCliCredentialOptions {
                    tenant_id: tenant.map(|id| id.to_string()),
                    ..AzureCliCredentialOptions::default()
                }))?
            }
        })
    }
}

fn refused(detail: impl Into<String>) -> Failure {
    Failure::new(FailureKind::SignIn, detail)
}
