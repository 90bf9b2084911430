//! The annotations from which the webhook takes a pod's ids.

use azbind_api::{conditions::kind, keys::azwi};
use kube::ResourceExt;

use super::conditions;
use crate::{
    doctor::observed::ObservedBinding,
    findings::{Checked, Finding},
};

const RESTORE: &str =
    "remove whatever changes it; the operator restores it unless the binding is suspended";

pub(super) fn annotations(observed: &ObservedBinding) -> Checked {
    let binding = &observed.binding;
    let status = (binding.status.as_ref()).filter(|_| binding.holds(kind::SERVICE_ACCOUNT_READY));
    let Some((status, client_id)) = status.and_then(|s| Some((s, s.client_id.as_ref()?))) else {
        return Ok(conditions::part(binding, kind::SERVICE_ACCOUNT_READY));
    };
    let accounts = observed.accounts.as_ref()?;
    let problem = |name: &str| {
        let Some(annotations) = accounts.get(name).map(ResourceExt::annotations) else {
            return Some("does not exist".into());
        };
        if !annotations.contains_key(azwi::CLIENT_ID) {
            return Some(format!("lacks {}", azwi::CLIENT_ID));
        }
        let published = [
            (azwi::CLIENT_ID, Some(client_id)),
            (azwi::TENANT_ID, status.tenant_id.as_ref()),
        ];
        published.into_iter().find_map(|(key, published)| {
            let (found, published) = annotations.get(key).zip(published)?;
            (!found.eq_ignore_ascii_case(published))
                .then(|| format!("has {key}: {found}, not {published}"))
        })
    };
    let names = status.service_accounts.iter().map(|account| &account.name);
    let findings = names.map(|name| match problem(name) {
        Some(problem) => Finding::broken(format!("ServiceAccount {name} {problem}"), RESTORE),
        None => Finding::ok(format!("ServiceAccount {name} shows the client id")),
    });
    Ok(findings.collect())
}
