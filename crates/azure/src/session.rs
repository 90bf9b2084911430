//! Carries out reads and writes as one credential.

mod reader;
mod tools;

use std::sync::Arc;

use azbind_core::{
    arm::ClientId,
    azure::{Failure, FailureKind, Read, Response, Write},
    azure_profile::{Endpoints, GraphEndpoint},
    grants::Held,
};
use futures::FutureExt;

pub use self::reader::SessionReader;
use crate::{
    federated_credentials::FederatedCredentials,
    grants::Grants,
    identities::Identities,
    pace::Caller,
    resource_groups::Locations,
    roles::RoleNames,
    shared::Shared,
    sign_in::SignIn,
    transport::{Api, Connection},
};

/// A credential, with what has been read through it. Clones share everything.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    connection: Connection,
    graph: Option<Connection>,
    endpoints: Endpoints,
    resources: Resources,
}

#[derive(Default)]
struct Resources {
    locations: Locations,
    roles: RoleNames,
    identities: Identities,
    credentials: FederatedCredentials,
    grants: Grants,
}

impl Session {
    pub(crate) fn new(
        azure: Arc<Shared>,
        sign_in: SignIn,
        endpoints: &Endpoints,
        graph: Option<&GraphEndpoint>,
    ) -> Result<Self, Failure> {
        let connect = |service| {
            Connection::new(
                azure.clone(),
                sign_in.clone(),
                &endpoints.authority_host,
                service,
            )
        };
        Ok(Self(Arc::new(Inner {
            connection: connect((
                &endpoints.resource_manager,
                &endpoints.resource_manager_audience,
            ))?,
            graph: graph
                .map(|graph| connect((&graph.url, &graph.audience)))
                .transpose()?,
            endpoints: endpoints.clone(),
            resources: Resources::default(),
        })))
    }

    /// Signs in, unless a token is at hand.
    pub async fn sign_in(&self) -> Result<(), Failure> {
        self.0.connection.tokens.get().await.map(drop)
    }

    /// Whether the failure is that of an outage, which has been logged once for everybody.
    #[doc(hidden)]
    pub fn is_outage(&self, failure: &Failure) -> bool {
        let mut connections = self.0.graph.iter().chain([&self.0.connection]);
        matches!(failure.kind, FailureKind::Unavailable | FailureKind::SignIn)
            && connections.any(|connection| connection.outages.any())
    }

    /// As whom the session acts. A system-assigned identity is known only after signing in.
    pub fn client_id(&self) -> Option<ClientId> {
        self.0.connection.tokens.client_id()
    }

    #[doc(hidden)]
    pub async fn read(&self, read: &Read, caller: &Caller) -> Result<Response, Failure> {
        let api = self.api(read.operation(), caller);
        // Boxed, so that thousands of waiting callers do not each hold room for the largest call.
        self.0.resources.read(api, read).boxed().await
    }

    #[doc(hidden)]
    pub async fn write(&self, write: &Write, caller: &Caller) -> Result<Response, Failure> {
        let api = self.api(write.operation(), caller);
        self.0.resources.write(api, write).boxed().await
    }

    fn api<'a>(&'a self, name: &'static str, caller: &'a Caller) -> Api<'a> {
        Api {
            connection: &self.0.connection,
            graph: self.0.graph.as_ref(),
            caller,
            name,
        }
    }
}

impl Resources {
    async fn read(&self, api: Api<'_>, read: &Read) -> Result<Response, Failure> {
        Ok(match read {
            Read::Location { group, freshness } => {
                Response::Location(self.locations.get(api, group, *freshness).await?)
            }
            Read::Role {
                name,
                scope,
                freshness,
            } => Response::Role(self.roles.find(api, name, scope, *freshness).await?),
            Read::Identity(id) => Response::Identity(self.identities.get(api, id).await?),
            Read::Identities {
                scope,
                concern,
                freshness,
            } => {
                let listed = self.identities.list(api, scope, concern, *freshness);
                Response::Identities(listed.await?)
            }
            Read::Credentials(id) => Response::Credentials(self.credentials.list(api, id).await?),
            Read::OwnedCredentials {
                among,
                owner,
                freshness,
            } => {
                let found = self.credentials.find_owned(api, among, owner, *freshness);
                Response::OwnedCredentials(found.await?)
            }
            Read::Grant(id) => Response::Grant(self.grants.get(api, id).await?),
            Read::Grants {
                place,
                concern,
                freshness,
            } => Response::Grants(self.grants.list(api, place, concern, *freshness).await?),
            Read::ClaimedRoles {
                scopes,
                owner,
                freshness,
            } => {
                let found = (self.grants.arm_roles).find_claimed(api, scopes, owner, *freshness);
                Response::Grants(found.await?.into_iter().map(Held::ArmRole).collect())
            }
            Read::Target { id, freshness } => {
                Response::Target(self.grants.target(api, id, *freshness).await?)
            }
        })
    }

    async fn write(&self, api: Api<'_>, write: &Write) -> Result<Response, Failure> {
        let done = |()| Response::Done;
        match write {
            Write::CreateIdentity { id, location, tags } => {
                self.identities.create(api, id, location, tags).await
            }
            Write::SetTags { id, tags } => {
                let tagged = self.identities.set_tags(api, id, tags).await;
                tagged.map(Response::Identity)
            }
            Write::DeleteIdentity(id) => self.identities.delete(api, id).await.map(done),
            Write::PutCredential {
                identity,
                credential,
            } => {
                let written = self.credentials.put(api, identity, credential).await;
                written.map(done)
            }
            Write::DeleteCredential { identity, name } => {
                self.credentials.delete(api, identity, name).await.map(done)
            }
            Write::PutGrant(held) => self.grants.put(api, held).await,
            Write::DeleteGrant(id) => self.grants.delete(api, id).await,
            Write::DeleteAdoptedCosmosRole { role, name, .. } => {
                let roles = &self.grants.cosmos_roles;
                roles.delete(api, &role.scope.account, *name).await
            }
        }
    }
}
