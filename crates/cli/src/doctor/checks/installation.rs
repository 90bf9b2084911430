//! What every binding depends on: the operator, the webhook, the guard and the profile.

use std::collections::BTreeSet;

use azbind_api::{Reconciled, conditions::kind};
use azbind_core::{issuer, restart::pod_spec};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;

use super::conditions;
use crate::{
    doctor::observed::{AdmissionPolicies, Lease, ObservedProfile, Operator, Read},
    findings::{Checked, Finding, Unreadable},
    issuer::aks,
    ui::count,
};

const WEBHOOK: &str = "mutation.azure-workload-identity.io";
const GUARDS: [&str; 2] = ["azbind-guard-bound", "azbind-guard-strict"];

pub(super) fn operator(operator: &Read<Operator>) -> Finding {
    const NO_DEPLOYMENT: &str = "the cluster has no Deployment of the operator";
    let Operator { deployment, lease } = match operator {
        Ok(operator) => operator,
        Err(Unreadable(why)) => return Finding::skipped(why),
    };
    match (deployment, lease) {
        (Some(deployment), lease) => {
            deployed(deployment, lease.as_ref().ok().and_then(Option::as_ref))
        }
        (None, Ok(Some(lease))) if lease.is_live => Finding::ok(format!(
            "it has no Deployment, but renews its lease in {}",
            lease.namespace
        )),
        (None, Ok(Some(lease))) => Finding::broken(
            format!("{NO_DEPLOYMENT}, and {}", abandoned(lease)),
            "start the operator, or install the chart azbind",
        ),
        (None, Ok(None)) => Finding::warning(
            format!("{NO_DEPLOYMENT}, and no lease that would show it running elsewhere"),
            "install the chart azbind; if it runs elsewhere, `azbind reconcile NAME` shows whether it answers",
        ),
        (None, Err(Unreadable(why))) => Finding::warning(
            format!("{NO_DEPLOYMENT}, and its lease is out of sight: {why}"),
            "`azbind reconcile NAME` shows whether it answers",
        ),
    }
}

fn deployed(deployment: &Deployment, lease: Option<&Lease>) -> Finding {
    let (namespace, name) = (
        deployment.namespace().unwrap_or_default(),
        deployment.name_any(),
    );
    let available = deployment
        .status
        .as_ref()
        .and_then(|s| s.available_replicas);
    let available = usize::try_from(available.unwrap_or(0)).unwrap_or(0);
    let pods = deployment.spec.iter().flat_map(|spec| &spec.template.spec);
    let skips_election = (pods.flat_map(pod_spec::containers))
        .any(|container| pod_spec::env_value(container, "AZBIND_LEADER_ELECTION") == Some("false"));
    match lease {
        _ if available == 0 => Finding::broken(
            format!("Deployment {namespace}/{name} has no available pod"),
            format!(
                "scale it up, or see why with `kubectl -n {namespace} describe pods -l app.kubernetes.io/name=azbind`"
            ),
        ),
        Some(lease) if !lease.is_live && !skips_election => Finding::broken(
            abandoned(lease),
            format!("read the operator's log: `kubectl -n {namespace} logs deployment/{name}`"),
        ),
        _ => Finding::ok(format!(
            "{} available in {namespace}",
            count(available, "replica")
        )),
    }
}

fn abandoned(lease: &Lease) -> String {
    let since = lease.renewed_at.map(|at| format!(" since {at:.0}"));
    format!(
        "no replica has renewed the lease in {}{}",
        lease.namespace,
        since.unwrap_or_default()
    )
}

pub(super) fn webhook(webhooks: &Read<BTreeSet<String>>) -> Checked {
    Ok(vec![if webhooks.as_ref()?.contains(WEBHOOK) {
        Finding::ok("the azure-workload-identity webhook is registered")
    } else {
        Finding::warning(
            "the azure-workload-identity webhook is not installed, so a pod has an identity only \
             if it declares what `azbind pod-spec` prints",
            "on AKS, run `az aks update --enable-workload-identity`; elsewhere, install its chart",
        )
    }])
}

pub(super) fn guard(policies: &Read<AdmissionPolicies>) -> Checked {
    let AdmissionPolicies { names, bindings } = policies.as_ref()?;
    let is_enforced = |name: &str| {
        let mut bindings = bindings.iter().filter_map(|binding| binding.spec.as_ref());
        names.contains(name)
            && bindings.any(|spec| {
                let mut actions = spec.validation_actions.iter().flatten();
                spec.policy_name.as_deref() == Some(name) && actions.any(|action| action == "Deny")
            })
    };
    Ok(vec![
        match GUARDS.into_iter().find(|name| !is_enforced(name)) {
            Some(name) => Finding::warning(
                format!(
                    "admission policy {name} is not in force, so pods can start without their identity"
                ),
                "install the chart azbind with guard.enabled=true",
            ),
            None => Finding::ok("both admission policies are in force"),
        },
    ])
}

pub(super) fn profile(observed: &ObservedProfile) -> Checked {
    let Some(object) = observed.object.as_ref()? else {
        return Ok(vec![Finding::broken(
            format!("there is no AzureProfile {}", observed.name),
            "create it (`azbind bootstrap` prints the chart's values), or correct the binding's spec.profile",
        )]);
    };
    Ok(vec![match object.current_condition(kind::READY) {
        None => Finding::skipped("the operator has not looked at it yet"),
        Some(ready) if ready.status == "True" => Finding::ok(format!(
            "the operator signs in and finds resource group {}",
            object.spec.resource_group
        )),
        Some(failed) => conditions::broken(failed),
    }])
}

pub(super) fn issuer(observed: &ObservedProfile) -> Option<Finding> {
    let profile = observed.parsed.as_ref()?;
    let stated = &profile.issuer;
    if let Some(actual) = observed
        .cluster_issuer
        .as_ref()
        .filter(|actual| *actual != stated)
    {
        return Some(Finding::broken(
            format!("the profile says {stated:?}, but the cluster's tokens say {actual:?}"),
            "remove the profile's spec.issuer, or make it the same byte for byte",
        ));
    }
    if let Some(cause) = aks::diagnose(stated) {
        return Some(Finding::broken(cause, aks::REMEDY));
    }
    Some(
        match issuer::check(stated, &profile.endpoints.authority_host) {
            Ok(()) => Finding::ok(stated),
            Err(why) => Finding::broken(
                format!("{stated} {why}, so Entra ID cannot fetch its keys"),
                "give the API server a public --service-account-issuer, and publish `azbind issuer export` there",
            ),
        },
    )
}
