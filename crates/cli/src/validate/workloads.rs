//! Workloads that use a bound account, but do not ask the webhook for its identity.

use azbind_api::keys::azwi;
use serde_json::Value;

use super::{Manifests, Problem};
use crate::input::Document;

/// Where the pod is in a Deployment and its like, in a CronJob, and in a Pod.
const TEMPLATES: [&str; 3] = ["/spec/template", "/spec/jobTemplate/spec/template", ""];

pub(super) fn check(
    documents: &[Document],
    manifests: &Manifests,
    namespace: &str,
) -> Vec<Problem> {
    let unlabelled = |document: &Document| {
        let (path, pod) = TEMPLATES.iter().find_map(|path| {
            let pod = document.value.pointer(path)?;
            pod["spec"]["containers"].is_array().then_some((path, pod))
        })?;
        let named = ["serviceAccountName", "serviceAccount"].map(|key| pod["spec"][key].as_str());
        let account = named.into_iter().flatten().find(|name| !name.is_empty());
        let account = account.unwrap_or("default");
        let (_, binding) = manifests.bindings.iter().find(|(_, binding)| {
            binding.namespace() == document.namespace().unwrap_or(namespace)
                && binding.annotates(account)
        })?;
        let field = format!("{path}/metadata/labels").replace('/', ".");
        let message = format!(
            "lacks {}: \"true\", so pods on account {account} get no identity from binding {}",
            azwi::USE,
            binding.name()
        );
        (pod["metadata"]["labels"][azwi::USE] != "true" && !projects_own_token(pod))
            .then(|| Problem::warning(document, &field[1..], message))
    };
    documents.iter().filter_map(unlabelled).collect()
}

/// As a pod does that declares what `azbind pod-spec` prints.
fn projects_own_token(pod: &Value) -> bool {
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    let mut variables = containers
        .flat_map(|container| container["env"].as_array())
        .flatten();
    variables.any(|variable| variable["name"] == "AZURE_FEDERATED_TOKEN_FILE")
}
