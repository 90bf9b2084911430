//! Reads and writes the objects that a binding publishes to.

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::cluster::{Answer, Field, Fields, Object, ObjectKind, OutputKey, Version};
use kube::{
    Api, Error,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};

use crate::context::Context;

/// No object is at this version, so an apply with it can only create.
const NO_VERSION: &str = "1";

fn api(cx: &Context, binding: &WorkloadIdentityBinding, kind: ObjectKind) -> Api<DynamicObject> {
    Api::namespaced_with(cx.client.clone(), binding.namespace(), &kind.resource())
}

/// Without its CRD an object is simply absent.
pub(super) async fn get(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    key: &OutputKey,
) -> kube::Result<Answer> {
    let object = match api(cx, binding, key.kind).get(&key.name).await {
        Err(Error::Api(status)) if status.code == 404 => None,
        found => Some(Object::of(key.kind, found?)),
    };
    Ok(Answer::Object(object))
}

pub(super) async fn apply(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    key: &OutputKey,
    fields: &Fields,
    version: Option<&Version>,
) -> kube::Result<Answer> {
    let params = PatchParams::apply(&key.manager(binding.name())).force();
    let patch = Patch::Apply(manifest(key, fields, version));
    let object = (api(cx, binding, key.kind).patch(&key.name, &params, &patch)).await?;
    Ok(Answer::Object(Some(Object::of(key.kind, object))))
}

pub(super) async fn delete(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    key: &OutputKey,
    version: &Version,
) -> kube::Result<Answer> {
    let params = DeleteParams::default().preconditions(Preconditions {
        uid: Some(version.uid.clone()),
        resource_version: Some(version.resource_version.clone()),
    });
    api(cx, binding, key.kind)
        .delete(&key.name, &params)
        .await?;
    Ok(Answer::Done)
}

fn manifest(key: &OutputKey, fields: &Fields, version: Option<&Version>) -> Value {
    let resource = key.kind.resource();
    let metadata = match version {
        Some(v) => json!({"name": key.name, "uid": v.uid, "resourceVersion": v.resource_version}),
        None => json!({"name": key.name, "resourceVersion": NO_VERSION}),
    };
    let mut manifest =
        json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata});
    for (field, value) in fields {
        let path = match field {
            Field::Annotation(_) => &["metadata", "annotations"],
            Field::Label(_) => &["metadata", "labels"],
            Field::Data(_) => key.kind.data_path(),
        };
        let map = path.iter().fold(&mut manifest, |at, step| &mut at[step]);
        map[field.key()] = value.as_str().into();
    }
    manifest
}
