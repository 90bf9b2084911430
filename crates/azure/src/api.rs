//! Resource Manager's operations, one request or list each, with no cache.

use azbind_core::{
    arm::{AssignmentId, IdentityId, PrincipalId, RoleId, Scope},
    azure::{Assignment, Credential, Identity, Tags},
};
use azure_core_legacy::StatusCode;
use azure_mgmt_authorization::{models as authorization, role_assignments};
use azure_mgmt_msi::{federated_identity_credentials, models as msi, user_assigned_identities};
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use reqwest::Method;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use url::Url;

use crate::{
    Caller,
    bridge::client,
    http::senseless,
    models::{self, Registration, ResourceGroup},
    pace::Class,
    refusal::Outcome,
    role_definition::RoleDefinition,
    transport::{Exchange, Link},
};

#[derive(Clone, Copy)]
pub(crate) struct Api<'a> {
    pub link: &'a Link,
    pub caller: &'a Caller,
    pub operation: &'static str,
}

/// Resource groups and providers, for which neither management crate has a client.
impl Api<'_> {
    pub async fn group(self, id: &Scope) -> Outcome<ResourceGroup> {
        self.get(id, id.as_str()).await
    }

    pub async fn group_location(self, id: &Scope) -> Outcome<String> {
        Ok(self.group(id).await?.location)
    }

    pub async fn put_group(self, id: &Scope, location: &str, tags: &Tags) -> Outcome<()> {
        let body = json!({"location": location, "tags": tags}).to_string();
        let (exchange, url) = (self.at(id, Class::Write), self.url(id.as_str()));
        let answer = exchange.send(Method::PUT, &url, body.into()).await?;
        expected(serde_json::from_slice::<ResourceGroup>(&answer.body).ok()).map(drop)
    }

    pub async fn registration(self, subscription: &Scope, provider: &str) -> Outcome<Registration> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Provider {
            registration_state: Registration,
        }
        let path = format!("{subscription}/providers/{provider}");
        let provider: Provider = self.get(subscription, &path).await?;
        Ok(provider.registration_state)
    }

    async fn get<T: DeserializeOwned>(self, scope: &Scope, path: &str) -> Outcome<T> {
        let (exchange, url) = (self.at(scope, Class::Read), self.url(path));
        let answer = exchange.send(Method::GET, &url, Bytes::new()).await?;
        expected(serde_json::from_slice(&answer.body).ok())
    }

    fn url(self, path: &str) -> Url {
        let mut url = self.link.endpoint.clone();
        url.set_path(path);
        url.set_query(Some("api-version=2021-04-01"));
        url
    }
}

/// Identities and their credentials.
impl Api<'_> {
    pub async fn identity(self, id: &IdentityId) -> Outcome<Identity> {
        let (subscription, group, name) = parts(id);
        let found = self
            .identities(id, Class::IdentityGet)
            .get(subscription, group, name);
        the_identity(id, found.await?)
    }

    pub async fn list_identities(self, scope: &Scope) -> Outcome<Vec<Identity>> {
        let Some(subscription) = scope.subscription().map(|id| id.to_string()) else {
            return Ok(Vec::new());
        };
        let exchange = self
            .at(scope, Class::IdentityList)
            .listing::<msi::Identity>();
        let client = client!(azure_mgmt_msi, exchange).user_assigned_identities_client();
        let pages = match scope.group_name() {
            Some(group) => client
                .list_by_resource_group(subscription, group)
                .into_stream(),
            None => client.list_by_subscription(subscription).into_stream(),
        };
        entries(pages.map_ok(|page| page.value), models::identity).await
    }

    /// Also tells whether the identity is new.
    pub async fn put_identity(
        self,
        id: &IdentityId,
        location: &str,
        tags: &Tags,
    ) -> Outcome<(Identity, bool)> {
        let (subscription, group, name) = parts(id);
        let mut resource = msi::TrackedResource::new(location.into());
        resource.tags = Some(models::tags(tags));
        let response = (self.identities(id, Class::IdentityWrite))
            .create_or_update(subscription, group, name, msi::Identity::new(resource))
            .send()
            .await?;
        let created = response.as_raw_response().status() == StatusCode::Created;
        Ok((the_identity(id, response.into_body().await?)?, created))
    }

    pub async fn set_tags(self, id: &IdentityId, tags: &Tags) -> Outcome<Identity> {
        let (subscription, group, name) = parts(id);
        let patch = msi::IdentityUpdate {
            tags: Some(models::tags(tags)),
            ..msi::IdentityUpdate::default()
        };
        let client = self.identities(id, Class::IdentityWrite);
        the_identity(id, client.update(subscription, group, name, patch).await?)
    }

    pub async fn delete_identity(self, id: &IdentityId) -> Outcome<()> {
        let (subscription, group, name) = parts(id);
        let client = self.identities(id, Class::IdentityDelete);
        client.delete(subscription, group, name).send().await?;
        Ok(())
    }

    pub async fn list_credentials(self, id: &IdentityId) -> Outcome<Vec<Credential>> {
        let (subscription, group, name) = parts(id);
        let exchange = self.on(id, Class::IdentityList);
        let client = credentials(exchange.listing::<msi::FederatedIdentityCredential>());
        let pages = client.list(subscription, group, name).into_stream();
        entries(pages.map_ok(|page| page.value), models::credential).await
    }

    pub async fn put_credential(self, id: &IdentityId, credential: &Credential) -> Outcome<()> {
        let (subscription, group, name) = parts(id);
        let body = models::credential_body(credential);
        let stored = credentials(self.on(id, Class::IdentityWrite))
            .create_or_update(subscription, group, name, segment(&credential.name), body)
            .await?;
        expected(models::credential(stored)).map(drop)
    }

    pub async fn delete_credential(self, id: &IdentityId, credential: &str) -> Outcome<()> {
        let (subscription, group, name) = parts(id);
        let client = credentials(self.on(id, Class::IdentityDelete));
        client
            .delete(subscription, group, name, segment(credential))
            .send()
            .await?;
        Ok(())
    }

    fn identities(self, id: &IdentityId, class: Class) -> user_assigned_identities::Client {
        client!(azure_mgmt_msi, self.on(id, class)).user_assigned_identities_client()
    }
}

/// Roles and their assignments.
impl Api<'_> {
    pub async fn find_role(self, name: &str, scope: &Scope) -> Outcome<Option<RoleId>> {
        let exchange = self
            .at(scope, Class::Read)
            .listing::<authorization::RoleDefinition>();
        let pages = (client!(azure_mgmt_authorization, exchange).role_definitions_client())
            .list(relative(scope))
            .filter(format!("roleName eq '{}'", name.replace('\'', "''")))
            .into_stream();
        let roles = entries(pages.map_ok(|page| page.value), models::role).await?;
        // A filter that Azure ignored or misread must not yield some other role.
        let mut named = roles
            .into_iter()
            .filter(|role| role.name.to_lowercase() == name.to_lowercase());
        Ok(named.next().map(|role| role.id))
    }

    pub async fn role(self, role: RoleId, scope: &Scope) -> Outcome<RoleDefinition> {
        let client = client!(azure_mgmt_authorization, self.at(scope, Class::Read));
        let found = client
            .role_definitions_client()
            .get(relative(scope), role.to_string());
        expected(models::role(found.await?))
    }

    pub async fn assignment(self, id: &AssignmentId) -> Outcome<Assignment> {
        let client = assignments(self.at(&id.scope, Class::Read));
        let found = client.get(relative(&id.scope), id.name.to_string()).await?;
        expected(models::assignment(found).filter(|found| found.id.name == id.name))
    }

    pub async fn list_assignments(
        self,
        scope: &Scope,
        principal: Option<PrincipalId>,
    ) -> Outcome<Vec<Assignment>> {
        let exchange = self
            .at(scope, Class::Read)
            .listing::<authorization::RoleAssignment>();
        let mut list = assignments(exchange).list_for_scope(relative(scope));
        if let Some(principal) = principal {
            list = list.filter(format!("principalId eq '{principal}'"));
        }
        entries(
            list.into_stream().map_ok(|page| page.value),
            models::assignment,
        )
        .await
    }

    pub async fn put_assignment(self, assignment: &Assignment, description: &str) -> Outcome<()> {
        let Assignment {
            id,
            role,
            principal,
            condition,
            ..
        } = assignment;
        let body =
            models::assignment_body(id, *role, *principal, condition.as_deref(), description);
        let client = assignments(self.at(&id.scope, Class::Write));
        let stored = client
            .create(relative(&id.scope), id.name.to_string(), body)
            .await?;
        expected(models::assignment(stored)).map(drop)
    }

    pub async fn delete_assignment(self, id: &AssignmentId) -> Outcome<()> {
        let client = assignments(self.at(&id.scope, Class::Delete));
        client
            .delete(relative(&id.scope), id.name.to_string())
            .send()
            .await?;
        Ok(())
    }
}

impl Api<'_> {
    fn at(self, scope: &Scope, class: Class) -> Exchange {
        Exchange {
            link: self.link.clone(),
            caller: self.caller.clone(),
            operation: self.operation,
            class,
            subscription: scope.subscription(),
            identity: None,
            paging: None,
        }
    }

    fn on(self, identity: &IdentityId, class: Class) -> Exchange {
        Exchange {
            identity: Some(identity.clone()),
            ..self.at(identity.scope(), class)
        }
    }
}

fn credentials(exchange: Exchange) -> federated_identity_credentials::Client {
    client!(azure_mgmt_msi, exchange).federated_identity_credentials_client()
}

fn assignments(exchange: Exchange) -> role_assignments::Client {
    client!(azure_mgmt_authorization, exchange).role_assignments_client()
}

fn parts(id: &IdentityId) -> (String, &str, &str) {
    (id.subscription().to_string(), id.group_name(), id.name())
}

/// The SDK puts a slash of its own in front of a scope.
fn relative(scope: &Scope) -> &str {
    scope.as_str().trim_start_matches('/')
}

/// The SDK puts names into the path unchecked, where `..` would name the identity itself.
fn segment(name: &str) -> String {
    let encoded: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
    encoded.replace('.', "%252E")
}

/// Reads every page, and skips what azbind's types cannot hold, such as the scope `/`.
async fn entries<M, T>(
    pages: impl Stream<Item = azure_core_legacy::Result<Vec<M>>>,
    parse: fn(M) -> Option<T>,
) -> Outcome<Vec<T>> {
    let parsed = pages.map_ok(|page| page.into_iter().filter_map(parse).collect::<Vec<_>>());
    Ok(parsed.try_concat().await?)
}

fn the_identity(id: &IdentityId, model: msi::Identity) -> Outcome<Identity> {
    expected(models::identity(model).filter(|found| found.id == *id))
}

fn expected<T>(parsed: Option<T>) -> Outcome<T> {
    parsed.ok_or_else(|| senseless("it is not what was asked for").into())
}
