//! Reads a pod or a pod template: its account, its containers, and how it signs in to Azure.

use azbind_api::keys::azwi;
use k8s_openapi::api::core::v1::{Container, EnvVar, Pod, PodSpec, Volume};
use kube::api::ObjectMeta;

pub const CLIENT_ID: &str = "AZURE_CLIENT_ID";
pub const TOKEN_FILE: &str = "AZURE_FEDERATED_TOKEN_FILE";

const SECRETS_STORE: &str = "secrets-store.csi.k8s.io";

/// Entra's audience, which sovereign clouds extend with a suffix, and that of AKS's identity
/// bindings.
const AUDIENCE_PREFIXES: [&str; 2] = ["api://AzureADTokenExchange", "api://AKSIdentityBinding"];

/// A way to use the account's identity that needs neither the azwi label nor its webhook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum DirectSignIn {
    /// The driver signs in with the client id in a SecretProviderClass.
    #[strum(to_string = "a Secrets Store CSI volume")]
    SecretsStore,
    /// The driver signs in with the volume's `clientID`.
    #[strum(to_string = "an Azure Storage CSI volume")]
    StorageVolume,
    /// The pod's own spec projects a token for Entra.
    #[strum(to_string = "its own projected token")]
    ProjectedToken,
}

/// The name of the ServiceAccount on which the pod runs.
pub fn account(spec: &PodSpec) -> &str {
    // The API server still honours the deprecated field in a manifest.
    let names = [&spec.service_account_name, &spec.service_account];
    let name = names.into_iter().flatten().find(|name| !name.is_empty());
    name.map_or("default", String::as_str)
}

/// Init containers too.
pub fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    let init = spec.init_containers.iter().flatten();
    init.chain(&spec.containers)
}

pub fn has_finished(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|s| s.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

/// Whether the pod asks the azwi webhook for an identity.
pub fn is_labelled(pod: &ObjectMeta) -> bool {
    let label = pod.labels.as_ref().and_then(|all| all.get(azwi::USE));
    label.is_some_and(|value| value == "true")
}

/// Whether the pod tells the azwi webhook to leave this container alone.
pub fn is_skipped(pod: &ObjectMeta, container: &Container) -> bool {
    let names = (pod.annotations.as_ref()).and_then(|all| all.get(azwi::SKIP_CONTAINERS));
    names.is_some_and(|names| names.split(';').any(|name| name.trim() == container.name))
}

/// Of several entries with one name, the last counts.
pub fn env_entry<'a>(container: &'a Container, name: &str) -> Option<&'a EnvVar> {
    let mut entries = container.env.iter().flatten();
    entries.rfind(|entry| entry.name == name)
}

/// The variable's literal value. `None` if it is absent, empty or comes from `valueFrom`.
pub fn env_value<'a>(container: &'a Container, name: &str) -> Option<&'a str> {
    let value = env_entry(container, name)?.value.as_deref();
    value.filter(|value| !value.is_empty())
}

pub(super) fn client_id_entry(container: &Container) -> Option<&EnvVar> {
    env_entry(container, CLIENT_ID)
}

/// How the pod may use its account's identity without azwi, if it may.
///
/// A labelled pod's token is taken for the webhook's. A driver that signs in for a
/// PersistentVolume does not show in a pod's spec.
pub fn direct_sign_in(pod: &ObjectMeta, spec: &PodSpec) -> Option<DirectSignIn> {
    let volumes = || spec.volumes.iter().flatten();
    // The variable covers a profile with an audience of its own.
    let projects_token = || {
        volumes().any(projects_entra_token)
            || containers(spec).any(|container| env_entry(container, TOKEN_FILE).is_some())
    };
    let driver = volumes().filter_map(csi_sign_in).min();
    driver.or((!is_labelled(pod) && projects_token()).then_some(DirectSignIn::ProjectedToken))
}

/// The SecretProviderClasses that the pod's volumes name.
pub fn secret_provider_classes(spec: &PodSpec) -> impl Iterator<Item = &str> {
    spec.volumes
        .iter()
        .flatten()
        .filter_map(secret_provider_class)
}

pub(super) fn secret_provider_class(volume: &Volume) -> Option<&str> {
    let csi = volume
        .csi
        .as_ref()
        .filter(|csi| csi.driver == SECRETS_STORE)?;
    Some(csi.volume_attributes.as_ref()?.get("secretProviderClass")?)
}

fn csi_sign_in(volume: &Volume) -> Option<DirectSignIn> {
    let csi = volume.csi.as_ref()?;
    let mut attributes = csi.volume_attributes.iter().flatten();
    match csi.driver.as_str() {
        SECRETS_STORE => Some(DirectSignIn::SecretsStore),
        "blob.csi.azure.com" | "file.csi.azure.com" => attributes
            .any(|(key, _)| key.eq_ignore_ascii_case("clientID"))
            .then_some(DirectSignIn::StorageVolume),
        _ => None,
    }
}

fn projects_entra_token(volume: &Volume) -> bool {
    let sources = volume.projected.iter().flat_map(|p| &p.sources).flatten();
    sources
        .filter_map(|source| source.service_account_token.as_ref()?.audience.as_ref())
        .any(|audience| AUDIENCE_PREFIXES.iter().any(|p| audience.starts_with(p)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{DirectSignIn::*, *};

    fn spec(mut fields: Value) -> PodSpec {
        let containers = fields.get("containers").cloned();
        fields["containers"] = containers.unwrap_or(json!([]));
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn the_account_has_a_default_and_a_deprecated_field() {
        for (fields, name) in [
            (json!({}), "default"),
            (json!({"serviceAccountName": ""}), "default"),
            (json!({"serviceAccount": "old"}), "old"),
            (
                json!({"serviceAccount": "old", "serviceAccountName": "new"}),
                "new",
            ),
        ] {
            assert_eq!(account(&spec(fields)), name);
        }
    }

    #[test]
    fn drivers_and_projected_tokens_sign_in_without_azwi() {
        let csi = |driver: &str, attributes: Value| {
            let csi = json!({"driver": driver, "volumeAttributes": attributes});
            json!({"volumes": [{"name": "v", "csi": csi}]})
        };
        let token = |audience: &str| {
            let source = json!({"serviceAccountToken": {"path": "t", "audience": audience}});
            json!({"volumes": [{"name": "v", "projected": {"sources": [source]}}]})
        };
        let env = json!([{"name": TOKEN_FILE, "value": "/t"}]);
        let token_file = json!({"containers": [{"name": "main", "env": env}]});
        let secrets = csi("secrets-store.csi.k8s.io", json!({}));
        let blob = |attributes| csi("blob.csi.azure.com", attributes);
        for (fields, labelled, expected) in [
            (json!({}), false, None),
            (secrets.clone(), false, Some(SecretsStore)),
            (secrets, true, Some(SecretsStore)),
            (blob(json!({"clientid": "x"})), false, Some(StorageVolume)),
            (blob(json!({"secretName": "key"})), false, None),
            (csi("csi.cert-manager.io", json!({})), false, None),
            (
                token("api://AzureADTokenExchange"),
                false,
                Some(ProjectedToken),
            ),
            (
                token("api://AzureADTokenExchangeChina"),
                false,
                Some(ProjectedToken),
            ),
            (token("api://AzureADTokenExchange"), true, None),
            (token("sts.amazonaws.com"), false, None),
            (token_file, false, Some(ProjectedToken)),
        ] {
            let meta = ObjectMeta {
                labels: Some([(azwi::USE.into(), labelled.to_string())].into()),
                ..ObjectMeta::default()
            };
            let found = direct_sign_in(&meta, &spec(fields.clone()));
            assert_eq!(found, expected, "{fields}, labelled: {labelled}");
        }
    }
}
