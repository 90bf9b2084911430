//! The connection to Azure, as the user: by the `AZURE_*` variables, or else by `az login`.

use std::{env, fmt::Display, str::FromStr};

use anyhow::{Context as _, anyhow};
use azbind_azure::{Azure, Caller, Options, Priority, Secret, Session, SessionReader, SignIn};
use azbind_core::{
    arm::{AssignmentId, IdentityId, RoleId, Scope, SubscriptionId, TenantId},
    azure::{Assignment, Credential, Failure, FailureKind, Identity, Read, Response, Write},
    grants::{GrantId, Held},
    profile::Endpoints,
};

use crate::{exit::BadInput, roles};

/// A command is the only caller in its process, so it shares the rate limits with nobody.
pub(crate) static USER: Caller = Caller {
    tenant: String::new(),
    priority: Priority::Change,
};

#[derive(Clone)]
pub(crate) struct Cloud {
    pub session: Session,
    azure: Azure,
    endpoints: Endpoints,
}

impl Cloud {
    /// Contacts nobody: the first call signs in.
    fn connect(sign_in: SignIn, endpoints: &Endpoints) -> anyhow::Result<Self> {
        let azure = Azure::new(Options::default())?;
        let endpoints = overridden(endpoints)?;
        let session = azure.session(sign_in, &endpoints)?;
        Ok(Self {
            session,
            azure,
            endpoints,
        })
    }

    /// For signing in as somebody else, which needs nothing of the user.
    pub fn anonymous(endpoints: &Endpoints) -> anyhow::Result<Self> {
        Self::connect(SignIn::AzureCli { tenant: None }, endpoints)
    }

    /// Connects, and fails unless the user is signed in.
    pub async fn signed_in(endpoints: &Endpoints) -> anyhow::Result<Self> {
        let cloud = Self::connect(sign_in()?, endpoints)?;
        cloud.session.sign_in().await.map_err(|failure| {
            anyhow!(
                "cannot sign in to Azure: {failure}; run `az login`, or set AZURE_TENANT_ID, \
                 AZURE_CLIENT_ID and AZURE_CLIENT_SECRET or AZURE_FEDERATED_TOKEN_FILE"
            )
        })?;
        Ok(cloud)
    }

    /// Performs a read whose failure ends the command.
    pub async fn read(&self, read: Read) -> anyhow::Result<Response> {
        (self.session.read(&read, &USER).await).with_context(|| format!("cannot {read}"))
    }

    /// Performs a write whose failure ends the command.
    pub async fn write(&self, write: Write) -> anyhow::Result<Response> {
        (self.session.write(&write, &USER).await).with_context(|| format!("cannot {write}"))
    }

    pub fn reader(&self) -> SessionReader {
        SessionReader::new(self.session.clone(), USER.clone())
    }

    pub async fn tenant_of(&self, subscription: SubscriptionId) -> Result<TenantId, Failure> {
        self.azure.tenant_of(subscription, &self.endpoints).await
    }

    pub async fn identity(&self, id: &IdentityId) -> anyhow::Result<Option<Identity>> {
        match self.read(Read::Identity(id.clone())).await? {
            Response::Identity(found) => Ok(found),
            other => Err(unexpected(&other)),
        }
    }

    pub async fn credentials(&self, of: &IdentityId) -> anyhow::Result<Vec<Credential>> {
        match self.read(Read::Credentials(of.clone())).await? {
            Response::Credentials(found) => Ok(found),
            other => Err(unexpected(&other)),
        }
    }

    pub async fn assignment(&self, id: &AssignmentId) -> anyhow::Result<Option<Assignment>> {
        match self.read(Read::Grant(GrantId::ArmRole(id.clone()))).await? {
            Response::Grant(found) => Ok(found.map(|Held::ArmRole(assignment)| assignment)),
            other => Err(unexpected(&other)),
        }
    }

    /// The role's name, or its GUID where Azure does not tell.
    pub async fn role_name(&self, role: RoleId, scope: &Scope) -> String {
        if let Some(name) = roles::name_of(role) {
            return name.into();
        }
        let found = self.session.role_name(role, scope).await;
        found.ok().flatten().unwrap_or_else(|| role.to_string())
    }
}

fn unexpected(response: &Response) -> anyhow::Error {
    anyhow!("Azure's reply does not fit the call: {response:?}")
}

pub(crate) fn failed_with(error: &anyhow::Error, kind: FailureKind) -> bool {
    (error.downcast_ref::<Failure>()).is_some_and(|failure| failure.kind == kind)
}

/// A scope as a binding would write it.
pub(crate) fn relative(scope: &Scope, home: SubscriptionId) -> &str {
    let below = scope
        .as_str()
        .strip_prefix(&format!("/subscriptions/{home}/"));
    (below.filter(|_| scope.group_name().is_some())).unwrap_or(scope.as_str())
}

/// The endpoints, after the variables that point at another cloud.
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
