//! Reads a namespace's live pods, and the objects that decide how they sign in and restart.

use std::collections::BTreeSet;

use anyhow::Context as _;
use azbind_core::restart::{PodSummary, WorkloadRef, pod_spec};
use k8s_openapi::api::core::v1::{
    CSIVolumeSource, ConfigMap, PersistentVolume, PersistentVolumeClaim, Pod,
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};

use crate::{
    cluster::{Cluster, get, list},
    doctor::{
        environment::config_map_names,
        observed::{Binding, Pods, Read, SecretProviderClass, UpdateStrategy},
    },
};

pub(super) async fn read(cluster: &Cluster, binding: &Binding) -> Read<Pods> {
    let namespace = binding.namespace();
    let mut live = list::<Pod>(&cluster.within(namespace)).await?;
    live.retain(|pod| pod.metadata.deletion_timestamp.is_none() && !pod_spec::has_finished(pod));
    for spec in live.iter_mut().filter_map(|pod| pod.spec.as_mut()) {
        if binding.annotates(pod_spec::account(spec)) {
            for volume in spec.volumes.iter_mut().flatten() {
                if let Some(claim) = &volume.persistent_volume_claim {
                    volume.csi = csi_source(cluster, namespace, &claim.claim_name).await;
                }
            }
        }
    }
    let mut pods = Pods {
        live,
        bindings: list(&cluster.within(namespace)).await.unwrap_or_default(),
        ..Pods::default()
    };

    let (mut config_maps, mut classes, mut workloads) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for (pod, spec) in pods.trusted_by(binding) {
        config_maps.extend(
            pod_spec::containers(spec)
                .flat_map(config_map_names)
                .cloned(),
        );
        let volumes = spec.volumes.iter().flatten();
        let attributes =
            volumes.filter_map(|volume| volume.csi.as_ref()?.volume_attributes.as_ref());
        classes.extend(
            attributes
                .filter_map(|all| all.get("secretProviderClass"))
                .cloned(),
        );
        workloads.extend(PodSummary::of(pod).map(|summary| summary.workload));
    }
    for name in config_maps {
        if let Ok(found) = get::<ConfigMap>(&cluster.within(namespace), &name).await {
            pods.config_maps
                .insert(name, found.and_then(|map| map.data).unwrap_or_default());
        }
    }
    for name in classes {
        let class = provider_class(cluster, namespace, &name).await;
        pods.provider_classes
            .insert(name, class.map_err(Into::into));
    }
    for workload in workloads {
        let strategy = update_strategy(cluster, namespace, &workload).await;
        pods.update_strategies
            .extend(strategy.map(|strategy| (workload, strategy)));
    }
    Ok(pods)
}

async fn csi_source(cluster: &Cluster, namespace: &str, claim: &str) -> Option<CSIVolumeSource> {
    let claim: PersistentVolumeClaim = get(&cluster.within(namespace), claim).await.ok()??;
    let volume: PersistentVolume = get(&cluster.all(), &claim.spec?.volume_name?)
        .await
        .ok()??;
    let source = volume.spec?.csi?;
    Some(CSIVolumeSource {
        driver: source.driver,
        volume_attributes: source.volume_attributes,
        ..CSIVolumeSource::default()
    })
}

async fn provider_class(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> anyhow::Result<SecretProviderClass> {
    let kind = GroupVersionKind::gvk("secrets-store.csi.x-k8s.io", "v1", "SecretProviderClass");
    let api = dynamic(cluster, namespace, &ApiResource::from_gvk(&kind));
    // A list, since the name is free text from a pod and must not become part of a URL.
    let classes = api.list(&Default::default()).await;
    let classes = classes.with_context(|| format!("cannot read SecretProviderClass {name}"))?;
    let class = classes.into_iter().find(|class| class.name_any() == name);
    let class = class.with_context(|| format!("there is no SecretProviderClass {name}"))?;
    Ok(serde_json::from_value(class.data["spec"].clone())?)
}

async fn update_strategy(
    cluster: &Cluster,
    namespace: &str,
    workload: &WorkloadRef,
) -> Option<UpdateStrategy> {
    let api = dynamic(cluster, namespace, &workload.kind.resource()?);
    let object = api.get(&workload.name).await.ok()?;
    let (spec, owners) = (&object.data["spec"], object.owner_references());
    let strategy = &spec["updateStrategy"];
    let is_manual = strategy["type"] == "OnDelete"
        || strategy["rollingUpdate"]["partition"].as_u64() > Some(0)
        || owners.iter().any(|owner| owner.controller == Some(true));
    Some(match (spec["paused"] == true, is_manual) {
        (true, _) => UpdateStrategy::Paused,
        (false, true) => UpdateStrategy::Manual,
        (false, false) => UpdateStrategy::Rolling,
    })
}

fn dynamic(cluster: &Cluster, namespace: &str, kind: &ApiResource) -> Api<DynamicObject> {
    Api::namespaced_with(cluster.client.clone(), namespace, kind)
}
