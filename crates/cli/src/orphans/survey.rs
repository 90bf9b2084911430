//! Everything that deciding about orphans needs, from Azure and from the cluster.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy, keys::azwi};
use azbind_core::{
    arm::{AssignmentId, ClientId, IdentityId, RoleId, Scope},
    azure::{Assignment, Credential, FailureKind, Identity},
    profile::Profile,
    restart::PodSummary,
    sweep,
};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::ResourceExt;

use crate::{
    cloud::{Cloud, failed_with},
    cluster::{Cluster, list},
    ui::{self, Progress},
};

/// Calls are paced anyway, so this only hides their latency.
const AT_ONCE: usize = 8;

pub(super) struct Survey<'a> {
    pub profile: &'a Profile,
    /// Those of this cluster, and the retired ones.
    pub issuers: BTreeSet<String>,
    pub identities: Vec<(Identity, Vec<Credential>)>,
    pub assignments: Vec<Assignment>,
    pub role_names: BTreeMap<RoleId, String>,
    pub bindings: Vec<WorkloadIdentityBinding>,
    /// One pod for each client id that a live one carries, as `namespace/name`.
    pub pods: BTreeMap<ClientId, String>,
    /// The same for the accounts' annotations.
    pub accounts: BTreeMap<ClientId, String>,
}

impl<'a> Survey<'a> {
    pub async fn take(
        cluster: &Cluster,
        cloud: &Cloud,
        profile: &'a Profile,
    ) -> anyhow::Result<Self> {
        let progress = Progress::start("Listing identities and role assignments");
        let policies = list::<WorkloadIdentityPolicy>(&cluster.all()).await?;
        let places = sweep::places(profile, policies.iter().map(|policy| &policy.spec));
        let (identities, assignments, unseen) = list_places(cloud, &places).await?;

        let total = identities.len();
        let with_credentials =
            stream::iter((1..).zip(identities)).map(async |(number, identity)| {
                progress.set(format_args!(
                    "Listing credentials ({number} of {total} identities)"
                ));
                let credentials = cloud.credentials(&identity.id).await?;
                anyhow::Ok((identity, credentials))
            });
        let identities = with_credentials.buffered(AT_ONCE).try_collect().await?;
        let mut role_names = BTreeMap::new();
        for Assignment { id, role, .. } in
            assignments.iter().filter(|found| !found.claims.is_empty())
        {
            if !role_names.contains_key(role) {
                role_names.insert(*role, cloud.role_name(*role, &id.scope).await);
            }
        }

        // After Azure, so that whatever was found there has its binding in these lists.
        progress.set("Reading the cluster");
        let mut issuers = BTreeSet::from([profile.issuer.clone()]);
        for other in list::<AzureProfile>(&cluster.all()).await? {
            if other.spec.cluster_name == profile.spec.cluster_name {
                issuers.extend(other.spec.retired_issuers);
                issuers.extend(other.status.and_then(|status| status.issuer));
            }
        }
        let mut pods = BTreeMap::new();
        for pod in list::<Pod>(&cluster.all()).await? {
            let summary = PodSummary::of(&pod);
            pods.extend(
                summary
                    .iter()
                    .flat_map(PodSummary::client_ids)
                    .map(|id| (id, full_name(&pod))),
            );
        }
        let accounts = list::<ServiceAccount>(&cluster.all()).await?;
        let shown = |account: &ServiceAccount| {
            Some((
                account.annotations().get(azwi::CLIENT_ID)?.parse().ok()?,
                full_name(account),
            ))
        };
        let bindings = list(&cluster.all()).await?;
        drop(progress);
        for place in unseen {
            ui::warning(format_args!(
                "you may not list {place}, so there may be more there"
            ));
        }
        Ok(Self {
            profile,
            issuers,
            identities,
            assignments,
            role_names,
            bindings,
            pods,
            accounts: accounts.iter().filter_map(shown).collect(),
        })
    }
}

fn full_name(object: &impl ResourceExt) -> String {
    format!(
        "{}/{}",
        object.namespace().unwrap_or_default(),
        object.name_any()
    )
}

/// Lists the outermost places that the user may. Also returns those that were refused.
async fn list_places<'p>(
    cloud: &Cloud,
    places: &'p BTreeSet<Scope>,
) -> anyhow::Result<(Vec<Identity>, Vec<Assignment>, Vec<&'p Scope>)> {
    let mut identities = BTreeMap::<IdentityId, _>::new();
    let mut assignments = BTreeMap::<AssignmentId, _>::new();
    let (mut seen, mut unseen) = (Vec::<&Scope>::new(), Vec::new());
    for place in places {
        if seen.iter().any(|outer| outer.contains(place)) {
            continue;
        }
        let listing = async {
            let holds_identities = place.subscription().is_some() && place.segments().count() <= 4;
            let found = if holds_identities {
                cloud.identities(place).await?
            } else {
                Vec::new()
            };
            anyhow::Ok((found, cloud.assignments(place).await?))
        };
        match listing.await {
            Err(error) if failed_with(&error, FailureKind::Forbidden) => unseen.push(place),
            listing => {
                let listing = listing?;
                identities.extend(listing.0.into_iter().map(|found| (found.id.clone(), found)));
                assignments.extend(listing.1.into_iter().map(|found| (found.id.clone(), found)));
                seen.push(place);
            }
        }
    }
    anyhow::ensure!(
        !seen.is_empty(),
        "you may not list identities and role assignments; ask for Reader on the subscription"
    );
    Ok((
        identities.into_values().collect(),
        assignments.into_values().collect(),
        unseen,
    ))
}
