//! Reads what every binding depends on.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::api::{
    admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingAdmissionPolicy},
    apps::v1::Deployment,
    coordination::v1 as coordination,
};
use kube::{ResourceExt, api::ListParams};
use tokio::time::{Instant, sleep};

use crate::{
    cluster::{Cluster, get, list, list_where},
    doctor::observed::{AdmissionPolicies, Installation, Lease, NodeMetadata, Operator, Read},
};

const LEASE: &str = "azbind";
/// The leader renews every two seconds, and a standby takes a released lease at once.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(5);
/// A standby waits this long for a leader that has gone silent.
const LEASE_DURATION: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn read(cluster: &Cluster, namespace: Option<&str>) -> Installation {
    Installation {
        operator: operator(cluster).await,
        webhooks: webhooks(cluster).await,
        admission_policies: admission_policies(cluster).await,
        node_metadata: node_metadata(cluster, namespace).await,
    }
}

async fn operator(cluster: &Cluster) -> Read<Operator> {
    let labelled = ListParams::default().labels("app.kubernetes.io/name=azbind");
    let deployments = list_where::<Deployment>(&cluster.all(), labelled).await?;
    let deployment = deployments.into_iter().next();
    let namespace = deployment.as_ref().and_then(ResourceExt::namespace);
    let lease = lease(cluster, namespace.as_deref()).await;
    Ok(Operator { deployment, lease })
}

/// An operator that runs outside the cluster may keep its lease in any namespace.
async fn lease(cluster: &Cluster, namespace: Option<&str>) -> Read<Option<Lease>> {
    let renewed_at =
        |lease: &coordination::Lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0);
    let found = match namespace {
        Some(namespace) => get(&cluster.within(namespace), LEASE).await?,
        None => {
            let named = ListParams::default().fields(&format!("metadata.name={LEASE}"));
            list_where(&cluster.all(), named)
                .await?
                .into_iter()
                .max_by_key(renewed_at)
        }
    };
    let Some(first) = found else {
        return Ok(None);
    };
    let mut lease = Lease {
        namespace: first.namespace().unwrap_or_default(),
        renewed_at: renewed_at(&first),
        is_live: false,
    };
    let mut deadline = Instant::now() + RENEWAL_TIMEOUT;
    if first
        .spec
        .is_some_and(|spec| spec.holder_identity.is_some())
    {
        deadline += LEASE_DURATION;
    }
    while !lease.is_live && Instant::now() < deadline {
        sleep(POLL_INTERVAL).await;
        let current = get(&cluster.within(&lease.namespace), LEASE).await?;
        lease.is_live = current.is_some_and(|current| renewed_at(&current) != lease.renewed_at);
    }
    Ok(Some(lease))
}

async fn webhooks(cluster: &Cluster) -> Read<BTreeSet<String>> {
    let configurations = list::<MutatingWebhookConfiguration>(&cluster.all()).await?;
    let webhooks = configurations
        .into_iter()
        .filter_map(|found| found.webhooks);
    Ok(webhooks.flatten().map(|webhook| webhook.name).collect())
}

async fn admission_policies(cluster: &Cluster) -> Read<AdmissionPolicies> {
    let policies = list::<ValidatingAdmissionPolicy>(&cluster.all()).await?;
    Ok(AdmissionPolicies {
        names: policies.iter().map(ResourceExt::name_any).collect(),
        bindings: list(&cluster.all()).await?,
    })
}

async fn node_metadata(cluster: &Cluster, only: Option<&str>) -> Read<NodeMetadata> {
    Ok(NodeMetadata {
        policies: list(&cluster.all()).await?,
        namespaces: match only {
            Some(name) => Vec::from_iter(get(&cluster.all(), name).await?),
            None => list(&cluster.all()).await?,
        },
        only: only.map(Into::into),
    })
}
