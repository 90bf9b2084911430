//! Whether pods can still ask for the node's identity.

use azbind_api::{WorkloadIdentityPolicy, policy::NodeMetadata};
use azbind_core::policy::selects;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use super::{Checked, Finding};
use crate::{
    cluster::{self, Cluster},
    ui,
};

/// Of one namespace, or of all.
pub(super) async fn check(cluster: &Cluster, namespace: Option<&str>) -> Checked {
    let mut policies = cluster::list::<WorkloadIdentityPolicy>(&cluster.all()).await?;
    policies.retain(|policy| policy.spec.node_metadata == NodeMetadata::Block);
    let namespaces: Vec<Namespace> = match namespace {
        Some(name) => Vec::from_iter(cluster::get(&cluster.all(), name).await?),
        None => cluster::list(&cluster.all()).await?,
    };
    let covers = |policy: &WorkloadIdentityPolicy, namespace: &Namespace| {
        selects(
            &policy.spec.namespaces,
            &namespace.name_any(),
            namespace.labels(),
        )
    };
    policies.retain(|policy| namespaces.iter().any(|namespace| covers(policy, namespace)));
    let mut findings: Vec<_> = policies
        .iter()
        .flat_map(|p| reported(p, namespace))
        .collect();
    let open = namespaces
        .iter()
        .filter(|ns| !policies.iter().any(|policy| covers(policy, ns)));
    let open: Vec<_> = open.map(ResourceExt::name_any).collect();
    if !open.is_empty() {
        // A deny rule of the network's own may protect them, which cannot be seen from here.
        findings.push(Finding::skipped(format!(
            "no policy sets nodeMetadata: Block for {}",
            open.join(", ")
        )));
    }
    Ok(findings)
}

fn reported(policy: &WorkloadIdentityPolicy, namespace: Option<&str>) -> Vec<Finding> {
    let name = policy.name_any();
    let status = policy.status.as_ref();
    let current = status.filter(|s| Some(s.observed_generation) == policy.metadata.generation);
    let Some(status) = current.and_then(|status| status.node_metadata.as_ref()) else {
        let message = format!("the operator has not carried out policy {name} yet");
        return vec![Finding::warning(message, "check that it runs")];
    };
    let ways = status.exposed.iter();
    let ways = ways.filter(|way| namespace.is_none_or(|only| only == way.namespace));
    let mut findings: Vec<_> = ways
        .map(|way| {
            let (cause, fix) = way
                .message
                .split_once("; ")
                .unwrap_or((&way.message, "see the policy's status"));
            let message = format!(
                "the node's identity is within reach in {}: {cause}",
                way.namespace
            );
            Finding::warning(message, fix)
        })
        .collect();

    // The list is cut, and in the order of the namespaces' names.
    let listed = status
        .exposed
        .chunk_by(|a, b| a.namespace == b.namespace)
        .count();
    let unlisted = usize::try_from(status.exposed_namespaces)
        .unwrap_or(0)
        .saturating_sub(listed);
    let last = status.exposed.last().map(|way| way.namespace.as_str());
    if unlisted > 0 && (namespace.is_none() || namespace > last) {
        let more = ui::count(unlisted, "more exposed namespace");
        findings.push(Finding::warning(
            format!("policy {name} has {more} than it lists"),
            "fix the listed ones first",
        ));
    }
    if findings.is_empty() {
        findings.push(Finding::ok(format!(
            "policy {name} blocks the metadata service"
        )));
    }
    findings
}
