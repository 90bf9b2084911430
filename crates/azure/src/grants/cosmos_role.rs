//! The data-plane role assignments of Cosmos DB for NoSQL. Each write is a long-running operation,
//! and an account runs one at a time.

use std::{sync::Arc, time::Duration};

use azbind_core::{
    arm::{CosmosAccountId, PrincipalId, RoleId},
    azure::{DefinedRole, Failure, FailureKind, Freshness, Response, Target},
    grants::{
        LedgerGrant, LedgerKey, Maker,
        cosmos_role::{DataRole, DataScope},
    },
};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    cache::Memo,
    pace::Class,
    transport::{Api, ArmResult, OperationQueues, Submitted, if_present, or_empty},
};

pub(crate) const VERSION: &str = "2024-11-15";
/// For reads to catch up with an operation that has ended.
const SETTLE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct CosmosRoles {
    assignments: Memo<CosmosAccountId, Arc<[LedgerGrant]>, 3600>,
    definitions: Memo<CosmosAccountId, Option<Target>>,
    operations: OperationQueues,
}

#[derive(Deserialize)]
struct Resource<P> {
    name: String,
    properties: P,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Assignment {
    role_definition_id: String,
    scope: String,
    principal_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Definition {
    role_name: String,
}

impl CosmosRoles {
    /// Every principal's. A grant can exist under two names, and then azbind's comes first.
    pub async fn list(
        &self,
        api: Api<'_>,
        account: &CosmosAccountId,
        freshness: Freshness,
    ) -> Result<Arc<[LedgerGrant]>, Failure> {
        let fetch = async {
            let operation = api.at(account.scope(), Class::ResourceRead);
            let listed = or_empty(
                operation
                    .list(&format!("{account}/sqlRoleAssignments"), VERSION)
                    .await,
            )?;
            let mut grants: Vec<_> = listed
                .iter()
                .filter_map(|found| parse(account, found))
                .collect();
            grants.sort_by_key(|grant| grant.maker);
            Ok(grants.into())
        };
        self.assignments.get(account, freshness, fetch).await
    }

    pub async fn target(
        &self,
        api: Api<'_>,
        account: &CosmosAccountId,
        freshness: Freshness,
    ) -> Result<Option<Target>, Failure> {
        let role = |found: Resource<Definition>| {
            Some(DefinedRole {
                id: found.name.parse().ok()?,
                name: found.properties.role_name,
                is_enabled: true,
                is_for_applications: true,
            })
        };
        let fetch = async {
            let operation = api.at(account.scope(), Class::ResourceRead);
            let listed = if_present(
                operation
                    .list(&format!("{account}/sqlRoleDefinitions"), VERSION)
                    .await,
            )?;
            Ok(listed.map(|all| Target::CosmosAccount(all.into_iter().filter_map(role).collect())))
        };
        self.definitions.get(account, freshness, fetch).await
    }

    pub async fn put(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
        key: &DataRole<RoleId>,
    ) -> Result<Response, Failure> {
        let DataRole { scope, role } = key;
        let body = json!({"properties": {
            "roleDefinitionId": format!("{}/sqlRoleDefinitions/{role}", scope.account),
            "scope": scope.to_string(),
            "principalId": principal.0,
        }});
        let name = key.assignment_name(principal);
        let submitted = (self
            .submit(api, Method::PUT, &scope.account, name, &body)
            .await)
            .map_err(|error| {
                error
                    .unless_unreplicated(principal)
                    .missing(FailureKind::ScopeMissing)
            })?;
        Ok(match submitted {
            Submitted::Done | Submitted::NoContent => Response::Done,
            Submitted::Accepted(wait) => Response::Accepted(wait),
            Submitted::Queued(wait) => Response::Queued(wait),
            // The caller's read lacks it. Another one will tell lag from a deletion since.
            Submitted::Succeeded => Response::Queued(api.connection.azure.paced(SETTLE)),
        })
    }

    /// Deletes only under this name, so a twin stays.
    pub async fn delete(
        &self,
        api: Api<'_>,
        account: &CosmosAccountId,
        name: Uuid,
    ) -> Result<Response, Failure> {
        let submitted = self.submit(api, Method::DELETE, account, name, &Value::Null);
        Ok(match if_present(submitted.await)? {
            Some(Submitted::Done) => Response::Done,
            Some(Submitted::Accepted(wait)) => Response::Accepted(wait),
            Some(Submitted::Queued(wait)) => Response::Queued(wait),
            Some(Submitted::NoContent) => Response::Absent { may_lag: true },
            Some(Submitted::Succeeded) | None => Response::Absent { may_lag: false },
        })
    }

    async fn submit(
        &self,
        api: Api<'_>,
        method: Method,
        account: &CosmosAccountId,
        name: Uuid,
        body: &Value,
    ) -> ArmResult<Submitted> {
        let path = format!("{account}/sqlRoleAssignments/{name}");
        (self
            .operations
            .submit(api, account.scope(), (method, path), (VERSION, body)))
        .await
    }
}

fn parse(account: &CosmosAccountId, found: &Resource<Assignment>) -> Option<LedgerGrant> {
    let Assignment {
        role_definition_id,
        scope,
        principal_id,
    } = &found.properties;
    let role = role_definition_id.rsplit('/').next()?.parse().ok()?;
    let (key, principal) = (
        DataScope::parse(account, scope)?.with(role),
        principal_id.parse().ok()?,
    );
    let maker = match found.name.parse().ok()? {
        name if name == key.assignment_name(principal) => Maker::Azbind,
        name => Maker::SomebodyElse(name),
    };
    Some(LedgerGrant {
        maker,
        ..LedgerGrant::new(principal, LedgerKey::CosmosRole(key))
    })
}
