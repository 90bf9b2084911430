//! Role definitions, by name and by GUID.

mod definition;

use azbind_core::{
    arm::{RoleId, Scope},
    azure::{Failure, FailureKind, Freshness},
};
use azure_mgmt_authorization::{models, role_definitions};
use futures::TryStreamExt;
use reqwest::Method;
use serde_json::json;
use tokio::time::Instant;

use self::definition::Permission;
pub use self::definition::RoleDefinition;
use crate::{
    cache::{Cached, Lookup, SingleFlight},
    pace::Class,
    transport::{Api, ArmResult, Operation, expected, if_present, sdk},
};

/// Finds a role's GUID by its name. All sessions of a tenant share the hits, and a miss is not
/// cached.
#[derive(Default)]
pub(crate) struct RoleNames {
    fetching: SingleFlight<String>,
}

impl RoleNames {
    pub async fn find(
        &self,
        api: Api<'_>,
        name: &str,
        scope: &Scope,
        freshness: Freshness,
    ) -> Result<Option<RoleId>, Failure> {
        let called = Instant::now();
        let cache = &api.connection.azure.roles;
        let key = (
            api.connection.tokens.get().await?.tenant,
            name.to_lowercase(),
        );
        let cached = || cache.lock().get(&key)?.if_fresh(called, freshness);
        let _lock = match self.fetching.look_up(key.1.clone(), cached).await {
            Lookup::Hit(role) => return Ok(Some(role)),
            Lookup::Miss(lock) => lock,
        };
        let sent = Instant::now();
        let mut role = if_present(find_at_or_above(api, name, scope).await)?.flatten();
        if role.is_none() {
            // Names arrive trimmed, but that of one built-in role ends in a space.
            role = if_present(find_at_or_above(api, &format!("{name} "), scope).await)?.flatten();
        }
        match role {
            Some(value) => cache.lock().insert(key, Cached { value, sent }),
            None if freshness == Freshness::NOW => cache.lock().remove(&key),
            None => None,
        };
        Ok(role)
    }
}

/// Drops the cached names of a role that Azure says it does not have.
pub(crate) fn forget(api: Api<'_>, role: RoleId) {
    let mut cache = api.connection.azure.roles.lock();
    cache.retain(|_, cached| cached.value != role);
}

pub(crate) async fn get(api: Api<'_>, role: RoleId, scope: &Scope) -> ArmResult<RoleDefinition> {
    let found = client(api.at(scope, Class::Read)).get(sdk::scope(scope), role.to_string());
    expected(parse(found.await?))
}

pub(crate) async fn put(
    api: Api<'_>,
    scope: &Scope,
    role: RoleId,
    name: &str,
    actions: &[&str],
) -> ArmResult<()> {
    let path = format!("{scope}/providers/Microsoft.Authorization/roleDefinitions/{role}");
    let body = json!({"properties": {
        "roleName": name,
        "description": "For the azbind operator; made by azbind bootstrap",
        "type": "CustomRole",
        "permissions": [{"actions": actions}],
        "assignableScopes": [scope.as_str()],
    }});
    let operation = api.at(scope, Class::Write);
    operation
        .call(Method::PUT, &path, "2022-04-01", &body)
        .await
        .map(drop)
}

/// Falls back on the subscription: the scope may not exist yet, or azbind may hold its rights only
/// further down.
async fn find_at_or_above(api: Api<'_>, name: &str, scope: &Scope) -> ArmResult<Option<RoleId>> {
    let result = find_at(api, name, scope).await;
    if let Err(error) = &result
        && (error.not_found || error.failure.kind == FailureKind::Forbidden)
        && let Some(subscription) = scope.subscription().map(Scope::of_subscription)
        && subscription != *scope
    {
        match find_at(api, name, &subscription).await {
            Err(above) if above.failure.kind == FailureKind::Forbidden && !error.not_found => {}
            above => return above,
        }
    }
    result
}

async fn find_at(api: Api<'_>, name: &str, scope: &Scope) -> ArmResult<Option<RoleId>> {
    let pages = client(api.at(scope, Class::Read).paged::<models::RoleDefinition>())
        .list(sdk::scope(scope))
        .filter(format!("roleName eq '{}'", name.replace('\'', "''")))
        .into_stream();
    let roles = sdk::collect(pages.map_ok(|page| page.value), parse).await?;
    // A filter that Azure ignored or misread must not yield some other role.
    let name = name.to_lowercase();
    let named = roles.iter().find(|role| role.name.to_lowercase() == name);
    Ok(named.map(|role| role.id))
}

fn client(operation: Operation) -> role_definitions::Client {
    sdk::client!(azure_mgmt_authorization, operation).role_definitions_client()
}

fn parse(model: models::RoleDefinition) -> Option<RoleDefinition> {
    let properties = model.properties?;
    let permissions = properties.permissions.into_iter().map(|block| Permission {
        actions: block.actions,
        not_actions: block.not_actions,
    });
    Some(RoleDefinition {
        id: model.name?.parse().ok()?,
        name: properties.role_name?,
        permissions: permissions.collect(),
    })
}
