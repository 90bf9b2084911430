//! One pass of one binding: gathers its input, runs the steps, and says when the next is due.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    mem,
    time::{Duration, Instant},
};

use azbind_api::{
    conditions::{self, kind},
    keys,
    v1alpha1::{BindingStatus, WorkloadIdentityBinding},
};
use azbind_azure::Urgency;
use azbind_core::{
    azure_profile::Profile,
    cluster, policy,
    reconcile::{Check, GracePeriods, Input, Observed, Pass, ProfileState, Retry, Step, Write},
};
use futures::future::join_all;
use jiff::Timestamp;
use kube::{Api, ResourceExt};
use tracing::{error, info, warn};

use super::{
    announce::announce,
    authorization::Authorization,
    executor::Executor,
    reconciler::Reconciler,
    work::{Next, NextPass},
};
use crate::{backoff::jitter, context::Context};

/// For a binding whose profile is missing.
const DEFAULT_RESYNC: Duration = Duration::from_secs(600);
/// In case that the binding's failure only coincided with an outage.
const RETRY_IN_AN_OUTAGE: Duration = Duration::from_mins(5);

pub(super) async fn run(
    reconciler: &Reconciler,
    cached: &WorkloadIdentityBinding,
    urgency: Urgency,
) -> Next {
    let Reconciler { cx, memories, .. } = reconciler;
    let try_again = || {
        let wait = memories.with(cached, |memory| {
            (memory.basis, memory.is_at_rest) = (None, false);
            memory.back_off(Some(Retry::SOON))
        });
        NextPass::Retry(wait.unwrap_or_default()).into()
    };
    // The cache has only a part of it, and may lack the hints that the last pass wrote.
    let api = Api::<WorkloadIdentityBinding>::namespaced(cx.client.clone(), cached.namespace());
    let mut binding = match api.get_opt(cached.name()).await {
        Ok(Some(binding)) => binding,
        Ok(None) => return NextPass::OnChange.into(),
        Err(error) => {
            warn!(%error, "cannot read the binding");
            return try_again();
        }
    };
    reconciler.outputs.want(&binding);
    let request_in = limit_request(reconciler, &mut binding);
    let authorization = Authorization::snapshot(cx, &binding);
    let Some(input) = input(cx, binding, request_in.is_some()) else {
        return try_again();
    };
    let (observed, check) = recall(reconciler, &input, urgency == Urgency::Check);
    let profile = input.profile(&input.binding.spec.profile);
    let resync = profile.map_or(DEFAULT_RESYNC, Profile::resync_interval);

    let mut pass = Pass::begin(input, observed, check, Timestamp::now());
    let executor = Executor::new(reconciler, urgency);
    let _locks = cx.sessions.lock(pass.identities()).await;
    pass.follow(&reconciler.recent_writes.lock(), Timestamp::now());
    let status = (authorization.enforce(run_steps(&executor, &mut pass, &authorization))).await;
    (reconciler.recent_writes.lock()).extend(pass.take_writes(), Timestamp::now());
    let (Input { binding, .. }, observed, requeue) = pass.finish();
    let Some(status) = status else {
        info!("what authorises the pass has changed, or its watch failed; replanning");
        memories.with(&binding, |memory| {
            (memory.observed, memory.basis) = (Some(observed.into()), None)
        });
        return NextPass::Continue(Duration::ZERO).into();
    };

    let recheck_in = observed.recheck_at().map(until);
    let check_in = (check != Check::Skip).then(|| jitter(resync));
    let is_ready = conditions::is_true(&status.conditions, kind::READY);
    let retry = memories.with(&binding, |memory| {
        memory.observed = Some(observed.into());
        memory.is_at_rest = is_ready && requeue.retry.is_none() && requeue.wake_at.is_none();
        memory.back_off(requeue.retry)
    });
    let wake = requeue.wake_at.map(until);
    let pass = match (retry, wake) {
        (Some(_), _) if executor.has_met_an_outage() => {
            NextPass::AfterOutage(jitter(RETRY_IN_AN_OUTAGE).min(wake.unwrap_or(Duration::MAX)))
        }
        (Some(retry), _) if wake.is_none_or(|wake| retry < wake) => NextPass::Retry(retry),
        // Nobody waits for the housekeeping of a binding that is ready.
        (_, Some(wake)) if is_ready => NextPass::Retry(wake),
        (_, wake) => wake.map_or(NextPass::OnChange, NextPass::Continue),
    };
    Next {
        check_in: check_in
            .into_iter()
            .chain(recheck_in.map(|wait| wait.min(resync)))
            .min(),
        request_in,
        ..pass.into()
    }
}

/// Hides a reconcile annotation from the pass if it has to wait, and says for how long.
fn limit_request(
    reconciler: &Reconciler,
    binding: &mut WorkloadIdentityBinding,
) -> Option<Duration> {
    binding.requested_reconcile()?;
    let wait = (reconciler.requests)
        .take(binding.namespace(), Instant::now().into())
        .err()?;
    binding.annotations_mut().remove(keys::RECONCILE);
    Some(wait)
}

/// What the last pass observed, and how far this one may rely on that.
fn recall(reconciler: &Reconciler, input: &Input, is_check_due: bool) -> (Observed, Check) {
    let binding = &input.binding;
    let basis = Some(basis(&reconciler.cx, binding));
    // What is remembered of Azure, here and in shared listings, is from before the cut.
    let was_cut = input.quarantine.is_some() || binding.quarantine().is_some();
    reconciler.memories.with(binding, |memory| {
        let check = if binding.requested_reconcile().is_some() || was_cut {
            Check::Forced
        } else if mem::replace(&mut memory.basis, basis) != basis || is_check_due {
            Check::Due
        } else {
            Check::Skip
        };
        if binding.requested_reconcile().is_some() || !binding.is_observed() {
            memory.failures = 0;
        }
        if !binding.is_settled() {
            memory.unready_since.get_or_insert_with(Instant::now);
        }
        memory.is_at_rest = false;
        (*memory.observed.take().unwrap_or_default(), check)
    })
}

/// `None` until the namespace is in the cache: without its labels, policy would deny wrongly.
fn input(
    cx: &Context,
    mut binding: WorkloadIdentityBinding,
    is_reconcile_limited: bool,
) -> Option<Input> {
    binding.metadata.managed_fields = None;
    let (references, namespace) = (cx.cache.references(), binding.namespace());
    if !references.labels.contains_key(namespace) && !binding.is_deleting() {
        return None;
    }
    let labels = references.labels_of(namespace);
    let mut policies = cx.cache.policies.all();
    policies.retain(|p| policy::selects(&p.spec.namespaces, namespace, labels));
    let names: BTreeSet<_> = (binding.inventory().iter().map(|record| &record.profile))
        .chain([&binding.spec.profile])
        .chain(policies.iter().flat_map(|policy| &policy.spec.profiles))
        .collect();
    let state = |name: &String| {
        let object = cx.cache.profiles.named(name)?;
        Some((
            name.clone(),
            ProfileState::new(&object, cx.sessions.profile(&object)),
        ))
    };
    Some(Input {
        profiles: names.into_iter().filter_map(state).collect(),
        policies,
        references,
        own_client_ids: cx.sessions.own_client_ids(),
        quarantine: cx.cache.quarantine_of(&binding),
        holds: cx.cache.holds_of(&binding),
        grace: GracePeriods {
            stall: cx.tuning.stall_grace,
            revoke: cx.tuning.revoke_grace,
            lag: cx.tuning.lag_grace,
        },
        is_reconcile_limited,
        binding,
    })
}

/// Changes when what is remembered of Azure can no longer be relied on.
fn basis(cx: &Context, binding: &WorkloadIdentityBinding) -> u64 {
    let mut hasher = DefaultHasher::new();
    (
        binding.spec.suspend,
        binding.is_deleting(),
        &binding.spec.profile,
    )
        .hash(&mut hasher);
    if let Some(profile) = cx.cache.profiles.named(&binding.spec.profile) {
        let swept = profile
            .status
            .as_ref()
            .map(|status| status.swept_issuers.as_slice());
        (
            profile.uid(),
            profile.metadata.generation,
            swept.unwrap_or_default(),
        )
            .hash(&mut hasher);
    }
    hasher.finish()
}

/// Gives the status at its end, or `None` if it was broken off because the authorization ceased
/// to hold.
async fn run_steps(
    executor: &Executor<'_>,
    pass: &mut Pass,
    authorization: &Authorization,
) -> Option<BindingStatus> {
    let mut reported = pass.input().binding.status.clone().unwrap_or_default();
    while authorization.holds() {
        let Some(steps) = pass.next_steps(Timestamp::now()) else {
            if pass.is_endless() {
                error!("the plan did not come to an end; please report this");
            }
            return Some(reported);
        };
        let calls = steps
            .iter()
            .map(|step| executor.perform(pass.input(), step));
        let outcomes = join_all(calls).await;
        for (step, outcome) in steps.into_iter().zip(outcomes) {
            if let Step::Write(Write::Cluster(cluster::Write::Status(status)), _) = &step
                && outcome.succeeded()
            {
                announce(executor, &pass.input().binding, &reported, status);
                reported.clone_from(status);
            }
            pass.record(step, outcome, Timestamp::now());
        }
    }
    None
}

fn until(time: Timestamp) -> Duration {
    let left = Timestamp::now().duration_until(time);
    left.try_into().unwrap_or_default()
}
