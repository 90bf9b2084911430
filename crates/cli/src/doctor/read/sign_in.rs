//! Tries what a new pod would do: pass the webhook, and exchange its token at Entra ID.

use anyhow::{Context as _, anyhow};
use azbind_api::{keys::azwi, v1alpha1::Cloud as CloudName};
use azbind_core::{
    azure_profile::{Endpoints, Profile},
    marks::Account,
    restart::{Published, pod_spec},
};
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::{Pod, PodSpec, ServiceAccount},
};
use kube::api::PostParams;
use serde_json::json;

use crate::{
    cloud::Cloud,
    cluster::Cluster,
    doctor::{
        environment::{DRY_RUN_CONTAINER, Injected, is_same_authority},
        observed::{Binding, DryRun, Exchange, Pods, Read, trusted_accounts},
    },
    exit::describe,
};

/// The shortest that the API server allows.
const TOKEN_SECONDS: i64 = 600;

pub(super) async fn dry_run(cluster: &Cluster, binding: &Binding, pods: Option<&Pods>) -> DryRun {
    let published = Published::new(binding);
    let account = trusted_accounts(binding).into_iter().find(|account| {
        binding.annotates(&account.name) && published.is_some_and(|p| p.is_on(&account.name))
    });
    let Some(account) = account.filter(|_| pods.is_none_or(|pods| needs_webhook(binding, pods)))
    else {
        return DryRun::NotTried;
    };
    match admit(cluster, binding.namespace(), &account.name).await {
        Ok(spec) => DryRun::Admitted(spec.into()),
        Err(error) => DryRun::Refused(describe(&error)),
    }
}

/// False if the binding has pods, and all of them sign in without azwi.
fn needs_webhook(binding: &Binding, pods: &Pods) -> bool {
    let ours = (pods.with_specs()).filter(|(_, spec)| binding.annotates(pod_spec::account(spec)));
    let mut ours = ours.map(|(pod, spec)| (&pod.metadata, spec)).peekable();
    ours.peek().is_none()
        || ours.any(|(pod, spec)| {
            pod_spec::is_labelled(pod) || pod_spec::direct_sign_in(pod, spec).is_none()
        })
}

async fn admit(cluster: &Cluster, namespace: &str, account: &str) -> anyhow::Result<PodSpec> {
    // Fit for the restricted Pod Security Standard, and for quotas that require resources.
    let small = json!({"cpu": "10m", "memory": "16Mi"});
    let pod: Pod = serde_json::from_value(json!({
        "metadata": {"generateName": "azbind-doctor-", "labels": {azwi::USE: "true"}},
        "spec": {
            "serviceAccountName": account,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": DRY_RUN_CONTAINER,
                "image": "registry.k8s.io/pause:3.10",
                "resources": {"requests": small, "limits": small},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    }))?;
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let admitted = cluster.within(namespace).create(&dry_run, &pod).await?;
    Ok(admitted.spec.unwrap_or_default())
}

/// Signs in with a token of each account. The token goes only to the host that the profile or the
/// webhook names, never to one from a pod's own spec.
pub(super) async fn exchanges(
    cluster: &Cluster,
    binding: &Binding,
    profile: Option<&Profile>,
    dry_run: &DryRun,
) -> Read<Vec<(Account, Exchange)>> {
    let ids = binding.status.as_ref().and_then(|status| {
        Some((
            status.tenant_id.as_ref()?.parse().ok()?,
            status.client_id.as_ref()?.parse().ok()?,
        ))
    });
    let (tenant, client) = ids.context("the binding has published no identity yet")?;
    let injected = match dry_run {
        DryRun::Admitted(spec) => Injected::into_pod(spec),
        _ => Injected::default(),
    };
    let audience = injected
        .audience
        .or(profile.map(|profile| &*profile.spec.audience));
    let endpoints = profile.map(|profile| profile.endpoints.clone());
    let endpoints = endpoints.or_else(|| injected.authority_host.map(endpoints_at));
    let (audience, endpoints) = (audience.zip(endpoints))
        .context("neither the profile nor a dry-run pod tells where to sign in")?;
    let cloud = Cloud::anonymous(&endpoints)?;

    let mut exchanges = Vec::new();
    for account in trusted_accounts(binding) {
        let token = request_token(cluster, &account, audience).await;
        let exchange = match token.with_context(|| format!("cannot create a token for {account}")) {
            Ok(token) => Ok(cloud.session.try_assertion(tenant, client, token).await),
            Err(error) => Err(error.into()),
        };
        exchanges.push((account, exchange));
    }
    Ok(exchanges)
}

fn endpoints_at(authority_host: &str) -> Endpoints {
    let clouds = [CloudName::AzureUSGovernment, CloudName::AzureChina].map(Endpoints::of_cloud);
    let sovereign =
        (clouds.into_iter()).find(|cloud| is_same_authority(&cloud.authority_host, authority_host));
    sovereign.unwrap_or_else(|| Endpoints {
        authority_host: authority_host.into(),
        ..Endpoints::of_cloud(CloudName::AzurePublic)
    })
}

async fn request_token(
    cluster: &Cluster,
    account: &Account,
    audience: &str,
) -> anyhow::Result<String> {
    let request = TokenRequest {
        spec: TokenRequestSpec {
            audiences: vec![audience.into()],
            expiration_seconds: Some(TOKEN_SECONDS),
            bound_object_ref: None,
        },
        ..TokenRequest::default()
    };
    let accounts = cluster.within::<ServiceAccount>(&account.namespace);
    let granted = accounts
        .create_token_request(&account.name, &PostParams::default(), &request)
        .await?;
    let token = granted.status.map(|status| status.token);
    token.ok_or_else(|| anyhow!("the API server sent none"))
}
