//! The owners of groups and APIs, which `azbind bootstrap` adds the operator to.

use azbind_core::{
    arm::{AppId, GroupId, PrincipalId},
    azure::{Failure, FailureKind},
};
use serde::Deserialize;
use uuid::Uuid;

use crate::{
    grants::Grants,
    transport::{Api, Graph},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owned {
    Group(GroupId),
    /// Its service principal, and not its application.
    Api(AppId),
}

pub(crate) async fn list(
    api: Api<'_>,
    grants: &Grants,
    of: Owned,
) -> Result<Vec<PrincipalId>, Failure> {
    #[derive(Deserialize)]
    struct Owner {
        id: Uuid,
    }
    let owners: Vec<Owner> = Graph::of(api)?.list(&path(api, grants, of).await?).await?;
    Ok(owners.iter().map(|owner| PrincipalId(owner.id)).collect())
}

/// Succeeds for one that is an owner already, since a group's list may leave out service principals.
pub(crate) async fn add(
    api: Api<'_>,
    grants: &Grants,
    to: Owned,
    owner: PrincipalId,
) -> Result<(), Failure> {
    let (graph, path) = (Graph::of(api)?, path(api, grants, to).await?);
    match api
        .retry_not_yet(|| async { Ok(graph.add_to(&path, owner).await?) })
        .await
    {
        Err(failure) if failure.kind == FailureKind::Duplicate => Ok(()),
        result => result,
    }
}

async fn path(api: Api<'_>, grants: &Grants, owned: Owned) -> Result<String, Failure> {
    Ok(match owned {
        Owned::Group(id) => format!("groups/{id}/owners"),
        Owned::Api(app) => {
            let id = grants.app_roles.principal_of(api, app).await?;
            format!("servicePrincipals/{id}/owners")
        }
    })
}
