//! What Azure and the cluster hold, as far as it bears on orphans.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use azbind_api::{
    keys::azwi,
    v1alpha1::{AzureProfile, WorkloadIdentityBinding},
};
use azbind_core::{
    arm::{ClientId, IdentityId, Scope, TenantId},
    azure::{Credential, Identity},
    azure_profile::Profile,
    discover::{self, Gap, Listing, Reader},
    grants::{GrantKey, Held, Place},
    marks::{Owner, cluster_made_credential},
    request::References,
    restart::PodSummary,
};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, Pod, ServiceAccount};
use kube::ResourceExt;

use super::leftovers::{self, Leftover};
use crate::{
    cluster::{Cluster, list},
    ui::Progress,
};

/// Calls are paced anyway, so this only hides their latency.
const AT_ONCE: usize = 8;

pub(super) struct InAzure {
    /// What the profile and its policies name. The search goes beyond them.
    named: BTreeSet<Scope>,
    pub identities: Vec<Identity>,
    /// An identity has no entry if its credentials could not be listed.
    pub credentials: BTreeMap<IdentityId, Vec<Credential>>,
    pub grants: Vec<Held>,
    pub leftovers: Vec<Leftover>,
    pub gaps: Vec<Gap>,
    /// These hide only leftovers, so they spare nothing.
    pub leftover_gaps: Vec<Gap>,
}

impl InAzure {
    /// Searches the whole tenant, since a policy that is gone, or has a wildcard, may have allowed
    /// a grant anywhere.
    pub async fn search(
        reader: &impl Reader,
        tenant: TenantId,
        profile: &Profile,
        named: BTreeSet<Scope>,
        progress: &Progress,
    ) -> anyhow::Result<Self> {
        let cluster = &profile.spec.cluster_name;
        let (mut scopes, mut gaps) = discover::tenant_scopes(reader, tenant).await;
        scopes.extend(named.iter().cloned());
        let identities = discover::identities(reader, &scopes).await;
        let grants = discover::grants(reader, &scopes).await;

        // A listing by principal reaches below its scope, and others may not. At the root it also
        // stands in for the list of management groups, if only that is refused.
        let root = Vec::from_iter(discover::root_group(tenant).map(Place::ArmRole));
        let hides_groups =
            |gap: &Gap| gap.listing == Listing::ManagementGroups && gap.is_forbidden();
        let mut by_principal = Vec::new();
        if gaps.iter().any(hides_groups) && root.iter().all(|place| grants.listed.contains(place)) {
            gaps.retain(|gap| !hides_groups(gap));
            by_principal = root;
        }
        if !grants.reaches_down() {
            by_principal.clone_from(&grants.listed);
        }
        let mut subscriptions = identities.listed.clone();
        subscriptions.retain(|scope| scope.group_name().is_none());
        let has_graph = profile.graph.is_some();
        let (leftovers, leftover_gaps) =
            leftovers::search(reader, &subscriptions, &identities.items, has_graph).await;
        let mut found = Self {
            leftovers,
            leftover_gaps,
            named,
            identities: identities.items,
            credentials: BTreeMap::new(),
            grants: grants.items,
            gaps: [gaps, identities.gaps, grants.gaps].concat(),
        };
        if identities.listed.is_empty() && grants.listed.is_empty() {
            match found.gaps.into_iter().find(|gap| !gap.is_forbidden()) {
                Some(gap) => bail!(gap),
                None => bail!(
                    "you may not list identities and role assignments; ask for Reader on the subscription"
                ),
            }
        }
        found.list_credentials(reader, cluster, progress).await;
        for identity in &found.identities {
            if found.is_marked(identity, cluster) {
                let own = discover::grants_of(reader, identity.principal_id, &by_principal).await;
                add_new(&mut found.grants, own.items);
                add_new(&mut found.gaps, own.gaps);
            }
        }
        Ok(found)
    }

    /// Each identity costs a call, so beyond the named scopes only those with a mark are kept.
    async fn list_credentials(&mut self, reader: &impl Reader, cluster: &str, progress: &Progress) {
        let claimed: BTreeSet<_> = self.claimed_by(cluster).map(Held::principal).collect();
        let mut identities = std::mem::take(&mut self.identities);
        identities.retain(|identity| {
            self.is_named(&identity.id)
                || self.is_marked(identity, cluster)
                || claimed.contains(&identity.principal_id)
        });
        let total = identities.len();
        let listings = stream::iter((1..).zip(&identities)).map(async |(number, identity)| {
            progress.set(format_args!(
                "Listing credentials ({number} of {total} identities)"
            ));
            let credentials = discover::credentials(reader, &identity.id).await?;
            Ok::<_, Gap>((identity.id.clone(), credentials))
        });
        for listing in listings.buffered(AT_ONCE).collect::<Vec<_>>().await {
            match listing {
                Ok((id, credentials)) => drop(self.credentials.insert(id, credentials)),
                Err(gap) => self.gaps.push(gap),
            }
        }
        self.identities = identities;
    }

    pub fn is_named(&self, id: &IdentityId) -> bool {
        self.named.iter().any(|scope| scope.contains(id.scope()))
    }

    pub fn credentials_of(&self, id: &IdentityId) -> &[Credential] {
        self.credentials.get(id).map_or(&[], Vec::as_slice)
    }

    /// The grants of every kind that may turn out to be orphans.
    pub fn keys_claimed_by(&self, cluster: &str) -> Vec<GrantKey> {
        let own = self
            .identities
            .iter()
            .filter(|identity| self.is_marked(identity, cluster));
        let mut keys = Vec::from_iter(self.leftovers.iter().map(|left| left.id.key.clone()));
        for ledger in own.map(discover::ledger_of) {
            keys.extend(ledger.iter().map(|(key, _)| key.clone()));
        }
        let roles = self.claimed_by(cluster).map(Held::key);
        roles
            .chain(keys.into_iter().map(GrantKey::Ledger))
            .collect()
    }

    fn claimed_by(&self, cluster: &str) -> impl Iterator<Item = &Held> {
        (self.grants.iter())
            .filter(move |held| held.claims().iter().any(|c| c.owner.cluster == cluster))
    }

    fn is_marked(&self, identity: &Identity, cluster: &str) -> bool {
        let mut credentials = self.credentials_of(&identity.id).iter();
        Owner::from_tags(&identity.tags).is_some_and(|owner| owner.cluster == cluster)
            || credentials.any(|found| cluster_made_credential(cluster, &found.name))
    }
}

fn add_new<T: PartialEq>(known: &mut Vec<T>, mut more: Vec<T>) {
    more.retain(|item| !known.contains(item));
    known.append(&mut more);
}

#[derive(Default)]
pub(super) struct InCluster {
    /// Those of this cluster, and the retired ones.
    pub issuers: BTreeSet<String>,
    pub bindings: Vec<WorkloadIdentityBinding>,
    /// Only the labels, which can choose a binding's identity.
    pub references: References,
    /// One pod for each client id that a live one carries, as `namespace/name`.
    pub pods: BTreeMap<ClientId, String>,
    /// The same for the accounts' annotations.
    pub accounts: BTreeMap<ClientId, String>,
}

impl InCluster {
    pub async fn read(cluster: &Cluster, profile: &Profile) -> anyhow::Result<Self> {
        let mut found = Self::default();
        found.issuers.insert(profile.issuer.clone());
        for other in list::<AzureProfile>(&cluster.all()).await? {
            if other.spec.cluster_name == profile.spec.cluster_name {
                let issuer = other.status.and_then(|status| status.issuer);
                (found.issuers).extend(other.spec.retired_issuers.into_iter().chain(issuer));
            }
        }
        for pod in list::<Pod>(&cluster.all()).await? {
            let summary = PodSummary::of(&pod);
            let client_ids = summary.iter().flat_map(PodSummary::client_ids);
            (found.pods).extend(client_ids.map(|id| (id, full_name(&pod))));
        }
        for account in list::<ServiceAccount>(&cluster.all()).await? {
            let annotation = account.annotations().get(azwi::CLIENT_ID);
            let client_id = annotation.and_then(|id| id.parse::<ClientId>().ok());
            (found.accounts).extend(client_id.map(|id| (id, full_name(&account))));
        }
        for namespace in list::<Namespace>(&cluster.all()).await? {
            (found.references.labels).insert(namespace.name_any(), namespace.labels().clone());
        }
        found.bindings = list(&cluster.all()).await?;
        Ok(found)
    }
}

fn full_name(object: &impl ResourceExt) -> String {
    format!(
        "{}/{}",
        object.namespace().unwrap_or_default(),
        object.name_any()
    )
}
