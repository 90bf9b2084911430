//! Reads the published identity from Azure, as the user.

use std::collections::{BTreeMap, BTreeSet};

use azbind_core::{
    arm::IdentityId,
    grants::{GrantId, LedgerGrant},
};
use futures::future::join_all;

use crate::{
    cloud::Cloud,
    doctor::observed::{Azure, Binding, Read},
    findings::Unreadable,
};

pub(super) async fn read(cloud: &Cloud, binding: &Binding) -> Read<Azure> {
    let id = (binding.status.as_ref()).and_then(|s| s.identity_id.as_ref()?.parse().ok());
    let id: IdentityId = id.ok_or(Unreadable("no identity is published yet".into()))?;
    Ok(Azure {
        identity: cloud.identity(&id).await.map_err(Into::into),
        credentials: cloud.credentials(&id).await.map_err(Into::into),
        assignments: assignments(cloud, binding).await.map_err(Into::into),
        grants: grants(cloud, binding).await,
    })
}

async fn assignments(cloud: &Cloud, binding: &Binding) -> anyhow::Result<BTreeSet<String>> {
    let entries = binding.status.iter().flat_map(|s| &s.role_assignments);
    let mut present = BTreeSet::new();
    for id in entries.filter_map(|entry| entry.id.as_ref()) {
        if cloud.grant(GrantId::ArmRole(id.parse()?)).await?.is_some() {
            present.insert(id.clone());
        }
    }
    Ok(present)
}

/// They are read side by side, so that those in one place share a call.
async fn grants(cloud: &Cloud, binding: &Binding) -> BTreeMap<String, Read<Option<LedgerGrant>>> {
    let ids = binding
        .status
        .iter()
        .flat_map(|s| &s.grants)
        .flat_map(|entry| &entry.ids);
    let reads = ids
        .filter_map(|text| Some((text, text.parse().ok()?)))
        .map(async |(text, id)| {
            let found = cloud.grant(GrantId::Ledger(id)).await.map_err(Into::into);
            (text.clone(), found.map(|held| held?.as_ledger().cloned()))
        });
    join_all(reads).await.into_iter().collect()
}
