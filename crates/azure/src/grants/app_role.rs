//! App role assignments. Users name an API by its application id, but Graph stores the object id
//! of its service principal.

use std::{sync::Arc, time::Duration};

use azbind_core::{
    arm::{AppId, PrincipalId, RoleId},
    azure::{DefinedRole, Failure, FailureKind, Freshness, Target},
    grants::{LedgerGrant, LedgerKey, app_role::ApiRole},
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use crate::{
    cache::Memo,
    transport::{Api, ArmResult, Graph, Link, if_present, or_empty},
};

/// A service principal keeps its two ids for life.
const STABLE: Freshness = Freshness(Duration::from_hours(24));

#[derive(Default)]
pub(crate) struct AppRoles {
    apis: Memo<AppId, Option<Arc<ServicePrincipal>>>,
    app_ids: Memo<PrincipalId, AppId>,
    /// Shared only by the reads of one round.
    assignments: Memo<PrincipalId, Vec<Assignment>, 5>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServicePrincipal {
    id: Uuid,
    app_id: Uuid,
    #[serde(default)]
    app_roles: Vec<Role>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Role {
    id: Uuid,
    value: Option<String>,
    is_enabled: bool,
    allowed_member_types: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Assignment {
    id: String,
    resource_id: Uuid,
    app_role_id: Uuid,
    created_date_time: Option<String>,
}

impl Assignment {
    fn grant(&self, principal: PrincipalId, role: ApiRole<RoleId>) -> LedgerGrant {
        let created = self.created_date_time.as_deref();
        let created = created.and_then(|text| text.parse::<Timestamp>().ok());
        LedgerGrant {
            created_at: created.and_then(|time| Timestamp::from_second(time.as_second()).ok()),
            ..LedgerGrant::new(principal, LedgerKey::AppRole(role))
        }
    }
}

impl AppRoles {
    pub async fn list(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
    ) -> Result<Vec<LedgerGrant>, Failure> {
        let assignments = self.assignments(api, principal).await?.into_iter();
        Ok(Vec::from_iter(
            assignments.map(|(role, found)| found.grant(principal, role)),
        ))
    }

    pub async fn target(
        &self,
        api: Api<'_>,
        app: AppId,
        freshness: Freshness,
    ) -> Result<Option<Target>, Failure> {
        let found = self.api(api, app, freshness).await?;
        Ok(found.map(|found| Target::Api(found.app_roles.iter().map(Role::defined).collect())))
    }

    /// The object id of the API's service principal.
    pub async fn principal_of(&self, api: Api<'_>, app: AppId) -> Result<PrincipalId, Failure> {
        let missing = || {
            Failure::new(
                FailureKind::ScopeMissing,
                format!("API {app} does not exist"),
            )
        };
        Ok(PrincipalId(
            self.api(api, app, STABLE).await?.ok_or_else(missing)?.id,
        ))
    }

    pub async fn put(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
        key: ApiRole<RoleId>,
    ) -> Result<LedgerGrant, Failure> {
        let (graph, resource) = (Graph::of(api)?, self.principal_of(api, key.api).await?);
        let path = format!("servicePrincipals/{resource}/appRoleAssignedTo");
        let body =
            json!({"principalId": principal.0, "resourceId": resource.0, "appRoleId": key.role.0});
        let create = || async { Ok(graph.create::<Assignment>(&path, &body).await?) };
        Ok(api.retry_not_yet(create).await?.grant(principal, key))
    }

    pub async fn delete(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
        key: ApiRole<RoleId>,
    ) -> Result<bool, Failure> {
        let mut was_there = false;
        for (role, found) in self.assignments(api, principal).await? {
            if role == key {
                let link = Link::AppRole(PrincipalId(found.resource_id), &found.id);
                was_there |= Graph::of(api)?.delete(link).await?;
            }
        }
        Ok(was_there)
    }

    /// From the principal's side, since the API's list cannot be filtered.
    async fn assignments(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
    ) -> Result<Vec<(ApiRole<RoleId>, Assignment)>, Failure> {
        let (graph, path) = (
            Graph::of(api)?,
            format!("servicePrincipals/{principal}/appRoleAssignments"),
        );
        let fetch = async { or_empty(graph.list(&path).await) };
        let mut assignments = Vec::new();
        for found in self
            .assignments
            .get(&principal, Freshness::NOW, fetch)
            .await?
        {
            let resource = PrincipalId(found.resource_id);
            let fetch = async {
                let read: ArmResult<ServicePrincipal> =
                    graph.get(&format!("servicePrincipals/{resource}")).await;
                Ok(AppId(read?.app_id))
            };
            match self.app_ids.get(&resource, STABLE, fetch).await {
                Ok(api) => assignments.push((
                    ApiRole {
                        api,
                        role: RoleId(found.app_role_id),
                    },
                    found,
                )),
                // The API has been deleted. That is not kept, since it may only be lag.
                Err(Failure {
                    kind: FailureKind::NotYet,
                    ..
                }) => {}
                Err(failure) => return Err(failure),
            }
        }
        Ok(assignments)
    }

    async fn api(
        &self,
        api: Api<'_>,
        app: AppId,
        freshness: Freshness,
    ) -> Result<Option<Arc<ServicePrincipal>>, Failure> {
        let fetch = async {
            let path = format!("servicePrincipals(appId='{app}')");
            let found: Option<ServicePrincipal> = if_present(Graph::of(api)?.get(&path).await)?;
            if let Some(found) = &found {
                self.app_ids.insert(PrincipalId(found.id), app);
            }
            Ok(found.map(Arc::new))
        };
        self.apis.get(&app, freshness, fetch).await
    }
}

impl Role {
    fn defined(&self) -> DefinedRole {
        DefinedRole {
            id: RoleId(self.id),
            name: self.value.clone().unwrap_or_default(),
            is_enabled: self.is_enabled,
            is_for_applications: self.allowed_member_types.iter().any(|t| t == "Application"),
        }
    }
}
