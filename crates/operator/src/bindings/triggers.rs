//! Which change in the cluster has which bindings reconciled.

use std::{collections::HashMap, sync::Arc};

use azbind_api::{
    conditions::{kind, reason},
    keys,
    v1alpha1::WorkloadIdentityBinding,
};
use azbind_core::{
    cluster::{ObjectKey, OutputKind},
    policy,
    request::wanted_outputs,
};
use futures::{
    Stream, StreamExt,
    channel::mpsc::{self, UnboundedSender},
    stream::{self, BoxStream},
};
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use kube::{Api, Resource, ResourceExt, core::PartialObjectMeta, runtime::watcher::Event};
use parking_lot::Mutex;

use super::memory::Memories;
use crate::{
    cache::{BindingRef, Cache, Change},
    context::Context,
    watch::{self, Watchable},
};

/// The bindings that publish to each object, by its namespace and key. Accounts and ConfigMaps
/// are not cached: a pass reads the few that it needs.
type Publishers = Arc<Mutex<HashMap<(String, ObjectKey), Vec<String>>>>;

pub(super) struct Triggers {
    publishers: Publishers,
    requeue: UnboundedSender<BindingRef>,
}

impl Triggers {
    /// The stream names every binding once, and then those that a change concerns.
    pub async fn start(
        cx: &Context,
        memories: Memories,
    ) -> (Self, impl Stream<Item = BindingRef> + use<>) {
        let publishers = Publishers::default();
        let (requeue, requeued) = mpsc::unbounded();
        let created = format!("{}=true", keys::OUTPUT);
        let (accounts, config_maps) = tokio::join!(
            outputs::<PartialObjectMeta<ServiceAccount>>(
                cx,
                OutputKind::ServiceAccount,
                "",
                &publishers
            ),
            outputs::<PartialObjectMeta<ConfigMap>>(
                cx,
                OutputKind::ConfigMap,
                &created,
                &publishers
            ),
        );
        let dependencies = dependency_changes(cx);

        let (cache, index) = (cx.cache.clone(), publishers.clone());
        let bindings = cx.cache.bindings.replay().map(move |change| {
            if let Some(old) = &change.old
                && change.touches(|binding| (binding.uid(), binding.metadata.generation))
            {
                reindex(&index, old, change.new.as_deref());
                if change.new.is_none() {
                    memories.forget(&BindingRef::from_obj(old));
                }
            }
            affected_by_binding(&cache, &change)
        });
        let batches = stream::select_all([bindings.boxed(), dependencies, accounts, config_maps]);
        (
            Self {
                publishers,
                requeue,
            },
            stream::select(batches.flat_map(stream::iter), requeued),
        )
    }

    pub fn requeue(&self) -> UnboundedSender<BindingRef> {
        self.requeue.clone()
    }

    /// Must come before the pass reads the objects, or a change could fall in between.
    pub fn watch_outputs(&self, binding: &WorkloadIdentityBinding) {
        let mut publishers = self.publishers.lock();
        for key in wanted_outputs(binding) {
            let names = publishers
                .entry((binding.namespace().into(), key))
                .or_default();
            if !names.iter().any(|name| name == binding.name()) {
                names.reserve_exact(1);
                names.push(binding.name().into());
            }
        }
    }
}

fn reindex(
    publishers: &Publishers,
    old: &WorkloadIdentityBinding,
    new: Option<&WorkloadIdentityBinding>,
) {
    let kept = new.map(wanted_outputs).unwrap_or_default();
    let mut publishers = publishers.lock();
    for key in wanted_outputs(old)
        .into_iter()
        .filter(|key| !kept.contains(key))
    {
        let key = (old.namespace().into(), key);
        if let Some(names) = publishers.get_mut(&key) {
            names.retain(|name| name != old.name());
            if names.is_empty() {
                publishers.remove(&key);
            }
        }
    }
}

/// Changes to status are ignored, or every report would cause another pass.
fn affected_by_binding(cache: &Cache, change: &Change<WorkloadIdentityBinding>) -> Vec<BindingRef> {
    let mut affected = Vec::new();
    let edited = change.touches(|b| (b.uid(), b.metadata.generation, b.is_deleting()));
    if let Some(new) = &change.new {
        let lost = |has: fn(&WorkloadIdentityBinding) -> bool| {
            change.old.as_deref().is_some_and(has) && !has(new)
        };
        if edited
            || change.touches(|binding| binding.annotations().get(keys::RECONCILE))
            || lost(|binding| {
                binding
                    .finalizers()
                    .iter()
                    .any(|name| name == keys::FINALIZER)
            })
            || lost(|binding| ready_reason(binding).is_some())
        {
            affected.push(BindingRef::from_obj(new));
        }
    }
    if let Some(old) = change.old.as_ref().filter(|_| edited) {
        const WAITS_FOR_A_NEIGHBOUR: [&str; 4] = [
            reason::POLICY_DENIED,
            reason::SERVICE_ACCOUNT_CONFLICT,
            reason::CONFIG_MAP_CONFLICT,
            reason::HANDING_OVER,
        ];
        let mut neighbours = cache.bindings.in_namespace(old.namespace());
        neighbours.retain(|other| {
            ready_reason(other).is_some_and(|r| WAITS_FOR_A_NEIGHBOUR.contains(&r))
        });
        affected.extend(keys_of(neighbours));
    }
    affected
}

fn ready_reason(binding: &WorkloadIdentityBinding) -> Option<&str> {
    Some(&binding.condition(kind::READY)?.reason)
}

/// Profiles, policies, quarantines, holds, namespaces' labels and the issuer.
fn dependency_changes(cx: &Context) -> BoxStream<'static, Vec<BindingRef>> {
    let cache = cx.cache.clone();
    let profiles = cx.cache.profiles.changes().map(move |change| {
        let mut bindings = Vec::new();
        if change.touches(|p| {
            (
                p.uid(),
                p.metadata.generation,
                p.status.as_ref().and_then(|s| s.swept_issuers.last()),
            )
        }) {
            bindings = cache.bindings.all();
            bindings.retain(|binding| {
                change
                    .versions()
                    .any(|p| binding.uses_profile(&p.name_any()))
            });
        }
        keys_of(bindings)
    });

    let cache = cx.cache.clone();
    let policies = cx.cache.policies.changes().map(move |change| {
        let mut namespaces = Vec::new();
        if change.touches(|policy| (policy.uid(), policy.metadata.generation)) {
            namespaces = cache.namespaces.all();
            namespaces.retain(|namespace| {
                let (name, labels) = (namespace.name_any(), namespace.labels());
                change
                    .versions()
                    .any(|policy| policy::selects(&policy.spec.namespaces, &name, labels))
            });
        }
        keys_of(
            namespaces
                .iter()
                .flat_map(|namespace| cache.bindings.in_namespace(&namespace.name_any())),
        )
    });

    let cache = cx.cache.clone();
    let namespaces = cx.cache.namespaces.changes().map(move |change| {
        let relabelled = change
            .new
            .iter()
            .filter(|_| change.touches(|namespace| namespace.labels()));
        keys_of(relabelled.flat_map(|namespace| cache.bindings.in_namespace(&namespace.name_any())))
    });

    let cache = cx.cache.clone();
    let quarantines = cx.cache.quarantines.changes().map(move |change| {
        let mut bindings = Vec::new();
        if change.touches(|q| {
            (
                q.uid(),
                q.metadata.generation,
                q.status
                    .as_ref()
                    .map(|s| (s.observed_generation, &s.bindings)),
            )
        }) {
            for quarantine in change.versions() {
                let all = cache
                    .bindings
                    .in_namespace(&quarantine.spec.namespace)
                    .into_iter();
                bindings.extend(all.filter(|b| quarantine.covers(b.namespace(), b.name())));
            }
        }
        keys_of(bindings)
    });

    let cache = cx.cache.clone();
    let holds = cx.cache.holds.changes().map(move |change| {
        let mut bindings = cache.bindings.all();
        bindings.retain(|binding| {
            change.versions().any(|hold| {
                let principal = Some(hold.principal.to_string());
                let mut records = binding.inventory().iter();
                hold.has_cut(binding)
                    || hold.applies_to(binding) && records.any(|r| r.principal_id == principal)
            })
        });
        keys_of(bindings)
    });

    let cache = cx.cache.clone();
    let issuer = cx
        .sessions
        .issuer
        .changes()
        .map(move |()| keys_of(cache.bindings.all()));

    stream::select_all([
        profiles.boxed(),
        policies.boxed(),
        namespaces.boxed(),
        quarantines.boxed(),
        holds.boxed(),
        issuer.boxed(),
    ])
    .boxed()
}

/// Returns once the first list is over, so that no later change is missed.
async fn outputs<K: Watchable + Resource<DynamicType = ()>>(
    cx: &Context,
    kind: OutputKind,
    selector: &str,
    publishers: &Publishers,
) -> BoxStream<'static, Vec<BindingRef>> {
    let config = watch::config().labels(selector);
    let mut events = watch::events(Api::<K>::all(cx.client.clone()), config);
    while !matches!(events.next().await, Some(Ok(Event::InitDone)) | None) {}

    let publishers = publishers.clone();
    let affected = move |event| {
        let Ok(Event::Apply(object) | Event::InitApply(object) | Event::Delete(object)) = event
        else {
            return Vec::new();
        };
        let object: K = object;
        let key = (
            object.namespace().unwrap_or_default(),
            ObjectKey {
                kind,
                name: object.name_any(),
            },
        );
        let publishers = publishers.lock();
        publishers
            .get(&key)
            .into_iter()
            .flatten()
            .map(|name| BindingRef::new(name).within(&key.0))
            .collect()
    };
    events.map(affected).boxed()
}

fn keys_of(bindings: impl IntoIterator<Item = Arc<WorkloadIdentityBinding>>) -> Vec<BindingRef> {
    bindings
        .into_iter()
        .map(|binding| BindingRef::from_obj(&binding))
        .collect()
}
