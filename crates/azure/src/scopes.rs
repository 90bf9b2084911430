//! The subscriptions, management groups and resources that a credential can see.

use azbind_core::{
    arm::{Scope, TenantId},
    grants::{Kind, Place},
};
use serde::Deserialize;

use crate::{
    grants::{COSMOS_VERSION, VAULT_VERSION},
    pace::Class,
    transport::{Api, ArmResult, expected},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    id: String,
    tenant_id: Option<String>,
}

/// Leaves out those that another tenant delegates through Lighthouse, since no identity of this
/// tenant can be assigned a role in them.
pub(crate) async fn subscriptions(api: Api<'_>) -> ArmResult<Vec<Scope>> {
    let own = api.connection.tokens.get().await?.tenant;
    let is_own = |id: &String| id.parse::<TenantId>().ok().is_none_or(|id| id == own);
    let operation = api.in_tenant(Class::Read);
    let mut entries: Vec<Entry> = operation.list("/subscriptions", "2022-12-01").await?;
    entries.retain(|entry| entry.tenant_id.as_ref().is_none_or(is_own));
    parse(&entries)
}

pub(crate) async fn management_groups(api: Api<'_>) -> ArmResult<Vec<Scope>> {
    let path = "/providers/Microsoft.Management/managementGroups";
    parse(&api.in_tenant(Class::Read).list(path, "2020-05-01").await?)
}

fn parse(entries: &[Entry]) -> ArmResult<Vec<Scope>> {
    expected(entries.iter().map(|entry| entry.id.parse().ok()).collect())
}

/// The vaults or the Cosmos DB accounts of a subscription. Other kinds have no such places.
pub(crate) async fn places(
    api: Api<'_>,
    kind: Kind,
    subscription: &Scope,
) -> ArmResult<Vec<Place>> {
    let list = async |resource_type, version| {
        let path = format!("{subscription}/providers/{resource_type}");
        api.at(subscription, Class::ResourceRead)
            .list::<Entry>(&path, version)
            .await
    };
    Ok(match kind {
        Kind::CosmosRole => {
            let listed = list("Microsoft.DocumentDB/databaseAccounts", COSMOS_VERSION).await?;
            listed
                .iter()
                .flat_map(|e| e.id.parse())
                .map(Place::CosmosRole)
                .collect()
        }
        Kind::VaultPolicy => {
            let listed = list("Microsoft.KeyVault/vaults", VAULT_VERSION).await?;
            listed
                .iter()
                .flat_map(|e| e.id.parse())
                .map(Place::VaultPolicy)
                .collect()
        }
        Kind::ArmRole | Kind::Group | Kind::AppRole => Vec::new(),
    })
}
