use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    sync::Arc,
};

use futures::{
    Stream, StreamExt,
    channel::mpsc::{self, UnboundedSender},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::DeserializeGuard,
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef, Store, store::Writer},
        watcher::{self, Event, watcher},
    },
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::SetOnce;
use tracing::warn;

use crate::client::Rewatch;

/// Small pages keep a relist from doubling the operator's memory.
pub(crate) const PAGE_SIZE: u32 = 100;

/// A kind that can be watched.
pub(crate) trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

/// An object appeared (no `old`), changed, or went away (no `new`).
pub(crate) struct Change<K> {
    pub old: Option<Arc<K>>,
    pub new: Option<Arc<K>>,
}

impl<K> Change<K> {
    /// The object before and after, where there is one.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<K>> {
        self.old.iter().chain(&self.new)
    }

    /// Whether the object appeared, went away, or differs in this respect.
    pub fn touches<'a, T: PartialEq>(&'a self, respect: impl Fn(&'a K) -> T) -> bool {
        self.old.as_deref().map(&respect) != self.new.as_deref().map(&respect)
    }
}

/// Every object of a kind, indexed by namespace, with a stream of changes for each subscriber.
#[derive(Clone)]
pub(crate) struct Watched<K: Kind> {
    store: Store<K>,
    index: Arc<Mutex<Index<K>>>,
    loaded: Arc<SetOnce<()>>,
}

struct Index<K> {
    /// Namespace, then name, to the order of arrival.
    arrivals: BTreeMap<String, BTreeMap<String, u64>>,
    arrived: u64,
    subscribers: Vec<UnboundedSender<Change<K>>>,
}

impl<K: Kind> Watched<K> {
    pub fn new(client: &Client) -> (Self, impl Future<Output = ()> + use<K>) {
        let (store, writer) = reflector::store();
        let index = Index {
            arrivals: BTreeMap::new(),
            arrived: 0,
            subscribers: Vec::new(),
        };
        let watched = Self {
            store,
            index: Arc::new(Mutex::new(index)),
            loaded: Arc::default(),
        };
        (
            watched.clone(),
            watched.follow(Api::all(client.clone()), writer),
        )
    }

    pub async fn loaded(&self) {
        self.loaded.wait().await;
    }

    /// For `Controller::for_stream`.
    pub fn store(&self) -> Store<K> {
        self.store.clone()
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.store.state()
    }

    /// A cluster-scoped object.
    pub fn named(&self, name: &str) -> Option<Arc<K>> {
        self.store.get(&ObjectRef::new(name))
    }

    /// In the order in which they arrived.
    pub fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        let index = self.index.lock();
        let mut names: Vec<_> = index
            .arrivals
            .get(namespace)
            .into_iter()
            .flatten()
            .collect();
        names.sort_by_key(|&(_, arrival)| arrival);
        let get = |name: &str| self.store.get(&ObjectRef::new(name).within(namespace));
        names
            .into_iter()
            .filter_map(|(name, _)| get(name))
            .collect()
    }

    /// Every present object as if it had just appeared, and then each change. The cache
    /// already shows a change when it is delivered.
    pub fn changes(&self) -> impl Stream<Item = Change<K>> + Send + use<K> {
        let (sender, receiver) = mpsc::unbounded();
        let mut index = self.index.lock();
        index.subscribers.push(sender);
        let present = self.all().into_iter().map(|object| Change {
            old: None,
            new: Some(object),
        });
        futures::stream::iter(present).chain(receiver)
    }

    /// Lists are applied in place, where a reflector would build a second copy of the store.
    async fn follow(self, api: Api<DeserializeGuard<K>>, mut writer: Writer<K>) {
        // An empty first list releases those who wait on the store; they await `loaded` too.
        writer.apply_watcher_event(&Event::InitDone);
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let mut events = watcher(api, config).backoff(Rewatch).boxed();
        let mut listed = BTreeSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => {
                    listed.insert((object.namespace(), object.name_any()));
                    self.put(&mut writer, object);
                }
                Ok(Event::InitDone) => {
                    let listed = std::mem::take(&mut listed);
                    let gone = |o: &K| !listed.contains(&(o.namespace(), o.name_any()));
                    for object in self.all().iter().filter(|object| gone(object)) {
                        self.apply(&mut writer, Event::Delete(K::clone(object)));
                    }
                    self.loaded.set(()).ok();
                }
                Ok(Event::Apply(object)) => self.put(&mut writer, object),
                Ok(Event::Delete(object)) => {
                    let key = ObjectRef::new(&object.name_any());
                    let key = object
                        .namespace()
                        .into_iter()
                        .fold(key, |k, ns| k.within(&ns));
                    if let Some(known) = self.store.get(&key) {
                        self.apply(&mut writer, Event::Delete(K::clone(&known)));
                    }
                }
                Err(error) => warn!(kind = %K::kind(&()), %error, "watch failed; retrying"),
            }
        }
    }

    fn put(&self, writer: &mut Writer<K>, object: DeserializeGuard<K>) {
        match object.0 {
            Ok(mut object) => {
                let meta = object.meta_mut();
                meta.managed_fields = None;
                if let Some(annotations) = &mut meta.annotations {
                    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
                }
                self.apply(writer, Event::Apply(object));
            }
            Err(invalid) => {
                let (namespace, name) = (invalid.metadata.namespace, invalid.metadata.name);
                let kind = K::kind(&());
                warn!(%kind, namespace, name, error = invalid.error, "ignoring a malformed object");
            }
        }
    }

    fn apply(&self, writer: &mut Writer<K>, event: Event<K>) {
        let (Event::Apply(object) | Event::Delete(object)) = &event else {
            return;
        };
        let key = ObjectRef::from_obj(object);
        let mut index = self.index.lock();
        let old = self.store.get(&key);
        let same_version = |old: &K| old.meta().resource_version == object.meta().resource_version;
        if matches!(event, Event::Apply(_)) && old.as_deref().is_some_and(same_version) {
            return;
        }
        writer.apply_watcher_event(&event);
        let new = self.store.get(&key);
        index.note(key.namespace.unwrap_or_default(), key.name, new.is_some());
        index.subscribers.retain(|subscriber| {
            subscriber
                .unbounded_send(Change {
                    old: old.clone(),
                    new: new.clone(),
                })
                .is_ok()
        });
    }
}

impl<K> Index<K> {
    fn note(&mut self, namespace: String, name: String, present: bool) {
        if present {
            self.arrived += 1;
            self.arrivals
                .entry(namespace)
                .or_default()
                .entry(name)
                .or_insert(self.arrived);
        } else if let Some(names) = self.arrivals.get_mut(&namespace) {
            names.remove(&name);
            if names.is_empty() {
                self.arrivals.remove(&namespace);
            }
        }
    }
}
