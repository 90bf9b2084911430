//! Which change in the cluster has which bindings reconciled, and how urgently.

use std::sync::Arc;

use azbind_api::{
    conditions::{kind, reason},
    keys,
    v1alpha1::WorkloadIdentityBinding,
};
use azbind_azure::Urgency;
use azbind_core::{policy, request::wanted_outputs};
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use kube::ResourceExt;

use super::{
    reconciler::Reconciler,
    work::{Cause, Key, Work},
};
use crate::{
    cache::{Cache, Change, Watched},
    context::Context,
};

type Binding = Arc<WorkloadIdentityBinding>;
type Triggered = BoxStream<'static, Vec<(Binding, Work)>>;

const EDIT: Work = Work::new(Urgency::Edit);
const BULK: Work = Work::new(Urgency::Bulk);

/// Names every binding once, and then those that a change concerns.
pub(super) fn all(reconciler: &Reconciler) -> impl Stream<Item = (Key, Work)> {
    let cache = reconciler.cx.cache.clone();
    let bindings = (cache.bindings.replay()).map(move |change| by_binding(&cache, &change));
    let cache = reconciler.cx.cache.clone();
    let outputs = reconciler.outputs.changes().map(move |(namespace, key)| {
        let mut bindings = cache.bindings.in_namespace(&namespace);
        bindings.retain(|binding| wanted_outputs(binding).contains(&key));
        each(bindings, EDIT)
    });
    let streams = [bindings.boxed(), outputs.boxed()];
    stream::select_all(streams.into_iter().chain(dependencies(&reconciler.cx)))
        .flat_map(stream::iter)
        .map(|(binding, work)| (Key::of(&binding), adjust(reconciler, &binding, work)))
}

/// What the binding's state says about the work, whatever caused it.
fn adjust(reconciler: &Reconciler, binding: &WorkloadIdentityBinding, work: Work) -> Work {
    let cache = &reconciler.cx.cache;
    let is_held = || (cache.holds_of(binding).iter()).any(|hold| hold.has_cut(binding));
    if work.urgency == Urgency::Deletion || binding.is_deleting() && work == EDIT {
        Work::new(Urgency::Deletion)
    } else if cache.quarantine_of(binding).is_some() && !binding.is_deleting() {
        Work::new(Urgency::Quarantine)
    } else if binding.is_settled() && !reconciler.memories.knows(binding) && !is_held() {
        // The operator has just started.
        Work::CHECK
    } else {
        work
    }
}

/// Changes to status are ignored, or every report would cause another pass.
fn by_binding(cache: &Cache, change: &Change<WorkloadIdentityBinding>) -> Vec<(Binding, Work)> {
    let is_edited = change.touches(|b| (b.uid(), b.metadata.generation, b.is_deleting()));
    let own = match (&change.old, &change.new) {
        (_, Some(new)) => own_work(change, new, is_edited).map(|work| (new.clone(), work)),
        // Its turn finds that it is gone, and forgets it.
        (old, None) => old.clone().map(|old| (old, Work::new(Urgency::Deletion))),
    };
    let mut neighbours = Vec::new();
    if is_edited && change.old.is_some() {
        const WAITS_FOR_A_NEIGHBOUR: [&str; 3] = [
            reason::SERVICE_ACCOUNT_CONFLICT,
            reason::CONFIG_MAP_CONFLICT,
            reason::HANDING_OVER,
        ];
        // A denial can rest on the quota, in which only a binding that leaves makes room.
        let makes_room = change.new.as_ref().is_none_or(|new| new.is_deleting());
        neighbours = cache.bindings.in_namespace(&change.namespace);
        neighbours.retain(|other| {
            ready_reason(other).is_some_and(|reason| {
                WAITS_FOR_A_NEIGHBOUR.contains(&reason)
                    || makes_room && reason == reason::POLICY_DENIED
            })
        });
    }
    own.into_iter().chain(each(neighbours, BULK)).collect()
}

fn own_work(
    change: &Change<WorkloadIdentityBinding>,
    new: &WorkloadIdentityBinding,
    is_edited: bool,
) -> Option<Work> {
    let has_finalizer = |binding: &WorkloadIdentityBinding| !binding.finalizers().is_empty();
    let has_status = |binding: &WorkloadIdentityBinding| ready_reason(binding).is_some();
    let Some(old) = &change.old else {
        // Nobody waits for one that is only failing, or that a restore has brought back.
        let is_restored = has_finalizer(new) && !has_status(new);
        let is_awaited = new.is_deleting()
            || new.requested_reconcile().is_some() && !is_restored
            || !new.is_observed() && !is_restored
            || [reason::PROGRESSING, reason::PROPAGATING]
                .map(Some)
                .contains(&ready_reason(new));
        return Some(if is_awaited { EDIT } else { BULK });
    };
    if is_edited {
        Some(EDIT)
    } else if has_finalizer(old) && !has_finalizer(new) || has_status(old) && !has_status(new) {
        Some(BULK)
    } else {
        let cause = Cause::ReconcileRequest;
        (change.touches(|b| b.annotations().get(keys::RECONCILE))).then_some(Work { cause, ..EDIT })
    }
}

fn ready_reason(binding: &WorkloadIdentityBinding) -> Option<&str> {
    Some(&binding.condition(kind::READY)?.reason)
}

/// Profiles, policies, templates, namespaces' labels, quarantines, holds and the issuer.
fn dependencies(cx: &Context) -> [Triggered; 7] {
    let cache = &cx.cache;
    let by_policy = Work {
        cause: Cause::Policy,
        ..BULK
    };
    let all = cache.clone();
    let issuer = (cx.sessions.issuer.changes()).map(move |()| each(all.bindings.all(), BULK));
    [
        on(cache, &cache.profiles, BULK, |cache, change| {
            let matters = change.touches(|p| {
                let swept = p.status.as_ref().and_then(|s| s.swept_issuers.last());
                (p.uid(), p.metadata.generation, swept)
            });
            let name = change.versions().next().filter(|_| matters)?.name_any();
            Some(matching(cache, |binding| binding.uses_profile(&name)))
        }),
        on(cache, &cache.policies, by_policy, |cache, change| {
            (change.touches(|policy| (policy.uid(), policy.metadata.generation))).then(|| {
                let selected = cache.namespaces.all().into_iter().filter(|namespace| {
                    let (name, labels) = (namespace.name_any(), namespace.labels());
                    (change.versions()).any(|p| policy::selects(&p.spec.namespaces, &name, labels))
                });
                selected
                    .flat_map(|n| cache.bindings.in_namespace(&n.name_any()))
                    .collect()
            })
        }),
        on(cache, &cache.templates, BULK, |cache, change| {
            let matters = change.touches(|template| (template.uid(), template.metadata.generation));
            let name = change.versions().next().filter(|_| matters)?.name();
            // It may have come to allow what a binding lists itself.
            Some(matching(cache, |binding| {
                binding.rests_on_template(name)
                    || ready_reason(binding) == Some(reason::POLICY_DENIED)
            }))
        }),
        on(cache, &cache.namespaces, BULK, |cache, change| {
            let relabelled = change
                .new
                .as_ref()
                .filter(|_| change.touches(|n| n.labels()))?;
            Some(cache.bindings.in_namespace(&relabelled.name_any()))
        }),
        on(cache, &cache.quarantines, EDIT, |cache, change| {
            let matters = change.touches(|q| {
                let status = (q.status.as_ref()).map(|s| (s.observed_generation, &s.bindings));
                (q.uid(), q.metadata.generation, status)
            });
            let covered = change.versions().flat_map(|quarantine| {
                let all = cache
                    .bindings
                    .in_namespace(&quarantine.spec.namespace)
                    .into_iter();
                all.filter(|binding| quarantine.covers(binding.namespace(), binding.name()))
            });
            matters.then(|| covered.collect())
        }),
        on(cache, &cache.holds, EDIT, |cache, change| {
            Some(matching(cache, |binding| {
                change.versions().any(|hold| {
                    let principal = Some(hold.principal.to_string());
                    let mut records = binding.inventory().iter();
                    hold.has_cut(binding)
                        || hold.applies_to(binding) && records.any(|r| r.principal_id == principal)
                })
            }))
        }),
        issuer.boxed(),
    ]
}

/// `affected` gives `None` for a change that does not matter.
fn on<V: Send + Sync + 'static>(
    cache: &Cache,
    watched: &Watched<V>,
    work: Work,
    affected: fn(&Cache, &Change<V>) -> Option<Vec<Binding>>,
) -> Triggered {
    let cache = cache.clone();
    let triggered = move |change| each(affected(&cache, &change).unwrap_or_default(), work);
    watched.changes().map(triggered).boxed()
}

fn matching(cache: &Cache, matches: impl Fn(&Binding) -> bool) -> Vec<Binding> {
    cache.bindings.all().into_iter().filter(matches).collect()
}

fn each(bindings: Vec<Binding>, work: Work) -> Vec<(Binding, Work)> {
    bindings
        .into_iter()
        .map(|binding| (binding, work))
        .collect()
}
