//! The connection to Azure, as the user: by the `AZURE_*` variables, or else by `az login`.

use std::{env, fmt::Display, str::FromStr};

use anyhow::{Context as _, anyhow};
use azbind_azure::{Azure, Caller, Options, Priority, Secret, Session, SignIn};
use azbind_core::{
    azure::{Call, Failure, Reply},
    profile::Endpoints,
};

use crate::exit::BadInput;

#[derive(Clone)]
pub(crate) struct Cloud {
    pub session: Session,
}

impl Cloud {
    /// Contacts nobody: the first call signs in.
    pub fn connect(endpoints: &Endpoints) -> anyhow::Result<Self> {
        let azure = Azure::new(Options::default())?;
        let session = azure.session(sign_in()?, &overridden(endpoints)?)?;
        Ok(Self { session })
    }

    /// Connects, and fails unless the user is signed in.
    pub async fn signed_in(endpoints: &Endpoints) -> anyhow::Result<Self> {
        let cloud = Self::connect(endpoints)?;
        cloud.session.sign_in().await.map_err(|failure| {
            anyhow!(
                "cannot sign in to Azure: {failure}; run `az login`, or set AZURE_TENANT_ID, \
                 AZURE_CLIENT_ID and AZURE_CLIENT_SECRET or AZURE_FEDERATED_TOKEN_FILE"
            )
        })?;
        Ok(cloud)
    }

    pub async fn perform(&self, call: &Call) -> Result<Reply, Failure> {
        let caller = Caller {
            tenant: String::new(),
            priority: Priority::Change,
        };
        self.session.perform(call, &caller).await
    }

    /// Performs a call whose failure ends the command.
    pub async fn call(&self, call: Call) -> anyhow::Result<Reply> {
        (self.perform(&call).await).with_context(|| format!("cannot {call}"))
    }
}

pub(crate) fn overridden(endpoints: &Endpoints) -> anyhow::Result<Endpoints> {
    let mut endpoints = endpoints.clone();
    if let Some(host) = variable::<String>("AZURE_AUTHORITY_HOST")? {
        // Microsoft's SDKs take a bare host name here too.
        let scheme = if host.contains("://") { "" } else { "https://" };
        endpoints.authority_host = format!("{scheme}{}/", host.trim_end_matches('/'));
    }
    if let Some(endpoint) = variable("AZURE_RESOURCE_MANAGER_ENDPOINT")? {
        endpoints.resource_manager = endpoint;
    }
    Ok(endpoints)
}

fn sign_in() -> anyhow::Result<SignIn> {
    let tenant = variable("AZURE_TENANT_ID")?;
    let ids = |with: &str| -> anyhow::Result<_> {
        let both = tenant.zip(variable("AZURE_CLIENT_ID")?);
        let half = format!("{with} is set, so set AZURE_TENANT_ID and AZURE_CLIENT_ID too");
        Ok(both.ok_or(BadInput(half))?)
    };
    if let Some(secret) = variable("AZURE_CLIENT_SECRET")? {
        let (tenant, client) = ids("AZURE_CLIENT_SECRET")?;
        let secret = Secret::fixed(secret);
        return Ok(SignIn::ClientSecret {
            tenant,
            client,
            secret,
        });
    }
    if let Some(path) = variable("AZURE_FEDERATED_TOKEN_FILE")? {
        let (tenant, client) = ids("AZURE_FEDERATED_TOKEN_FILE")?;
        let token = Secret::file(path);
        return Ok(SignIn::WorkloadIdentity {
            tenant,
            client,
            token,
        });
    }
    Ok(SignIn::AzureCli { tenant })
}

/// An empty variable counts as unset.
fn variable<T: FromStr<Err: Display>>(name: &str) -> Result<Option<T>, BadInput> {
    let value = env::var(name).unwrap_or_default();
    let parsed = Some(value.trim()).filter(|v| !v.is_empty()).map(str::parse);
    (parsed.transpose()).map_err(|error| BadInput(format!("{name} is wrong: {error}")))
}
