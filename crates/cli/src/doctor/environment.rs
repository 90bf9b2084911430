//! What a container finds in its environment and its token file, by the kubelet's rules.

use std::{collections::BTreeMap, path::Path};

use azbind_core::restart::pod_spec;
use k8s_openapi::api::core::v1::{Container, PodSpec, ServiceAccountTokenProjection, Volume};

use super::observed::Strings;

pub(super) const TENANT_ID: &str = "AZURE_TENANT_ID";
pub(super) const AUTHORITY_HOST: &str = "AZURE_AUTHORITY_HOST";
/// The name of the only container that doctor puts in its dry-run pod.
pub(super) const DRY_RUN_CONTAINER: &str = "probe";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Variable<'a> {
    /// Or empty.
    Unset,
    Set {
        value: &'a str,
        config_map: Option<&'a str>,
    },
    /// It may come from a Secret, which doctor never reads, or from something else out of sight.
    Unknown,
}

pub(super) fn variable<'a>(
    container: &'a Container,
    name: &str,
    config_maps: &'a BTreeMap<String, Strings>,
) -> Variable<'a> {
    let set = |value: &'a str, config_map| match value {
        "" => Variable::Unset,
        _ => Variable::Set { value, config_map },
    };
    let lookup = |config_map: &'a str, key: &str| match config_maps.get(config_map) {
        Some(data) => data.get(key).map(|value| set(value, Some(config_map))),
        None => Some(Variable::Unknown),
    };
    let from_env = pod_spec::env_entry(container, name).and_then(|entry| {
        match (
            &entry.value_from,
            entry.value.as_deref().unwrap_or_default(),
        ) {
            (None, value) if value.contains("$(") => Some(Variable::Unknown),
            (None, value) => Some(set(value, None)),
            (Some(source), _) => match &source.config_map_key_ref {
                Some(selector) => lookup(&selector.name, &selector.key),
                None => Some(Variable::Unknown),
            },
        }
    });
    // `env` overrides `envFrom`, and a later source an earlier one.
    let from_sources = || {
        container
            .env_from
            .iter()
            .flatten()
            .rev()
            .find_map(|source| {
                let key = name.strip_prefix(source.prefix.as_deref().unwrap_or_default())?;
                match &source.config_map_ref {
                    Some(config_map) => lookup(&config_map.name, key),
                    None => Some(Variable::Unknown),
                }
            })
    };
    from_env.or_else(from_sources).unwrap_or(Variable::Unset)
}

/// The ConfigMaps from which the container may get an `AZURE_*` variable.
pub(super) fn config_map_names(container: &Container) -> impl Iterator<Item = &String> {
    let entries = (container.env.iter().flatten()).filter(|entry| entry.name.starts_with("AZURE_"));
    let keys =
        entries.filter_map(|e| Some(&e.value_from.as_ref()?.config_map_key_ref.as_ref()?.name));
    let sources = container.env_from.iter().flatten();
    keys.chain(sources.filter_map(|source| Some(&source.config_map_ref.as_ref()?.name)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TokenFile<'a> {
    Projected {
        /// `None` is the API server's own.
        audience: Option<&'a str>,
        /// The kubelet never renews a file that is mounted by `subPath`.
        is_renewed: bool,
    },
    Missing,
    /// In a volume that something other than the kubelet fills.
    Unknown,
}

pub(super) fn token_file<'a>(
    spec: &'a PodSpec,
    container: &Container,
    path: &str,
) -> TokenFile<'a> {
    let mounts = container.volume_mounts.iter().flatten();
    let mounts = mounts
        .filter_map(|mount| Some((mount, Path::new(path).strip_prefix(&mount.mount_path).ok()?)));
    let Some((mount, rest)) = mounts.min_by_key(|(_, rest)| rest.components().count()) else {
        return TokenFile::Missing;
    };
    let volume = (spec.volumes.iter().flatten()).find(|volume| volume.name == mount.name);
    let Some(volume) = volume.filter(|volume| volume.projected.is_some()) else {
        return TokenFile::Unknown;
    };
    let sub_path = mount.sub_path.as_deref().unwrap_or_default();
    let file = Path::new(sub_path).join(rest);
    match projected_tokens(volume).find(|token| file == Path::new(&token.path)) {
        Some(token) => TokenFile::Projected {
            audience: token
                .audience
                .as_deref()
                .filter(|audience| !audience.is_empty()),
            is_renewed: sub_path.is_empty(),
        },
        None => TokenFile::Missing,
    }
}

pub(super) fn projected_tokens(
    volume: &Volume,
) -> impl Iterator<Item = &ServiceAccountTokenProjection> {
    let sources = volume.projected.iter().flat_map(|p| &p.sources).flatten();
    sources.filter_map(|source| source.service_account_token.as_ref())
}

/// What the webhook put into doctor's dry-run pod.
#[derive(Default)]
pub(super) struct Injected<'a> {
    pub client_id: Option<&'a str>,
    pub tenant_id: Option<&'a str>,
    pub authority_host: Option<&'a str>,
    pub audience: Option<&'a str>,
}

impl<'a> Injected<'a> {
    pub fn into_pod(spec: &'a PodSpec) -> Self {
        let Some(container) = spec.containers.iter().find(|c| c.name == DRY_RUN_CONTAINER) else {
            return Self::default();
        };
        let value = |name| pod_spec::env_value(container, name);
        let token = value(pod_spec::TOKEN_FILE).map(|path| token_file(spec, container, path));
        Self {
            client_id: value(pod_spec::CLIENT_ID),
            tenant_id: value(TENANT_ID),
            authority_host: value(AUTHORITY_HOST),
            audience: match token {
                Some(TokenFile::Projected { audience, .. }) => audience,
                _ => None,
            },
        }
    }
}

/// Whether two values of `AZURE_AUTHORITY_HOST` name the same cloud.
pub(super) fn is_same_authority(a: &str, b: &str) -> bool {
    let canonical = |url: &str| {
        let url = url.trim().to_ascii_lowercase();
        let host = url.trim_start_matches("https://").trim_end_matches('/');
        match host.trim_end_matches(":443") {
            "login.windows.net" | "login.microsoft.com" => "login.microsoftonline.com",
            "login.partner.microsoftonline.cn" => "login.chinacloudapi.cn",
            "login.usgovcloudapi.net" => "login.microsoftonline.us",
            host => host,
        }
        .to_owned()
    };
    canonical(a) == canonical(b)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::{Variable::*, *};

    #[test]
    fn variables_resolve_as_the_kubelet_resolves_them() {
        let config_maps =
            from_value(json!({"a": {"X": "1"}, "b": {"X": "2", "": "3"}, "none": {}})).unwrap();
        let set = |value, config_map| Set { value, config_map };
        let map = |name| json!({"configMapRef": {"name": name}});
        let secret = || json!({"secretRef": {"name": "s"}});
        let literal = |value| json!({"name": "X", "value": value});
        let key = |kind: &str, name| json!({"name": "X", "valueFrom": {kind: {"name": name, "key": "X"}}});
        for (env, env_from, expected) in [
            (vec![], vec![], Unset),
            (vec![literal("1"), literal("2")], vec![], set("2", None)),
            (vec![literal("")], vec![map("a")], Unset),
            (vec![literal("9")], vec![map("a"), secret()], set("9", None)),
            (vec![literal("$(Y)")], vec![], Unknown),
            (
                vec![key("configMapKeyRef", "a")],
                vec![],
                set("1", Some("a")),
            ),
            (
                vec![key("configMapKeyRef", "none")],
                vec![map("b")],
                set("2", Some("b")),
            ),
            (vec![key("configMapKeyRef", "unreadable")], vec![], Unknown),
            (vec![key("secretKeyRef", "s")], vec![], Unknown),
            (
                vec![],
                vec![secret(), map("a"), map("b"), map("none")],
                set("2", Some("b")),
            ),
            (vec![], vec![map("a"), secret()], Unknown),
            (
                vec![],
                vec![json!({"prefix": "DB_", "secretRef": {"name": "s"}})],
                Unset,
            ),
        ] {
            let fields = json!({"name": "main", "env": env, "envFrom": env_from});
            let container = from_value(fields.clone()).unwrap();
            assert_eq!(
                variable(&container, "X", &config_maps),
                expected,
                "{fields}"
            );
        }
    }

    #[test]
    fn a_path_leads_to_its_projected_token() {
        let sources = json!([
            {"serviceAccountToken": {"path": "token/entra", "audience": "entra"}},
            {"serviceAccountToken": {"path": "kube"}},
        ]);
        let spec: PodSpec = from_value(json!({
            "volumes": [{"name": "t", "projected": {"sources": sources}}, {"name": "e", "emptyDir": {}}],
            "containers": [{"name": "main", "volumeMounts": [
                {"name": "e", "mountPath": "/run"},
                {"name": "t", "mountPath": "/run/wi/"},
                {"name": "t", "mountPath": "/once", "subPath": "token/entra"},
            ]}],
        }))
        .unwrap();
        let projected = |audience, is_renewed| TokenFile::Projected {
            audience,
            is_renewed,
        };
        for (path, expected) in [
            ("/run/wi/token/entra", projected(Some("entra"), true)),
            ("/run/wi/kube", projected(None, true)),
            ("/once", projected(Some("entra"), false)),
            ("/run/wi/entra", TokenFile::Missing),
            ("/running/token", TokenFile::Missing),
            ("/run/token", TokenFile::Unknown),
        ] {
            assert_eq!(
                token_file(&spec, &spec.containers[0], path),
                expected,
                "{path}"
            );
        }
    }

    #[test]
    fn an_authority_has_several_spellings() {
        for (other, expected) in [
            ("login.microsoftonline.com", true),
            ("https://LOGIN.microsoftonline.com:443", true),
            ("https://login.windows.net/", true),
            ("https://login.microsoftonline.us/", false),
            ("http://login.microsoftonline.com/", false),
        ] {
            assert_eq!(
                is_same_authority("https://login.microsoftonline.com/", other),
                expected,
                "{other}"
            );
        }
    }
}
