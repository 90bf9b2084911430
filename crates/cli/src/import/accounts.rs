//! Which accounts are imported, and which of them share a binding.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use azbind_api::{keys::azwi, v1alpha1::WorkloadIdentityBinding};
use azbind_core::{
    arm::{ClientId, Scope},
    azure::Identity,
};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::ResourceExt;

/// The accounts of one namespace that have the same client id.
pub(super) struct AccountGroup {
    pub namespace: String,
    pub client_id: ClientId,
    pub accounts: Vec<ServiceAccount>,
}

/// Also returns a message for each account that is skipped. One that has no client id, or has a
/// binding, is worth a message only if the user asked for it by name.
pub(super) fn group(
    accounts: Vec<ServiceAccount>,
    bindings: &[WorkloadIdentityBinding],
    asked_by_name: bool,
) -> (Vec<AccountGroup>, Vec<String>) {
    let (mut groups, mut skipped) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for account in accounts {
        let (namespace, name) = (account.namespace().unwrap_or_default(), account.name_any());
        let is_bound = (bindings.iter()).any(|b| b.namespace() == namespace && b.annotates(&name));
        let annotation = account.annotations().get(azwi::CLIENT_ID);
        let problem = match annotation.map(|id| id.parse()) {
            Some(Ok(client_id)) if !is_bound => {
                groups
                    .entry((namespace, client_id))
                    .or_default()
                    .push(account);
                continue;
            }
            Some(Err(error)) if !is_bound => format!("its client id {error}"),
            _ if !asked_by_name => continue,
            None if !is_bound => format!("it has no annotation {}", azwi::CLIENT_ID),
            _ => "it has a binding already".into(),
        };
        skipped.push(format!("skipped {namespace}/{name}: {problem}"));
    }
    let group = |((namespace, client_id), accounts)| AccountGroup {
        namespace,
        client_id,
        accounts,
    };
    (groups.into_iter().map(group).collect(), skipped)
}

impl AccountGroup {
    /// Fails with the reason for skipping the group. `operator_ids` are the operator's client ids.
    pub fn find_identity<'a>(
        &self,
        among: &'a [Identity],
        searched: &BTreeSet<Scope>,
        operator_ids: &[String],
    ) -> Result<&'a Identity, String> {
        let client_id = self.client_id;
        let Some(identity) = among.iter().find(|found| found.client_id == client_id) else {
            let searched = Vec::from_iter(searched.iter().map(Scope::as_str)).join(" or ");
            return Err(self.skipped(&format!(
                "no managed identity has client id {client_id} in {searched}; if it lives in another \
                 subscription, pass --subscription. An app registration cannot be imported"
            )));
        };
        if operator_ids.contains(&client_id.to_string()) {
            return Err(
                self.skipped("its identity is the operator's own, which no policy can allow")
            );
        }
        Ok(identity)
    }

    pub fn skipped(&self, why: &str) -> String {
        format!("skipped {self}: {why}")
    }
}

impl fmt::Display for AccountGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.accounts.iter().map(ResourceExt::name_any));
        write!(f, "{}/{}", self.namespace, names.join(", "))
    }
}
