//! The one place where obstacles turn into conditions and retries.

use azbind_api::conditions::{self, Condition, Stamper, kind, reason};

use super::{
    Retry,
    obstacle::{Cause, Obstacle, Progress, Severity, all},
    planner::Planner,
};

/// What `Ready` sums up, in the order in which they come about.
const PARTS: [&str; 5] = [
    kind::AUTHORIZED,
    kind::IDENTITY_READY,
    kind::FEDERATION_READY,
    kind::ROLES_ASSIGNED,
    kind::SERVICE_ACCOUNT_READY,
];

#[derive(Default)]
pub(super) struct Findings {
    /// By condition type. Success carries the condition's message.
    parts: Vec<(&'static str, Progress<String>)>,
    /// Trouble with housekeeping, which does not make a working binding unready.
    asides: Vec<Obstacle>,
    retry: Option<Retry>,
}

impl Findings {
    pub fn set(&mut self, part: &'static str, result: Progress<String>) {
        if let Err(obstacle) = &result {
            self.retry_after(obstacle);
        }
        self.parts.push((part, result));
    }

    pub fn aside(&mut self, result: Progress) {
        if let Err(obstacle) = result {
            self.retry_after(&obstacle);
            self.asides.push(obstacle);
        }
    }

    /// Makes sure that the obstacle is looked at again, if nothing else would bring that about.
    pub fn retry_after(&mut self, obstacle: &Obstacle) {
        let not_before = match obstacle.cause {
            Cause::AzureFailed { retry_after, .. } => retry_after.unwrap_or_default(),
            Cause::ClusterFailed { .. } | Cause::AzureState => Default::default(),
            Cause::Step { .. } | Cause::State => return,
        };
        let slowly = obstacle.severity == Severity::Stalled;
        self.retry = Some(
            self.retry
                .map_or(Retry { slowly, not_before }, |earlier| Retry {
                    slowly: slowly && earlier.slowly,
                    not_before: not_before.max(earlier.not_before),
                }),
        );
    }

    pub fn retry(&self) -> Option<Retry> {
        self.retry
    }

    pub fn holds(&self, part: &str) -> bool {
        self.get(part).is_some_and(Result::is_ok)
    }

    fn get(&self, part: &str) -> Option<&Progress<String>> {
        self.parts
            .iter()
            .find(|(kind, _)| *kind == part)
            .map(|(_, result)| result)
    }

    fn obstacles(&self) -> impl Iterator<Item = &Obstacle> {
        self.parts
            .iter()
            .filter_map(|(_, result)| result.as_ref().err())
    }
}

impl Planner<'_> {
    pub fn report(&mut self) {
        let previous = self.status.conditions.clone();
        let stamper = Stamper {
            previous: &previous,
            generation: self.binding.metadata.generation,
            now: self.now,
        };
        let is_suspended = self.binding.spec.suspend && !self.binding.is_deleting();
        let is_blind = self.findings.obstacles().next().is_some()
            && self.findings.obstacles().all(Obstacle::is_blindness);
        let still_ready = self.held_before(kind::READY)
            && conditions::is_true(&previous, kind::READY)
            && !self.binding.is_deleting();

        let mut next = if is_suspended {
            self.suspended(stamper)
        } else if is_blind && still_ready {
            // A check that fails says nothing about what it was meant to check.
            self.status.role_assignments = self.role_statuses_before().cloned().collect();
            previous
                .iter()
                .filter(|c| c.type_ == kind::READY || PARTS.contains(&&*c.type_))
                .cloned()
                .collect()
        } else {
            self.summary(stamper)
        };
        next.extend(self.synced(stamper, is_suspended));
        // The workload side's condition, in its place; the API server keeps the order of a list.
        next.extend(conditions::find(&previous, kind::WORKLOADS_CURRENT).cloned());
        next.sort_by_key(|c| {
            previous
                .iter()
                .position(|p| p.type_ == c.type_)
                .unwrap_or(usize::MAX)
        });

        self.status.conditions = next;
        self.status.observed_generation = self.binding.metadata.generation.unwrap_or_default();
        self.plan.retry = self.findings.retry();
        if let Some(requested) = self.binding.requested_reconcile()
            && self.plan.steps.is_empty()
        {
            self.status.last_handled_reconcile = Some(requested.into());
        }
    }

    fn summary(&mut self, stamper: Stamper) -> Vec<Condition> {
        let parts = PARTS.iter().filter_map(|part| self.part(stamper, part));
        let parts: Vec<_> = parts.collect();
        let Err(worst) = all(self.findings.obstacles().cloned().map(Err)) else {
            if self.findings.parts.is_empty() {
                return stamper
                    .previous
                    .iter()
                    .filter(|c| ![kind::SYNCED, kind::WORKLOADS_CURRENT].contains(&&*c.type_))
                    .cloned()
                    .collect();
            }
            let ready = stamper.condition(
                kind::READY,
                true,
                reason::SUCCEEDED,
                "the identity is ready to use",
            );
            return [ready].into_iter().chain(parts).collect();
        };

        let ready = stamper.condition(kind::READY, false, worst.reason, &worst.message);
        let is_stalled = match worst.severity {
            Severity::Passing => false,
            Severity::Suspect => {
                // The stored time is rounded down, and patience must not be cut short by that.
                let patience = self.at.patience.stall + std::time::Duration::from_secs(1);
                self.has_passed(ready.last_transition_time.0, patience)
            }
            Severity::Stalled => true,
        };
        let abnormal = if is_stalled {
            kind::STALLED
        } else {
            kind::RECONCILING
        };
        let abnormal = stamper.condition(abnormal, true, worst.reason, &worst.message);
        [ready].into_iter().chain(parts).chain([abnormal]).collect()
    }

    fn part(&self, stamper: Stamper, part: &str) -> Option<Condition> {
        let previous = conditions::find(stamper.previous, part);
        Some(match self.findings.get(part) {
            Some(Ok(message)) => stamper.condition(part, true, reason::SUCCEEDED, message),
            Some(Err(obstacle)) => {
                stamper.condition(part, false, obstacle.reason, &obstacle.message)
            }
            None if self.binding.is_deleting() => return previous.cloned(),
            // Nothing was looked at, so what worked is frozen as it was.
            None if !self.findings.holds(kind::AUTHORIZED)
                && conditions::is_true(stamper.previous, part) =>
            {
                return previous.cloned();
            }
            None => {
                let (first, _) = self
                    .findings
                    .parts
                    .iter()
                    .find(|(_, result)| result.is_err())?;
                stamper.condition(
                    part,
                    false,
                    reason::PROGRESSING,
                    &format!("waiting for {first}"),
                )
            }
        })
    }

    /// A suspended binding that worked stays ready, so that it holds up no deployment.
    fn suspended(&self, stamper: Stamper) -> Vec<Condition> {
        let ready = match conditions::find(stamper.previous, kind::READY) {
            Some(ready) if ready.status == "True" => {
                stamper.condition(kind::READY, true, &ready.reason, &ready.message)
            }
            _ => stamper.condition(kind::READY, false, reason::SUSPENDED, SUSPENDED),
        };
        let parts = stamper
            .previous
            .iter()
            .filter(|c| PARTS.contains(&&*c.type_))
            .cloned();
        [ready].into_iter().chain(parts).collect()
    }

    fn synced(&self, stamper: Stamper, is_suspended: bool) -> Option<Condition> {
        let troubles = self
            .findings
            .obstacles()
            .filter(|o| o.azure_failure().is_some());
        let troubles = troubles.chain(self.findings.asides.iter().filter(|o| !o.is_step()));
        Some(match all(troubles.cloned().map(Err)) {
            Err(trouble) => {
                stamper.condition(kind::SYNCED, false, trouble.reason, &trouble.message)
            }
            Ok(()) if is_suspended => {
                stamper.condition(kind::SYNCED, false, reason::SUSPENDED, SUSPENDED)
            }
            Ok(()) if self.findings.holds(kind::AUTHORIZED) && self.plan.steps.is_empty() => {
                stamper.condition(
                    kind::SYNCED,
                    true,
                    reason::SUCCEEDED,
                    "the last check against Azure succeeded",
                )
            }
            Ok(()) => return conditions::find(stamper.previous, kind::SYNCED).cloned(),
        })
    }
}

const SUSPENDED: &str = "nothing is changed or checked until spec.suspend is cleared";
