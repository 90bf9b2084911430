//! Which change in the cluster has which bindings reconciled.

use std::sync::Arc;

use azbind_api::{
    conditions::{kind, reason},
    keys,
    v1alpha1::WorkloadIdentityBinding,
};
use azbind_core::policy;
use futures::{
    Stream, StreamExt,
    channel::mpsc::{self, UnboundedSender},
    stream::{self, BoxStream},
};
use kube::ResourceExt;

use super::{memory::Memories, publishers::Publishers};
use crate::{
    cache::{BindingRef, Cache, Change},
    context::Context,
};

pub(super) struct Triggers {
    pub publishers: Publishers,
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
        let outputs = publishers.changes(&cx.client).await;
        let dependencies = dependency_changes(cx);

        let (cache, index) = (cx.cache.clone(), publishers.clone());
        let bindings = cx.cache.bindings.replay().map(move |change| {
            if let Some(old) = &change.old
                && change.touches(|binding| (binding.uid(), binding.metadata.generation))
            {
                index.prune(old, change.new.as_deref());
                if change.new.is_none() {
                    memories.forget(&BindingRef::from_obj(old));
                }
            }
            affected_by_binding(&cache, &change)
        });
        let batches = stream::select_all([bindings.boxed(), dependencies, outputs]);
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

/// Profiles, policies, templates, quarantines, holds, namespaces' labels and the issuer.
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
    let templates = cx.cache.templates.changes().map(move |change| {
        let mut bindings = Vec::new();
        if change.touches(|template| (template.uid(), template.metadata.generation))
            && let Some(name) = change.versions().next().map(|template| template.name())
        {
            bindings = cache.bindings.all();
            // It may have come to allow what a binding lists itself.
            bindings.retain(|binding| {
                binding.rests_on_template(name)
                    || ready_reason(binding) == Some(reason::POLICY_DENIED)
            });
        }
        keys_of(bindings)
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
        templates.boxed(),
        namespaces.boxed(),
        quarantines.boxed(),
        holds.boxed(),
        issuer.boxed(),
    ])
    .boxed()
}

fn keys_of(bindings: impl IntoIterator<Item = Arc<WorkloadIdentityBinding>>) -> Vec<BindingRef> {
    bindings
        .into_iter()
        .map(|binding| BindingRef::from_obj(&binding))
        .collect()
}
