//! The connection to Azure, as the user: by the `AZURE_*` variables, or else by `az login`.

use std::{env, fmt::Display, str::FromStr, time::Duration};

use anyhow::{Context as _, anyhow};
use azbind_azure::{Azure, Caller, Options, Priority, Secret, Session, SessionReader, SignIn};
use azbind_core::{
    arm::{IdentityId, RoleId, Scope, SubscriptionId, TenantId},
    azure::{
        Credential, Failure, FailureKind, Freshness, Identity, Read, Response, Target, TargetId,
        Write,
    },
    azure_profile::{Endpoints, GraphEndpoint, Profile},
    grants::{GrantId, Held},
};
use tokio::time::{Instant, sleep};

use crate::{exit::BadInput, roles};

/// A command is the only caller in its process, so it shares the rate limits with nobody.
pub(crate) static USER: Caller = Caller {
    tenant: String::new(),
    priority: Priority::Change,
};

const OPERATION_DEADLINE: Duration = Duration::from_mins(10);

#[derive(Clone)]
pub(crate) struct Cloud {
    pub session: Session,
    azure: Azure,
    endpoints: Endpoints,
}

impl Cloud {
    /// Contacts nobody: the first call signs in.
    fn connect(
        sign_in: SignIn,
        endpoints: &Endpoints,
        graph: Option<&GraphEndpoint>,
    ) -> anyhow::Result<Self> {
        let azure = Azure::new(Options::default())?;
        let endpoints = overridden(endpoints)?;
        let graph = graph.map(overridden_graph).transpose()?;
        let session = azure.session_with_graph(sign_in, &endpoints, graph.as_ref())?;
        Ok(Self {
            session,
            azure,
            endpoints,
        })
    }

    /// For signing in as somebody else, which needs nothing of the user.
    pub fn anonymous(endpoints: &Endpoints) -> anyhow::Result<Self> {
        Self::connect(SignIn::AzureCli { tenant: None }, endpoints, None)
    }

    pub async fn of_profile(profile: &Profile) -> anyhow::Result<Self> {
        Self::signed_in(&profile.endpoints, profile.graph.as_ref()).await
    }

    /// Connects, and fails unless the user is signed in.
    pub async fn signed_in(
        endpoints: &Endpoints,
        graph: Option<&GraphEndpoint>,
    ) -> anyhow::Result<Self> {
        let cloud = Self::connect(sign_in()?, endpoints, graph)?;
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

    /// Performs a deletion whose failure ends the command, and waits for its operation to end.
    pub async fn delete(&self, write: &Write) -> anyhow::Result<()> {
        let deadline = Instant::now() + OPERATION_DEADLINE;
        while Instant::now() < deadline {
            let response = self.session.write(write, &USER).await;
            match response.with_context(|| format!("cannot {write}"))? {
                Response::Accepted(wait) | Response::Queued(wait) => sleep(wait).await,
                _ => return Ok(()),
            }
        }
        Err(anyhow!(
            "cannot {write}: Azure is still busy; try again later"
        ))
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

    pub async fn grant(&self, id: GrantId) -> anyhow::Result<Option<Held>> {
        match self.read(Read::Grant(id)).await? {
            Response::Grant(found) => Ok(found),
            other => Err(unexpected(&other)),
        }
    }

    /// It is read once for the whole command.
    pub async fn target(&self, id: TargetId) -> anyhow::Result<Option<Target>> {
        let freshness = Freshness(Duration::MAX);
        match self.read(Read::Target { id, freshness }).await? {
            Response::Target(found) => Ok(found),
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
    relative_text(scope.as_str(), home)
}

/// The same for a grant's target, which need not be a scope.
pub(crate) fn relative_text(target: &str, home: SubscriptionId) -> &str {
    let below = target.strip_prefix(&format!("/subscriptions/{home}/"));
    (below.filter(|below| below.starts_with("resourceGroups/"))).unwrap_or(target)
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

pub(crate) fn overridden_graph(graph: &GraphEndpoint) -> anyhow::Result<GraphEndpoint> {
    Ok(GraphEndpoint {
        url: variable("AZURE_GRAPH_ENDPOINT")?.unwrap_or_else(|| graph.url.clone()),
        audience: graph.audience.clone(),
    })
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
