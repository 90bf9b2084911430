//! One round of one quarantine: gathers its input, runs it under each profile, and reports it.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use azbind_api::{
    conditions::{self, kind},
    v1alpha1::{QuarantineStatus, WorkloadIdentityQuarantine},
};
use azbind_azure::{Caller, Priority, Urgency};
use azbind_core::{
    azure::{Failure, FailureKind},
    quarantine::{self, Findings, Remaining, Round, Stage},
};
use futures::future::join_all;
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};

use super::{
    executor::{Executor, note},
    holds::Holds,
    status,
};
use crate::context::Context;

/// Where no profile says otherwise.
const RESYNC: Duration = Duration::from_secs(600);
const RETRY: Duration = Duration::from_secs(2);
/// Removals that follow each other within this are reported together.
const DEBOUNCE: Duration = Duration::from_millis(200);
/// Graph and Cosmos DB lag this many times as long as ARM.
const SLOW_SERVICES: u32 = 4;

pub(super) struct Reconciler {
    pub cx: Arc<Context>,
    pub holds: Holds,
    /// By the quarantine's name.
    memories: Mutex<HashMap<String, Memory>>,
}

/// What the last round of the same spec left.
struct Memory {
    revision: (Option<String>, Option<i64>),
    /// The cache may lack the last write.
    status: QuarantineStatus,
    /// When azbind last removed anything, or else began.
    quiet_since: Instant,
}

impl Reconciler {
    pub fn new(cx: Arc<Context>) -> Self {
        Self {
            holds: Holds::new(cx.clone()),
            memories: Mutex::default(),
            cx,
        }
    }

    /// Returns when the next one is due.
    pub async fn round(&self, quarantine: &Arc<WorkloadIdentityQuarantine>) -> Duration {
        let (cx, lag) = (&self.cx, self.cx.tuning.lag_grace);
        let mut memory = self.recall(quarantine);
        let quiet_for = memory.quiet_since.elapsed();
        let had_verdict = has_verdict(quarantine, &memory.status);
        let round = self.gather(quarantine, quiet_for < lag * SLOW_SERVICES);

        let findings = watch::Sender::new(Findings::default());
        let cut = async {
            match had_verdict {
                true => self.cut(&round, &findings).await,
                false => Urgency::Quarantine.scope(self.cut(&round, &findings)).await,
            }
        };
        let resync = tokio::select! {
            biased;
            resync = cut => resync,
            never = self.report_removals(&round, &findings, &mut memory.status) => match never {},
        };
        let mut findings = findings.send_replace(Findings::default());
        for (name, cause) in self.holds.flush(quarantine.name()).await {
            findings.remaining.insert(Remaining::unstored(name, cause));
        }

        if !findings.removed.is_empty() {
            memory.quiet_since = Instant::now();
        }
        let stage = match had_verdict || quiet_for >= lag {
            true => Stage::Confirmed,
            false => Stage::Ended,
        };
        let next = quarantine::status(&round, &memory.status, &findings, stage, Timestamp::now());
        let is_written = status::write(cx, quarantine, &mut memory.status, next).await;
        let wait = findings.next_round_in(stage, memory.quiet_since.elapsed(), lag);
        self.memories
            .lock()
            .insert(quarantine.name().into(), memory);
        wait.min(if is_written { resync } else { RETRY })
    }

    fn recall(&self, quarantine: &WorkloadIdentityQuarantine) -> Memory {
        let revision = (quarantine.uid(), quarantine.metadata.generation);
        let mut memories = self.memories.lock();
        memories.retain(|name, _| self.cx.cache.quarantines.named(name).is_some());
        let memory = memories.remove(quarantine.name());
        (memory.filter(|memory| memory.revision == revision)).unwrap_or_else(|| Memory {
            revision,
            status: quarantine.status.clone().unwrap_or_default(),
            quiet_since: Instant::now(),
        })
    }

    fn gather(&self, quarantine: &Arc<WorkloadIdentityQuarantine>, may_lag: bool) -> Round {
        let cache = &self.cx.cache;
        Round {
            quarantine: quarantine.clone(),
            quarantines: cache.quarantines.all(),
            bindings: cache.bindings.all(),
            policies: cache.policies.all(),
            references: cache.references(),
            holds: self.holds.all(),
            namespace_exists: cache.namespaces.named(&quarantine.spec.namespace).is_some(),
            hold_for: self.cx.tuning.quarantine_hold,
            may_lag,
        }
    }

    /// Returns the shortest resync interval of the profiles.
    async fn cut(&self, round: &Round, findings: &watch::Sender<Findings>) -> Duration {
        let mut cuts = Vec::new();
        for name in round.possible_profiles() {
            cuts.push(self.cut_under(name, round, findings));
        }
        let intervals = join_all(cuts).await.into_iter().flatten();
        intervals.min().unwrap_or(RESYNC)
    }

    async fn cut_under(
        &self,
        name: &str,
        round: &Round,
        findings: &watch::Sender<Findings>,
    ) -> Option<Duration> {
        let unusable = |failure: Failure| {
            let remaining = Remaining::unsearched(format_args!("AzureProfile {name}"), &failure);
            note(findings, |findings| {
                _ = findings.remaining.insert(remaining)
            });
        };
        let invalid = |cause: String| unusable(Failure::new(FailureKind::SignIn, cause));
        let Some(object) = self.cx.cache.profiles.named(name) else {
            if round.used_profiles().contains(name) {
                invalid("the profile does not exist".into());
            }
            return None;
        };
        let profile = self.cx.sessions.profile(&object);
        let profile = profile.map_err(|error| invalid(error.to_string())).ok()?;
        let session = self.cx.sessions.session(&profile).await;
        let caller = Caller {
            tenant: round.namespace().into(),
            priority: Priority::Change,
        };
        let executor = Executor::new(
            session.map_err(unusable).ok()?,
            caller,
            &self.holds,
            findings,
        );
        Box::pin(quarantine::cut(round, &profile, &executor)).await;
        Some(profile.resync_interval())
    }

    /// Puts each removal into status as it happens.
    async fn report_removals(
        &self,
        round: &Round,
        findings: &watch::Sender<Findings>,
        stored: &mut QuarantineStatus,
    ) -> Infallible {
        let mut removals = findings.subscribe();
        loop {
            removals.changed().await.ok();
            sleep(DEBOUNCE).await;
            let now = Timestamp::now();
            let next = quarantine::status(
                round,
                stored,
                &removals.borrow_and_update(),
                Stage::Running,
                now,
            );
            status::write(&self.cx, &round.quarantine, stored, next).await;
        }
    }
}

/// Whether an earlier round of this spec has confirmed what it found.
fn has_verdict(quarantine: &WorkloadIdentityQuarantine, status: &QuarantineStatus) -> bool {
    let is_true = |kind| conditions::is_true(&status.conditions, kind);
    Some(status.observed_generation) == quarantine.metadata.generation
        && (is_true(kind::READY) || is_true(kind::STALLED))
}
