//! What the two controllers of profiles share: their triggers, and their writes to a profile.

use std::{sync::Arc, time::Duration};

use azbind_api::{keys, v1alpha1::AzureProfile};
use azbind_azure::{Caller, Priority};
use azbind_core::{azure_profile::Profile, discover::RetiredIssuers};
use futures::{StreamExt, future};
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{Controller, controller::Action},
};
use serde_json::{Value, json};
use tracing::warn;

use crate::context::Context;

const RETRY: Duration = Duration::from_secs(2);

/// Triggered by a change to a profile but not to its status, and by a change of issuer.
pub(super) fn controller(cx: &Context) -> Controller<AzureProfile> {
    let changed = cx.cache.profiles.replay().filter_map(|change| {
        let matters = change.touches(|profile| {
            let meta = profile.meta();
            (
                &meta.uid,
                meta.generation,
                &meta.finalizers,
                profile.annotations().get(keys::RECONCILE),
            )
        });
        future::ready(change.new.filter(|_| matters).map(|new| Ok((*new).clone())))
    });
    Controller::for_stream(changed, cx.cache.profiles.store())
        .reconcile_all_on(cx.sessions.issuer.changes())
}

pub(super) fn retry<C>(object: Arc<AzureProfile>, error: &kube::Error, _: Arc<C>) -> Action {
    warn!(profile = object.name_any(), %error, "cannot update the profile");
    Action::requeue(RETRY)
}

/// No namespace has an empty name, so profiles get a queue of their own in the pacer.
pub(super) fn caller(priority: Priority) -> Caller {
    Caller {
        tenant: String::new(),
        priority,
    }
}

pub(super) fn sweep_of(profile: &Profile, cx: &Context) -> RetiredIssuers {
    let all = cx.cache.profiles.all().into_iter();
    let all: Vec<_> = all
        .filter_map(|other| cx.sessions.profile(&other).ok())
        .collect();
    RetiredIssuers::new(profile, &all)
}

pub(super) async fn remove_finalizer(object: &AzureProfile, cx: &Context) -> kube::Result<()> {
    let mut finalizers = object.finalizers().to_vec();
    finalizers.retain(|finalizer| finalizer != keys::FINALIZER);
    if finalizers == object.finalizers() {
        return Ok(());
    }
    let metadata = json!({"resourceVersion": object.resource_version(), "finalizers": finalizers});
    let patch = Patch::Merge(json!({"metadata": metadata}));
    let profiles = Api::<AzureProfile>::all(cx.client.clone());
    unless_gone(profiles.patch(&object.name_any(), &params(), &patch).await)
}

/// Sets only the given fields, since the binding reconciler and the sweep write others.
pub(super) async fn patch_status(
    object: &AzureProfile,
    fields: Value,
    cx: &Context,
) -> kube::Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"uid": object.uid()}, "status": fields}));
    let profiles = Api::<AzureProfile>::all(cx.client.clone());
    unless_gone(
        profiles
            .patch_status(&object.name_any(), &params(), &patch)
            .await,
    )
}

fn params() -> PatchParams {
    PatchParams::apply("azbind/profile")
}

fn unless_gone(outcome: kube::Result<AzureProfile>) -> kube::Result<()> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        outcome => outcome.map(drop),
    }
}
