//! Writes a quarantine's status, and an Event for what is new in it.

use azbind_api::{
    conditions::{self, is_under_way, kind},
    v1alpha1::{QuarantineStatus, WorkloadIdentityQuarantine},
};
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::events::EventType,
};
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::context::Context;

/// Says whether `stored` is now `next`.
pub(super) async fn write(
    cx: &Context,
    quarantine: &WorkloadIdentityQuarantine,
    stored: &mut QuarantineStatus,
    next: QuarantineStatus,
) -> bool {
    if *stored == next {
        return true;
    }
    // A merge patch removes only what it sets to null.
    let mut status = json!(next);
    for list in ["bindings", "removed", "remaining"] {
        status[list] = status.get_mut(list).map_or(Value::Null, Value::take);
    }
    let patch = Patch::Merge(json!({"metadata": {"uid": quarantine.uid()}, "status": status}));
    let api = Api::<WorkloadIdentityQuarantine>::all(cx.client.clone());
    let params = PatchParams::apply("azbind/quarantine");
    if let Err(error) = api.patch_status(quarantine.name(), &params, &patch).await {
        warn!(%error, "cannot write the quarantine's status");
        return false;
    }
    announce(cx, quarantine, stored, &next);
    *stored = next;
    true
}

fn announce(
    cx: &Context,
    quarantine: &WorkloadIdentityQuarantine,
    before: &QuarantineStatus,
    after: &QuarantineStatus,
) {
    let removed = (after.removed.iter()).filter(|access| !before.removed.contains(access));
    let removed = removed.map(|access| {
        (
            EventType::Normal,
            "AccessRemoved".into(),
            format!("removed {access}"),
        )
    });
    let mut news: Vec<(_, String, _)> = removed.collect();

    let was = conditions::find(&before.conditions, kind::READY);
    if let Some(ready) = conditions::find(&after.conditions, kind::READY)
        && !is_under_way(ready)
        && was.is_none_or(|was| was.reason != ready.reason)
    {
        info!(reason = ready.reason, "{}", ready.message);
        news.push(match ready.status == "True" {
            true => (EventType::Normal, kind::READY.into(), ready.message.clone()),
            false => (
                EventType::Warning,
                ready.reason.clone(),
                ready.message.clone(),
            ),
        });
    }
    let (events, mut about) = (cx.events.clone(), quarantine.object_ref(&()));
    about.resource_version = None;
    tokio::spawn(async move {
        for (kind, reason, note) in news {
            events.publish(&about, kind, &reason, &note).await;
        }
    });
}
