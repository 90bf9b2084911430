//! What the passes of all bindings share, and whether a binding's turn needs a pass at all.

use std::{sync::Arc, time::Duration};

use azbind_api::{conditions::kind, v1alpha1::WorkloadIdentityBinding};
use azbind_core::{
    azure_profile::Profile,
    policy::{self, EffectivePolicy},
    reconcile::RecentWrites,
    request::Desired,
};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::{Instrument, info_span};

use super::{
    memory::Memories,
    output_watch::OutputWatch,
    pass,
    queue::Ticket,
    rate_limit::RateLimit,
    work::{Cause, Key, Lane, Next},
};
use crate::{cache::slim, context::Context};

const TRIM_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Reconciler {
    pub cx: Arc<Context>,
    pub memories: Memories,
    pub recent_writes: Mutex<RecentWrites>,
    pub outputs: OutputWatch,
    /// On the reconcile annotation.
    pub requests: RateLimit,
}

impl Reconciler {
    pub fn new(cx: Arc<Context>) -> Self {
        Self {
            memories: Memories::default(),
            recent_writes: RecentWrites::new(cx.tuning.lag_grace, Timestamp::now()).into(),
            outputs: OutputWatch::new(&cx.client),
            requests: RateLimit::new(cx.tuning.clock_speed),
            cx,
        }
    }

    /// Frees what passes have left and no longer need, for as long as it runs.
    pub async fn keep_small(&self) {
        loop {
            sleep(TRIM_INTERVAL).await;
            let now = Timestamp::now();
            self.memories.trim(now);
            (self.recent_writes.lock()).extend(RecentWrites::default(), now);
        }
    }

    pub fn lane_of(&self, key: &Key) -> Lane {
        let Some(binding) = self.cached(key) else {
            return Lane::Nowhere;
        };
        if slim::is_large(&binding) {
            return Lane::Large;
        }
        let Some((profile, desired)) = self.desired(&binding) else {
            return Lane::Nowhere;
        };
        let scopes = desired.role_scopes().chain([desired.identity.scope()]);
        let subscriptions = scopes.filter_map(|scope| scope.subscription());
        Lane::Profile {
            elsewhere: subscriptions.filter(|id| *id != profile.subscription).min(),
            name: profile.name,
        }
    }

    pub async fn work(&self, Ticket { key, work, .. }: &Ticket) -> Next {
        self.cx.cache.current().await;
        let Some(binding) = self.cached(key) else {
            self.memories.forget(key);
            return Next {
                is_gone: true,
                ..Next::default()
            };
        };
        match work.cause {
            Cause::Policy if self.is_unaffected_by_policy(&binding) => return Next::default(),
            // Status already says that it waits.
            Cause::ReconcileRequest if binding.holds(kind::RECONCILE_LIMITED) => {
                if let request_in @ Some(_) = self.requests.wait(key.namespace(), Instant::now()) {
                    return Next {
                        request_in,
                        ..Next::default()
                    };
                }
            }
            _ => {}
        }
        let span = info_span!(
            "reconcile",
            namespace = key.namespace(),
            binding = key.name()
        );
        Box::pin(pass::run(self, &binding, work.urgency).instrument(span)).await
    }

    fn is_unaffected_by_policy(&self, binding: &WorkloadIdentityBinding) -> bool {
        let (cache, namespace) = (&self.cx.cache, binding.namespace());
        let policies = cache.policies.all();
        let neighbours = cache
            .bindings
            .in_namespace(namespace)
            .len()
            .saturating_sub(1);
        self.desired(binding).is_some_and(|(profile, desired)| {
            let policies = policies.iter().map(AsRef::as_ref);
            let policy = EffectivePolicy::of(policies, &profile, namespace, &cache.references());
            // The cache may not show yet what the last pass has found.
            self.memories.with(binding, |memory| memory.is_at_rest)
                && policy::is_unaffected(binding, &desired, &policy, neighbours)
        })
    }

    fn cached(&self, key: &Key) -> Option<Arc<WorkloadIdentityBinding>> {
        self.cx.cache.bindings.get(key.namespace(), key.name())
    }

    fn desired(&self, binding: &WorkloadIdentityBinding) -> Option<(Profile, Desired)> {
        let object = self.cx.cache.profiles.named(&binding.spec.profile)?;
        let profile = self.cx.sessions.profile(&object).ok()?;
        let desired = Desired::new(binding, &profile, &self.cx.cache.references()).ok()?;
        Some((profile, desired))
    }
}
