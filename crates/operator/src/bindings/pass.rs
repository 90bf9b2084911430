//! One pass: plan, perform, learn, and again until the plan is empty.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    mem,
    time::{Duration, Instant},
};

use azbind_api::{
    WorkloadIdentityBinding,
    binding::BindingStatus,
    conditions::{self, kind, reason},
};
use azbind_azure::{Caller, Priority};
use azbind_core::{
    arm::IdentityId,
    azure::{self, Failure, FailureKind},
    cluster,
    plan::{
        self, Action, Check, Knowledge, Outcome, Patience, Plan, ProfileState, Retry, Situation,
        Step,
    },
    policy,
    profile::Profile,
    request::Request,
};
use futures::future::join_all;
use jiff::Timestamp;
use kube::{Api, Resource, ResourceExt, runtime::events::EventType};
use tracing::{debug, error, info, warn};

use super::{
    authorization::{Authorization, require_own_client_ids},
    reconciler::{Reconciler, is_settled},
};
use crate::backoff::jitter;

/// Far more than any pass needs. It turns a fault in the planner into a retry, not a spin.
const MAX_STAGES: usize = 100;

const RETRY: Retry = Retry {
    slowly: false,
    not_before: Duration::ZERO,
};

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
                    memory.back_off(Some(RETRY))
                });
            }
        };
        let authorization = Authorization::snapshot(&self.cx, &binding);
        let Some(situation) = self.situation(binding) else {
            return self
                .memories
                .with(cached, |memory| memory.back_off(Some(RETRY)));
        };
        let binding = &situation.binding;
        let basis = Some(self.basis(binding));
        let (mut knowledge, _permit, check) = self.memories.with(binding, |memory| {
            let permit = memory.check_permit.take();
            let check = if binding.requested_reconcile().is_some() {
                Check::Forced
            } else if mem::replace(&mut memory.basis, basis) != basis || permit.is_some() {
                Check::Due
            } else {
                Check::Skip
            };
            if check == Check::Forced || !binding.is_observed() {
                memory.failures = 0;
            }
            if !is_settled(binding) {
                memory.unready_since.get_or_insert_with(Instant::now);
            }
            (mem::take(&mut memory.knowledge), permit, check)
        });

        let _locks = self.cx.sessions.lock(identities(&situation)).await;
        knowledge.begin(check, situation.patience.lag, Timestamp::now());
        let steps = self.carry_out(&situation, &mut knowledge, &authorization);
        let Some(last) = authorization.enforce(steps).await else {
            info!("a policy or profile changed during the pass, or its watch failed; replanning");
            self.memories.with(binding, |memory| {
                (memory.knowledge, memory.basis) = (knowledge, None);
            });
            return Some(Duration::ZERO);
        };
        knowledge.finish(&last);

        let until = |time: Timestamp| {
            Timestamp::now()
                .duration_until(time)
                .try_into()
                .unwrap_or_default()
        };
        if check != Check::Skip || knowledge.doubts_end().is_some() {
            let interval = profile(&situation, &binding.spec.profile)
                .map_or(DEFAULT_RESYNC, Profile::resync_interval);
            let doubts_end = knowledge.doubts_end().map_or(Duration::MAX, until);
            self.schedule_check(binding, jitter(interval).min(doubts_end));
        }
        let retry = self.memories.with(binding, |memory| {
            memory.knowledge = knowledge;
            memory.back_off(last.retry)
        });
        retry.into_iter().chain(last.wake_at.map(until)).min()
    }

    /// `None` until the namespace is in the cache: without its labels, policy would deny wrongly.
    fn situation(&self, mut binding: WorkloadIdentityBinding) -> Option<Situation> {
        let cx = &self.cx;
        binding.metadata.managed_fields = None;
        let namespace = cx.cache.namespaces.named(binding.namespace());
        if namespace.is_none() && !binding.is_deleting() {
            return None;
        }
        let labels = namespace.map(|namespace| namespace.labels().clone());
        let namespace_labels = labels.unwrap_or_default();
        let mut policies = cx.cache.policies.all();
        policies.retain(|p| {
            policy::selects(&p.spec.namespaces, binding.namespace(), &namespace_labels)
        });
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
        Some(Situation {
            profiles: names.into_iter().filter_map(state).collect(),
            policies,
            namespace_labels,
            own_client_ids: cx.sessions.own_client_ids(),
            patience: Patience {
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

    /// Returns the last plan, or `None` if the authorization ceased to hold.
    async fn carry_out(
        &self,
        situation: &Situation,
        knowledge: &mut Knowledge,
        authorization: &Authorization,
    ) -> Option<Plan> {
        let binding = &situation.binding;
        let mut reported = binding.status.clone().unwrap_or_default();
        for _ in 0..MAX_STAGES {
            if !authorization.holds() {
                return None;
            }
            let mut next = plan::plan(situation, knowledge, Timestamp::now());
            if next.steps.is_empty() {
                return Some(next);
            }
            let steps = mem::take(&mut next.steps);
            let outcomes = join_all(steps.iter().map(|step| self.perform(situation, step))).await;
            for (step, outcome) in steps.into_iter().zip(outcomes) {
                if let Action::Cluster(cluster::Call::WriteStatus(status)) = &step.action
                    && outcome.succeeded()
                {
                    self.announce(binding, &reported, status);
                    reported.clone_from(status);
                }
                knowledge.learn(step, outcome, Timestamp::now());
            }
        }
        error!("the plan did not come to an end; please report this");
        let mut unfinished = Plan::default();
        unfinished.retry = Some(RETRY);
        Some(unfinished)
    }

    async fn perform(&self, situation: &Situation, step: &Step) -> Outcome {
        let binding = &situation.binding;
        let outcome = match &step.action {
            Action::Azure { profile, call } => {
                let result = Box::pin(self.call_azure(situation, profile, call)).await;
                log(call, call.is_write(), &result);
                Outcome::Azure(result)
            }
            Action::Cluster(call) => {
                let result = Box::pin(super::cluster::perform(&self.cx, situation, call)).await;
                log(call, call.is_write() && step.notice.is_some(), &result);
                Outcome::Cluster(result)
            }
        };
        if let Some(notice) = step.notice.as_ref().filter(|_| outcome.succeeded()) {
            notice
                .drifted
                .into_iter()
                .for_each(|kind| self.cx.metrics.drift_repaired(kind));
            self.emit(
                binding,
                notice.drifted.is_some(),
                notice.reason,
                &notice.message,
            );
        }
        outcome
    }

    async fn call_azure(
        &self,
        situation: &Situation,
        name: &str,
        call: &azure::Call,
    ) -> Result<azure::Reply, Failure> {
        let unusable = || {
            Failure::new(
                FailureKind::SignIn,
                format!("AzureProfile {name} is not usable"),
            )
        };
        let profile = profile(situation, name).ok_or_else(unusable)?;
        require_own_client_ids(&self.cx, &situation.binding, profile, call).await?;
        let session = self.cx.sessions.session(profile).await?;
        let is_routine = is_settled(&situation.binding) && !call.is_write();
        let caller = Caller {
            tenant: situation.binding.namespace().into(),
            priority: if is_routine {
                Priority::Background
            } else {
                Priority::Change
            },
        };
        session.perform(call, &caller).await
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
            let reason = if is_ready { kind::READY } else { &ready.reason };
            self.emit(binding, !is_ready, reason, &ready.message);
        }
    }

    fn emit(&self, binding: &WorkloadIdentityBinding, warning: bool, reason: &str, note: &str) {
        let kind = if warning {
            EventType::Warning
        } else {
            EventType::Normal
        };
        let (events, mut about) = (self.cx.events.clone(), binding.object_ref(&()));
        about.resource_version = None;
        let (reason, note) = (reason.to_owned(), note.to_owned());
        tokio::spawn(async move { events.publish(&about, kind, &reason, &note).await });
    }
}

fn log<T>(
    call: &impl std::fmt::Display,
    notable: bool,
    result: &Result<T, impl std::error::Error>,
) {
    match result {
        Err(error) => warn!(%error, "cannot {call}"),
        Ok(_) if notable => info!("done: {call}"),
        Ok(_) => debug!("done: {call}"),
    }
}

fn profile<'a>(situation: &'a Situation, name: &str) -> Option<&'a Profile> {
    situation.profiles.get(name)?.parsed.as_ref().ok()
}

/// The identities that the pass may write to. Claims have no ETag, so bindings that share an
/// identity take turns.
fn identities(situation: &Situation) -> Vec<IdentityId> {
    let binding = &situation.binding;
    let request =
        profile(situation, &binding.spec.profile).and_then(|p| Request::new(binding, p).ok());
    let recorded = binding
        .inventory()
        .iter()
        .filter_map(|record| record.id.parse().ok());
    recorded
        .chain(request.map(|request| request.identity))
        .collect()
}
