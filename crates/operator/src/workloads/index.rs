//! A watch that keeps a summary of each object that matters, and nothing of the others.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc};

use futures::{
    Stream, StreamExt,
    channel::mpsc::{self, UnboundedSender},
};
use jiff::Timestamp;
use kube::{
    Api, Resource, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::SetOnce;
use tracing::warn;

use crate::client::Rewatch;

/// A page is held whole, as text and parsed, and a parsed pod takes tens of kilobytes.
const PAGE_SIZE: u32 = 50;

/// A summary that appeared or went away, with its namespace. A change is one of each.
pub(crate) type Touched<S> = (String, Arc<S>);

pub(crate) struct Index<S> {
    state: Mutex<State<S>>,
    loaded: SetOnce<()>,
}

struct State<S> {
    namespaces: BTreeMap<String, BTreeMap<Box<str>, Entry<S>>>,
    /// Counts the lists. What the last one did not show is gone.
    list: u32,
    subscribers: Vec<UnboundedSender<Touched<S>>>,
}

struct Entry<S> {
    summary: Arc<S>,
    since: Timestamp,
    list: u32,
}

impl<S> Default for Index<S> {
    fn default() -> Self {
        Self {
            state: Mutex::new(State {
                namespaces: BTreeMap::new(),
                list: 0,
                subscribers: Vec::new(),
            }),
            loaded: SetOnce::new(),
        }
    }
}

impl<S: PartialEq> Index<S> {
    pub async fn loaded(&self) {
        self.loaded.wait().await;
    }

    /// Each summary, and since when it has been as it is.
    pub fn in_namespace(&self, namespace: &str) -> Vec<(Arc<S>, Timestamp)> {
        let state = self.state.lock();
        let entries = state.namespaces.get(namespace).into_iter().flatten();
        entries.map(|(_, e)| (e.summary.clone(), e.since)).collect()
    }

    pub fn changes(&self) -> impl Stream<Item = Touched<S>> + use<S> {
        let (sender, receiver) = mpsc::unbounded();
        self.state.lock().subscribers.push(sender);
        receiver
    }

    pub async fn follow<K>(&self, api: Api<K>, fields: &str, summarize: impl Fn(&K) -> Option<S>)
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let resource = api.resource_url().to_owned();
        let config = watcher::Config::default().page_size(PAGE_SIZE);
        let mut events = watcher(api, config.fields(fields)).backoff(Rewatch).boxed();
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => self.apply(event, &summarize),
                Err(error) => warn!(resource, %error, "watch failed; retrying"),
            }
        }
    }

    fn apply<K: Resource>(&self, event: Event<K>, summarize: impl Fn(&K) -> Option<S>) {
        let put = |object: &K, summary| {
            let namespace = object.namespace().unwrap_or_default();
            (self.state.lock()).put(&namespace, &object.name_any(), summary);
        };
        match event {
            Event::Init => self.state.lock().list += 1,
            Event::InitApply(object) | Event::Apply(object) => put(&object, summarize(&object)),
            Event::Delete(object) => put(&object, None),
            Event::InitDone => {
                self.state.lock().drop_unlisted();
                self.loaded.set(()).ok();
            }
        }
    }
}

impl<S: PartialEq> State<S> {
    fn put(&mut self, namespace: &str, name: &str, summary: Option<S>) {
        let entries = self.namespaces.entry(namespace.into()).or_default();
        if let Some(entry) = entries.get_mut(name)
            && Some(&*entry.summary) == summary.as_ref()
        {
            entry.list = self.list;
            return;
        }
        let new = summary.map(Arc::new);
        let old = match new.clone() {
            Some(summary) => {
                let entry = Entry {
                    summary,
                    since: Timestamp::now(),
                    list: self.list,
                };
                entries.insert(name.into(), entry)
            }
            None => entries.remove(name),
        };
        if entries.is_empty() {
            self.namespaces.remove(namespace);
        }
        for summary in old.map(|entry| entry.summary).into_iter().chain(new) {
            let touched = || (namespace.to_owned(), summary.clone());
            (self.subscribers).retain(|subscriber| subscriber.unbounded_send(touched()).is_ok());
        }
    }

    fn drop_unlisted(&mut self) {
        let mut gone = Vec::new();
        for (namespace, entries) in &self.namespaces {
            let unlisted = entries.iter().filter(|(_, entry)| entry.list != self.list);
            gone.extend(unlisted.map(|(name, _)| (namespace.clone(), name.clone())));
        }
        for (namespace, name) in gone {
            self.put(&namespace, &name, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use k8s_openapi::api::core::v1::Pod;

    use super::*;

    fn list(index: &Index<String>, names: &[&str]) {
        let pods = names.iter().map(|name| {
            let mut pod = Pod::default();
            pod.metadata.namespace = Some("team".into());
            pod.metadata.name = Some((*name).into());
            Event::InitApply(pod)
        });
        for event in [Event::Init]
            .into_iter()
            .chain(pods)
            .chain([Event::InitDone])
        {
            index.apply(event, |pod| pod.metadata.name.clone());
        }
    }

    #[test]
    fn a_relist_reports_only_what_came_or_went() {
        let index = Index::default();
        list(&index, &["gone", "kept"]);
        let kept = index.in_namespace("team").remove(1);
        let mut changes = index.changes();

        list(&index, &["kept", "new"]);

        let touched = std::iter::from_fn(|| changes.next().now_or_never().flatten());
        let touched: Vec<_> = touched.map(|(_, name)| String::clone(&name)).collect();
        assert_eq!(touched, ["new", "gone"]);
        assert_eq!(index.in_namespace("team").len(), 2);
        assert_eq!(index.in_namespace("team")[0], kept);
    }
}
