//! Finds out which of a binding's identities live pods use.

use std::sync::Arc;

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::{
    cluster::ObjectKind,
    usage::{ProviderClasses, Usage},
};
use kube::{Api, Error, core::DynamicObject};

use crate::context::Context;

pub(super) async fn read(cx: &Context, binding: &WorkloadIdentityBinding) -> kube::Result<Usage> {
    let pods = cx.pods.in_namespace(binding.namespace());
    let pods: Vec<_> = pods.iter().map(Arc::as_ref).collect();
    let resource = ObjectKind::SecretProviderClass.resource();
    let api =
        Api::<DynamicObject>::namespaced_with(cx.client.clone(), binding.namespace(), &resource);

    let mut classes = ProviderClasses::new();
    for name in Usage::provider_classes(binding, pods.iter().copied()) {
        // A pod's author may have written anything there, and it goes into a URL.
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
        if !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_name) {
            continue;
        }
        let class = match api.get(name).await {
            Ok(class) => class,
            Err(Error::Api(status)) if matches!(status.code, 403 | 404) => continue,
            Err(error) => return Err(error),
        };
        let spec = &class.data["spec"];
        let client_id = spec["parameters"]["clientID"].as_str();
        if spec["provider"] != "azure" {
            classes.insert(name.into(), None);
        } else if let Some(id) = client_id.and_then(|id| id.trim().parse().ok()) {
            classes.insert(name.into(), Some(id));
        }
    }
    let shortages = cx.pods.shortages(binding.namespace());
    let shortages = shortages.iter().map(|(shortage, _)| shortage.as_ref());
    Ok(Usage::new(binding, pods, shortages, &classes))
}
