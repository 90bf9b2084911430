//! Reports whether a profile works, holds its deletion, and sweeps up after retired issuers.

mod status;
mod sweep;

use std::{sync::Arc, time::Duration};

use azbind_api::{
    AzureProfile,
    conditions::{self, Condition, kind},
    keys,
};
use azbind_azure::{Caller, Priority};
use azbind_core::{
    azure::{Call, Failure, FailureKind, Freshness, Reply},
    profile::Profile,
    sweep::Sweep,
};
use futures::{Stream, StreamExt, future, stream};
use jiff::Timestamp;
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{Controller, controller::Action, events::EventType, reflector::ObjectRef},
};
use serde_json::{Value, json};
use tracing::{info, instrument, warn};

use self::status::{Findings, Probe, User};
use crate::context::Context;

const RETRY: Duration = Duration::from_secs(2);

pub(crate) async fn run(cx: Arc<Context>) {
    // Side by side, so that a long sweep does not leave the conditions out of date.
    let reports = controller(&cx)
        .reconcile_on(released(cx.clone()))
        .run(reconcile, retry, cx.clone())
        .for_each(|_| future::ready(()));
    tokio::select! {
        () = reports => {}
        () = sweep::run(cx) => {}
    }
}

/// Wakes for changes to a profile but not to its status, and for a change of issuer.
fn controller(cx: &Context) -> Controller<AzureProfile> {
    let changed = cx.cache.profiles.changes().filter_map(|change| {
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

/// Profiles under deletion that a binding has begun or ceased to use.
fn released(cx: Arc<Context>) -> impl Stream<Item = ObjectRef<AzureProfile>> {
    cx.cache.bindings.changes().flat_map(move |change| {
        let mut profiles = cx.cache.profiles.all();
        profiles.retain(|profile| {
            profile.meta().deletion_timestamp.is_some()
                && change.touches(|binding| {
                    let is_leaving = binding.meta().deletion_timestamp.is_some();
                    (binding.uses_profile(&profile.name_any()), is_leaving)
                })
        });
        stream::iter(profiles).map(|profile| ObjectRef::from_obj(&*profile))
    })
}

fn retry<C>(object: Arc<AzureProfile>, error: &kube::Error, _: Arc<C>) -> Action {
    warn!(profile = object.name_any(), %error, "cannot update the profile");
    Action::requeue(RETRY)
}

#[instrument(skip_all, fields(profile = object.name_any()))]
async fn reconcile(object: Arc<AzureProfile>, cx: Arc<Context>) -> kube::Result<Action> {
    let users = (object.meta().deletion_timestamp.as_ref()).map(|_| users(&object, &cx));
    if users.as_ref().is_some_and(Vec::is_empty) {
        remove_finalizer(&object, &cx).await?;
        return Ok(Action::await_change());
    }
    let profile = cx.sessions.profile(&object);
    let findings = Findings {
        // The credential and the group can be checked without an issuer.
        probe: match Profile::new(&object, Some("")) {
            Ok(profile) => Ok(probe(&profile, &cx).await),
            Err(error) => Err(error),
        },
        sweep: profile.as_ref().ok().map(|profile| sweep_of(profile, &cx)),
        profile,
        users,
    };
    let report = findings.report(&object, Timestamp::now(), cx.tuning.stall_grace);
    let (old, new) = (object.status.clone().unwrap_or_default(), report.status);
    if new != old {
        let fields = json!({
            "observedGeneration": new.observed_generation,
            "conditions": new.conditions,
            "issuer": new.issuer,
            "location": new.location,
            "clientId": new.client_id,
        });
        patch_status(&object, fields, &cx).await?;
        announce(&object, &old.conditions, &new.conditions, &cx).await;
    }
    Ok(Action::requeue(report.again_in))
}

async fn probe(profile: &Profile, cx: &Context) -> Probe {
    let session = match cx.sessions.session(profile).await {
        Ok(session) => session,
        Err(failure) => return Probe::SignedOut(None, failure),
    };
    if let Err(failure) = session.sign_in().await {
        return Probe::SignedOut(session.client_id(), failure);
    }
    let call = Call::GetGroup {
        group: profile.group.clone(),
        freshness: Freshness::NOW,
    };
    let location = match session.perform(&call, &caller(Priority::Change)).await {
        Ok(Reply::Location(location)) => Ok(location),
        Ok(_) => Err(Failure::new(
            FailureKind::Unavailable,
            "Azure named no region",
        )),
        Err(failure) if failure.kind == FailureKind::SignIn => {
            return Probe::SignedOut(session.client_id(), failure);
        }
        Err(failure) => Err(Failure {
            detail: format!("cannot {call}: {failure}"),
            ..failure
        }),
    };
    Probe::SignedIn(session.client_id(), location)
}

/// No namespace has an empty name, so profiles take turns with all of them.
fn caller(priority: Priority) -> Caller {
    Caller {
        tenant: String::new(),
        priority,
    }
}

fn sweep_of(profile: &Profile, cx: &Context) -> Sweep {
    let all = cx.cache.profiles.all().into_iter();
    let all: Vec<_> = all
        .filter_map(|other| cx.sessions.profile(&other).ok())
        .collect();
    Sweep::new(profile, &all)
}

fn users(profile: &AzureProfile, cx: &Context) -> Vec<User> {
    let name = profile.name_any();
    let mut users: Vec<_> = (cx.cache.bindings.all().iter())
        .filter(|binding| binding.uses_profile(&name))
        .map(|binding| User {
            name: format!("{}/{}", binding.namespace(), binding.name_any()),
            is_leaving: binding.meta().deletion_timestamp.is_some() || binding.spec.profile != name,
        })
        .collect();
    users.sort();
    users
}

async fn remove_finalizer(object: &AzureProfile, cx: &Context) -> kube::Result<()> {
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
async fn patch_status(object: &AzureProfile, fields: Value, cx: &Context) -> kube::Result<()> {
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

async fn announce(object: &AzureProfile, old: &[Condition], new: &[Condition], cx: &Context) {
    let [old, new] = [old, new].map(|all| conditions::find(all, kind::READY));
    let Some(ready) = new.filter(|new| old.is_none_or(|old| old.reason != new.reason)) else {
        return;
    };
    info!(
        reason = ready.reason,
        detail = ready.message,
        "the profile's readiness changed"
    );
    let kind = match &*ready.status {
        "True" => EventType::Normal,
        _ => EventType::Warning,
    };
    let about = object.object_ref(&());
    cx.events
        .publish(&about, kind, &ready.reason, &ready.message)
        .await;
}
