//! Reports whether a profile works, holds its deletion, and sweeps up after retired issuers.

mod controller;
mod status;
mod sweep;

use std::sync::Arc;

use azbind_api::{
    conditions::{self, Condition, kind},
    v1alpha1::AzureProfile,
};
use azbind_azure::Priority;
use azbind_core::{
    azure::{Failure, FailureKind, Freshness, Read, Response},
    azure_profile::Profile,
};
use futures::{Stream, StreamExt, future, stream};
use jiff::Timestamp;
use kube::{
    Resource, ResourceExt,
    runtime::{controller::Action, events::EventType, reflector::ObjectRef},
};
use serde_json::json;
use tracing::{info, instrument};

use self::{
    controller::{caller, controller, patch_status, remove_finalizer, retry, sweep_of},
    status::{Observed, Probe, User},
};
use crate::context::Context;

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

#[instrument(skip_all, fields(profile = object.name_any()))]
async fn reconcile(object: Arc<AzureProfile>, cx: Arc<Context>) -> kube::Result<Action> {
    // A stale cache could hide a binding that uses the profile.
    cx.cache.bindings.current().await;
    let users = (object.meta().deletion_timestamp.as_ref()).map(|_| users(&object, &cx));
    if users.as_ref().is_some_and(Vec::is_empty) {
        remove_finalizer(&object, &cx).await?;
        return Ok(Action::await_change());
    }
    let profile = cx.sessions.profile(&object);
    let observed = Observed {
        // The credential and the group can be checked without an issuer.
        probe: match Profile::new(&object, Some("")) {
            Ok(profile) => Ok(probe(&profile, &cx).await),
            Err(error) => Err(error),
        },
        sweep: profile.as_ref().ok().map(|profile| sweep_of(profile, &cx)),
        profile,
        users,
    };
    let report = observed.report(&object, Timestamp::now(), cx.tuning.stall_grace);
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
    Ok(Action::requeue(report.requeue_after))
}

async fn probe(profile: &Profile, cx: &Context) -> Probe {
    let session = match cx.sessions.session(profile).await {
        Ok(session) => session,
        Err(failure) => return Probe::SignedOut(None, failure),
    };
    if let Err(failure) = session.sign_in().await {
        return Probe::SignedOut(session.client_id(), failure);
    }
    let read = Read::Location {
        group: profile.group.clone(),
        freshness: Freshness::NOW,
    };
    let location = match session.read(&read, &caller(Priority::Change)).await {
        Ok(Response::Location(location)) => Ok(location),
        Ok(_) => Err(Failure::new(
            FailureKind::Unavailable,
            "Azure named no region",
        )),
        Err(failure) if failure.kind == FailureKind::SignIn => {
            return Probe::SignedOut(session.client_id(), failure);
        }
        Err(failure) => Err(Failure {
            detail: format!("cannot {read}: {failure}"),
            ..failure
        }),
    };
    Probe::SignedIn(session.client_id(), location)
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
