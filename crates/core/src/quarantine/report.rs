//! A quarantine's status.

use std::{collections::BTreeSet, time::Duration};

use azbind_api::{
    conditions::reason,
    v1alpha1::{Access, QuarantineStatus},
};
use jiff::Timestamp;

use super::{
    hold::Hold,
    remaining::{Outlook, Remaining},
    round::Round,
};
use crate::conditions::{Conditions, Stall};

const MAX_LISTED: usize = 200;
const MIN_WAIT: Duration = Duration::from_secs(1);

/// What a round has found so far.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub removed: Vec<Access>,
    pub remaining: BTreeSet<Remaining>,
    /// Those that the round has made or renewed.
    pub holds: Vec<Hold>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Running,
    /// The round has ended, but its reads may have lagged behind a write.
    Ended,
    Confirmed,
}

impl Findings {
    /// How long to wait for the next round. `quiet_for` is the time since the last removal, so a
    /// new quarantine is checked often.
    pub fn next_round_in(&self, stage: Stage, quiet_for: Duration, lag: Duration) -> Duration {
        match self.first(Outlook::Transient) {
            Some(_) => (quiet_for / 4).max(MIN_WAIT),
            None if stage == Stage::Confirmed && self.removed.is_empty() => {
                quiet_for.max(lag).max(MIN_WAIT)
            }
            None => lag.saturating_sub(quiet_for),
        }
    }

    fn first(&self, outlook: Outlook) -> Option<&Remaining> {
        self.remaining.iter().find(|one| one.outlook == outlook)
    }

    fn count(&self, outlook: Outlook) -> usize {
        (self.remaining.iter().filter(|one| one.outlook == outlook)).count()
    }
}

/// `previous` is the last status that was written.
pub fn status(
    round: &Round,
    previous: &QuarantineStatus,
    findings: &Findings,
    stage: Stage,
    now: Timestamp,
) -> QuarantineStatus {
    let quarantine = &round.quarantine;
    let generation = quarantine.metadata.generation;
    let mut next = previous.clone();
    if Some(previous.observed_generation) != generation {
        next.observed_generation = generation.unwrap_or_default();
        (next.bindings).retain(|name| quarantine.covers(round.namespace(), name));
    }
    for access in &findings.removed {
        if !next.removed.contains(access) {
            next.removed.push(access.clone());
        }
    }
    next.removed
        .drain(..next.removed.len().saturating_sub(MAX_LISTED));

    let mut conditions = Conditions::new(&previous.conditions, generation, now);
    if stage == Stage::Running {
        conditions.not_ready(reason::PROGRESSING, "removing access", Stall::Never);
    } else {
        // A binding that is listed may clean up, which removes the marks that a search goes by.
        if stage == Stage::Confirmed && !findings.remaining.iter().any(Remaining::is_passing_gap) {
            let holds = round.own_holds().chain(&findings.holds);
            let mut found = BTreeSet::from_iter(holds.flat_map(|hold| &hold.bindings).cloned());
            found.retain(|name| quarantine.covers(round.namespace(), name));
            found.extend(round.covered().map(|binding| binding.name().into()));
            found.extend(next.bindings);
            next.bindings = found.into_iter().collect();
        }
        let remaining = findings.remaining.iter().take(MAX_LISTED);
        next.remaining = remaining.map(|one| one.entry.clone()).collect();
        if let Some(requested) = quarantine.requested_reconcile() {
            next.last_handled_reconcile = Some(requested.into());
        }
        match verdict(round, &next.bindings, findings, stage) {
            Ok(message) => conditions.ready(&message),
            Err((reason, message, stall)) => _ = conditions.not_ready(reason, &message, stall),
        }
    }
    next.conditions = conditions.build();
    next
}

fn verdict<'f>(
    round: &Round,
    found: &[String],
    findings: &'f Findings,
    stage: Stage,
) -> Result<String, (&'f str, String, Stall)> {
    if let Some(Remaining { entry, .. }) = findings.first(Outlook::Transient) {
        let message = format!("{}: {}", entry.access, entry.message);
        return Err((&entry.reason, message, Stall::Never));
    }
    if stage != Stage::Confirmed || !findings.removed.is_empty() {
        let message = "making sure that no access is left";
        return Err((reason::PROGRESSING, message.into(), Stall::Never));
    }
    if let Some(Remaining { entry, .. }) = findings.first(Outlook::Lasting) {
        let message = format!(
            "{} item(s) of status.remaining need a person, the first being {}: {}",
            findings.count(Outlook::Lasting),
            entry.access,
            entry.message,
        );
        return Err((reason::ACCESS_REMAINS, message, Stall::Now));
    }

    let namespace = round.namespace();
    if !round.namespace_exists && found.is_empty() {
        let message = format!(
            "namespace {namespace} does not exist, and nothing in Azure bears its marks; check \
             spec.namespace"
        );
        return Err((reason::NAMESPACE_NOT_FOUND, message, Stall::Now));
    }
    let names = round.quarantine.spec.bindings.iter();
    let missing = Vec::from_iter(names.filter(|name| !found.contains(name)).cloned());
    if !missing.is_empty() {
        let message = format!(
            "namespace {namespace} has no binding {}, and nothing in Azure bears its marks; check \
             spec.bindings",
            missing.join(" or ")
        );
        return Err((reason::BINDING_NOT_FOUND, message, Stall::Now));
    }
    Ok(match (found.len(), findings.count(Outlook::Expiring)) {
        (0, _) => format!("namespace {namespace} has no binding, and a new one will get no access"),
        (count, 0) => format!("Azure shows no access for {count} binding(s)"),
        (count, in_tokens) => format!(
            "Azure shows no access for {count} binding(s), but tokens that have been issued keep \
             {in_tokens} group(s) or app role(s); see status.remaining"
        ),
    })
}
