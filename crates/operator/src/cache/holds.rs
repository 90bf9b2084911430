//! The holds, from their ConfigMaps in the operator's namespace.

use std::sync::Arc;

use azbind_api::keys;
use azbind_core::quarantine::Hold;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, runtime::watcher::Config};
use tracing::warn;

use super::watched::{Transform, Watched};

/// The cache fills and stays current for as long as the returned future runs.
pub(super) fn watch(
    client: &Client,
    namespace: &str,
    config: Config,
) -> (Watched<Hold>, impl Future<Output = ()> + use<>) {
    let holds = Watched::default();
    let (watched, api) = (holds.clone(), Api::namespaced(client.clone(), namespace));
    let follow = async move { watched.follow(api, config.labels(keys::HOLD), Parse).await };
    (holds, follow)
}

struct Parse;

impl Transform<ConfigMap, Hold> for Parse {
    fn apply(&mut self, object: ConfigMap, old: Option<&Arc<Hold>>) -> Option<Arc<Hold>> {
        match Hold::from_config_map(&object) {
            Ok(new) if old.is_none_or(|old| **old != new) => Some(Arc::new(new)),
            Ok(_) => old.cloned(),
            Err(error) => {
                warn!(name = object.metadata.name, %error, "ignoring a malformed hold");
                old.cloned()
            }
        }
    }
}
