//! Resource groups and resource providers, for which neither management crate has a client.

use std::collections::HashMap;

use azbind_core::{
    arm::Scope,
    azure::{Failure, FailureKind, Freshness, Tags},
};
use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::Method;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    cache::{Cached, Lookup, SingleFlight},
    pace::Class,
    transport::{Api, ArmResult, Operation, expected},
};

#[derive(Clone, Debug, Deserialize)]
pub struct ResourceGroup {
    pub location: String,
    pub tags: Option<Tags>,
}

/// Whether a subscription may use a resource provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Registration {
    Registered,
    Registering,
    #[serde(alias = "Unregistered", alias = "Unregistering")]
    NotRegistered,
    #[serde(other)]
    Unknown,
}

/// The region of each group. That a group is missing is not cached.
#[derive(Default)]
pub(crate) struct Locations {
    cache: Mutex<HashMap<Scope, Cached<String>>>,
    fetching: SingleFlight<Scope>,
}

impl Locations {
    pub async fn get(
        &self,
        api: Api<'_>,
        group: &Scope,
        freshness: Freshness,
    ) -> Result<String, Failure> {
        let called = Instant::now();
        let cached = || self.cache.lock().get(group)?.if_fresh(called, freshness);
        let _lock = match self.fetching.look_up(group.clone(), cached).await {
            Lookup::Hit(location) => return Ok(location),
            Lookup::Miss(lock) => lock,
        };
        let sent = Instant::now();
        match get(api, group).await {
            Ok(ResourceGroup { location, .. }) => {
                let value = location.clone();
                self.cache
                    .lock()
                    .insert(group.clone(), Cached { value, sent });
                Ok(location)
            }
            Err(error) => {
                if error.not_found {
                    self.cache.lock().remove(group);
                }
                Err(error.missing(FailureKind::GroupMissing))
            }
        }
    }
}

pub(crate) async fn get(api: Api<'_>, group: &Scope) -> ArmResult<ResourceGroup> {
    let operation = api.at(group, Class::Read);
    send(operation, Method::GET, group.as_str(), Bytes::new()).await
}

pub(crate) async fn put(
    api: Api<'_>,
    group: &Scope,
    location: &str,
    tags: &Tags,
) -> ArmResult<ResourceGroup> {
    let body = json!({"location": location, "tags": tags}).to_string();
    let operation = api.at(group, Class::Write);
    send(operation, Method::PUT, group.as_str(), body.into()).await
}

pub(crate) async fn registration(
    api: Api<'_>,
    subscription: &Scope,
    provider: &str,
) -> ArmResult<Registration> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Provider {
        registration_state: Registration,
    }
    let path = format!("{subscription}/providers/{provider}");
    let operation = api.at(subscription, Class::Read);
    let provider: Provider = send(operation, Method::GET, &path, Bytes::new()).await?;
    Ok(provider.registration_state)
}

async fn send<T: DeserializeOwned>(
    operation: Operation,
    method: Method,
    path: &str,
    body: Bytes,
) -> ArmResult<T> {
    let mut url = operation.endpoint().clone();
    url.set_path(path);
    url.set_query(Some("api-version=2021-04-01"));
    let response = operation.send(method, &url, body).await?;
    expected(serde_json::from_slice(&response.body).ok())
}
