//! User-assigned managed identities.

use azbind_core::{
    arm::{IdentityId, PrincipalId, Scope},
    azure::{Concern, Failure, FailureKind, Freshness, Identity, Response, Tags},
    marks::Owner,
};
use azure_core_legacy::StatusCode;
use azure_mgmt_msi::{models, user_assigned_identities};
use futures::{FutureExt, TryStreamExt};
use serde_json::Value;

use crate::{
    cache::{Entry, Listings},
    pace::Class,
    transport::{Api, ArmResult, Operation, expected, if_present, or_empty, sdk},
};

#[derive(Default)]
pub(crate) struct Identities {
    listings: Listings<Identity>,
}

impl Identities {
    pub async fn get(&self, api: Api<'_>, id: &IdentityId) -> Result<Option<Identity>, Failure> {
        if_present(get(api, id).await)
    }

    pub async fn list(
        &self,
        api: Api<'_>,
        scope: &Scope,
        concern: &Concern,
        freshness: Freshness,
    ) -> Result<Vec<Identity>, Failure> {
        let fetch = list(api, scope).map(or_empty);
        self.listings.get(scope, concern, freshness, fetch).await
    }

    pub async fn create(
        &self,
        api: Api<'_>,
        id: &IdentityId,
        location: &str,
        tags: &Tags,
    ) -> Result<Response, Failure> {
        let result = put(api, id, location, tags).await;
        let result = result.map_err(|error| error.missing(FailureKind::GroupMissing));
        let stored = |(_, identity): &(_, Identity)| Some(identity.clone());
        Ok(match self.listings.record_write(id, result, stored)? {
            (StatusCode::Created, identity) => Response::Created(identity),
            (_, identity) => Response::Identity(Some(identity)),
        })
    }

    pub async fn set_tags(
        &self,
        api: Api<'_>,
        id: &IdentityId,
        tags: &Tags,
    ) -> Result<Option<Identity>, Failure> {
        let result = if_present(patch(api, id, tags).await);
        self.listings.record_write(id, result, Clone::clone)
    }

    pub async fn delete(&self, api: Api<'_>, id: &IdentityId) -> Result<(), Failure> {
        let result = if_present(delete(api, id).await);
        self.listings.record_write(id, result.map(drop), |()| None)
    }
}

impl Entry for Identity {
    type Id = IdentityId;

    fn id(&self) -> &IdentityId {
        &self.id
    }

    fn principal(&self) -> PrincipalId {
        self.principal_id
    }

    fn owners(&self) -> Vec<Owner> {
        Vec::from_iter(Owner::from_tags(&self.tags))
    }

    fn scope(&self) -> &Scope {
        self.id.scope()
    }

    fn is_listed_at(id: &IdentityId, scope: &Scope) -> bool {
        scope.contains(id.scope())
    }
}

async fn get(api: Api<'_>, id: &IdentityId) -> ArmResult<Identity> {
    let (subscription, group, name) = path_of(id);
    let client = client(api.on(id, Class::IdentityGet));
    parse_expected(id, client.get(subscription, group, name).await?)
}

async fn list(api: Api<'_>, scope: &Scope) -> ArmResult<Vec<Identity>> {
    let Some(subscription) = scope.subscription().map(|id| id.to_string()) else {
        return Ok(Vec::new());
    };
    let operation = api.at(scope, Class::IdentityList);
    let client = client(operation.paged::<models::Identity>());
    let pages = match scope.group_name() {
        Some(group) => client
            .list_by_resource_group(subscription, group)
            .into_stream(),
        None => client.list_by_subscription(subscription).into_stream(),
    };
    sdk::collect(pages.map_ok(|page| page.value), parse).await
}

async fn put(
    api: Api<'_>,
    id: &IdentityId,
    location: &str,
    tags: &Tags,
) -> ArmResult<(StatusCode, Identity)> {
    let (subscription, group, name) = path_of(id);
    let mut resource = models::TrackedResource::new(location.into());
    resource.tags = Some(tags_json(tags));
    let response = client(api.on(id, Class::IdentityWrite))
        .create_or_update(subscription, group, name, models::Identity::new(resource))
        .send()
        .await?;
    let status = response.as_raw_response().status();
    Ok((status, parse_expected(id, response.into_body().await?)?))
}

async fn patch(api: Api<'_>, id: &IdentityId, tags: &Tags) -> ArmResult<Identity> {
    let (subscription, group, name) = path_of(id);
    let patch = models::IdentityUpdate {
        tags: Some(tags_json(tags)),
        ..models::IdentityUpdate::default()
    };
    let client = client(api.on(id, Class::IdentityWrite));
    parse_expected(id, client.update(subscription, group, name, patch).await?)
}

async fn delete(api: Api<'_>, id: &IdentityId) -> ArmResult<()> {
    let (subscription, group, name) = path_of(id);
    let client = client(api.on(id, Class::IdentityDelete));
    client.delete(subscription, group, name).send().await?;
    Ok(())
}

fn client(operation: Operation) -> user_assigned_identities::Client {
    sdk::client!(azure_mgmt_msi, operation).user_assigned_identities_client()
}

/// The subscription, group and name, which is how the SDK addresses an identity.
pub(crate) fn path_of(id: &IdentityId) -> (String, &str, &str) {
    (id.subscription().to_string(), id.group_name(), id.name())
}

fn tags_json(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| (key, &**value)).collect()
}

fn parse_expected(id: &IdentityId, model: models::Identity) -> ArmResult<Identity> {
    expected(parse(model).filter(|found| found.id == *id))
}

fn parse(model: models::Identity) -> Option<Identity> {
    let (resource, properties) = (model.tracked_resource, model.properties?);
    let tags = match resource.tags {
        Some(Value::Object(tags)) => tags,
        _ => serde_json::Map::new(),
    };
    Some(Identity {
        id: resource.resource.id?.parse().ok()?,
        client_id: properties.client_id?.parse().ok()?,
        principal_id: properties.principal_id?.parse().ok()?,
        tenant_id: properties.tenant_id?.parse().ok()?,
        tags: (tags.into_iter())
            .map(|(key, value)| (key, value.as_str().unwrap_or_default().into()))
            .collect(),
    })
}
