//! Performs the planner's calls to Kubernetes.

use std::fmt::Debug;

use azbind_api::{
    conditions::kind,
    keys,
    v1alpha1::{AzureProfile, BindingStatus, WorkloadIdentityBinding},
};
use azbind_core::cluster::{Answer, Failure, Read, Write};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, CustomResourceExt, Error, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{output_watch::OutputWatch, outputs};
use crate::context::Context;

const STATUS_MANAGER: &str = "azbind/binding";
const FINALIZER_MANAGER: &str = "azbind/finalizer";

pub(super) async fn read(
    cx: &Context,
    watch: &OutputWatch,
    binding: &WorkloadIdentityBinding,
    read: &Read,
) -> Result<Answer, Failure> {
    let bindings = &cx.cache.bindings;
    let result = match read {
        Read::Object(key) => outputs::get(cx, binding, key).await,
        Read::Outputs => watch.applied_by(binding).await.map(Answer::Outputs),
        Read::NamespaceBindings => Ok(Answer::Bindings(bindings.in_namespace(binding.namespace()))),
        Read::AllBindings => Ok(Answer::Bindings(bindings.all())),
        Read::Usage if !cx.pods.is_current() => {
            return Err(Failure::Other("the watch on pods is failing".into()));
        }
        Read::Usage => super::usage::read(cx, binding).await.map(Answer::Usage),
        Read::Definition => is_uninstalling(cx).await.map(Answer::Uninstalling),
    };
    result.map_err(failure)
}

pub(super) async fn write(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    write: &Write,
) -> Result<Answer, Failure> {
    let result = match write {
        Write::Apply {
            key,
            fields,
            version,
        } => outputs::apply(cx, binding, key, fields, version.as_ref()).await,
        Write::Delete { key, version } => outputs::delete(cx, binding, key, version).await,
        Write::Status(status) => write_status(cx, binding, status).await,
        Write::AddFinalizer => add_finalizer(&bindings(cx, binding), binding).await,
        Write::RemoveFinalizer => remove_finalizer(cx, binding).await,
        Write::ProtectProfile(name) => match cx.cache.profiles.named(name) {
            Some(profile) => add_finalizer(&Api::all(cx.client.clone()), &*profile).await,
            None => return Err(Failure::Changed),
        },
        Write::FreezeProfile(name) => freeze(cx, name).await,
    };
    result.map_err(failure)
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Api(status) if status.code == 409 || status.code == 404 => Failure::Changed,
        Error::Api(status) => Failure::Other(status.message),
        // The details hold addresses and ports, which would make status change with each try.
        error => {
            tracing::warn!(%error, "the API server did not answer");
            Failure::Other("the API server did not answer".into())
        }
    }
}

/// With a UID, an apply can neither create the object nor reach a successor with its name.
fn skeleton<K: Resource<DynamicType = ()>>(name: &str, uid: Option<&String>) -> Value {
    let mut skeleton = json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": {"name": name}});
    if let Some(uid) = uid {
        skeleton["metadata"]["uid"] = uid.as_str().into();
    }
    skeleton
}

fn bindings(cx: &Context, binding: &WorkloadIdentityBinding) -> Api<WorkloadIdentityBinding> {
    Api::namespaced(cx.client.clone(), binding.namespace())
}

async fn write_status(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    status: &BindingStatus,
) -> kube::Result<Answer> {
    let mut own = status.clone();
    own.conditions
        .retain(|condition| condition.type_ != kind::WORKLOADS_CURRENT);
    own.outdated_workloads.clear();

    let mut manifest =
        skeleton::<WorkloadIdentityBinding>(binding.name(), binding.metadata.uid.as_ref());
    manifest["status"] = json!(own);
    // Leaving a list out would not empty it if a restore or a forger had written it.
    let stored = json!(binding.status);
    for (field, value) in stored.as_object().into_iter().flatten() {
        if value.is_array() && field != "outdatedWorkloads" && manifest["status"][field].is_null() {
            manifest["status"][field] = json!([]);
        }
    }
    let params = PatchParams::apply(STATUS_MANAGER).force();
    bindings(cx, binding)
        .patch_status(binding.name(), &params, &Patch::Apply(manifest))
        .await?;
    Ok(Answer::Done)
}

async fn add_finalizer<K>(api: &Api<K>, object: &K) -> kube::Result<Answer>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let name = object.name_any();
    let mut manifest = skeleton::<K>(&name, object.meta().uid.as_ref());
    manifest["metadata"]["finalizers"] = json!([keys::FINALIZER]);
    api.patch_metadata(
        &name,
        &PatchParams::apply(FINALIZER_MANAGER),
        &Patch::Apply(manifest),
    )
    .await?;
    Ok(Answer::Done)
}

/// Not an apply, since a restore leaves the finalizer with another manager.
async fn remove_finalizer(cx: &Context, binding: &WorkloadIdentityBinding) -> kube::Result<Answer> {
    let api = bindings(cx, binding);
    let current = api.get_metadata_opt(binding.name()).await?;
    if let Some(current) = current.filter(|current| current.uid() == binding.uid()) {
        let others: Vec<_> = current
            .finalizers()
            .iter()
            .filter(|name| *name != keys::FINALIZER)
            .collect();
        let patch = json!({"metadata": {"resourceVersion": current.resource_version(), "finalizers": others}});
        api.patch_metadata(
            binding.name(),
            &manager(FINALIZER_MANAGER),
            &Patch::Merge(patch),
        )
        .await?;
    }
    Ok(Answer::Done)
}

async fn freeze(cx: &Context, profile: &str) -> kube::Result<Answer> {
    let patch = Patch::Merge(json!({"status": {"frozen": true}}));
    Api::<AzureProfile>::all(cx.client.clone())
        .patch_status(profile, &manager(STATUS_MANAGER), &patch)
        .await?;
    Ok(Answer::Done)
}

fn manager(name: &str) -> PatchParams {
    PatchParams {
        field_manager: Some(name.into()),
        ..PatchParams::default()
    }
}

async fn is_uninstalling(cx: &Context) -> kube::Result<bool> {
    let definitions = Api::<CustomResourceDefinition>::all(cx.client.clone());
    let definition = definitions
        .get_metadata_opt(WorkloadIdentityBinding::crd_name())
        .await?;
    Ok(definition.is_none_or(|definition| definition.metadata.deletion_timestamp.is_some()))
}
