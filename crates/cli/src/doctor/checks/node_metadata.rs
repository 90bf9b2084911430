//! Whether pods can still ask for the node's identity.

use azbind_api::{
    Reconciled,
    v1alpha1::{self, WorkloadIdentityPolicy},
};
use azbind_core::policy::selects;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use crate::{
    doctor::observed::{NodeMetadata, Read},
    findings::{Checked, Finding},
    ui,
};

pub(super) fn check(observed: &Read<NodeMetadata>) -> Checked {
    let NodeMetadata {
        policies,
        namespaces,
        only,
    } = observed.as_ref()?;
    let blocks = |policy: &WorkloadIdentityPolicy, namespace: &Namespace| {
        policy.spec.node_metadata == v1alpha1::NodeMetadata::Block
            && selects(
                &policy.spec.namespaces,
                &namespace.name_any(),
                namespace.labels(),
            )
    };
    let blocking =
        (policies.iter()).filter(|policy| namespaces.iter().any(|ns| blocks(policy, ns)));
    let mut findings: Vec<_> = blocking
        .flat_map(|policy| exposures(policy, only.as_deref()))
        .collect();
    let open = (namespaces.iter()).filter(|ns| !policies.iter().any(|policy| blocks(policy, ns)));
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

fn exposures(policy: &WorkloadIdentityPolicy, namespace: Option<&str>) -> Vec<Finding> {
    let name = policy.name_any();
    let current = policy.status.as_ref().filter(|_| policy.is_observed());
    let Some(status) = current.and_then(|status| status.node_metadata.as_ref()) else {
        let message = format!("the operator has not carried out policy {name} yet");
        return vec![Finding::warning(message, "check that it runs")];
    };
    let exposed = (status.exposed.iter())
        .filter(|found| namespace.is_none_or(|only| only == found.namespace));
    let mut findings: Vec<_> = exposed
        .map(|found| {
            let message = format!(
                "the node's identity is within reach in {}: {}",
                found.namespace, found.message
            );
            Finding::warning(message, advice(&found.reason))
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
    let last = status.exposed.last().map(|found| found.namespace.as_str());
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

fn advice(reason: &str) -> &'static str {
    match reason {
        "EgressAllowed" => "except the metadata address in that NetworkPolicy's ipBlock",
        "PodsNotSelected" => "add an egress policy that selects every pod",
        "HostNetwork" => "turn hostNetwork off, or leave the node's identity without roles",
        "OperatorNeedsIt" => "sign the operator in by workload identity",
        _ => "see the policy's conditions",
    }
}
