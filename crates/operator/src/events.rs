//! Kubernetes Events. They are best effort: losing one never fails a reconcile.

use std::{sync::Arc, time::Duration};

use azbind_core::marks::digest;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    runtime::events::{Event, EventType, Recorder},
};
use parking_lot::Mutex;
use tracing::warn;

const MAX_NOTE_BYTES: usize = 1024;
const DEADLINE: Duration = Duration::from_secs(5);
/// To merge repeats, a recorder keeps each Event whole for six minutes, and scans them all for
/// every new one. It is replaced after this many, which at worst lists a repeat on its own.
const EVENTS_PER_RECORDER: usize = 200;

#[derive(Clone)]
pub(crate) struct Events {
    client: Client,
    /// With how many Events it has been given.
    recorder: Arc<Mutex<Option<(Recorder, usize)>>>,
}

impl Events {
    pub fn new(client: Client) -> Self {
        let recorder = Arc::default();
        Self { client, recorder }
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
        let recorder = self.recorder();
        match tokio::time::timeout(DEADLINE, recorder.publish(&event, about)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => warn!(%error, reason, "cannot publish an Event"),
            Err(_) => warn!(reason, "publishing an Event timed out"),
        }
    }

    fn recorder(&self) -> Recorder {
        let mut current = self.recorder.lock();
        current.take_if(|(_, given)| *given >= EVENTS_PER_RECORDER);
        let fresh = || (Recorder::new(self.client.clone(), "azbind".into()), 0);
        let (recorder, given) = current.get_or_insert_with(fresh);
        *given += 1;
        recorder.clone()
    }
}
