//! The ids with which CSI drivers sign in for a pod. They stand in the volume's settings, where
//! no webhook and no restart updates them.

use std::collections::BTreeMap;

use azbind_core::restart::pod_spec;
use k8s_openapi::api::core::v1::{Pod, Volume};
use kube::ResourceExt;

use crate::{
    doctor::observed::{Binding, ObservedBinding, Pods, Strings},
    findings::{Finding, Unreadable},
};

pub(super) fn check(observed: &ObservedBinding) -> Vec<Finding> {
    let (binding, Ok(pods)) = (&observed.binding, &observed.pods) else {
        return Vec::new();
    };
    // Many pods share one class or volume, so equal findings are merged.
    let mut findings = BTreeMap::new();
    for (pod, spec) in pods.trusted_by(binding) {
        let account = pod_spec::account(spec);
        let volumes = spec.volumes.iter().flatten();
        for finding in
            volumes.filter_map(|volume| check_volume(binding, pods, pod, account, volume))
        {
            findings.insert(finding.message.clone(), finding);
        }
    }
    findings.into_values().collect()
}

fn check_volume(
    binding: &Binding,
    pods: &Pods,
    pod: &Pod,
    account: &str,
    volume: &Volume,
) -> Option<Finding> {
    let status = binding.status.as_ref()?;
    let (published, tenant) = status.client_id.as_ref().zip(status.tenant_id.as_ref())?;
    let attributes = volume.csi.as_ref()?.volume_attributes.as_ref()?;
    // A labelled pod has its identity from the webhook, and its volume may well use another.
    let is_only_use = binding.annotates(account) && !pod_spec::is_labelled(&pod.metadata);
    let (place, settings) = match attributes.get("secretProviderClass") {
        None => (format!("volume {}", volume.name), attributes),
        Some(name) => match pods.provider_classes.get(name)? {
            Err(Unreadable(why)) => return Some(Finding::skipped(why)),
            Ok(class)
                if class.provider == "azure"
                    && setting(&class.parameters, "clientID").is_some() =>
            {
                (format!("SecretProviderClass {name}"), &class.parameters)
            }
            Ok(_) => {
                return is_only_use.then(|| {
                    Finding::warning(
                        format!("SecretProviderClass {name} names no Azure clientID, and pod {} has no azwi label", pod.name_any()),
                        "to use this identity, list it in the binding's spec.publishTo, or label the pod",
                    )
                });
            }
        },
    };
    let client_id = setting(settings, "clientID")?;
    if client_id.eq_ignore_ascii_case(published) {
        return Some(
            match setting(settings, "tenantID").filter(|id| !id.eq_ignore_ascii_case(tenant)) {
                Some(other) => Finding::broken(
                    format!("{place} has the tenant {other}, but the identity is in {tenant}"),
                    format!("set its tenantID to {tenant}"),
                ),
                None => Finding::ok(format!("{place} has the published client id")),
            },
        );
    }
    if !binding.annotates(account) || pods.is_published_for(account, client_id) {
        return None;
    }
    let is_replaced =
        (status.previous_client_ids.iter()).any(|id| id.eq_ignore_ascii_case(client_id));
    let (message, fix) = (
        format!("{place} has client id {client_id}"),
        match attributes.contains_key("secretProviderClass") {
            true => format!(
                "set its clientID to {published}, or remove that and list it in spec.publishTo"
            ),
            false => format!("set its clientID to {published}"),
        },
    );
    Some(match is_only_use || is_replaced {
        true => Finding::broken(message, fix),
        false => Finding::warning(message, format!("unless another identity is meant, {fix}")),
    })
}

/// The drivers differ in the case of their keys.
fn setting<'a>(settings: &'a Strings, key: &str) -> Option<&'a str> {
    let (_, value) = settings.iter().find(|(k, _)| k.eq_ignore_ascii_case(key))?;
    Some(value.trim()).filter(|value| !value.is_empty())
}
