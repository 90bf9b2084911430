//! Watches the objects that bindings publish to, and names the bindings that a change concerns.
//!
//! The objects are not cached: a pass reads the few that it needs.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::{
    cluster::{ObjectKind, OutputKey},
    request::wanted_outputs,
};
use futures::{
    FutureExt, StreamExt,
    future::join_all,
    stream::{self, BoxStream},
};
use kube::{
    Api, Client, ResourceExt,
    core::{DynamicObject, PartialObjectMeta},
    runtime::watcher::Event,
};
use parking_lot::Mutex;
use strum::VariantArray;
use tokio::sync::watch::Sender;

use super::outputs::selector;
use crate::{cache::BindingRef, watch};

/// The names of the bindings, by the object's namespace and key.
type Index = HashMap<(String, OutputKey), Vec<String>>;
type Changed = BoxStream<'static, Vec<BindingRef>>;

#[derive(Clone, Default)]
pub(super) struct Publishers {
    index: Arc<Mutex<Index>>,
    /// The kinds that a binding has asked for. Another project's is watched only from then on.
    wanted: Sender<BTreeSet<ObjectKind>>,
}

impl Publishers {
    /// Must come before the pass reads the objects, or a change could fall in between.
    pub fn add(&self, binding: &WorkloadIdentityBinding) {
        let mut index = self.index.lock();
        for key in wanted_outputs(binding) {
            self.wanted.send_if_modified(|kinds| kinds.insert(key.kind));
            let names = index.entry((binding.namespace().into(), key)).or_default();
            if !names.iter().any(|name| name == binding.name()) {
                names.reserve_exact(1);
                names.push(binding.name().into());
            }
        }
    }

    /// Forgets the objects that the binding no longer publishes to.
    pub fn prune(&self, old: &WorkloadIdentityBinding, new: Option<&WorkloadIdentityBinding>) {
        let kept = new.map(wanted_outputs).unwrap_or_default();
        let mut index = self.index.lock();
        for key in (wanted_outputs(old).into_iter()).filter(|key| !kept.contains(key)) {
            let key = (old.namespace().into(), key);
            if let Some(names) = index.get_mut(&key) {
                names.retain(|name| name != old.name());
                if names.is_empty() {
                    index.remove(&key);
                }
            }
        }
    }

    /// Returns once accounts and ConfigMaps have been listed, so that no later change is missed.
    pub async fn changes(&self, client: &Client) -> Changed {
        let kinds = ObjectKind::VARIANTS.iter();
        let watches = kinds.map(|&kind| self.clone().changes_of(client.clone(), kind));
        stream::select_all(join_all(watches).await).boxed()
    }

    async fn changes_of(self, client: Client, kind: ObjectKind) -> Changed {
        let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client, &kind.resource());
        let mut events = watch::events(api, watch::config().labels(selector(kind)));
        if kind.is_custom() {
            // The first list then counts as changes, since passes have not waited for it.
            let mut wanted = self.wanted.subscribe();
            let when_wanted = async move {
                _ = wanted.wait_for(|kinds| kinds.contains(&kind)).await;
                events
            };
            events = when_wanted.flatten_stream().boxed();
        } else {
            while !matches!(events.next().await, Some(Ok(Event::InitDone)) | None) {}
        }
        let affected = move |event| match event {
            Ok(Event::Apply(object) | Event::InitApply(object) | Event::Delete(object)) => {
                self.of(kind, &object)
            }
            _ => Vec::new(),
        };
        events.map(affected).boxed()
    }

    fn of(&self, kind: ObjectKind, object: &PartialObjectMeta<DynamicObject>) -> Vec<BindingRef> {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        let key = (namespace, OutputKey { kind, name });
        let index = self.index.lock();
        let names = index.get(&key).into_iter().flatten();
        names
            .map(|name| BindingRef::new(name).within(&key.0))
            .collect()
    }
}
