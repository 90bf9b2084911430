//! Makes a history happen, and then asks the judges.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::reconcile::Check;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    adoption,
    cluster::Binding,
    cutting::cut,
    executor::{reconcile, resume},
    external::apply_external,
    history::{Edit, Event, Fault},
    leaks::judge_leaks,
    ledger,
    leftovers::lose_hints,
    model::{Model, READ_LAG},
    outcome::judge_outcome,
    quarantine::{self, TOKEN_LIFE},
    spec::{BindingKey, BindingName, ClusterId, Spec},
    verdict::{Verdict, ensure},
};

/// Longer than any of the planner's delays.
const ROUND: Duration = Duration::from_secs(310);
/// A round has room for one operation of Cosmos DB.
const MAX_ROUNDS: usize = 40;

/// On a violation, gives every event and write that led to it.
pub fn replay(events: &[Event]) -> Verdict {
    let mut model = Model::new();
    model.trace = Some(Vec::new());
    run_history(&mut model, events).map_err(|violation| {
        let trace = model.trace.unwrap_or_default().join("\n");
        format!("{trace}\nviolation: {violation}")
    })
}

/// The events, then calm, then the deletion of every binding.
pub fn run_history(model: &mut Model, events: &[Event]) -> Verdict {
    for &event in events {
        model.count("events");
        run_event(model, event)?;
    }

    calm_down(model);
    if model.incident.is_some() {
        lift(model)?;
        settle(model, true)?;
        model.now += TOKEN_LIFE * 2;
        settle(model, true)?;
        return judge_outcome(model);
    }
    settle(model, true)?;
    judge_leaks(model)?;
    ledger::judge_leaks(model)?;
    adoption::judge_marks(model)?;
    judge_outcome(model)?;

    for (owner, suspended) in model
        .bindings()
        .map(|(owner, b)| (owner, b.spec.suspend))
        .collect::<Vec<_>>()
    {
        if suspended {
            run_event(model, Event::Apply(owner, Edit::Suspend(false)))?;
        }
        run_event(model, Event::Remove(owner))?;
    }
    settle(model, true)?;
    judge_leaks(model)?;
    ledger::judge_leaks(model)?;
    adoption::judge_marks(model)?;
    judge_outcome(model)
}

fn calm_down(model: &mut Model) {
    model.note(|| "the faults stop".into());
    let azure = &mut model.azure;
    (azure.lock, azure.read_lag, azure.lists_lag) = (None, Duration::ZERO, false);
    model.now += ROUND;
}

fn lift(model: &mut Model) -> Verdict {
    if model.cluster(ClusterId::Blue).quarantine.is_none() {
        return Ok(());
    }
    quarantine::land_write_in_flight(model);
    calm_down(model);
    settle(model, true)?;
    model.now += ROUND;
    cut(model, Fault::Undisturbed, 0)?;
    quarantine::judge_cut(model)?;
    let cluster = model.cluster_mut(ClusterId::Blue);
    (cluster.quarantine, cluster.pass) = (None, None);
    model
        .incident
        .iter_mut()
        .for_each(|incident| incident.is_lifted = true);
    Ok(())
}

pub fn run_event(model: &mut Model, event: Event) -> Verdict {
    model.tick();
    model.note(|| format!("  {event:?}"));
    match event {
        Event::Apply(owner, edit) => {
            let present = model.cluster(owner.0).bindings.get(&owner);
            let mut spec = present.map_or_else(|| Spec::new(owner), |b| b.spec.clone());
            edit.apply(&mut spec);
            apply(model, owner, spec);
        }
        Event::Remove(owner) => remove(model, owner)?,
        Event::Rename(cluster_id) => {
            let [app, next] =
                [BindingName::App, BindingName::Next].map(|name| BindingKey(cluster_id, name));
            let bindings = &model.cluster(cluster_id).bindings;
            let (old, new) = if bindings.contains_key(&app) {
                (app, next)
            } else {
                (next, app)
            };
            if let Some(spec) = bindings.get(&old).map(|binding| binding.spec.clone()) {
                apply(model, new, spec);
                remove(model, old)?;
            }
        }
        Event::SetPolicy(cluster_id, restriction, revokes) => model
            .cluster_mut(cluster_id)
            .set_policy(restriction, revokes),
        Event::External(what, nth) => drop(apply_external(model, what, nth)),
        Event::Lock(group) => model.azure.lock = group,
        Event::Lag(reads, lists) => {
            // Lag does not turn time back.
            model.now += ROUND * 2;
            model.azure.read_lag = READ_LAG * reads.into();
            model.azure.lists_lag = lists;
        }
        Event::LoseStatus(owner) => {
            // A restore takes longer than any lag, and the operator does not survive it.
            model.cluster_mut(owner.0).pass = None;
            model.now += ROUND * 2;
            lose_hints(model, owner);
            if let Some(binding) = model.cluster_mut(owner.0).bindings.get_mut(&owner) {
                (Arc::make_mut(&mut binding.object).status, binding.cache) = (None, None);
                binding.resolved_roles.clear();
                binding.has_status = false;
            }
            ledger::note_unrecorded(model);
        }
        Event::RollPods(cluster_id) => model.cluster_mut(cluster_id).roll_pods(),
        Event::StartPods(cluster_id) => model.cluster_mut(cluster_id).start_pods(),
        Event::Wait(seconds) => model.now += Duration::from_secs(seconds),
        Event::Reconcile(owner, fault, after) => {
            let check = if after % 2 == 0 {
                Check::Skip
            } else {
                Check::Due
            };
            reconcile(model, owner, check, fault, after)?;
        }
        Event::Settle => settle(model, false)?,
        Event::Quarantine(is_whole_namespace) => quarantine::begin(model, is_whole_namespace),
        Event::Cut(fault, after) => {
            cut(model, fault, after)?;
            quarantine::land_write_in_flight(model);
        }
        Event::ForceOut(owner) => {
            model.cluster_mut(owner.0).pass = None;
            lose_hints(model, owner);
            model.cluster_mut(owner.0).bindings.remove(&owner);
            ledger::note_unrecorded(model);
        }
        Event::Lift => lift(model)?,
    }
    Ok(())
}

fn apply(model: &mut Model, owner: BindingKey, spec: Spec) {
    let (api_spec, now) = (spec.to_api(owner), model.now);
    let bindings = &mut model.cluster_mut(owner.0).bindings;
    let binding = bindings.entry(owner).or_insert_with(|| {
        let mut object = WorkloadIdentityBinding::new(owner.name(), api_spec.clone());
        object.metadata.uid = Some(format!("{owner:?} of {now}"));
        object.metadata.namespace = Some(owner.namespace().into());
        Binding {
            spec: spec.clone(),
            object: Arc::new(object),
            cache: None,
            resolved_roles: BTreeSet::new(),
            has_status: false,
            beside_typo: BTreeSet::new(),
        }
    });
    let object = Arc::make_mut(&mut binding.object);
    *object.metadata.generation.get_or_insert(0) += 1;
    let stays = (spec.identity, spec.profile) == (binding.spec.identity, binding.spec.profile);
    binding
        .resolved_roles
        .retain(|&role| stays && spec.has_role(role));
    if spec.typo {
        (binding.beside_typo).extend(spec.roles.iter().map(|&(role, _)| role));
    }
    (object.spec, binding.spec) = (api_spec, spec);
}

fn remove(model: &mut Model, owner: BindingKey) -> Verdict {
    let now = model.now;
    let cluster = model.cluster_mut(owner.0);
    let Ok(object) = cluster.binding_mut(owner) else {
        return Ok(());
    };
    if object.metadata.finalizers.is_none() {
        cluster.bindings.remove(&owner);
        return resume(model, owner.0);
    }
    object.metadata.deletion_timestamp.get_or_insert(Time(now));
    *object.metadata.generation.get_or_insert(0) += 1;
    Ok(())
}

/// Runs drift checks until a whole round of them writes nothing.
fn settle(model: &mut Model, pods_roll: bool) -> Verdict {
    let mut quiet_rounds = 0;
    for _ in 0..MAX_ROUNDS {
        let writes = model.counts["writes"];
        model.is_waiting = false;
        cut(model, Fault::Undisturbed, 0)?;
        for cluster_id in [ClusterId::Blue, ClusterId::Green] {
            resume(model, cluster_id)?;
            let cluster = model.cluster_mut(cluster_id);
            if pods_roll || cluster.pods.is_empty() {
                cluster.roll_pods();
            }
            for owner in Vec::from_iter(cluster.bindings.keys().copied()) {
                reconcile(model, owner, Check::Due, Fault::Undisturbed, 0)?;
            }
        }
        quiet_rounds = if model.counts["writes"] == writes {
            quiet_rounds + 1
        } else {
            0
        };
        // Under a lock, deletions are tried for ever.
        let is_futile = model.azure.lock.is_some() && !model.is_waiting;
        if quiet_rounds > usize::from(model.is_waiting) || is_futile {
            return Ok(());
        }
        model.now += ROUND;
    }
    ensure!(!pods_roll, "the writes never stop");
    Ok(())
}
