//! Gives each template its status: whether it is valid, and how many bindings use it.

use std::{future::ready, sync::Arc, time::Duration};

use azbind_core::template;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    context::Context,
    statuses::{self, Passed},
};

const MANAGER: &str = "azbind/template";

pub(crate) async fn run(cx: Arc<Context>) {
    let users = (cx.cache.bindings.changes()).filter(|change| {
        let is_user = change.versions().any(|b| !b.spec.access.is_empty());
        ready(is_user && change.touches(|binding| &binding.spec.access))
    });
    let changes = stream::select_all([
        cx.cache.templates.changes().map(drop).boxed(),
        cx.cache.profiles.changes().map(drop).boxed(),
        users.map(drop).boxed(),
    ]);
    statuses::keep_current(&cx, changes, || pass(&cx)).await;
}

async fn pass(cx: &Context) -> Passed {
    let (profiles, bindings) = (statuses::profiles(cx), cx.cache.bindings.all());
    let (mut holds_for, mut has_failed) = (Duration::MAX, false);
    for object in cx.cache.templates.all() {
        let users = (bindings
            .iter()
            .filter(|b| b.spec.uses_template(object.name())))
        .count();
        let (now, grace) = (Timestamp::now(), cx.tuning.stall_grace);
        let (status, stalls_in) = template::status(&object, &profiles, users, now, grace);
        holds_for = holds_for.min(stalls_in.unwrap_or(Duration::MAX));
        if object.status.as_ref() != Some(&status) {
            has_failed |= !statuses::write(cx, &*object, MANAGER, json!(status)).await;
        }
    }
    Passed {
        holds_for,
        has_failed,
    }
}
