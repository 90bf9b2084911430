//! A watch cache of whole objects, which a kube `Controller` can read too.

use std::{ops::Deref, sync::Arc};

use kube::{
    Api, Client, Resource,
    core::DeserializeGuard,
    runtime::{
        reflector::{self, ObjectRef, Store, store::Writer},
        watcher::{Config, Event},
    },
};
use tracing::warn;

use super::watched::{Transform, Watched};
use crate::watch::Watchable;

#[derive(Clone)]
pub(crate) struct Objects<K: Watchable + Resource<DynamicType = ()>> {
    watched: Watched<K>,
    store: Store<K>,
}

impl<K: Watchable + Resource<DynamicType = ()>> Objects<K> {
    /// The cache fills and stays current for as long as the returned future runs.
    pub fn new(client: &Client, config: Config) -> (Self, impl Future<Output = ()> + use<K>) {
        Self::reduced(client, config, without_bookkeeping)
    }

    /// Keeps what `reduce` leaves of each object.
    pub fn reduced(
        client: &Client,
        config: Config,
        reduce: fn(K) -> K,
    ) -> (Self, impl Future<Output = ()> + use<K>) {
        let (store, mut writer) = reflector::store();
        // An empty first list releases those who wait on the store; they await `loaded` too.
        writer.apply_watcher_event(&Event::InitDone);
        let objects = Self {
            watched: Watched::default(),
            store: store.clone(),
        };
        let watched = objects.watched.clone();
        let api = Api::<DeserializeGuard<K>>::all(client.clone());
        let follow = async move {
            watched
                .follow(
                    api,
                    config,
                    Mirror {
                        writer,
                        store,
                        reduce,
                    },
                )
                .await
        };
        (objects, follow)
    }

    /// For `Controller::for_stream`.
    pub fn store(&self) -> Store<K> {
        self.store.clone()
    }
}

impl<K: Watchable + Resource<DynamicType = ()>> Deref for Objects<K> {
    type Target = Watched<K>;

    fn deref(&self) -> &Watched<K> {
        &self.watched
    }
}

fn without_bookkeeping<K: Resource>(mut object: K) -> K {
    let meta = object.meta_mut();
    meta.managed_fields = None;
    if let Some(annotations) = &mut meta.annotations {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    object
}

/// Puts each object into the store, and gives the cache the store's copy.
struct Mirror<K: Watchable + Resource<DynamicType = ()>> {
    writer: Writer<K>,
    store: Store<K>,
    reduce: fn(K) -> K,
}

impl<K: Watchable + Resource<DynamicType = ()>> Transform<DeserializeGuard<K>, K> for Mirror<K> {
    fn apply(&mut self, object: DeserializeGuard<K>, old: Option<&Arc<K>>) -> Option<Arc<K>> {
        let object = match object.0 {
            Ok(object) => object,
            Err(invalid) => {
                let (namespace, name) = (invalid.metadata.namespace, invalid.metadata.name);
                let kind = K::kind(&());
                warn!(%kind, namespace, name, error = invalid.error, "ignoring a malformed object");
                return old.cloned();
            }
        };
        let meta = object.meta();
        if old.is_some_and(|old| old.meta().resource_version == meta.resource_version) {
            return old.cloned();
        }
        let object = (self.reduce)(object);
        let key = ObjectRef::from_obj(&object);
        self.writer.apply_watcher_event(&Event::Apply(object));
        self.store.get(&key)
    }

    fn evicted(&mut self, object: &K) {
        (self.writer).apply_watcher_event(&Event::Delete(object.clone()));
    }
}
