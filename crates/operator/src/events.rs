//! Kubernetes Events. They are best effort: losing one never fails a reconcile.
//!
//! kube's recorder is not used, since it derives names that can be too long for the API server.

use std::{collections::HashMap, sync::Arc, time::Duration};

use azbind_core::marks::digest;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::{
        core::v1::ObjectReference,
        events::v1::{Event, EventSeries},
    },
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
    runtime::events::EventType,
};
use parking_lot::Mutex;
use serde_json::json;
use tracing::warn;

const CONTROLLER: &str = "azbind";
const MAX_NAME_BYTES: usize = 253;
const MAX_NOTE_BYTES: usize = 1024;
const DEADLINE: Duration = Duration::from_secs(5);
/// A repeat within this time of the last one is counted up, and not listed anew.
const SERIES_GAP: SignedDuration = SignedDuration::from_mins(6);
/// Past this many, the oldest is forgotten, which at worst lists a repeat on its own.
const MAX_SERIES: usize = 1000;

#[derive(Clone)]
pub(crate) struct Events {
    client: Client,
    /// By a digest of the object and of what the Event says.
    recent: Arc<Mutex<HashMap<String, Series>>>,
}

struct Series {
    name: String,
    count: i32,
    last: Timestamp,
}

impl Events {
    pub fn new(client: Client) -> Self {
        let recent = Arc::default();
        Self { client, recent }
    }

    pub async fn publish(
        &self,
        about: &ObjectReference,
        kind: EventType,
        reason: &str,
        note: &str,
    ) {
        match tokio::time::timeout(DEADLINE, self.write(about, kind, reason, note)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => warn!(%error, reason, "cannot publish an Event"),
            Err(_) => warn!(reason, "publishing an Event timed out"),
        }
    }

    async fn write(
        &self,
        about: &ObjectReference,
        kind: EventType,
        reason: &str,
        note: &str,
    ) -> kube::Result<()> {
        let now = Timestamp::now();
        let kind = match kind {
            EventType::Normal => "Normal",
            EventType::Warning => "Warning",
        };
        let uid = about.uid.as_deref().unwrap_or_default();
        let key = digest([uid, kind, reason, note], 16);
        let namespace = about.namespace.as_deref().unwrap_or("default");
        let api = Api::<Event>::namespaced(self.client.clone(), namespace);

        let earlier = self.recent.lock().remove(&key);
        let earlier = earlier.filter(|series| now.duration_since(series.last) < SERIES_GAP);
        let (name, count) = if let Some(Series { name, count, .. }) = earlier {
            let series = EventSeries {
                count: count.saturating_add(1),
                last_observed_time: MicroTime(now),
            };
            let patch = Patch::Merge(json!({"series": series}));
            api.patch(&name, &PatchParams::default(), &patch).await?;
            (name, series.count)
        } else {
            let name = event_name(about.name.as_deref().unwrap_or(CONTROLLER), now);
            let event = Event {
                metadata: ObjectMeta {
                    name: Some(name.clone()),
                    ..ObjectMeta::default()
                },
                regarding: Some(about.clone()),
                type_: Some(kind.into()),
                reason: Some(reason.into()),
                note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].into()),
                action: Some(format!("Reconcile-{}", digest([note], 8))),
                event_time: Some(MicroTime(now)),
                reporting_controller: Some(CONTROLLER.into()),
                reporting_instance: Some(CONTROLLER.into()),
                ..Event::default()
            };
            api.create(&PostParams::default(), &event).await?;
            (name, 1)
        };

        let series = Series {
            name,
            count,
            last: now,
        };
        remember(&mut self.recent.lock(), key, series);
        Ok(())
    }
}

fn remember(recent: &mut HashMap<String, Series>, key: String, series: Series) {
    if recent.len() >= MAX_SERIES {
        let oldest = recent.iter().min_by_key(|(_, series)| series.last);
        if let Some(key) = oldest.map(|(key, _)| key.clone()) {
            recent.remove(&key);
        }
    }
    recent.insert(key, series);
}

/// As much of the object's name as fits, and the time.
fn event_name(object: &str, now: Timestamp) -> String {
    let suffix = format!(".{:x}", now.as_nanosecond());
    let prefix = &object[..object.floor_char_boundary(MAX_NAME_BYTES - suffix.len())];
    format!("{}{suffix}", prefix.trim_end_matches(['-', '.']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_operator_forgets_only_the_oldest_series() {
        let mut recent = HashMap::new();
        for second in 0..=MAX_SERIES {
            let series = Series {
                name: String::new(),
                count: 1,
                last: Timestamp::from_second(second.try_into().unwrap()).unwrap(),
            };
            remember(&mut recent, second.to_string(), series);
        }
        assert_eq!(recent.len(), MAX_SERIES);
        assert!(!recent.contains_key("0"));
    }

    #[test]
    fn an_events_name_is_a_valid_name_whatever_the_objects() {
        let now = Timestamp::from_nanosecond(0x1800_0000_0000_0000).unwrap();
        let a = |n| "a".repeat(n);
        for (object, prefix) in [
            (a(3), a(3)),
            (a(253), a(236)),
            (a(235) + "." + &a(17), a(235)),
            (a(234) + "--" + &a(17), a(234)),
        ] {
            assert_eq!(event_name(&object, now), prefix + ".1800000000000000");
        }
    }
}
