//! The operator's loop, one step at a time so that anything can happen in between.

use std::{collections::BTreeMap, mem};

use azbind_api::v1alpha1::DeletionPolicy;
use azbind_core::{
    azure::{Failure, FailureKind, Response},
    cluster,
    quarantine::Quarantined,
    reconcile::{self, Check, GracePeriods, Input, Outcome, Read, Step, Write},
};

use crate::{
    adoption,
    azure::{read_key, write_key},
    history::Fault,
    leaks::judge_replaced,
    ledger,
    leftovers::{expect_recovery, note_hints},
    model::Model,
    pass::Pass,
    quarantine,
    safety::{judge_grounds, judge_write},
    spec::{BindingKey, ClusterId, Restriction},
    verdict::{Verdict, ensure},
};

const MAX_ROUNDS: usize = 40;

/// Finishes a paused pass of the same cluster first.
pub fn reconcile(
    model: &mut Model,
    owner: BindingKey,
    check: Check,
    fault: Fault,
    after: usize,
) -> Verdict {
    resume(model, owner.0)?;
    match begin(model, owner, check) {
        Some(pass) => run_pass(model, pass, fault, after),
        None => Ok(()),
    }
}

pub fn resume(model: &mut Model, cluster_id: ClusterId) -> Verdict {
    let paused = model.cluster_mut(cluster_id).pass.take();
    paused.map_or(Ok(()), |pass| run_pass(model, pass, Fault::Undisturbed, 0))
}

fn begin(model: &mut Model, owner: BindingKey, check: Check) -> Option<Pass> {
    let now = model.now;
    if model.cluster(owner.0).bindings.get(&owner)?.cache.is_none() {
        model.note_lost_writes(owner);
    }
    let cluster = model.cluster_mut(owner.0);
    let binding = cluster.bindings.get_mut(&owner)?;
    let (spec, beside_typo) = (binding.spec.clone(), binding.beside_typo.clone());
    let basis = (
        spec.suspend,
        binding.object.is_deleting(),
        spec.profile,
        cluster.revokes,
    );
    let basis = format!("{basis:?}");
    let (observed, before) = binding.cache.take().unwrap_or_default();
    let check = if basis == before { check } else { Check::Due };
    let quarantine = Quarantined::of(cluster.quarantine.as_slice(), &binding.object);
    let was_cut = quarantine.is_some() || binding.object.quarantine().is_some();
    let check = if was_cut { Check::Forced } else { check };
    let is_check = check == Check::Due && binding.object.is_observed();
    let input = Input {
        binding: (*binding.object).clone(),
        profiles: cluster.profiles.clone(),
        policies: cluster.policies.clone(),
        references: Default::default(),
        is_reconcile_limited: false,
        own_client_ids: [].into(),
        quarantine,
        holds: cluster.holds.clone(),
        grace: GracePeriods::default(),
    };
    let (restriction, revokes) = (cluster.restriction, cluster.revokes);
    let mut planner = reconcile::Pass::begin(input, observed, check, now);
    planner.follow(&cluster.recent_writes, now);
    model.count("passes");
    let (read, steps) = Default::default();
    Some(Pass {
        owner,
        spec,
        beside_typo,
        restriction,
        revokes,
        is_allowed: false,
        read,
        listed_specs: BTreeMap::new(),
        created_at: None,
        is_check,
        planner,
        basis,
        steps,
        rounds: 0,
    })
}

fn run_pass(model: &mut Model, mut pass: Pass, mut fault: Fault, mut after: usize) -> Verdict {
    let owner = pass.owner;
    // An entry whose role has been renamed may name nothing, and so ask for nothing.
    pass.is_allowed = pass.restriction.allows(&pass.spec)
        || matches!(pass.restriction, Restriction::OfRole(role) if model.azure.is_renamed(role));
    loop {
        if pass.steps.is_empty() {
            let Some(steps) = pass.planner.next_steps(model.now) else {
                return finish(model, pass);
            };
            pass.rounds += 1;
            ensure!(pass.rounds < MAX_ROUNDS, "a pass of {owner:?} does not end");
            pass.steps = steps;
            // The steps of one plan may run in any order.
            let first = model.now.as_millisecond().unsigned_abs() as usize % pass.steps.len();
            pass.steps.rotate_left(first);
        }

        let is_exposed = match fault {
            Fault::Undisturbed => false,
            Fault::ReadFails => matches!(pass.steps[0], Step::Read(Read::Azure { .. })),
            _ => matches!(pass.steps[0], Step::Write(..)),
        };
        let is_injected = is_exposed && after == 0;
        after = after.saturating_sub(is_exposed.into());
        let injected = if is_injected {
            mem::replace(&mut fault, Fault::Undisturbed)
        } else {
            Fault::Undisturbed
        };
        if is_injected {
            model.count("faults");
            model.note(|| format!("    {injected:?}"));
        }
        match injected {
            Fault::Crash => {
                let now = model.now;
                model.cluster_mut(owner.0).restart_operator(now);
                return Ok(());
            }
            Fault::BrokenOff => {
                for step in mem::take(&mut pass.steps) {
                    let outcome = failure(&step);
                    pass.planner.record(step, outcome, model.now);
                }
                pass.basis.clear();
                store_cache(model, pass);
                return Ok(());
            }
            Fault::Pause => {
                model.cluster_mut(owner.0).pass = Some(pass);
                return Ok(());
            }
            _ => {}
        }
        let step = pass.steps.remove(0);
        let outcome = match injected {
            Fault::Undisturbed => perform(model, &mut pass, &step)?,
            Fault::ReplyLost => perform(model, &mut pass, &step).map(|_| failure(&step))?,
            _ => failure(&step),
        };
        if injected == Fault::ReplyLost {
            model.note_lost_writes(owner);
        }
        pass.planner.record(step, outcome, model.now);
    }
}

fn finish(model: &mut Model, pass: Pass) -> Verdict {
    let (owner, requeue) = (pass.owner, pass.planner.requeue());
    model.is_waiting |= requeue.wake_at.is_some();
    let binding = model.cluster(owner.0).bindings.get(&owner);
    let holds = |kind| binding.is_some_and(|b| b.object.holds(kind));
    let is_whole = pass.created_at.is_none() && requeue.retry.is_none();
    if requeue.retry.is_none() && holds("Synced") && model.incident.is_none() {
        judge_replaced(model, &pass)?;
    }
    if pass.is_check && is_whole && holds("Ready") && holds("Synced") {
        expect_recovery(model, &pass);
    }
    if let Some(binding) = model.cluster_mut(owner.0).bindings.get_mut(&owner)
        && binding.is_ready()
        && binding.object.is_observed()
    {
        binding.resolved_roles = binding.spec.roles.iter().map(|&(role, _)| role).collect();
    }
    store_cache(model, pass);
    Ok(())
}

/// Hands on what the operator keeps in memory between passes.
fn store_cache(model: &mut Model, mut pass: Pass) {
    let (owner, now) = (pass.owner, model.now);
    let written = pass.planner.take_writes();
    model
        .cluster_mut(owner.0)
        .recent_writes
        .extend(written, now);
    let (_, observed, _) = pass.planner.finish();
    if let Some(binding) = model.cluster_mut(owner.0).bindings.get_mut(&owner) {
        binding.cache = Some((observed, pass.basis));
    }
}

fn perform(model: &mut Model, pass: &mut Pass, step: &Step) -> Result<Outcome, String> {
    model.tick();
    match step {
        Step::Read(read) => Ok(perform_read(model, pass, read)),
        Step::Write(write, _) => perform_write(model, pass, write),
    }
}

fn perform_read(model: &mut Model, pass: &mut Pass, read: &Read) -> Outcome {
    match read {
        Read::Azure { read, .. } => {
            if let Some(key) = read_key(read) {
                pass.read.insert(key, model.azure.as_of(read, model.now));
            }
            azure_outcome(model.azure.read(read, model.now))
        }
        Read::Cluster(read) => {
            let cluster = model.cluster(pass.owner.0);
            if *read == cluster::Read::AllBindings {
                let bindings = cluster.bindings.iter();
                pass.listed_specs = bindings.map(|(key, b)| (*key, b.spec.clone())).collect();
            }
            Outcome::Cluster(cluster.read(pass.owner, read))
        }
    }
}

fn perform_write(model: &mut Model, pass: &mut Pass, write: &Write) -> Result<Outcome, String> {
    let owner = pass.owner;
    model.count("writes");
    model.note(|| format!("    {owner:?}: {}", describe(write)));
    match write {
        _ if model.incident.is_none() => judge_write(model, pass, write)?,
        // A cut breaks the promises about running pods on purpose.
        Write::Azure { write, .. } => {
            judge_grounds(model, pass, write, &write_key(write))?;
            quarantine::judge_pass(model, owner, write)?;
        }
        Write::Cluster(_) => {}
    }
    Ok(match write {
        Write::Azure { write, .. } => {
            let response = model.azure.write(write, Some(owner), model.now);
            adoption::follow_marks(model, Some(owner));
            if matches!(response, Ok(Response::Created(_))) {
                pass.created_at = Some(model.now);
            }
            azure_outcome(response)
        }
        Write::Cluster(write) => {
            note_hints(model, pass, write)?;
            ledger::note_unvouched(model, pass);
            let answer = model.cluster_mut(owner.0).write(owner, write);
            if *write == cluster::Write::RemoveFinalizer
                && pass.spec.deletion == DeletionPolicy::Orphan
            {
                ledger::note_unrecorded(model);
            }
            Outcome::Cluster(answer)
        }
    })
}

fn azure_outcome(result: Result<Response, FailureKind>) -> Outcome {
    Outcome::Azure(result.map_err(|kind| Failure::new(kind, format!("{kind:?}"))))
}

fn failure(step: &Step) -> Outcome {
    match step {
        Step::Read(Read::Azure { .. }) | Step::Write(Write::Azure { .. }, _) => {
            Outcome::Azure(Err(Failure::new(FailureKind::Unavailable, "timed out")))
        }
        _ => Outcome::Cluster(Err(cluster::Failure::Other("timed out".into()))),
    }
}

fn describe(write: &Write) -> String {
    match write {
        Write::Cluster(cluster::Write::Status(status)) => {
            let ready = status.conditions.iter().find(|c| c.type_ == "Ready");
            let synced = status.conditions.iter().find(|c| c.type_ == "Synced");
            let trouble = synced.filter(|c| c.status != "True");
            let [ready, trouble] = [ready, trouble].map(|c| c.map_or("", |c| &c.message));
            format!(
                "status {ready} [{trouble}], {} record(s)",
                status.inventory.len()
            )
        }
        Write::Cluster(write) => write.to_string(),
        Write::Azure { write, .. } => write.to_string(),
    }
}
