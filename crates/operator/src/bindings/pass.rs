//! One pass of one binding: gathers its input, runs the steps, and says when the next is due.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    mem,
    time::{Duration, Instant},
};

use azbind_api::{
    conditions::{self, kind, reason},
    v1alpha1::{BindingStatus, WorkloadIdentityBinding},
};
use azbind_core::{
    azure_profile::Profile,
    cluster, policy,
    reconcile::{
        Check, GracePeriods, Input, Pass, ProfileState, Retry, Step, Write, new_unmanaged_grants,
    },
};
use futures::future::join_all;
use jiff::Timestamp;
use kube::{Api, ResourceExt, runtime::events::EventType};
use tracing::{error, info, warn};

use super::{
    authorization::Authorization,
    executor::{emit, perform},
    reconciler::{Reconciler, is_settled},
};
use crate::backoff::jitter;

/// For a binding whose profile is missing.
const DEFAULT_RESYNC: Duration = Duration::from_secs(600);

impl Reconciler {
    /// Returns when the next pass is due, if it is before the next drift check.
    pub(super) async fn pass(&self, cached: &WorkloadIdentityBinding) -> Option<Duration> {
        // The cache may lack the status that the last pass wrote, and with it the hints.
        let api = Api::namespaced(self.cx.client.clone(), cached.namespace());
        let binding = match api.get_opt(cached.name()).await {
            Ok(binding) => binding?,
            Err(error) => {
                warn!(%error, "cannot read the binding");
                return self.memories.with(cached, |memory| {
                    (memory.check_permit, memory.basis) = (None, None);
                    memory.back_off(Some(Retry::SOON))
                });
            }
        };
        let authorization = Authorization::snapshot(&self.cx, &binding);
        let Some(input) = self.input(binding) else {
            return self
                .memories
                .with(cached, |memory| memory.back_off(Some(Retry::SOON)));
        };
        let binding = &input.binding;
        let basis = Some(self.basis(binding));
        let (observed, _permit, check) = self.memories.with(binding, |memory| {
            let permit = memory.check_permit.take();
            // What is remembered of Azure, here and in shared listings, is from before the cut.
            let was_cut = input.quarantine.is_some() || binding.quarantine().is_some();
            let check = if binding.requested_reconcile().is_some() || was_cut {
                Check::Forced
            } else if mem::replace(&mut memory.basis, basis) != basis || permit.is_some() {
                Check::Due
            } else {
                Check::Skip
            };
            if binding.requested_reconcile().is_some() || !binding.is_observed() {
                memory.failures = 0;
            }
            if !is_settled(binding) {
                memory.unready_since.get_or_insert_with(Instant::now);
            }
            (mem::take(&mut memory.observed), permit, check)
        });
        let profile = input.profile(&binding.spec.profile);
        let resync = profile.map_or(DEFAULT_RESYNC, Profile::resync_interval);

        let mut pass = Pass::begin(input, observed, check, Timestamp::now());
        let _locks = self.cx.sessions.lock(pass.identities()).await;
        pass.follow(&self.recent_writes.lock(), Timestamp::now());
        let is_complete = (authorization.enforce(self.run(&mut pass, &authorization))).await;
        (self.recent_writes.lock()).extend(pass.take_writes(), Timestamp::now());
        let (input, observed, requeue) = pass.finish();
        let binding = &input.binding;
        if !is_complete {
            info!("what authorises the pass has changed, or its watch failed; replanning");
            self.memories.with(binding, |memory| {
                (memory.observed, memory.basis) = (observed, None);
            });
            return Some(Duration::ZERO);
        }

        let recheck_in = observed.recheck_at().map(until);
        if check != Check::Skip || recheck_in.is_some() {
            self.schedule_check(
                binding,
                jitter(resync).min(recheck_in.unwrap_or(Duration::MAX)),
            );
        }
        let retry = self.memories.with(binding, |memory| {
            memory.observed = observed;
            memory.back_off(requeue.retry)
        });
        retry.into_iter().chain(requeue.wake_at.map(until)).min()
    }

    /// `None` until the namespace is in the cache: without its labels, policy would deny wrongly.
    fn input(&self, mut binding: WorkloadIdentityBinding) -> Option<Input> {
        let cx = &self.cx;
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
            binding,
        })
    }

    /// Changes when what is remembered of Azure can no longer be relied on.
    fn basis(&self, binding: &WorkloadIdentityBinding) -> u64 {
        let mut hasher = DefaultHasher::new();
        (
            binding.spec.suspend,
            binding.is_deleting(),
            &binding.spec.profile,
        )
            .hash(&mut hasher);
        if let Some(profile) = self.cx.cache.profiles.named(&binding.spec.profile) {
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

    /// Returns false if the pass was broken off because the authorization ceased to hold.
    async fn run(&self, pass: &mut Pass, authorization: &Authorization) -> bool {
        let mut reported = pass.input().binding.status.clone().unwrap_or_default();
        while authorization.holds() {
            let Some(steps) = pass.next_steps(Timestamp::now()) else {
                if pass.is_endless() {
                    error!("the plan did not come to an end; please report this");
                }
                return true;
            };
            let calls = steps
                .iter()
                .map(|step| perform(&self.cx, pass.input(), step));
            let outcomes = join_all(calls).await;
            for (step, outcome) in steps.into_iter().zip(outcomes) {
                if let Step::Write(Write::Cluster(cluster::Write::Status(status)), _) = &step
                    && outcome.succeeded()
                {
                    self.announce(&pass.input().binding, &reported, status);
                    self.announce_unmanaged(&pass.input().binding, &reported, status);
                    reported.clone_from(status);
                }
                pass.record(step, outcome, Timestamp::now());
            }
        }
        false
    }

    /// Reports a change of `Ready`, but for the steps on the way there.
    fn announce(
        &self,
        binding: &WorkloadIdentityBinding,
        before: &BindingStatus,
        after: &BindingStatus,
    ) {
        let Some(ready) = conditions::find(&after.conditions, kind::READY) else {
            return;
        };
        let is_ready = ready.status == "True";
        if is_ready
            && let Some(since) = self
                .memories
                .with(binding, |memory| memory.unready_since.take())
        {
            self.cx.metrics.ready_after(since.elapsed());
        }
        let is_routine = conditions::is_under_way(ready) || ready.reason == reason::DELETING;
        let is_news = conditions::find(&before.conditions, kind::READY)
            .is_none_or(|old| old.reason != ready.reason);
        if is_news && !is_routine {
            info!(ready = is_ready, reason = ready.reason, "{}", ready.message);
            let (kind, reason) = if is_ready {
                (EventType::Normal, kind::READY)
            } else {
                (EventType::Warning, &*ready.reason)
            };
            emit(&self.cx, binding, kind, reason, &ready.message);
        }
    }

    fn announce_unmanaged(
        &self,
        binding: &WorkloadIdentityBinding,
        before: &BindingStatus,
        after: &BindingStatus,
    ) {
        if let Some(news) = new_unmanaged_grants(before, after) {
            warn!("{news}");
            emit(
                &self.cx,
                binding,
                EventType::Warning,
                "UnmanagedGrant",
                &news,
            );
        }
    }
}

fn until(time: Timestamp) -> Duration {
    let left = Timestamp::now().duration_until(time);
    left.try_into().unwrap_or_default()
}
