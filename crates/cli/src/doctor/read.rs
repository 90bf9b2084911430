//! All of doctor's I/O. What cannot be read becomes a value, so one refusal hides nothing else.

mod azure;
mod installation;
mod pods;
mod recreated;
mod sign_in;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use azbind_core::azure_profile::Profile;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::runtime::wait::await_condition;
use tokio::time::{Instant, timeout_at};

use super::observed::{Binding, Observed, ObservedBinding, ObservedProfile, Read};
use crate::{
    cloud::Cloud,
    cluster::{Cluster, full_name, get},
    findings::Unreadable,
    issuer,
    ui::Progress,
};

/// How long a whole run waits for the operator to notice fresh edits.
const OBSERVATION_TIMEOUT: Duration = Duration::from_secs(10);

/// `namespace` is `None` for all of them.
pub(super) async fn everything(
    cluster: &Cluster,
    namespace: Option<&str>,
    bindings: Vec<Binding>,
    progress: &Progress,
) -> Observed {
    // Watching the operator's lease takes a few seconds, which the other reads can use.
    let (installation, (profiles, bindings)) = tokio::join!(
        installation::read(cluster, namespace),
        profiles_and_bindings(cluster, bindings, progress),
    );
    Observed {
        installation,
        profiles,
        bindings,
        now: Timestamp::now(),
    }
}

async fn profiles_and_bindings(
    cluster: &Cluster,
    bindings: Vec<Binding>,
    progress: &Progress,
) -> (Vec<ObservedProfile>, Vec<ObservedBinding>) {
    let mut names: BTreeSet<_> = bindings.iter().map(|b| b.spec.profile.clone()).collect();
    if names.is_empty() {
        names.insert("default".into());
    }
    let mut profiles = Vec::new();
    let mut clouds = BTreeMap::new();
    for name in names {
        progress.set(format_args!("Checking profile {name}"));
        let observed = profile(cluster, name.clone()).await;
        if let Some(parsed) = observed.parsed.clone().filter(|_| !bindings.is_empty()) {
            let cloud = Cloud::of_profile(&parsed).await;
            clouds.insert(name, (parsed, cloud.map_err(Unreadable::from)));
        }
        profiles.push(observed);
    }
    let deadline = Instant::now() + OBSERVATION_TIMEOUT;
    let mut observed = Vec::new();
    for listed in bindings {
        progress.set(format_args!("Checking {}", full_name(&listed)));
        let current = wait_until_observed(cluster, listed, deadline).await;
        let access = clouds.get(&current.spec.profile);
        observed.push(binding(cluster, current, access).await);
    }
    (profiles, observed)
}

async fn profile(cluster: &Cluster, name: String) -> ObservedProfile {
    let object = get(&cluster.all(), &name).await.map_err(Unreadable::from);
    let parsed = match &object {
        Ok(Some(object)) => cluster.parse_profile(object).await.ok(),
        _ => None,
    };
    let issuer_keys = match &parsed {
        Some(parsed) => issuer::check(cluster, parsed)
            .await
            .map_err(Unreadable::from),
        None => Ok(Vec::new()),
    };
    let cluster_issuer = cluster.issuer().await.ok();
    ObservedProfile {
        name,
        object,
        parsed,
        cluster_issuer,
        issuer_keys,
    }
}

/// Gives the operator a moment, since doctor often runs right after an apply.
async fn wait_until_observed(cluster: &Cluster, binding: Binding, deadline: Instant) -> Binding {
    if binding.is_observed() {
        return binding;
    }
    let is_observed = |found: Option<&Binding>| found.is_none_or(Binding::is_observed);
    let wait = await_condition(
        cluster.within(binding.namespace()),
        binding.name(),
        is_observed,
    );
    match timeout_at(deadline, wait).await {
        Ok(Ok(Some(current))) => current,
        _ => binding,
    }
}

async fn binding(
    cluster: &Cluster,
    binding: Binding,
    access: Option<&(Profile, Read<Cloud>)>,
) -> ObservedBinding {
    let profile = access.map(|(profile, _)| profile.clone());
    let azure = match access {
        Some((_, Ok(cloud))) => azure::read(cloud, &binding).await,
        Some((_, Err(why))) => Err(why.clone()),
        None => Err(Unreadable("the profile cannot be read".into())),
    };
    let pods = pods::read(cluster, &binding).await;
    let dry_run = sign_in::dry_run(cluster, &binding, pods.as_ref().ok()).await;
    ObservedBinding {
        accounts: accounts(cluster, &binding).await,
        recreated: recreated::read(cluster, binding.namespace()).await,
        exchanges: sign_in::exchanges(cluster, &binding, profile.as_ref(), &dry_run).await,
        binding,
        profile,
        azure,
        pods,
        dry_run,
    }
}

async fn accounts(cluster: &Cluster, binding: &Binding) -> Read<BTreeMap<String, ServiceAccount>> {
    let mut accounts = BTreeMap::new();
    for listed in binding.status.iter().flat_map(|s| &s.service_accounts) {
        let found = get(&cluster.within(binding.namespace()), &listed.name).await?;
        accounts.extend(found.map(|account| (listed.name.clone(), account)));
    }
    Ok(accounts)
}
