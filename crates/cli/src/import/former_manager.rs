//! Which program manages an identity today, and which of its objects an adoption takes over.

use anyhow::Context as _;
use azbind_core::{
    azure_profile::Profile,
    grants::{Held, LedgerKey, Maker},
};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams},
};

use super::existing::Existing;
use crate::cluster::Cluster;

/// Azure Service Operator's API groups, with the kinds that an adoption touches.
const ASO_KINDS: [(&str, &[&str]); 3] = [
    (
        "managedidentity.azure.com",
        &["UserAssignedIdentity", "FederatedIdentityCredential"],
    ),
    ("authorization.azure.com", &["RoleAssignment"]),
    ("documentdb.azure.com", &["SqlRoleAssignment"]),
];

/// An object by which Azure Service Operator manages something in Azure.
pub(super) struct AsoObject {
    pub namespace: String,
    /// As `kubectl` takes it.
    pub name: String,
    pub azure_id: String,
}

impl AsoObject {
    /// Empty if Azure Service Operator is not installed.
    pub async fn list(cluster: &Cluster) -> anyhow::Result<Vec<Self>> {
        let mut objects = Vec::new();
        for (name, kinds) in ASO_KINDS {
            let group = match kube::discovery::group(&cluster.client, name).await {
                Err(kube::Error::Discovery(_)) => continue,
                group => group.with_context(|| format!("cannot read the API group {name}"))?,
            };
            for (kind, _) in kinds.iter().filter_map(|kind| group.recommended_kind(kind)) {
                let api = Api::<DynamicObject>::all_with(cluster.client.clone(), &kind);
                let listed = api.list(&ListParams::default()).await;
                let listed =
                    listed.with_context(|| format!("cannot list {}.{name}", kind.plural))?;
                objects.extend(listed.iter().filter_map(|object| {
                    Some(Self {
                        namespace: object.namespace()?,
                        name: format!("{}.{name}/{}", kind.plural, object.name_any()),
                        azure_id: object.data.pointer("/status/id")?.as_str()?.into(),
                    })
                }));
            }
        }
        Ok(objects)
    }
}

/// Azure records no maker. But tags often name it, and Kubernetes names who wrote an account.
pub(super) fn looks_like_terraform(existing: &Existing) -> bool {
    let tags = existing
        .identity
        .tags
        .iter()
        .flat_map(|(key, value)| [key, value]);
    let fields = existing
        .group
        .accounts
        .iter()
        .flat_map(ResourceExt::managed_fields);
    let mut hints = tags.chain(fields.flat_map(|entry| &entry.manager));
    hints.any(|hint| {
        let hint = hint.to_lowercase();
        ["terraform", "terragrunt", "tofu", "hashicorp"]
            .iter()
            .any(|word| hint.contains(word))
    })
}

/// The ids of what is adopted, as Azure and Terraform's providers have them. An app role
/// assignment's is not among them, since azbind never needs it.
pub(super) fn adopted_ids(existing: &Existing, profile: &Profile) -> Vec<String> {
    let (identity, principal) = (&existing.identity.id, existing.identity.principal_id);
    let mut ids = vec![identity.to_string()];
    let (credentials, _) = existing.credentials(profile);
    ids.extend(
        credentials
            .iter()
            .map(|c| format!("{identity}/federatedIdentityCredentials/{}", c.name)),
    );
    for (_, held) in &existing.grants {
        let id = match held {
            Held::ArmRole(held) => held.id.to_string(),
            Held::Ledger(held) => match (&held.id.key, held.maker) {
                (LedgerKey::Group(group), _) => format!("{group}/member/{principal}"),
                (LedgerKey::VaultPolicy(key), _) => format!("{}/objectId/{principal}", key.vault),
                (LedgerKey::CosmosRole(key), Maker::SomebodyElse(name)) => {
                    format!("{}/sqlRoleAssignments/{name}", key.scope.account)
                }
                _ => continue,
            },
        };
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    ids
}
