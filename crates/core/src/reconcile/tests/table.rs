//! Runs the rows of a table, and reports every one that fails.

use azbind_api::conditions::kind;
use jiff::Timestamp;
use kube::ResourceExt;

use super::fixture::Fixture;
use crate::{
    cluster,
    reconcile::{Event, Step, Write},
};

/// Unless it says otherwise, a row expects no write and a binding that is ready.
pub struct Row {
    name: &'static str,
    change: fn(&mut Fixture) -> &mut Fixture,
    writes: &'static [&'static str],
    state: &'static str,
    message: &'static str,
}

/// Passes that `change` runs itself only set the stage: their writes are not compared.
pub fn row(name: &'static str, change: fn(&mut Fixture) -> &mut Fixture) -> Row {
    Row {
        name,
        change,
        writes: &[],
        state: "Ready",
        message: "",
    }
}

impl Row {
    /// Every write but those of status and finalizers. One that waits for a delay starts with the
    /// time since the change, as in `30s: `, and one that is reported as drift ends in `(repair)`.
    pub fn writes(self, writes: &'static [&'static str]) -> Self {
        Self { writes, ..self }
    }

    /// `Ready`, `Gone`, `Reconciling: REASON`, `Stalled: REASON` or `Not ready: REASON`. A false
    /// `Synced` of a ready binding follows as `, not synced: REASON`.
    pub fn ends(self, state: &'static str) -> Self {
        Self { state, ..self }
    }

    /// Part of a message in status or in an Event.
    pub fn says(self, message: &'static str) -> Self {
        Self { message, ..self }
    }
}

pub struct Table(fn() -> Fixture);

/// Every row starts from a fixture of its own.
pub fn given(start: fn() -> Fixture) -> Table {
    Table(start)
}

impl Table {
    pub fn check(self, rows: impl IntoIterator<Item = Row>) {
        let failures = rows.into_iter().filter_map(|row| run(&row, self.0()).err());
        let failures = Vec::from_iter(failures).join("\n\n");
        assert!(failures.is_empty(), "\n{failures}\n");
    }
}

/// Unless Azure is failing, a drift check follows, so that a write that repeats fails the row.
fn run(row: &Row, mut fixture: Fixture) -> Result<(), String> {
    let Row { name, message, .. } = row;
    (row.change)(&mut fixture).log.clear();
    let changed_at = fixture.now;
    let mut actual = writes(fixture.settle(), changed_at, "");
    let mut said = messages(&fixture);
    if !fixture.has_faults() {
        let checked_at = fixture.now;
        fixture.log.clear();
        actual.extend(writes(fixture.check_drift(), checked_at, "next check: "));
        said.extend(messages(&fixture));
    }
    actual.push(state(&fixture));

    let expected = [row.writes, &[row.state]].concat();
    if actual != expected {
        return Err(format!("{name}\nexpected {expected:#?}\ngot {actual:#?}"));
    }
    if !said.iter().any(|text| text.contains(message)) {
        return Err(format!("{name}\nexpected {message:?}\nin {said:#?}"));
    }
    Ok(())
}

fn writes(fixture: &Fixture, since: Timestamp, prefix: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for pass in &fixture.log {
        let delay = match pass.at.duration_since(since) {
            delay if delay.is_zero() => String::new(),
            delay => format!("{delay:#}: "),
        };
        for logged in pass.rounds.iter().flatten() {
            if let Step::Write(write, event) = &logged.step
                && !is_bookkeeping(write)
            {
                let is_repair = event.as_ref().is_some_and(|event| event.drift.is_some());
                let suffix = if is_repair { " (repair)" } else { "" };
                lines.push(format!("{prefix}{delay}{}{suffix}", logged.text));
            }
        }
    }
    lines
}

fn is_bookkeeping(write: &Write) -> bool {
    use cluster::Write::{Apply, Delete};
    !matches!(
        write,
        Write::Azure { .. } | Write::Cluster(Apply { .. } | Delete { .. })
    )
}

pub fn state(fixture: &Fixture) -> String {
    let binding = fixture.binding();
    if binding.is_deleting() && binding.finalizers().is_empty() {
        return "Gone".into();
    }
    let reason = &binding.condition(kind::READY).unwrap().reason;
    let abnormal = [kind::STALLED, kind::RECONCILING];
    let failed_sync = (binding.condition(kind::SYNCED)).filter(|synced| synced.status != "True");
    match (abnormal.into_iter().find(|c| binding.holds(c)), failed_sync) {
        (Some(abnormal), _) => format!("{abnormal}: {reason}"),
        _ if !binding.holds(kind::READY) => format!("Not ready: {reason}"),
        (None, Some(synced)) => format!("Ready, not synced: {}", synced.reason),
        (None, None) => "Ready".into(),
    }
}

fn messages(fixture: &Fixture) -> Vec<String> {
    let status = fixture.binding().status.clone().unwrap_or_default();
    let roles = status.role_assignments.iter().map(|role| {
        let message = role.message.as_deref().unwrap_or_default();
        format!("{} is {:?}: {message}", role.role, role.state)
    });
    let steps = (fixture.log.iter()).flat_map(|pass| pass.rounds.iter().flatten());
    let events = steps.filter_map(|logged| match &logged.step {
        Step::Write(_, Some(Event { message, .. })) => Some(message.clone()),
        _ => None,
    });
    (status.conditions.iter().map(|c| c.message.clone()))
        .chain(roles)
        .chain(
            status
                .grants
                .iter()
                .map(|grant| format!("{} is {:?}", grant.kind, grant.state)),
        )
        .chain(events)
        .map(|message| fixture.abbreviate(&message))
        .collect()
}
