//! The watch cache: a value for each object of a kind, and a stream of changes for each subscriber.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures::{
    FutureExt, Stream, StreamExt,
    channel::mpsc::{self, UnboundedReceiver, UnboundedSender},
    future::Fuse,
    stream,
};
use jiff::Timestamp;
use kube::{
    Api, Resource, ResourceExt,
    runtime::watcher::{Config, Event},
};
use parking_lot::Mutex;
use tokio::{
    sync::watch::{Receiver, Sender},
    time::sleep,
};

use crate::watch::{self, Watchable};

/// After a failure, a list proves nothing until the watch that follows it has lasted this long.
const PROBATION: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Health {
    #[default]
    Loading,
    Current,
    /// The watch has failed, so changes may be missing.
    Stale,
}

/// Decides what the cache keeps of an object.
pub(crate) trait Transform<K, V> {
    /// `None` keeps nothing. To say that nothing has changed, return `old`.
    fn apply(&mut self, object: K, old: Option<&Arc<V>>) -> Option<Arc<V>>;

    fn evicted(&mut self, _value: &V) {}
}

/// A function keeps a summary of each object that matters, and nothing of the others.
impl<K, V: PartialEq, F: Fn(&K) -> Option<V>> Transform<K, V> for F {
    fn apply(&mut self, object: K, old: Option<&Arc<V>>) -> Option<Arc<V>> {
        let new = self(&object)?;
        let unchanged = old.filter(|old| ***old == new).cloned();
        Some(unchanged.unwrap_or_else(|| Arc::new(new)))
    }
}

/// A value appeared (no `old`), changed, or went away (no `new`).
pub(crate) struct Change<V> {
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub old: Option<Arc<V>>,
    pub new: Option<Arc<V>>,
}

impl<V> Change<V> {
    /// The value before and after, where there is one.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<V>> {
        self.old.iter().chain(&self.new)
    }

    /// Whether the value appeared, went away, or differs in these fields.
    pub fn touches<'a, T: PartialEq>(&'a self, fields: impl Fn(&'a V) -> T) -> bool {
        self.old.as_deref().map(&fields) != self.new.as_deref().map(&fields)
    }
}

/// Clones share the cache.
pub(crate) struct Watched<V> {
    state: Arc<Mutex<State<V>>>,
    health: Sender<Health>,
}

struct State<V> {
    namespaces: BTreeMap<String, BTreeMap<Box<str>, Entry<V>>>,
    /// Counts the lists. What the last one did not show is gone.
    list: u32,
    /// Counts the changes.
    version: u64,
    subscribers: Vec<UnboundedSender<Change<V>>>,
}

struct Entry<V> {
    value: Arc<V>,
    changed_at: Timestamp,
    arrival: u64,
    list: u32,
}

impl<V> Clone for Watched<V> {
    fn clone(&self) -> Self {
        Self {
            state: self.state.clone(),
            health: self.health.clone(),
        }
    }
}

impl<V> Default for Watched<V> {
    fn default() -> Self {
        Self {
            state: Arc::new(Mutex::new(State {
                namespaces: BTreeMap::new(),
                list: 0,
                version: 0,
                subscribers: Vec::new(),
            })),
            health: Sender::default(),
        }
    }
}

impl<V> Watched<V> {
    /// Waits for the first list.
    pub async fn loaded(&self) {
        _ = self
            .health()
            .wait_for(|health| *health != Health::Loading)
            .await;
    }

    /// Waits until the watch works.
    pub async fn current(&self) {
        _ = self
            .health()
            .wait_for(|health| *health == Health::Current)
            .await;
    }

    pub fn is_current(&self) -> bool {
        *self.health.borrow() == Health::Current
    }

    /// The receiver is also marked as changed whenever the cache may have changed.
    pub fn health(&self) -> Receiver<Health> {
        self.health.subscribe()
    }

    /// Differs after every change.
    pub fn version(&self) -> u64 {
        self.state.lock().version
    }

    pub fn all(&self) -> Vec<Arc<V>> {
        let state = self.state.lock();
        let entries = state.namespaces.values().flat_map(BTreeMap::values);
        entries.map(|entry| entry.value.clone()).collect()
    }

    /// A cluster-scoped object.
    pub fn named(&self, name: &str) -> Option<Arc<V>> {
        self.get("", name)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<V>> {
        self.state.lock().get(namespace, name).cloned()
    }

    /// In the order in which they arrived.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<V>> {
        let state = self.state.lock();
        let mut entries: Vec<_> = state.entries(namespace).collect();
        entries.sort_by_key(|entry| entry.arrival);
        entries.iter().map(|entry| entry.value.clone()).collect()
    }

    /// In the order of their names, each with the time of its last change.
    pub fn timestamped(&self, namespace: &str) -> Vec<(Arc<V>, Timestamp)> {
        let state = self.state.lock();
        let entries = state.entries(namespace);
        entries.map(|e| (e.value.clone(), e.changed_at)).collect()
    }

    /// Each change from now on. The cache already shows a change when it is delivered.
    pub fn changes(&self) -> UnboundedReceiver<Change<V>> {
        self.state.lock().subscribe()
    }

    /// Every present value as if it had just appeared, and then each change.
    pub fn replay(&self) -> impl Stream<Item = Change<V>> + use<V> {
        let mut state = self.state.lock();
        let present = state.namespaces.iter().flat_map(|(namespace, entries)| {
            entries.values().map(|entry| Change {
                namespace: namespace.clone(),
                old: None,
                new: Some(entry.value.clone()),
            })
        });
        let present: Vec<_> = present.collect();
        stream::iter(present).chain(state.subscribe())
    }

    /// Fills the cache, and keeps it current for as long as the future runs.
    pub async fn follow<K: Watchable>(
        &self,
        api: Api<K>,
        config: Config,
        mut transform: impl Transform<K, V>,
    ) {
        // A watch that resumes says nothing when it has caught up, so a failure starts a new list.
        loop {
            let events = watch::events(api.clone(), config.clone());
            self.follow_until_failure(events, &mut transform).await;
            sleep(watch::retry_delay()).await;
        }
    }

    async fn follow_until_failure<K: Resource, E>(
        &self,
        mut events: impl Stream<Item = Result<Event<K>, E>> + Unpin,
        transform: &mut impl Transform<K, V>,
    ) {
        let mut probation = pin!(Fuse::terminated());
        loop {
            let event = tokio::select! {
                event = events.next() => event,
                () = &mut probation => {
                    self.health.send_replace(Health::Current);
                    continue;
                }
            };
            let Some(Ok(event)) = event else {
                return self.health.send_modify(|health| {
                    if *health == Health::Current {
                        *health = Health::Stale;
                    }
                });
            };
            let is_listed = matches!(event, Event::InitDone);
            self.apply(event, transform);
            self.health.send_modify(|health| match health {
                Health::Loading if is_listed => *health = Health::Current,
                Health::Stale if is_listed => probation.set(sleep(PROBATION).fuse()),
                _ => {}
            });
        }
    }

    /// Lists are applied in place, where a reflector would build a second copy of the store.
    fn apply<K: Resource>(&self, event: Event<K>, transform: &mut impl Transform<K, V>) {
        let key = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
        let mut state = self.state.lock();
        let mut evict = |state: &mut State<V>, (namespace, name): (String, String)| {
            if let Some(old) = state.get(&namespace, &name) {
                transform.evicted(old);
                state.remove(&namespace, &name);
            }
        };
        match event {
            Event::Init => state.list += 1,
            Event::Delete(object) => evict(&mut state, key(&object)),
            Event::InitDone => {
                for key in state.unlisted() {
                    evict(&mut state, key);
                }
            }
            Event::InitApply(object) | Event::Apply(object) => {
                let (namespace, name) = key(&object);
                match transform.apply(object, state.get(&namespace, &name)) {
                    Some(value) => state.insert(&namespace, &name, value),
                    None => state.remove(&namespace, &name),
                }
            }
        }
    }
}

impl<V> State<V> {
    fn get(&self, namespace: &str, name: &str) -> Option<&Arc<V>> {
        Some(&self.namespaces.get(namespace)?.get(name)?.value)
    }

    fn entries(&self, namespace: &str) -> impl Iterator<Item = &Entry<V>> {
        let entries = self.namespaces.get(namespace);
        entries.into_iter().flat_map(BTreeMap::values)
    }

    fn insert(&mut self, namespace: &str, name: &str, value: Arc<V>) {
        let entries = self.namespaces.entry(namespace.into()).or_default();
        if let Some(entry) = entries.get_mut(name)
            && Arc::ptr_eq(&entry.value, &value)
        {
            entry.list = self.list;
            return;
        }
        let entry = Entry {
            value: value.clone(),
            changed_at: Timestamp::now(),
            arrival: entries.get(name).map_or(self.version, |old| old.arrival),
            list: self.list,
        };
        let old = entries.insert(name.into(), entry).map(|old| old.value);
        self.notify(namespace, old, Some(value));
    }

    fn remove(&mut self, namespace: &str, name: &str) {
        let Some(entries) = self.namespaces.get_mut(namespace) else {
            return;
        };
        let Some(old) = entries.remove(name) else {
            return;
        };
        if entries.is_empty() {
            self.namespaces.remove(namespace);
        }
        self.notify(namespace, Some(old.value), None);
    }

    fn unlisted(&self) -> Vec<(String, String)> {
        let mut keys = Vec::new();
        for (namespace, entries) in &self.namespaces {
            let unlisted = entries.iter().filter(|(_, entry)| entry.list != self.list);
            keys.extend(unlisted.map(|(name, _)| (namespace.clone(), name.to_string())));
        }
        keys
    }

    fn subscribe(&mut self) -> UnboundedReceiver<Change<V>> {
        let (sender, receiver) = mpsc::unbounded();
        self.subscribers.push(sender);
        receiver
    }

    fn notify(&mut self, namespace: &str, old: Option<Arc<V>>, new: Option<Arc<V>>) {
        self.version += 1;
        let change = || Change {
            namespace: namespace.into(),
            old: old.clone(),
            new: new.clone(),
        };
        (self.subscribers).retain(|subscriber| subscriber.unbounded_send(change()).is_ok());
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    fn list(cache: &Watched<String>, names: &[&str]) {
        let pods = names.iter().map(|name| {
            let mut pod = Pod::default();
            pod.metadata.namespace = Some("team".into());
            pod.metadata.name = Some((*name).into());
            Event::InitApply(pod)
        });
        let events = [Event::Init].into_iter().chain(pods);
        for event in events.chain([Event::InitDone]) {
            cache.apply(event, &mut |pod: &Pod| pod.metadata.name.clone());
        }
    }

    /// `+name` for what came, and `-name` for what went.
    fn drain(mut changes: impl Stream<Item = Change<String>> + Unpin) -> Vec<String> {
        let ready = std::iter::from_fn(|| changes.next().now_or_never().flatten());
        let describe = |change: Change<String>| match (change.old, change.new) {
            (None, Some(new)) => format!("+{new}"),
            (Some(old), None) => format!("-{old}"),
            other => format!("{other:?}"),
        };
        ready.map(describe).collect()
    }

    #[test]
    fn a_relist_reports_only_what_came_or_went() {
        let cache = Watched::default();
        list(&cache, &["gone", "kept"]);
        let kept = cache.timestamped("team").remove(1);
        let (changes, replay) = (cache.changes(), cache.replay());

        list(&cache, &["kept", "new"]);

        assert_eq!(drain(changes), ["+new", "-gone"]);
        assert_eq!(drain(replay), ["+gone", "+kept", "+new", "-gone"]);
        assert_eq!(cache.timestamped("team")[0], kept);
    }

    #[test]
    fn a_namespace_keeps_the_order_of_arrival() {
        let cache = Watched::default();
        list(&cache, &["z"]);
        list(&cache, &["a", "z"]);
        let names = cache.in_namespace("team");
        assert_eq!([names[0].as_str(), names[1].as_str()], ["z", "a"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_watch_leaves_the_cache_stale_until_a_new_one_has_lasted() {
        let cache = Watched::<()>::default();
        let follow = async |listed: bool, fails: bool| {
            let list = listed.then_some([Ok(Event::<Pod>::Init), Ok(Event::InitDone)]);
            let events = list.into_iter().flatten().chain(fails.then_some(Err(())));
            let events = stream::iter(events).chain(stream::pending());
            let mut nothing = |_: &Pod| None;
            let following = cache.follow_until_failure(events, &mut nothing);
            _ = tokio::time::timeout(PROBATION * 2, following).await;
            *cache.health.borrow()
        };
        for (listed, fails, expected) in [
            (false, true, Health::Loading),
            (true, false, Health::Current),
            (false, true, Health::Stale),
            (true, true, Health::Stale),
            (false, false, Health::Stale),
            (true, false, Health::Current),
        ] {
            assert_eq!(follow(listed, fails).await, expected, "{listed} {fails}");
        }
    }
}
