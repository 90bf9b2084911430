//! Azure RBAC role assignments. Their claims are stored in the assignment's description.

use std::time::Duration;

use azbind_core::{
    arm::{AssignmentId, PrincipalId, Scope},
    azure::{Concern, Failure, FailureKind, Freshness, RoleAssignment},
    marks::{Claims, Owner},
};
use azure_mgmt_authorization::{
    models::{
        RoleAssignment as Model, RoleAssignmentCreateParameters, RoleAssignmentProperties,
        role_assignment_properties::PrincipalType,
    },
    role_assignments,
};
use futures::{FutureExt, TryStreamExt};
use jiff::Timestamp;

use crate::{
    cache::{Entry, Listings},
    pace::Class,
    roles,
    transport::{Api, ArmResult, Operation, expected, if_present, or_empty, sdk},
};

/// How long one listing serves the bindings that have lost their status.
const SHARED_SEARCH: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(crate) struct RoleAssignments {
    listings: Listings<RoleAssignment>,
}

impl RoleAssignments {
    pub async fn get(
        &self,
        api: Api<'_>,
        id: &AssignmentId,
    ) -> Result<Option<RoleAssignment>, Failure> {
        if_present(get(api, id).await)
    }

    pub async fn list(
        &self,
        api: Api<'_>,
        scope: &Scope,
        concern: &Concern,
        freshness: Freshness,
    ) -> Result<Vec<RoleAssignment>, Failure> {
        let fetch = list(api, scope, None).map(or_empty);
        let is_shared = freshness == Freshness::PRINCIPAL_NOW;
        let age = match is_shared {
            true => Freshness(api.connection.azure.paced(SHARED_SEARCH)),
            false => freshness,
        };
        let mut found = self.listings.get(scope, concern, age, fetch).await?;
        // Only a list by principal is documented to reach below its scope.
        if let Concern::Binding { principals, .. } = concern
            && (is_shared || freshness == Freshness::NOW)
        {
            for &principal in principals {
                let mut held = self.list_of(api, principal, scope).await?;
                held.retain(|assignment| assignment.principal == principal);
                found.retain(|listed| {
                    let is_outdated = is_shared && listed.principal == principal;
                    !is_outdated && held.iter().all(|newer| newer.id != listed.id)
                });
                found.append(&mut held);
            }
        }
        Ok(found)
    }

    /// The principal's assignments at, above and below the scope. They are not cached.
    pub async fn list_of(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
        scope: &Scope,
    ) -> Result<Vec<RoleAssignment>, Failure> {
        or_empty(list(api, scope, Some(principal)).await)
    }

    /// A subscription's listing answers for all its scopes, if it is seen to reach down to them.
    pub async fn find_claimed(
        &self,
        api: Api<'_>,
        scopes: &[Scope],
        owner: &Owner,
        freshness: Freshness,
    ) -> Result<Vec<RoleAssignment>, Failure> {
        let concern = Concern::Binding {
            owner: owner.clone(),
            principals: Vec::new(),
        };
        let mut found = Vec::new();
        let mut search = async |scope: &Scope| {
            match self.list(api, scope, &concern, freshness).await {
                Ok(listed) => found.extend(listed),
                Err(failure) if failure.kind.is_transient() => return Err(failure),
                Err(_) => {}
            }
            Ok(self.listings.reaches_down(scope))
        };
        for siblings in scopes.chunk_by(|a, b| a.subscription() == b.subscription()) {
            let subscription = siblings.iter().find_map(Scope::subscription);
            if let Some(whole) = subscription.map(Scope::of_subscription)
                && search(&whole).await?
            {
                continue;
            }
            for scope in siblings {
                search(scope).await?;
            }
        }
        Ok(found)
    }

    /// One that is handed back has no claims, and so no description.
    pub async fn put(
        &self,
        api: Api<'_>,
        assignment: &RoleAssignment,
    ) -> Result<RoleAssignment, Failure> {
        let claims = Some(&assignment.claims).filter(|claims| !claims.is_empty());
        let description = claims.map(Claims::to_string).unwrap_or_default();
        self.put_described(api, assignment, &description).await
    }

    pub async fn put_described(
        &self,
        api: Api<'_>,
        assignment: &RoleAssignment,
        description: &str,
    ) -> Result<RoleAssignment, Failure> {
        let put = || async {
            let result = put(api, assignment, description).await;
            result.map_err(|error| error.missing(FailureKind::ScopeMissing))
        };
        let result = api.retry_not_yet(put).await;
        if matches!(&result, Err(failure) if failure.kind == FailureKind::RoleMissing) {
            roles::forget(api, assignment.role);
        }
        let stored = |stored: &RoleAssignment| Some(stored.clone());
        self.listings.record_write(&assignment.id, result, stored)
    }

    pub async fn delete(&self, api: Api<'_>, id: &AssignmentId) -> Result<(), Failure> {
        let result = if_present(delete(api, id).await);
        self.listings.record_write(id, result.map(drop), |()| None)
    }
}

impl Entry for RoleAssignment {
    type Id = AssignmentId;

    fn id(&self) -> &AssignmentId {
        &self.id
    }

    fn principal(&self) -> PrincipalId {
        self.principal
    }

    fn owners(&self) -> Vec<Owner> {
        let claims = self.claims.iter();
        claims.map(|claim| claim.owner.clone()).collect()
    }

    fn scope(&self) -> &Scope {
        &self.id.scope
    }

    fn is_listed_at(id: &AssignmentId, scope: &Scope) -> bool {
        // No id tells what lies below a management group, so anything may.
        let pair = [scope, &id.scope];
        pair.iter().any(|scope| scope.subscription().is_none())
            || scope.contains(&id.scope)
            || id.scope.contains(scope)
    }
}

async fn get(api: Api<'_>, id: &AssignmentId) -> ArmResult<RoleAssignment> {
    let found = client(api.at(&id.scope, Class::Read))
        .get(sdk::scope(&id.scope), id.name.to_string())
        .await?;
    expected(parse(found).filter(|found| found.id.name == id.name))
}

async fn list(
    api: Api<'_>,
    scope: &Scope,
    principal: Option<PrincipalId>,
) -> ArmResult<Vec<RoleAssignment>> {
    let operation = api.at(scope, Class::Read).paged::<Model>();
    let mut list = client(operation).list_for_scope(sdk::scope(scope));
    if let Some(principal) = principal {
        list = list.filter(format!("principalId eq '{principal}'"));
    }
    sdk::collect(list.into_stream().map_ok(|page| page.value), parse).await
}

async fn put(
    api: Api<'_>,
    assignment: &RoleAssignment,
    description: &str,
) -> ArmResult<RoleAssignment> {
    let AssignmentId { scope, name } = &assignment.id;
    let body = body(assignment, description);
    let stored = client(api.at(scope, Class::Write))
        .create(sdk::scope(scope), name.to_string(), body)
        .await?;
    let stored = expected(parse(stored))?;
    Ok(RoleAssignment {
        // The reply to an update gives the time of that update.
        created_at: assignment.created_at.or(stored.created_at),
        ..assignment.clone()
    })
}

async fn delete(api: Api<'_>, id: &AssignmentId) -> ArmResult<()> {
    client(api.at(&id.scope, Class::Delete))
        .delete(sdk::scope(&id.scope), id.name.to_string())
        .send()
        .await?;
    Ok(())
}

fn client(operation: Operation) -> role_assignments::Client {
    sdk::client!(azure_mgmt_authorization, operation).role_assignments_client()
}

fn body(assignment: &RoleAssignment, description: &str) -> RoleAssignmentCreateParameters {
    let RoleAssignment {
        id,
        role,
        principal,
        condition,
        ..
    } = assignment;
    let home =
        (id.scope.subscription()).map_or_else(String::new, |id| format!("/subscriptions/{id}"));
    let definition = format!("{home}/providers/Microsoft.Authorization/roleDefinitions/{role}");
    RoleAssignmentCreateParameters::new(RoleAssignmentProperties {
        // Spares the wait for a new principal, and a constrained administrator needs it.
        principal_type: Some(PrincipalType::ServicePrincipal),
        description: Some(description.into()),
        condition: condition.clone(),
        condition_version: condition.as_ref().map(|_| "2.0".into()),
        ..RoleAssignmentProperties::new(definition, principal.to_string())
    })
}

fn parse(model: Model) -> Option<RoleAssignment> {
    let properties = model.properties?;
    let role = properties.role_definition_id.rsplit('/').next()?;
    Some(RoleAssignment {
        id: model.id?.parse().ok()?,
        role: role.parse().ok()?,
        principal: properties.principal_id.parse().ok()?,
        condition: properties.condition.filter(|text| !text.is_empty()),
        claims: Claims::parse(&properties.description.unwrap_or_default()),
        created_at: (properties.created_on)
            .and_then(|time| Timestamp::from_second(time.unix_timestamp()).ok()),
    })
}
