//! What every binding depends on: the operator, the webhook, the guard and the profile.

use azbind_api::{
    AzureProfile,
    conditions::{self, kind},
};
use azbind_core::{issuer, profile::Profile};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    admissionregistration::v1::{
        MutatingWebhookConfiguration, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
    },
    apps::v1::Deployment,
    coordination::v1::Lease,
};
use kube::{ResourceExt, api::ListParams};

use super::{Checked, Finding, reported};
use crate::{
    cluster::{Cluster, get, list, list_where},
    ui::count,
};

const WEBHOOK: &str = "mutation.azure-workload-identity.io";
const GUARDS: [&str; 2] = ["azbind-guard-bound", "azbind-guard-strict"];

/// Several times the lease's length, since this clock may differ from the operator's.
const SILENCE: SignedDuration = SignedDuration::from_secs(120);

pub(super) async fn operator(cluster: &Cluster) -> Checked {
    let labelled = ListParams::default().labels("app.kubernetes.io/name=azbind");
    let deployments = list_where::<Deployment>(&cluster.all(), labelled).await?;
    let Some(deployment) = deployments.first() else {
        return Ok(vec![Finding::warning(
            "the cluster has no Deployment of the operator",
            "install the chart azbind, unless the operator runs outside the cluster",
        )]);
    };
    let namespace = deployment.namespace().unwrap_or_default();
    let look = format!("kubectl -n {namespace} describe pods -l app.kubernetes.io/name=azbind");
    let available = deployment
        .status
        .as_ref()
        .and_then(|status| status.available_replicas);
    let available = usize::try_from(available.unwrap_or(0)).unwrap_or(0);
    if available == 0 {
        let message = format!(
            "Deployment {namespace}/{} has no available pod",
            deployment.name_any()
        );
        return Ok(vec![Finding::broken(
            message,
            format!("scale it up, or see why with `{look}`"),
        )]);
    }
    let lease = get::<Lease>(&cluster.within(&namespace), "azbind").await;
    let renewed = lease
        .ok()
        .flatten()
        .and_then(|lease| lease.spec?.renew_time);
    Ok(vec![match renewed {
        Some(time) if Timestamp::now().duration_since(time.0) > SILENCE => Finding::broken(
            format!("no replica has held the lease since {:.0}", time.0),
            format!(
                "read the operator's log: `kubectl -n {namespace} logs deployment/{}`",
                deployment.name_any()
            ),
        ),
        _ => Finding::ok(format!(
            "{} available in {namespace}",
            count(available, "replica")
        )),
    }])
}

pub(super) async fn webhook(cluster: &Cluster) -> Checked {
    let configurations = list::<MutatingWebhookConfiguration>(&cluster.all()).await?;
    let mut webhooks = configurations
        .iter()
        .flat_map(|found| found.webhooks.iter().flatten());
    Ok(vec![if webhooks.any(|webhook| webhook.name == WEBHOOK) {
        Finding::ok("the azure-workload-identity webhook is registered")
    } else {
        Finding::warning(
            "the azure-workload-identity webhook is not installed, so a pod has an identity only \
             if it declares what `azbind pod-spec` prints",
            "on AKS, run `az aks update --enable-workload-identity`; elsewhere, install its chart",
        )
    }])
}

pub(super) async fn guard(cluster: &Cluster) -> Checked {
    let bindings = list::<ValidatingAdmissionPolicyBinding>(&cluster.all()).await?;
    for name in GUARDS {
        let policy = get::<ValidatingAdmissionPolicy>(&cluster.all(), name).await?;
        let is_enforced = bindings
            .iter()
            .filter_map(|binding| binding.spec.as_ref())
            .any(|spec| {
                spec.policy_name.as_deref() == Some(name)
                    && spec
                        .validation_actions
                        .iter()
                        .flatten()
                        .any(|action| action == "Deny")
            });
        if policy.is_none() || !is_enforced {
            return Ok(vec![Finding::warning(
                format!(
                    "admission policy {name} is not in force, so pods can start without their identity"
                ),
                "install the chart azbind with guard.enabled=true",
            )]);
        }
    }
    Ok(vec![Finding::ok("both admission policies are in force")])
}

pub(super) async fn profile(cluster: &Cluster, name: &str) -> Checked {
    let Some(object) = get::<AzureProfile>(&cluster.all(), name).await? else {
        return Ok(vec![Finding::broken(
            format!("there is no AzureProfile {name}"),
            "create it (`azbind bootstrap` prints the chart's values), or correct the binding's spec.profile",
        )]);
    };
    let status = object.status.clone().unwrap_or_default();
    let is_observed = Some(status.observed_generation) == object.metadata.generation;
    Ok(vec![
        match conditions::find(&status.conditions, kind::READY).filter(|_| is_observed) {
            None => Finding::skipped("the operator has not looked at it yet"),
            Some(ready) if ready.status == "True" => Finding::ok(format!(
                "the operator signs in and finds resource group {}",
                object.spec.resource_group
            )),
            Some(failed) => reported::failure(failed),
        },
    ])
}

pub(super) async fn issuer(cluster: &Cluster, profile: &Profile) -> Checked {
    let stated = &profile.issuer;
    if let Ok(actual) = cluster.issuer().await
        && actual != *stated
    {
        return Ok(vec![Finding::broken(
            format!("the profile says {stated:?}, but the cluster's tokens say {actual:?}"),
            "remove the profile's spec.issuer, or make it the same byte for byte",
        )]);
    }
    Ok(vec![
        match issuer::check(stated, &profile.endpoints.authority_host) {
            Ok(()) => Finding::ok(stated),
            Err(why) => Finding::broken(
                format!("{stated} {why}, so Entra ID cannot fetch its keys"),
                "give the API server a public --service-account-issuer, and publish `azbind issuer export` there",
            ),
        },
    ])
}
