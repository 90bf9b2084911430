//! Findings that rest on what the operator has put in status.

use std::time::Duration;

use azbind_api::{
    WorkloadIdentityBinding,
    conditions::{Condition, is_under_way, kind, reason},
};
use kube::runtime::wait::await_condition;
use tokio::time::{Instant, timeout_at};

use super::Finding;
use crate::cluster::Cluster;

/// How long a whole run waits for the operator to notice fresh edits.
const PATIENCE: Duration = Duration::from_secs(10);

/// The binding, after giving the operator a moment: doctor often runs right after an apply.
pub(super) async fn once_observed(
    cluster: &Cluster,
    binding: &WorkloadIdentityBinding,
    since: Instant,
) -> WorkloadIdentityBinding {
    if binding.is_observed() {
        return binding.clone();
    }
    let observed = |found: Option<&WorkloadIdentityBinding>| found.is_none_or(|b| b.is_observed());
    let wait = await_condition(
        cluster.within(binding.namespace()),
        binding.name(),
        observed,
    );
    match timeout_at(since + PATIENCE, wait).await {
        Ok(Ok(Some(current))) => current,
        _ => binding.clone(),
    }
}

/// Whether the operator is looking after the binding. Silent if it is.
pub(super) fn attention(binding: &WorkloadIdentityBinding) -> Vec<Finding> {
    let failed = |kind| binding.condition(kind).filter(|c| c.status != "True");
    let finding = if !binding.is_observed() {
        Finding::broken(
            "the operator has not looked at the present spec",
            "check that the operator runs, and read its log",
        )
    } else if binding.is_deleting() {
        let fallback = || {
            Finding::warning(
                "the binding is being deleted",
                "apply it again once it is gone",
            )
        };
        failed(kind::READY).map_or_else(fallback, failure)
    } else if binding.spec.suspend {
        Finding::warning(
            "the binding is suspended, so nothing is repaired",
            "clear spec.suspend",
        )
    } else if let Some(unsynced) = failed(kind::SYNCED).filter(|_| failed(kind::READY).is_none()) {
        let (cause, remedy) = split(unsynced);
        Finding::warning(
            format!("its last check against Azure failed: {cause}"),
            remedy,
        )
    } else {
        return Vec::new();
    };
    vec![finding]
}

/// One of the conditions that `Ready` sums up. Silent while it waits for an earlier one.
pub(super) fn part(binding: &WorkloadIdentityBinding, kind: &str) -> Vec<Finding> {
    match binding.condition(kind) {
        None => Vec::new(),
        Some(met) if met.status == "True" => vec![Finding::ok(&met.message)],
        Some(unmet) if !is_under_way(unmet) => vec![failure(unmet)],
        Some(unmet)
            if unmet.reason == reason::PROGRESSING && unmet.message.starts_with("waiting for") =>
        {
            Vec::new()
        }
        // Parts come about side by side, and waiting for this one would not mend the other.
        Some(unmet) if has_fault(binding) => {
            vec![Finding::skipped(format!(
                "not ready yet: {}",
                unmet.message
            ))]
        }
        Some(unmet) => vec![failure(unmet)],
    }
}

/// `Ready` has the reason of its worst part, unless the binding is suspended.
fn has_fault(binding: &WorkloadIdentityBinding) -> bool {
    binding.condition(kind::READY).is_some_and(|ready| {
        ready.status != "True" && !is_under_way(ready) && ready.reason != reason::SUSPENDED
    })
}

pub(super) fn failure(condition: &Condition) -> Finding {
    if is_under_way(condition) {
        return Finding::broken(
            format!("not ready yet: {}", condition.message),
            "wait; `azbind status --watch` follows it",
        );
    }
    let (cause, remedy) = split(condition);
    Finding::broken(cause, remedy)
}

/// A message is a cause, a remedy, and perhaps what holds until then. The remedy of a denial is
/// a sentence of its own.
fn split(condition: &Condition) -> (&str, &str) {
    let message = &condition.message;
    let sentence = message
        .rsplit_once(". ")
        .filter(|_| condition.reason == reason::POLICY_DENIED);
    let mut clauses = (message.rmatch_indices("; "))
        .map(|(at, separator)| (&message[..at], &message[at + separator.len()..]));
    let remedy = clauses.find(|(_, rest)| !rest.starts_with("until then"));
    (sentence.or(remedy)).unwrap_or((message, "correct that; the operator tries again by itself"))
}
