//! The operator's rights in Entra: ownership of the named groups and APIs, in place of permissions
//! to write anywhere in the tenant.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context as _;
use azbind_azure::Owned;
use azbind_core::{
    arm::{PrincipalId, RoleId},
    azure::TargetId,
    discover::Reader,
    grants::{
        GrantKey, LedgerKey, Place,
        app_role::{ApiRole, MICROSOFT_GRAPH},
    },
};

use crate::{cloud::Cloud, exit::BadInput};

/// To read which groups and app roles an identity has.
const READ: &str = "Application.Read.All";
/// To assign the roles of an API that the operator owns.
const OWNED_BY: &str = "Application.ReadWrite.OwnedBy";

/// Each of the operator's rights, with whether it has that already.
#[derive(Default)]
pub(super) struct Directory {
    pub permissions: Vec<(&'static str, LedgerKey, bool)>,
    pub ownerships: BTreeMap<Owned, bool>,
}

impl Directory {
    /// Fails for a group or an API that no binding could use.
    pub async fn read(
        cloud: &Cloud,
        owned: &BTreeSet<Owned>,
        operator: Option<PrincipalId>,
    ) -> anyhow::Result<Self> {
        let mut directory = Self::default();
        if owned.is_empty() {
            return Ok(directory);
        }
        for &object in owned {
            check(cloud, object).await?;
            let owners = (cloud.session.owners(object).await)
                .with_context(|| format!("cannot list the owners of {}", target(object)))?;
            let is_owner = operator.is_some_and(|operator| owners.contains(&operator));
            directory.ownerships.insert(object, is_owner);
        }
        let held = match operator {
            Some(operator) => (cloud.reader().grants_of(operator, &Place::AppRole).await)
                .context("cannot list the operator's Graph permissions")?,
            None => Vec::new(),
        };
        let has_api = owned.iter().any(|object| matches!(object, Owned::Api(_)));
        for name in [READ].into_iter().chain(has_api.then_some(OWNED_BY)) {
            let role = permission(cloud, name).await?;
            let key = LedgerKey::AppRole(ApiRole {
                api: MICROSOFT_GRAPH,
                role,
            });
            let is_held = held
                .iter()
                .any(|held| held.key() == GrantKey::Ledger(key.clone()));
            directory.permissions.push((name, key, is_held));
        }
        Ok(directory)
    }
}

pub(super) fn target(owned: Owned) -> TargetId {
    match owned {
        Owned::Group(id) => TargetId::Group(id),
        Owned::Api(id) => TargetId::Api(id),
    }
}

async fn check(cloud: &Cloud, object: Owned) -> anyhow::Result<()> {
    let id = target(object);
    let problem = match (object, cloud.target(id.clone()).await?) {
        (Owned::Group(_), None) => format!("{id} does not exist; check its object id and tenant"),
        (Owned::Api(_), None) => format!(
            "{id} has no service principal in this tenant; check that this is its application id"
        ),
        (Owned::Api(MICROSOFT_GRAPH), _) => "nobody can own Microsoft Graph, and the permission \
            to assign its roles would let the operator take over the tenant; leave it out"
            .into(),
        (Owned::Api(_), Some(_)) => return Ok(()),
        (Owned::Group(group), Some(found)) => match LedgerKey::Group(group).check(&found) {
            Ok(()) => return Ok(()),
            Err(problem) => format!("{}; {}", problem.cause, problem.remedy),
        },
    };
    Err(BadInput(problem).into())
}

async fn permission(cloud: &Cloud, name: &str) -> anyhow::Result<RoleId> {
    let graph = cloud.target(TargetId::Api(MICROSOFT_GRAPH)).await?;
    let role = graph.and_then(|graph| graph.role_named(name));
    role.with_context(|| format!("Microsoft Graph has no permission {name} in this cloud"))
}
