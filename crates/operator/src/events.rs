//! Kubernetes Events. They are best effort: losing one never fails a reconcile.

use std::time::Duration;

use azbind_core::marks::digest;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    runtime::events::{Event, EventType, Recorder},
};
use tracing::warn;

const MAX_NOTE_BYTES: usize = 1024;
const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Events(Recorder);

impl Events {
    pub fn new(client: Client) -> Self {
        Self(Recorder::new(client, "azbind".into()))
    }

    pub async fn publish(
        &self,
        about: &ObjectReference,
        kind: EventType,
        reason: &str,
        note: &str,
    ) {
        let event = Event {
            type_: kind,
            reason: reason.into(),
            note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].into()),
            // The recorder merges Events by reason and action, and would drop a different note.
            action: format!("Reconcile-{}", digest([note], 8)),
            secondary: None,
        };
        match tokio::time::timeout(DEADLINE, self.0.publish(&event, about)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => warn!(%error, reason, "cannot publish an Event"),
            Err(_) => warn!(reason, "publishing an Event timed out"),
        }
    }
}
