//! Whether the live pods ask for the identity, and carry its client id.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::keys::azwi;
use azbind_core::restart::{
    PodSummary, Published, Verdict,
    pod_spec::{self, CLIENT_ID},
};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::restart;
use crate::{
    doctor::observed::{ObservedBinding, trusted_accounts},
    findings::{Checked, Finding},
    ui::{and_more, count},
};

pub(super) fn labels(observed: &ObservedBinding) -> Checked {
    let (binding, pods) = (&observed.binding, observed.pods.as_ref()?);
    let mut accounts = trusted_accounts(binding).into_iter().map(|a| a.name);
    let Some(account) = accounts.find(|name| binding.annotates(name)) else {
        return Ok(Vec::new());
    };
    let (ours, others): (Vec<_>, Vec<_>) =
        (pods.with_specs()).partition(|(_, spec)| binding.annotates(pod_spec::account(spec)));
    let (mut direct, mut unlabelled) = (BTreeSet::new(), Vec::new());
    for (pod, spec) in ours
        .iter()
        .filter(|(pod, _)| !pod_spec::is_labelled(&pod.metadata))
    {
        match pod_spec::direct_sign_in(&pod.metadata, spec) {
            Some(how) => _ = direct.insert(how.to_string()),
            None => unlabelled.push(pod.name_any()),
        }
    }
    let stray = others.iter().find(|(pod, spec)| {
        pod_spec::is_labelled(&pod.metadata)
            && pod_spec::containers(spec).all(|c| pod_spec::env_entry(c, CLIENT_ID).is_none())
    });
    let opted_in = format!("{} opted in", count(ours.len(), "pod"));
    Ok(vec![match (unlabelled.split_first(), stray) {
        (Some((first, rest)), _) => Finding::broken(
            format!(
                "pod {first}{} lacks the label {}: \"true\"",
                and_more(rest.len()),
                azwi::USE
            ),
            "add it to the pod template, not only to the workload or the account",
        ),
        _ if !direct.is_empty() => Finding::ok(format!(
            "{opted_in}; a pod needs no label to sign in through {}",
            Vec::from_iter(direct).join(" or ")
        )),
        _ if !ours.is_empty() => Finding::ok(opted_in),
        (None, Some((pod, spec))) => Finding::warning(
            format!(
                "no pod runs on account {account}, while pod {} asks for an identity on account {}, which has none",
                pod.name_any(),
                pod_spec::account(spec)
            ),
            format!("set serviceAccountName: {account} in the pod template"),
        ),
        (None, None) => Finding::skipped(format!("no pod runs on account {account}")),
    }])
}

/// One finding for each workload with a pod that the operator would call out of date.
pub(super) fn client_ids(observed: &ObservedBinding) -> Vec<Finding> {
    let binding = &observed.binding;
    let (Ok(pods), Some(published)) = (&observed.pods, Published::new(binding)) else {
        return Vec::new();
    };
    let mut faulty = BTreeMap::<_, Vec<_>>::new();
    for pod in &pods.live {
        if let Some(summary) = PodSummary::of(pod)
            && let Some(verdict) = published.judge(&summary).filter(|v| *v != Verdict::Current)
        {
            faulty
                .entry(summary.workload)
                .or_default()
                .push((pod, verdict));
        }
    }
    let findings = faulty.iter().filter_map(|(workload, faulty)| {
        let ((pod, verdict), rest) = faulty.split_first()?;
        let problem = problem(pod, *verdict, &published);
        let mut message = format!("pod {}{}: {problem}", pod.name_any(), and_more(rest.len()));
        let mut reported = binding.status.iter().flat_map(|s| &s.outdated_workloads);
        let reported = reported
            .find(|entry| entry.kind == workload.kind.as_str() && *entry.name == *workload.name);
        let reason = match reported {
            Some(entry) => {
                message += &format!(". The operator says: {}", entry.message);
                Some(&*entry.reason)
            }
            None => (*verdict == Verdict::Pinned).then_some(restart::PINNED),
        };
        let strategy = pods.update_strategies.get(workload).copied();
        Some(Finding::broken(
            message,
            restart::advice(binding, workload, strategy, reason),
        ))
    });
    findings.collect()
}

fn problem(pod: &Pod, verdict: Verdict, published: &Published) -> String {
    if verdict == Verdict::OldConfig {
        return match PodSummary::of(pod).is_some_and(|pod| published.read_old_config(&pod)) {
            true => "it read the ConfigMap before that last changed".into(),
            false => {
                "it may hold a token from before the identity gained a group or an app role".into()
            }
        };
    }
    let client_id = &published.client_id.to_string();
    let containers = pod.spec.iter().flat_map(pod_spec::containers);
    let wrong = containers.filter_map(|container| {
        let name = &container.name;
        let entry = pod_spec::env_entry(container, CLIENT_ID);
        match pod_spec::env_value(container, CLIENT_ID) {
            Some(id) if id.eq_ignore_ascii_case(client_id) => None,
            Some(id) => Some(format!("container {name} has client id {id}")),
            None if entry.is_some_and(|entry| entry.value_from.is_some()) => None,
            None if entry.is_none()
                && (verdict != Verdict::MissingId
                    || pod_spec::is_skipped(&pod.metadata, container)) =>
            {
                None
            }
            None => Some(format!("container {name} has no {CLIENT_ID}")),
        }
    });
    Vec::from_iter(wrong).join(", ")
}
