//! Watches the objects that bindings publish to. A pass reads the few that it needs, so this keeps
//! only enough to tell that one has changed, and whose values it holds.

use std::{sync::Arc, time::Duration};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::{
    cluster::{ObjectKind, OutputKey},
    request::wanted_outputs,
};
use futures::{Stream, StreamExt, future::join_all, stream::select_all};
use kube::{
    Api, Client, Error, ResourceExt,
    api::ListParams,
    core::{DynamicObject, PartialObjectMeta},
};
use strum::VariantArray;
use tokio::{
    sync::{Mutex, SetOnce},
    time::Instant,
};

use crate::{
    cache::{Change, Watched},
    watch,
};

/// How long one listing of a kind that is not watched serves the bindings that lost their status.
const SHARED_LISTING: Duration = Duration::from_mins(1);

type Metadata = PartialObjectMeta<DynamicObject>;
/// Objects with their namespaces.
type Listed = Vec<(String, Arc<Summary>)>;

#[derive(PartialEq)]
pub(super) struct Summary {
    name: Box<str>,
    version: Box<str>,
    /// Those of azbind.
    managers: Box<[Box<str>]>,
}

pub(super) struct OutputWatch(Vec<KindWatch>);

struct KindWatch {
    kind: ObjectKind,
    api: Api<Metadata>,
    objects: Watched<Summary>,
    /// Another project's kind is watched only once a binding has asked for it.
    is_wanted: SetOnce<()>,
    /// Until then: its objects that azbind has applied to.
    listing: Mutex<Option<(Instant, Listed)>>,
}

impl OutputWatch {
    pub fn new(client: &Client) -> Self {
        let watch = |&kind: &ObjectKind| KindWatch {
            kind,
            api: Api::all_with(client.clone(), &kind.resource()),
            objects: Watched::default(),
            is_wanted: SetOnce::new_with((!kind.is_custom()).then_some(())),
            listing: Mutex::default(),
        };
        Self(ObjectKind::VARIANTS.iter().map(watch).collect())
    }

    /// Keeps the watches going for as long as it runs.
    pub async fn follow(&self) {
        let watches = self.0.iter().map(KindWatch::follow);
        join_all(watches).await;
    }

    /// Waits for accounts and ConfigMaps. The first list of another kind counts as changes.
    pub async fn loaded(&self) {
        for watch in self.0.iter().filter(|watch| !watch.kind.is_custom()) {
            watch.objects.loaded().await;
        }
    }

    /// Must come before the pass reads the objects, or a change could fall in between.
    pub fn want(&self, binding: &WorkloadIdentityBinding) {
        for key in wanted_outputs(binding) {
            let watches = self.0.iter().filter(|watch| watch.kind == key.kind);
            watches.for_each(|watch| _ = watch.is_wanted.set(()));
        }
    }

    /// Each object that has changed, with its namespace. A relist gives only what differs.
    pub fn changes(&self) -> impl Stream<Item = (String, OutputKey)> + use<> {
        select_all(self.0.iter().map(|watch| {
            let kind = watch.kind;
            watch.objects.changes().map(move |change: Change<Summary>| {
                let name = change.versions().map(|object| &*object.name).next();
                let name = name.unwrap_or_default().into();
                (change.namespace, OutputKey { kind, name })
            })
        }))
    }

    /// The objects to which the binding has applied something.
    pub async fn applied_by(
        &self,
        binding: &WorkloadIdentityBinding,
    ) -> kube::Result<Vec<OutputKey>> {
        let mut keys = Vec::new();
        for watch in &self.0 {
            for object in watch.in_namespace(binding.namespace()).await? {
                let (kind, name) = (watch.kind, object.name.to_string());
                let key = OutputKey { kind, name };
                if object
                    .managers
                    .contains(&key.manager(binding.name()).into())
                {
                    keys.push(key);
                }
            }
        }
        Ok(keys)
    }
}

impl KindWatch {
    async fn follow(&self) {
        self.is_wanted.wait().await;
        let config = watch::config().labels(self.selector());
        let summarise = |object: &Metadata| Some(Summary::of(object));
        self.objects
            .follow(self.api.clone(), config, summarise)
            .await;
    }

    fn selector(&self) -> &'static str {
        match self.kind {
            ObjectKind::ConfigMap => azbind_api::keys::OUTPUT,
            _ => "",
        }
    }

    async fn in_namespace(&self, namespace: &str) -> kube::Result<Vec<Arc<Summary>>> {
        if self.objects.is_current() {
            return Ok(self.objects.in_namespace(namespace));
        }
        let mut listing = self.listing.lock().await;
        let (_, objects) = match listing
            .take()
            .filter(|(at, _)| at.elapsed() < SHARED_LISTING)
        {
            Some(recent) => listing.insert(recent),
            None => listing.insert((Instant::now(), self.list().await?)),
        };
        let here = objects.iter().filter(|(other, _)| other == namespace);
        Ok(here.map(|(_, object)| object.clone()).collect())
    }

    async fn list(&self) -> kube::Result<Listed> {
        let mut params = ListParams::default()
            .labels(self.selector())
            .limit(watch::PAGE_SIZE);
        let mut found = Vec::new();
        loop {
            let page = match self.api.list(&params).await {
                // An administrator may withhold the rights to another project's kind.
                Err(Error::Api(status))
                    if self.kind.is_custom() && matches!(status.code, 403 | 404) =>
                {
                    return Ok(found);
                }
                page => page?,
            };
            let objects = page
                .iter()
                .map(|o| (o.namespace().unwrap_or_default(), Summary::of(o).into()));
            found.extend(
                objects.filter(|(_, object): &(_, Arc<Summary>)| !object.managers.is_empty()),
            );
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(found);
            }
        }
    }
}

impl Summary {
    fn of(object: &Metadata) -> Self {
        let managers = object
            .managed_fields()
            .iter()
            .filter_map(|entry| entry.manager.as_deref());
        Self {
            name: object.name_any().into(),
            version: object.resource_version().unwrap_or_default().into(),
            managers: (managers
                .filter(|name| name.starts_with("azbind/"))
                .map(Into::into))
            .collect(),
        }
    }
}
