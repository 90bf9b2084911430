//! The accounts, and the pods that run on them.

use std::collections::BTreeMap;

use anyhow::anyhow;
use azbind_api::{WorkloadIdentityBinding, conditions::kind, keys::azwi};
use azbind_core::{
    marks::Account,
    restart::{self, PodSummary, Published, Verdict},
};
use k8s_openapi::api::core::v1::{Container, Pod, ServiceAccount};
use kube::ResourceExt;

use super::{Checked, Finding, reported};
use crate::{
    cluster::{Cluster, get, list},
    exit::describe,
    ui::count,
};

type Binding = WorkloadIdentityBinding;

/// Every account that the identity is to trust.
pub(super) fn trusted(binding: &Binding) -> Vec<Account> {
    let accounts = binding.accounts();
    let accounts = accounts.iter().map(|spec| Account {
        namespace: spec
            .namespace
            .as_deref()
            .unwrap_or(binding.namespace())
            .into(),
        name: spec.name.clone(),
    });
    accounts.collect()
}

pub(super) fn variable<'a>(container: &'a Container, name: &str) -> Option<&'a str> {
    let entry = container
        .env
        .iter()
        .flatten()
        .rfind(|entry| entry.name == name)?;
    entry.value.as_deref().filter(|value| !value.is_empty())
}

pub(super) async fn annotations(cluster: &Cluster, binding: &Binding) -> Checked {
    let status = binding
        .status
        .as_ref()
        .filter(|_| binding.holds(kind::SERVICE_ACCOUNT_READY));
    let Some((status, client_id)) = status.and_then(|s| Some((s, s.client_id.as_ref()?))) else {
        return Ok(reported::part(binding, kind::SERVICE_ACCOUNT_READY));
    };
    let restore =
        "remove whatever changes it; the operator restores it unless the binding is suspended";
    let mut findings = Vec::new();
    for name in status.service_accounts.iter().map(|account| &account.name) {
        let Some(account) =
            get::<ServiceAccount>(&cluster.within(binding.namespace()), name).await?
        else {
            findings.push(Finding::broken(
                format!("ServiceAccount {name} does not exist"),
                restore,
            ));
            continue;
        };
        let shown = |key| account.annotations().get(key);
        let wrong =
            |key, found, wanted| format!("ServiceAccount {name} has {key}: {found}, not {wanted}");
        findings.push(
            match (
                shown(azwi::CLIENT_ID),
                shown(azwi::TENANT_ID).zip(status.tenant_id.as_ref()),
            ) {
                (None, _) => Finding::broken(
                    format!("ServiceAccount {name} lacks {}", azwi::CLIENT_ID),
                    restore,
                ),
                (Some(found), _) if !found.eq_ignore_ascii_case(client_id) => {
                    Finding::broken(wrong(azwi::CLIENT_ID, found, client_id), restore)
                }
                (_, Some((found, tenant))) if !found.eq_ignore_ascii_case(tenant) => {
                    Finding::broken(wrong(azwi::TENANT_ID, found, tenant), restore)
                }
                _ => Finding::ok(format!("ServiceAccount {name} shows the client id")),
            },
        );
    }
    Ok(findings)
}

/// The live pods of the binding's namespace.
pub(super) async fn read(cluster: &Cluster, binding: &Binding) -> anyhow::Result<Vec<Pod>> {
    let mut pods = list::<Pod>(&cluster.within(binding.namespace())).await?;
    pods.retain(|pod| {
        let phase = pod
            .status
            .as_ref()
            .and_then(|status| status.phase.as_deref());
        pod.metadata.deletion_timestamp.is_none() && !matches!(phase, Some("Succeeded" | "Failed"))
    });
    Ok(pods)
}

fn account_of(pod: &Pod) -> &str {
    pod.spec.as_ref().map_or("", restart::account)
}

fn is_labelled(pod: &Pod) -> bool {
    pod.labels()
        .get(azwi::USE)
        .is_some_and(|value| value == "true")
}

fn has(pod: &Pod, name: &str) -> bool {
    pod.spec
        .iter()
        .flat_map(restart::containers)
        .any(|container| variable(container, name).is_some())
}

fn projects_own_token(pod: &Pod) -> bool {
    !is_labelled(pod) && has(pod, "AZURE_FEDERATED_TOKEN_FILE")
}

/// Whether the binding has pods, and all of them declare what `azbind pod-spec` prints.
pub(super) fn need_no_webhook(binding: &Binding, pods: &[Pod]) -> bool {
    let mut ours = (pods.iter().filter(|pod| binding.annotates(account_of(pod)))).peekable();
    ours.peek().is_some() && ours.all(projects_own_token)
}

pub(super) fn labels(binding: &Binding, pods: &anyhow::Result<Vec<Pod>>) -> Checked {
    let pods = pods.as_ref().map_err(|error| anyhow!(describe(error)))?;
    let Some(account) = trusted(binding)
        .into_iter()
        .find(|account| binding.annotates(&account.name))
    else {
        return Ok(Vec::new());
    };
    let (ours, others): (Vec<_>, Vec<_>) = pods
        .iter()
        .partition(|pod| binding.annotates(account_of(pod)));
    let unlabelled: Vec<_> = (ours.iter())
        .filter(|pod| !is_labelled(pod) && !projects_own_token(pod))
        .collect();
    let stray = others
        .iter()
        .find(|pod| is_labelled(pod) && !has(pod, "AZURE_CLIENT_ID"));
    let use_account = format!(
        "set serviceAccountName: {} in the pod template",
        account.name
    );
    Ok(vec![match (unlabelled.as_slice(), stray) {
        ([first, rest @ ..], _) => Finding::broken(
            format!(
                "pod {}{} lacks the label {}: \"true\"",
                first.name_any(),
                and_more(rest.len()),
                azwi::USE
            ),
            "add it to the pod template, not only to the workload or the account",
        ),
        ([], _) if !ours.is_empty() => {
            Finding::ok(format!("{} opted in", count(ours.len(), "pod")))
        }
        ([], Some(stray)) => Finding::warning(
            format!(
                "no pod runs on account {}, while pod {} asks for an identity on account {}, which has none",
                account.name,
                stray.name_any(),
                account_of(stray)
            ),
            use_account,
        ),
        ([], None) => Finding::skipped(format!("no pod runs on account {}", account.name)),
    }])
}

fn and_more(pods: usize) -> String {
    if pods == 0 {
        String::new()
    } else {
        format!(" (and {pods} more)")
    }
}

pub(super) fn containers(binding: &Binding, pods: &anyhow::Result<Vec<Pod>>) -> Checked {
    let (Ok(pods), Some(published)) = (pods, Published::of(binding)) else {
        return Ok(Vec::new());
    };
    let client_id = published.client_id.to_string();
    let mut faulty = BTreeMap::<_, Vec<_>>::new();
    let mut current = 0;
    for (pod, summary) in pods
        .iter()
        .filter_map(|pod| Some((pod, PodSummary::of(pod)?)))
    {
        match published.judge(&summary) {
            Some(Verdict::Current) => current += 1,
            Some(verdict) => faulty
                .entry(summary.workload)
                .or_default()
                .push((pod, verdict)),
            None => {}
        }
    }
    if faulty.is_empty() {
        let all = format!(
            "every container of {} has the published identity",
            count(current, "pod")
        );
        return Ok(Vec::from_iter((current > 0).then(|| Finding::ok(all))));
    }
    let findings = faulty.iter().filter_map(|(workload, pods)| {
        let ((pod, verdict), rest) = pods.split_first()?;
        let skipped = pod.annotations().get(azwi::SKIP_CONTAINERS).map_or("", String::as_str);
        let is_skipped = |container: &Container| skipped.split(';').any(|name| name.trim() == container.name);
        let wrong = pod.spec.iter().flat_map(restart::containers).filter_map(|container| {
            let name = &container.name;
            match variable(container, "AZURE_CLIENT_ID") {
                None if *verdict == Verdict::MissingId && !is_skipped(container) => {
                    Some(format!("container {name} has no AZURE_CLIENT_ID"))
                }
                Some(id) if !id.eq_ignore_ascii_case(&client_id) => Some(format!("container {name} has client id {id}")),
                _ => None,
            }
        });
        let problem = match verdict {
            Verdict::OldConfig => "it read the ConfigMap before that last changed".into(),
            _ => wrong.collect::<Vec<_>>().join(", "),
        };
        let outdated = binding.status.iter().flat_map(|status| &status.outdated_workloads);
        let mut outdated = outdated.filter(|entry| entry.kind == workload.kind.as_str() && *entry.name == *workload.name);
        let fix = match (verdict, outdated.next()) {
            (Verdict::Pinned, _) => format!("remove AZURE_CLIENT_ID from the spec of {workload}, which overrides the injected one"),
            (_, Some(entry)) => format!("restart {workload}; the operator says: {}", entry.message),
            (_, None) => format!("restart {workload}: a pod gets its identity when it is created"),
        };
        Some(Finding::broken(format!("pod {}{}: {problem}", pod.name_any(), and_more(rest.len())), fix))
    });
    Ok(findings.collect())
}
