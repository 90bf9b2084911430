//! The common cases, round by round. The steps of one round run side by side.

use std::fmt::Write as _;

use insta::assert_snapshot;

use super::{fixture::Fixture, table::state};
use crate::{
    cluster,
    reconcile::{Check, Step, Write},
};

/// Settles the binding, and gives its passes and its status.
fn plan(fixture: &mut Fixture) -> String {
    let started = fixture.now;
    let mut text = String::new();
    for pass in &fixture.settle().log {
        let what = match pass.check {
            Check::Skip => "Pass",
            Check::Due | Check::Forced => "Drift check",
        };
        writeln!(text, "{what} at {:#}", pass.at.duration_since(started)).unwrap();
        for (round, steps) in pass.rounds.iter().enumerate() {
            let mut number = (round + 1).to_string();
            for logged in steps {
                let (access, note) = annotate(&logged.step);
                writeln!(text, "{number:>4}  {access}  {}{note}", logged.text).unwrap();
                number.clear();
            }
        }
        text.push('\n');
    }
    let state = state(fixture);
    writeln!(text, "{state}").unwrap();
    if let Some(status) = (fixture.binding().status.as_ref()).filter(|_| state != "Gone") {
        for c in &status.conditions {
            writeln!(
                text,
                "  {}={} {}: {}",
                c.type_, c.status, c.reason, c.message
            )
            .unwrap();
        }
        for role in &status.role_assignments {
            let message = role.message.as_ref().map(|text| format!(": {text}"));
            let (state, message) = (role.state, message.unwrap_or_default());
            writeln!(
                text,
                "  {} at {} is {state:?}{message}",
                role.role, role.scope
            )
            .unwrap();
        }
    }
    fixture.abbreviate(&text)
}

/// `r` or `W`, and the step's Event or the `Ready` reason that it stores.
fn annotate(step: &Step) -> (char, String) {
    match step {
        Step::Read(_) => ('r', String::new()),
        Step::Write(Write::Cluster(cluster::Write::Status(status)), _) => {
            let ready = status.conditions.first().map(|ready| &ready.reason);
            ('W', ready.map(|r| format!(" ({r})")).unwrap_or_default())
        }
        Step::Write(_, None) => ('W', String::new()),
        Step::Write(_, Some(event)) => {
            let (reason, message) = (event.reason, &event.message);
            ('W', format!("\n           Event {reason}: {message}"))
        }
    }
}

#[test]
fn first_creation() {
    assert_snapshot!(plan(Fixture::applied().edit("configMap: {name: azure}")));
}

#[test]
fn settled() {
    assert_snapshot!(plan(Fixture::settled().in_azure(|_| ())));
}

#[test]
fn role_added() {
    let roles = ["Reader at dns", "Contributor at data"];
    assert_snapshot!(plan(Fixture::settled().want(&roles)));
}

#[test]
fn role_dropped() {
    assert_snapshot!(plan(Fixture::settled().want(&[])));
}

#[test]
fn denial() {
    let roles = ["Reader at dns", "Contributor at data", "Owner at dns"];
    assert_snapshot!(plan(Fixture::settled().want(&roles)));
}

#[test]
fn revoke() {
    let mut fixture = Fixture::settled();
    fixture.edit_profile("onPolicyViolation: Revoke");
    assert_snapshot!(plan(fixture.edit_policy("grants: []")));
}

#[test]
fn drift_repair() {
    assert_snapshot!(plan(Fixture::settled().in_azure(|azure| {
        azure.identity("blue").tags.remove("azbind-binding");
        azure.credentials.clear();
        azure.grants.clear();
    })));
}

#[test]
fn replacement() {
    assert_snapshot!(plan(Fixture::settled().edit("identity: {name: green}")));
}

#[test]
fn lost_status() {
    assert_snapshot!(plan(Fixture::settled().lose_status()));
}

#[test]
fn deletion_with_delete() {
    assert_snapshot!(plan(Fixture::settled().delete()));
}

#[test]
fn deletion_with_retain_identity() {
    let mut fixture = Fixture::settled();
    fixture.edit("deletionPolicy: RetainIdentity");
    assert_snapshot!(plan(fixture.delete()));
}

#[test]
fn deletion_with_orphan() {
    let mut fixture = Fixture::settled();
    fixture.edit("deletionPolicy: Orphan");
    assert_snapshot!(plan(fixture.delete()));
}
