//! Carries out the planner's calls as one credential.

mod lookups;
mod search;
mod tools;

use std::{collections::HashMap, sync::Arc, time::Duration};

use azbind_core::{
    arm::{ClientId, IdentityId, Scope},
    azure::{
        Assignment, Call, Concern, Failure, FailureKind, Freshness, Identity, Read, Reply,
        Response, Write,
    },
    profile::Endpoints,
};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use url::Url;

use crate::{
    Caller, Locks, Shared, SignIn,
    api::Api,
    listing::{Entry, Listings},
    pace::SHORT_WAIT,
    refusal::{Outcome, if_present},
    sign_in::Tokens,
    transport::Link,
};

/// The waits before repeating a write that came too early.
const NOT_YET_WAITS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(5)];

/// A credential, with what has been read through it. Clones share everything.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    link: Link,
    endpoints: Endpoints,
    identities: Listings<Identity>,
    assignments: Listings<Assignment>,
    locations: Mutex<HashMap<Scope, (String, Instant)>>,
    readings: search::Readings,
    lookups: Locks<lookups::Question>,
}

impl Session {
    pub(crate) fn new(
        azure: Arc<Shared>,
        sign_in: SignIn,
        endpoints: &Endpoints,
    ) -> Result<Self, Failure> {
        https(&endpoints.authority_host)?;
        let link = Link {
            endpoint: https(&endpoints.resource_manager)?,
            tokens: Tokens::new(azure.clone(), sign_in, endpoints.clone()),
            azure,
        };
        Ok(Self(Arc::new(Inner {
            link,
            endpoints: endpoints.clone(),
            identities: Listings::default(),
            assignments: Listings::default(),
            locations: Mutex::default(),
            readings: Mutex::default(),
            lookups: Locks::default(),
        })))
    }

    /// Signs in, unless a token is at hand.
    pub async fn sign_in(&self) -> Result<(), Failure> {
        self.0.link.tokens.get().await.map(drop)
    }

    /// As whom the session acts. A system-assigned identity is known only after signing in.
    pub fn client_id(&self) -> Option<ClientId> {
        self.0.link.tokens.client_id()
    }

    #[doc(hidden)]
    pub async fn read(&self, read: &Read, caller: &Caller) -> Result<Response, Failure> {
        Ok(self.perform(&read.clone().into(), caller).await?.into())
    }

    #[doc(hidden)]
    pub async fn write(&self, write: &Write, caller: &Caller) -> Result<Response, Failure> {
        Ok(self.perform(&write.clone().into(), caller).await?.into())
    }

    pub async fn perform(&self, call: &Call, caller: &Caller) -> Result<Reply, Failure> {
        let api = Api {
            link: &self.0.link,
            caller,
            operation: call.operation(),
        };
        // Boxed, so that thousands of waiting callers do not each hold room for the largest call.
        self.answer(call, api).boxed().await
    }

    async fn answer(&self, call: &Call, api: Api<'_>) -> Result<Reply, Failure> {
        let Inner {
            identities,
            assignments,
            ..
        } = &*self.0;
        Ok(match call {
            Call::GetGroup { group, freshness } => {
                Reply::Location(self.location(api, group, *freshness).await?)
            }
            Call::FindRole {
                name,
                scope,
                freshness,
            } => Reply::Role(self.role(api, name, scope, *freshness).await?),

            Call::GetIdentity(id) => Reply::Identity(if_present(api.identity(id).await)?),
            Call::ListIdentities {
                scope,
                concern,
                freshness,
            } => {
                let fetch = api.list_identities(scope).map(or_empty);
                Reply::Identities(identities.get(scope, concern, *freshness, fetch).await?)
            }
            Call::CreateIdentity { id, location, tags } => {
                let outcome = api.put_identity(id, location, tags).await;
                let outcome = outcome.map_err(|r| r.missing(FailureKind::GroupMissing).failure);
                match record(identities, id, outcome, |(identity, _)| {
                    Some(identity.clone())
                })? {
                    (identity, true) => Reply::Created(identity),
                    (identity, false) => Reply::Identity(Some(identity)),
                }
            }
            Call::SetTags { id, tags } => {
                let outcome = if_present(api.set_tags(id, tags).await);
                Reply::Identity(record(identities, id, outcome, Clone::clone)?)
            }
            Call::DeleteIdentity(id) => {
                record(
                    identities,
                    id,
                    if_present(api.delete_identity(id).await),
                    |_| None,
                )?;
                Reply::Done
            }

            Call::ListCredentials(id) => {
                Reply::Credentials(or_empty(api.list_credentials(id).await)?)
            }
            Call::FindCredentials {
                among,
                owner,
                freshness,
            } => Reply::Found(self.find_credentials(api, among, owner, *freshness).await?),
            Call::PutCredential {
                identity,
                credential,
            } => {
                let put = || async { Ok(api.put_credential(identity, credential).await?) };
                self.write_credential(identity, put).await?;
                Reply::Done
            }
            Call::DeleteCredential { identity, name } => {
                let delete = || api.delete_credential(identity, name).map(if_present);
                self.write_credential(identity, delete).await?;
                Reply::Done
            }

            Call::GetAssignment(id) => Reply::Assignment(if_present(api.assignment(id).await)?),
            Call::ListAssignments {
                scope,
                concern,
                freshness,
            } => Reply::Assignments(self.assignments(api, scope, concern, *freshness).await?),
            Call::FindClaims {
                scopes,
                owner,
                freshness,
            } => Reply::Assignments(self.find_claims(api, scopes, owner, *freshness).await?),
            Call::PutAssignment(assignment) => {
                self.put_assignment(api, assignment, &assignment.claims.to_string())
                    .await?;
                Reply::Done
            }
            Call::DeleteAssignment(id) => {
                record(
                    assignments,
                    id,
                    if_present(api.delete_assignment(id).await),
                    |_| None,
                )?;
                Reply::Done
            }
        })
    }

    async fn assignments(
        &self,
        api: Api<'_>,
        scope: &Scope,
        concern: &Concern,
        freshness: Freshness,
    ) -> Result<Vec<Assignment>, Failure> {
        let fetch = api.list_assignments(scope, None).map(or_empty);
        let mut found = self
            .0
            .assignments
            .get(scope, concern, freshness, fetch)
            .await?;
        // Only a list by principal is documented to reach below its scope.
        if let (Concern::Binding { principals, .. }, Freshness::NOW) = (concern, freshness) {
            for &principal in principals {
                let mut held = or_empty(api.list_assignments(scope, Some(principal)).await)?;
                held.retain(|assignment| assignment.principal == principal);
                found.retain(|listed| held.iter().all(|newer| newer.id != listed.id));
                found.append(&mut held);
            }
        }
        Ok(found)
    }

    async fn put_assignment(
        &self,
        api: Api<'_>,
        assignment: &Assignment,
        description: &str,
    ) -> Result<(), Failure> {
        let put = || async {
            let outcome = api.put_assignment(assignment, description).await;
            outcome.map_err(|refusal| refusal.missing(FailureKind::ScopeMissing).failure)
        };
        let outcome = self.patiently(put).await;
        if outcome
            .as_ref()
            .is_err_and(|failure| failure.kind == FailureKind::RoleMissing)
        {
            let mut roles = self.0.link.azure.roles.lock();
            roles.retain(|_, (role, _)| *role != assignment.role);
        }
        record(&self.0.assignments, &assignment.id, outcome, |()| {
            Some(assignment.clone())
        })
    }

    async fn write_credential<T, F>(
        &self,
        identity: &IdentityId,
        write: impl Fn() -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        // Azure refuses overlapping writes to one identity's credentials.
        let writers = &self.0.link.azure.credential_writers;
        let _turn = writers.lock([identity.clone()]).await;
        let outcome = self.patiently(write).await;
        self.0.readings.lock().remove(identity);
        outcome
    }

    /// Repeats a write whose parent or principal has not replicated, or that met another write.
    async fn patiently<T, F>(&self, write: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        for wait in NOT_YET_WAITS {
            match write().await {
                Err(Failure {
                    kind: FailureKind::NotYet,
                    retry_after,
                    ..
                }) if retry_after <= Some(SHORT_WAIT) => {
                    sleep(retry_after.unwrap_or(self.0.link.azure.paced(wait))).await;
                }
                outcome => return outcome,
            }
        }
        write().await
    }
}

/// Keeps the listings true to a write. `left` says what its success left in Azure.
fn record<T: Entry, R>(
    listings: &Listings<T>,
    id: &T::Id,
    outcome: Result<R, Failure>,
    left: impl FnOnce(&R) -> Option<T>,
) -> Result<R, Failure> {
    match outcome.as_ref().map_err(|failure| failure.kind) {
        Ok(reply) => listings.wrote(id, left(reply).as_ref()),
        Err(FailureKind::Unavailable | FailureKind::Duplicate) => listings.doubt(id),
        Err(_) => {}
    }
    outcome
}

fn or_empty<T>(outcome: Outcome<Vec<T>>) -> Result<Vec<T>, Failure> {
    if_present(outcome).map(Option::unwrap_or_default)
}

fn https(endpoint: &str) -> Result<Url, Failure> {
    let url = Url::parse(endpoint)
        .ok()
        .filter(|url| url.scheme() == "https");
    url.ok_or_else(|| {
        let detail = format!("the endpoint {endpoint:?} is not an https URL");
        Failure::new(FailureKind::SignIn, detail)
    })
}
