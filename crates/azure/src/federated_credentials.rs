//! The federated credentials of identities.

use std::{collections::HashMap, sync::Arc, time::Duration};

use azbind_core::{
    arm::IdentityId,
    azure::{Credential, Failure, FailureKind, Freshness},
    marks::{Owner, is_azbind_credential},
};
use azure_mgmt_msi::{federated_identity_credentials, models};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::Instant;

use crate::{
    cache::{Cached, Lookup, SingleFlight},
    identities::path_of,
    pace::Class,
    transport::{Api, ArmResult, Operation, expected, if_present, or_empty, sdk},
};

/// The one that the SDK uses for writes.
const API_VERSION: &str = "2023-01-31";
const CONCURRENT_LISTS: usize = 4;
/// By then the identity has left every policy, or a newer list has replaced the cached one.
const EVICT_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(crate) struct FederatedCredentials {
    /// Shared by every binding that searches an identity. A write removes the identity's entry,
    /// so that a list which was under way at the time is not cached.
    searched: Mutex<HashMap<IdentityId, Searched>>,
    fetching: SingleFlight<IdentityId>,
}

/// azbind's credentials on one identity, or `None` while they are being fetched.
type Searched = Option<Cached<Arc<[Credential]>>>;

impl FederatedCredentials {
    pub async fn list(&self, api: Api<'_>, id: &IdentityId) -> Result<Vec<Credential>, Failure> {
        or_empty(list(api, id).await)
    }

    /// Azure lists credentials only by identity, so each is asked in turn.
    pub async fn find_owned(
        &self,
        api: Api<'_>,
        among: &[IdentityId],
        owner: &Owner,
        freshness: Freshness,
    ) -> Result<Vec<(IdentityId, Credential)>, Failure> {
        let called = Instant::now();
        let is_recent = |cached: &Cached<_>| called - cached.sent < EVICT_AFTER;
        (self.searched.lock()).retain(|_, entry| entry.as_ref().is_none_or(is_recent));
        let search = |id: IdentityId| async move {
            let ours = self.list_ours(api, &id, called, freshness).await?;
            let owned = ours.iter().filter(|c| owner.made_credential(&c.name));
            Ok(Vec::from_iter(owned.map(|c| (id.clone(), c.clone()))))
        };
        let searches = stream::iter(among.to_vec()).map(search);
        searches.buffered(CONCURRENT_LISTS).try_concat().await
    }

    pub async fn put(
        &self,
        api: Api<'_>,
        id: &IdentityId,
        credential: &Credential,
    ) -> Result<(), Failure> {
        let put = || async { Ok(put(api, id, credential).await?) };
        self.write(api, id, put).await
    }

    pub async fn delete(&self, api: Api<'_>, id: &IdentityId, name: &str) -> Result<(), Failure> {
        let delete = || delete(api, id, name).map(if_present);
        self.write(api, id, delete).await.map(drop)
    }

    async fn list_ours(
        &self,
        api: Api<'_>,
        id: &IdentityId,
        called: Instant,
        freshness: Freshness,
    ) -> Result<Arc<[Credential]>, Failure> {
        let searched = &self.searched;
        let cached = || {
            searched
                .lock()
                .get(id)?
                .as_ref()?
                .if_fresh(called, freshness)
        };
        let _lock = match self.fetching.look_up(id.clone(), cached).await {
            Lookup::Hit(ours) => return Ok(ours),
            Lookup::Miss(lock) => lock,
        };
        searched.lock().insert(id.clone(), None);
        let sent = Instant::now();
        let listed = match self.list(api, id).await {
            // azbind could not have written where it may not even read.
            Err(failure) if failure.kind == FailureKind::Forbidden => Vec::new(),
            // One in another tenant, say, must not end the search of the rest.
            Err(failure) if !failure.kind.is_transient() => return Ok(Arc::default()),
            listed => listed?,
        };
        let ours = listed.into_iter().filter(|c| is_azbind_credential(&c.name));
        let ours: Arc<[_]> = ours.collect();
        if let Some(entry) = searched.lock().get_mut(id) {
            let value = ours.clone();
            *entry = Some(Cached { value, sent });
        }
        Ok(ours)
    }

    async fn write<T, F>(
        &self,
        api: Api<'_>,
        id: &IdentityId,
        write: impl Fn() -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        // Azure refuses overlapping writes to one identity's credentials.
        let writers = &api.connection.azure.credential_writers;
        let _lock = writers.lock([id.clone()]).await;
        let result = api.retry_not_yet(write).await;
        self.searched.lock().remove(id);
        result
    }
}

/// The SDK cannot read a flexible credential, which has an expression in place of a subject. It
/// must not be left out, or its identity would seem to be safe to delete.
async fn list(api: Api<'_>, id: &IdentityId) -> ArmResult<Vec<Credential>> {
    let path = format!("{id}/federatedIdentityCredentials");
    let operation = api.on(id, Class::IdentityList);
    let listed: Vec<Listed> = operation.list(&path, API_VERSION).await?;
    Ok(listed.into_iter().map(Credential::from).collect())
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    properties: ListedProperties,
}

#[derive(Deserialize)]
struct ListedProperties {
    issuer: String,
    subject: Option<String>,
    audiences: Option<Vec<String>>,
}

impl From<Listed> for Credential {
    fn from(Listed { name, properties }: Listed) -> Self {
        Self {
            name,
            issuer: properties.issuer,
            subject: properties.subject.unwrap_or_default(),
            audiences: properties.audiences.unwrap_or_default(),
        }
    }
}

async fn put(api: Api<'_>, id: &IdentityId, credential: &Credential) -> ArmResult<()> {
    let (subscription, group, name) = path_of(id);
    let body = models::FederatedIdentityCredential {
        proxy_resource: models::ProxyResource::default(),
        properties: Some(models::FederatedIdentityCredentialProperties {
            issuer: credential.issuer.clone(),
            subject: credential.subject.clone(),
            audiences: credential.audiences.clone(),
        }),
    };
    let credential = sdk::segment(&credential.name);
    let stored = client(api.on(id, Class::IdentityWrite))
        .create_or_update(subscription, group, name, credential, body)
        .await?;
    expected(parse(stored)).map(drop)
}

async fn delete(api: Api<'_>, id: &IdentityId, credential: &str) -> ArmResult<()> {
    let (subscription, group, name) = path_of(id);
    client(api.on(id, Class::IdentityDelete))
        .delete(subscription, group, name, sdk::segment(credential))
        .send()
        .await?;
    Ok(())
}

fn client(operation: Operation) -> federated_identity_credentials::Client {
    sdk::client!(azure_mgmt_msi, operation).federated_identity_credentials_client()
}

fn parse(model: models::FederatedIdentityCredential) -> Option<Credential> {
    let properties = model.properties?;
    Some(Credential {
        name: model.proxy_resource.resource.name?,
        issuer: properties.issuer,
        subject: properties.subject,
        audiences: properties.audiences,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_flexible_credential_is_listed_with_an_empty_subject() {
        for properties in [
            json!({"issuer": "i", "subject": null, "audiences": ["a"]}),
            json!({"issuer": "i", "claimsMatchingExpression": {"value": "claims['sub'] eq 's'"}}),
        ] {
            let listed: Listed =
                from_value(json!({"name": "n", "properties": properties})).unwrap();
            let found = Credential::from(listed);
            assert_eq!([found.name, found.issuer, found.subject], ["n", "i", ""]);
        }
    }
}
