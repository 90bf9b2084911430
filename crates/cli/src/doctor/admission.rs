//! What a new pod would be given, and whether Entra ID would take it.

use anyhow::{Context as _, anyhow};
use azbind_api::{WorkloadIdentityBinding, keys::azwi, profile::Cloud as CloudName};
use azbind_azure::aadsts;
use azbind_core::{
    azure::{Failure, FailureKind},
    marks::Account,
    profile::{Endpoints, Profile},
    restart::Published,
};
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::{Pod, ServiceAccount},
};
use kube::api::PostParams;
use serde_json::json;

use super::{
    Checked, Finding,
    pods::{trusted, variable},
};
use crate::{
    cloud::Cloud,
    cluster::{Cluster, is_forbidden},
    exit::describe,
};

type Binding = WorkloadIdentityBinding;

/// The shortest that the API server allows.
const TOKEN_SECONDS: i64 = 600;

/// What came of creating a pod as a dry run.
pub(super) enum Injection {
    /// No account shows the client id yet, or no pod relies on the webhook.
    NotTried,
    Given(Given),
    Refused(anyhow::Error),
}

#[derive(Default)]
pub(super) struct Given {
    client_id: Option<String>,
    authority_host: Option<String>,
    audience: Option<String>,
}

pub(super) async fn probe(cluster: &Cluster, binding: &Binding) -> Injection {
    let published = Published::of(binding);
    let is_published = |account: &Account| {
        binding.annotates(&account.name) && published.is_some_and(|p| p.is_on(&account.name))
    };
    let Some(account) = trusted(binding).into_iter().find(is_published) else {
        return Injection::NotTried;
    };
    // Fit for the restricted Pod Security Standard, and for quotas that require resources.
    let small = json!({"cpu": "10m", "memory": "16Mi"});
    let pod = json!({
        "metadata": {"generateName": "azbind-doctor-", "labels": {azwi::USE: "true"}},
        "spec": {
            "serviceAccountName": account.name,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "probe",
                "image": "registry.k8s.io/pause:3.10",
                "resources": {"requests": small, "limits": small},
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    });
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let admitted = async {
        let pod: Pod = serde_json::from_value(pod)?;
        anyhow::Ok(
            cluster
                .within(binding.namespace())
                .create(&dry_run, &pod)
                .await?,
        )
    };
    let spec = match admitted.await {
        Ok(pod) => pod.spec.unwrap_or_default(),
        Err(error) => return Injection::Refused(error),
    };
    let container = spec
        .containers
        .iter()
        .find(|container| container.name == "probe");
    let given = |name| Some(variable(container?, name)?.to_owned());
    let volumes = spec
        .volumes
        .iter()
        .flatten()
        .filter(|volume| volume.name.starts_with("azure-"));
    let mut sources = volumes
        .flat_map(|volume| &volume.projected)
        .flat_map(|p| &p.sources)
        .flatten();
    Injection::Given(Given {
        client_id: given("AZURE_CLIENT_ID"),
        authority_host: given("AZURE_AUTHORITY_HOST"),
        audience: sources
            .find_map(|source| source.service_account_token.as_ref()?.audience.clone()),
    })
}

pub(super) fn judge(
    binding: &Binding,
    profile: Option<&Profile>,
    injection: &Injection,
) -> Checked {
    let published = binding
        .status
        .as_ref()
        .and_then(|s| s.client_id.as_deref())
        .unwrap_or_default();
    let not_injecting = |what: &str| {
        Finding::broken(
            format!("a new pod would get {what}"),
            "check that the azure-workload-identity webhook runs and covers this namespace; \
             if it does, restart it, since its cache of accounts may be stale",
        )
    };
    let given = match injection {
        Injection::NotTried => return Ok(Vec::new()),
        Injection::Given(given) => given,
        Injection::Refused(error) => {
            let words = describe(error);
            return Ok(vec![if words.contains("azure-workload-identity.io") {
                let message =
                    format!("the webhook fails, so no labelled pod can be created: {words}");
                Finding::broken(
                    message,
                    "look at the pods and the log of the azure-workload-identity webhook",
                )
            } else if words.contains("has no AZURE_CLIENT_ID") {
                not_injecting("no client id, and the guard would refuse it")
            } else if words.contains("azbind-guard") {
                not_injecting("a replaced client id, and the guard would refuse it")
            } else {
                Finding::skipped(format!("cannot try a pod as a dry run: {words}"))
            }]);
        }
    };
    let audiences = given
        .audience
        .as_ref()
        .zip(profile.map(|profile| &profile.spec.audience));
    Ok(vec![match (&given.client_id, audiences) {
        (None, _) => not_injecting("no client id"),
        (Some(other), _) if !other.eq_ignore_ascii_case(published) => {
            not_injecting(&format!("client id {other}"))
        }
        (_, Some((given, trusted))) if given != trusted => Finding::broken(
            format!("pods get tokens for the audience {given}, but the profile's is {trusted}"),
            "make the profile's spec.audience the same as the webhook's",
        ),
        _ => Finding::ok("a new pod would get the client id"),
    }])
}

/// Signs in as each account's pods would.
pub(super) async fn exchange(
    cluster: &Cluster,
    binding: &Binding,
    profile: Option<&Profile>,
    injection: &Injection,
) -> Checked {
    let ids = binding.status.as_ref().and_then(|status| {
        Some((
            status.tenant_id.as_ref()?.parse().ok()?,
            status.client_id.as_ref()?.parse().ok()?,
        ))
    });
    let (tenant, client) = ids.context("the binding has published no identity yet")?;
    let given = match injection {
        Injection::Given(given) => given,
        _ => &Given::default(),
    };
    let audience = given
        .audience
        .as_ref()
        .or(profile.map(|profile| &profile.spec.audience));
    let endpoints = profile.map(|profile| profile.endpoints.clone());
    let endpoints = endpoints.or_else(|| given.authority_host.as_deref().map(cloud_at));
    let (audience, endpoints) = (audience.zip(endpoints))
        .context("neither the profile nor a dry-run pod tells where to sign in")?;
    let cloud = Cloud::anonymous(&endpoints)?;

    let mut findings = Vec::new();
    for account in trusted(binding) {
        let token = match request_token(cluster, &account, audience).await {
            Ok(token) => token,
            Err(error) => {
                let why = if is_forbidden(&error) {
                    "you lack the right to create serviceaccounts/token".into()
                } else {
                    describe(&error)
                };
                findings.push(Finding::skipped(format!(
                    "cannot get a token for {account}: {why}"
                )));
                continue;
            }
        };
        findings.push(
            match cloud.session.try_assertion(tenant, client, token).await {
                Ok(()) => Finding::ok(format!("Entra ID exchanges a token of {account}")),
                Err(failure) => explain(&account, &failure),
            },
        );
    }
    Ok(findings)
}

fn cloud_at(authority_host: &str) -> Endpoints {
    let clouds = [CloudName::AzureUSGovernment, CloudName::AzureChina].map(Endpoints::of_cloud);
    let sovereign = clouds
        .into_iter()
        .find(|cloud| cloud.authority_host == authority_host);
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

fn explain(account: &Account, failure: &Failure) -> Finding {
    if failure.kind != FailureKind::SignIn {
        return Finding::skipped(format!("Entra ID cannot be asked from here: {failure}"));
    }
    let refused = format!("Entra ID refuses a token of {account}");
    let code = aadsts::code_in(&failure.detail);
    match (code.and_then(aadsts::explain), code) {
        (Some(known), _) => Finding::broken(
            format!("{refused} with AADSTS{}: {}", known.code, known.cause),
            known.remedy,
        ),
        (None, Some(code)) => Finding::broken(
            format!("{refused}: {failure}"),
            format!("see https://login.microsoftonline.com/error?code={code}"),
        ),
        (None, None) => Finding::broken(
            format!("{refused}: {failure}"),
            "check the profile's cloud and endpoints",
        ),
    }
}
