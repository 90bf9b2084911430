//! The access policies of key vaults. A vault takes one write at a time, so the permissions that
//! one round adds or removes go in one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
    time::Duration,
};

use azbind_core::{
    arm::{PrincipalId, VaultId},
    azure::{AccessModel, Failure, FailureKind, Freshness, Response, Target},
    grants::{
        LedgerGrant, LedgerKey,
        vault_policy::{Permission, VaultPermission},
    },
};
use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::OnceCell, task::yield_now, time::timeout};
use uuid::Uuid;

use crate::{
    cache::Memo,
    locks::Locks,
    pace::Class,
    transport::{Api, ArmResult, if_present, parse_body},
};

/// Every earlier one retires on 27 February 2027.
pub(crate) const VERSION: &str = "2026-02-01";
/// A write that has waited this long for its turn gives its worker back.
const QUEUE_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct VaultPolicies {
    vaults: Memo<VaultId, Option<Arc<Vault>>, 3600>,
    writers: Locks<VaultId>,
    /// Those that have not been sent yet. One whose callers have all gone is never sent.
    batches: Mutex<BTreeMap<BatchKey, Weak<Batch>>>,
}

struct Vault {
    model: AccessModel,
    entries: Vec<Entry>,
    grants: Arc<[LedgerGrant]>,
}

type BatchKey = (VaultId, PrincipalId, Change);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Add,
    Remove,
}

#[derive(Default)]
struct Batch {
    permissions: Mutex<BTreeSet<Permission>>,
    result: OnceCell<Result<Response, Failure>>,
}

#[derive(Deserialize)]
struct Resource {
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Properties {
    tenant_id: Option<Uuid>,
    enable_rbac_authorization: Option<bool>,
    access_policies: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    object_id: String,
    /// With this, it is the entry of an application that acts for the principal.
    application_id: Option<String>,
    permissions: BTreeMap<String, Option<Vec<String>>>,
}

/// Pairs such as `secrets` and `Get`, as the vault spells them. Some are unknown to azbind.
type Spelled = Vec<(String, String)>;

impl VaultPolicies {
    /// Every principal's.
    pub async fn list(
        &self,
        api: Api<'_>,
        vault: &VaultId,
        freshness: Freshness,
    ) -> Result<Arc<[LedgerGrant]>, Failure> {
        let found = self.vault(api, vault, freshness).await?;
        Ok(found.map(|vault| vault.grants.clone()).unwrap_or_default())
    }

    pub async fn target(
        &self,
        api: Api<'_>,
        vault: &VaultId,
        freshness: Freshness,
    ) -> Result<Option<Target>, Failure> {
        let found = self.vault(api, vault, freshness).await?;
        Ok(found.map(|vault| Target::Vault(vault.model)))
    }

    pub async fn put(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
        key: &VaultPermission,
    ) -> Result<Response, Failure> {
        self.change(api, principal, key, Change::Add).await
    }

    pub async fn delete(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
        key: &VaultPermission,
    ) -> Result<Response, Failure> {
        self.change(api, principal, key, Change::Remove).await
    }

    async fn change(
        &self,
        api: Api<'_>,
        principal: PrincipalId,
        VaultPermission { vault, permission }: &VaultPermission,
        change: Change,
    ) -> Result<Response, Failure> {
        let key = (vault.clone(), principal, change);
        let batch = self.join(&key, *permission);
        let send = || async {
            // Lets the round's other permissions join the batch.
            yield_now().await;
            let turn = timeout(QUEUE_WAIT, self.writers.lock([vault.clone()])).await;
            self.batches.lock().remove(&key);
            if turn.is_err() {
                return Ok(Response::Queued(QUEUE_WAIT));
            }
            let permissions = batch.permissions.lock().clone();
            let writer = Writer {
                api,
                vault,
                principal,
            };
            match change {
                Change::Add => writer.add(&permissions).await,
                Change::Remove => match self.vault(api, vault, Freshness::NOW).await? {
                    Some(found) => writer.remove(&permissions, &found.entries).await,
                    None => Ok(Response::Absent { may_lag: false }),
                },
            }
        };
        batch.result.get_or_init(send).await.clone()
    }

    fn join(&self, key: &BatchKey, permission: Permission) -> Arc<Batch> {
        let mut batches = self.batches.lock();
        let batch = batches.get(key).and_then(Weak::upgrade).unwrap_or_default();
        batches.insert(key.clone(), Arc::downgrade(&batch));
        batch.permissions.lock().insert(permission);
        batch
    }

    async fn vault(
        &self,
        api: Api<'_>,
        id: &VaultId,
        freshness: Freshness,
    ) -> Result<Option<Arc<Vault>>, Failure> {
        let fetch = async {
            let operation = api.at(id.scope(), Class::ResourceRead);
            let response = operation
                .call(Method::GET, id.scope().as_str(), VERSION, &Value::Null)
                .await;
            let Some(Resource { properties }) = if_present(response.and_then(|r| parse_body(&r)))?
            else {
                return Ok(None);
            };
            let tenant = api.connection.tokens.get().await?.tenant;
            let model = if properties.enable_rbac_authorization == Some(true) {
                AccessModel::AzureRbac
            } else if properties.tenant_id.is_some_and(|other| other != tenant.0) {
                AccessModel::OtherTenant
            } else {
                AccessModel::AccessPolicies
            };
            Ok(Some(Arc::new(Vault::new(
                id,
                model,
                properties.access_policies.unwrap_or_default(),
            ))))
        };
        self.vaults.get(id, freshness, fetch).await
    }
}

impl Vault {
    fn new(id: &VaultId, model: AccessModel, entries: Vec<Entry>) -> Self {
        let mut grants = Vec::new();
        for (principal, entry) in entries.iter().filter_map(|e| Some((e.principal()?, e))) {
            grants.extend(
                entry
                    .spelled()
                    .iter()
                    .filter_map(parse)
                    .map(|permission| LedgerGrant {
                        is_ignored: model != AccessModel::AccessPolicies,
                        ..LedgerGrant::new(principal, LedgerKey::VaultPolicy(permission.at(id)))
                    }),
            );
        }
        let grants = grants.into();
        Self {
            model,
            entries,
            grants,
        }
    }
}

impl Entry {
    fn principal(&self) -> Option<PrincipalId> {
        let is_its_own = self.application_id.as_deref().is_none_or(str::is_empty);
        self.object_id.parse().ok().filter(|_| is_its_own)
    }

    fn spelled(&self) -> Spelled {
        let pairs = self.permissions.iter().flat_map(|(objects, names)| {
            names
                .iter()
                .flatten()
                .map(move |name| (objects.clone(), name.clone()))
        });
        pairs.collect()
    }
}

/// Changes one principal's entry.
struct Writer<'a> {
    api: Api<'a>,
    vault: &'a VaultId,
    principal: PrincipalId,
}

impl Writer<'_> {
    async fn add(&self, permissions: &BTreeSet<Permission>) -> Result<Response, Failure> {
        let spelled = Vec::from_iter(permissions.iter().map(spell));
        let add = || async {
            (self.send("add", &spelled).await).map_err(|e| {
                e.unless_unreplicated(self.principal)
                    .missing(FailureKind::ScopeMissing)
            })
        };
        self.api.retry_not_yet(add).await.map(|_| Response::Done)
    }

    /// Azure documents `remove` only for a whole entry, and `replace` needs the entry as it is now.
    /// A read may lag, but the reply to an `add` of nothing does not.
    async fn remove(
        &self,
        permissions: &BTreeSet<Permission>,
        as_read: &[Entry],
    ) -> Result<Response, Failure> {
        let goes = |pair: &(String, String)| parse(pair).is_some_and(|p| permissions.contains(&p));
        let mut held = self.own(as_read);
        let response = match held.iter().any(goes) {
            true => Response::Done,
            false => Response::Absent { may_lag: false },
        };
        if !held.iter().all(goes) {
            match self.change("add", &[]).await {
                // It does not take a principal that has been deleted.
                Err(failure) if failure.kind == FailureKind::Rejected => {}
                current => {
                    held = current?;
                    let rest = Vec::from_iter(held.iter().filter(|pair| !goes(pair)).cloned());
                    if !rest.is_empty() {
                        return self.change("replace", &rest).await.map(|_| response);
                    }
                }
            }
        }
        held.retain(goes);
        let unseen = permissions
            .iter()
            .filter(|&&p| held.iter().all(|pair| parse(pair) != Some(p)));
        let all = [Vec::from_iter(unseen.map(spell)), held].concat();
        self.change("remove", &all).await.map(|_| response)
    }

    /// Like `send`, but a vault or an entry that is absent has no permissions.
    async fn change(
        &self,
        operation: &str,
        permissions: &[(String, String)],
    ) -> Result<Spelled, Failure> {
        let send = || async { if_present(self.send(operation, permissions).await) };
        Ok(self.api.retry_not_yet(send).await?.unwrap_or_default())
    }

    /// Gives the principal's permissions afterwards.
    async fn send(&self, operation: &str, permissions: &[(String, String)]) -> ArmResult<Spelled> {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for (objects, name) in permissions {
            lists.entry(objects).or_default().push(name);
        }
        let tenant = self.api.connection.tokens.get().await?.tenant;
        let entry =
            json!({"tenantId": tenant.0, "objectId": self.principal.0, "permissions": lists});
        let path = format!("{}/accessPolicies/{operation}", self.vault);
        let response = (self.api.at(self.vault.scope(), Class::ResourceWrite))
            .call(
                Method::PUT,
                &path,
                VERSION,
                &json!({"properties": {"accessPolicies": [entry]}}),
            )
            .await?;
        let Resource { properties } = parse_body(&response)?;
        Ok(self.own(&properties.access_policies.unwrap_or_default()))
    }

    fn own(&self, entries: &[Entry]) -> Spelled {
        let own = entries
            .iter()
            .filter(|entry| entry.principal() == Some(self.principal));
        own.flat_map(Entry::spelled).collect()
    }
}

fn parse((objects, name): &(String, String)) -> Option<Permission> {
    Permission::new(objects.parse().ok()?, name).ok()
}

fn spell(permission: &Permission) -> (String, String) {
    (permission.objects.to_string(), permission.name.into())
}
