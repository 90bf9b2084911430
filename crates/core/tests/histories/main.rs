//! Drives the real planner through random histories, against models of Azure and two clusters.
//!
//! `history` says what can happen, `generator` how often, and `runner` makes it happen. `safety`
//! and `publication` judge every write, and `leaks` and `outcome` the state once the faults have
//! stopped. `ledger` does both for the kinds of grant in `access`, and `adoption` for the marks on
//! an identity that somebody else made, and `quarantine` for a cut. No judge uses the planner's code. docs/reliability.md has
//! the commands, and lists what the judges excuse.

#![cfg(test)]

mod access;
mod adoption;
mod adoption_scenarios;
mod azure;
mod cluster;
mod cutting;
mod executor;
mod external;
mod generator;
mod history;
mod leaks;
mod ledger;
mod ledger_scenarios;
mod leftovers;
mod marks;
mod model;
mod outcome;
mod pass;
mod promises;
mod publication;
mod quarantine;
mod quarantine_scenarios;
mod runner;
mod safety;
mod scenarios;
mod shared_scenarios;
mod spec;
mod table;
mod verdict;

use std::{
    collections::BTreeMap,
    env,
    io::Write,
    panic::{self, AssertUnwindSafe},
    thread,
};

use proptest::{
    strategy::{Strategy, ValueTree},
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::{
    history::Event,
    model::{Counts, Model},
    runner::{replay, run_history},
    verdict::Verdict,
};

/// Each has its own seed, so the histories do not depend on the number of processors.
const SHARDS: u64 = 8;
/// A long report helps nobody, and shrinking takes time.
const MAX_REPORTED: usize = 20;
/// One violation can have several causes.
const MAX_EXAMPLES: usize = 4;

#[derive(Default)]
struct Exploration {
    counts: Counts,
    /// The histories that ended in each violation.
    failures: BTreeMap<String, Vec<Vec<Event>>>,
}

#[test]
fn random_histories_keep_every_promise() {
    check(setting("HISTORIES", 2000), generator::histories);
}

#[test]
fn random_adoptions_keep_every_promise() {
    check(setting("HISTORIES", 2000) / 2, generator::adoptions);
}

#[test]
fn random_quarantines_cut_access_and_keep_it_off() {
    check(setting("HISTORIES", 2000) / 4, generator::quarantines);
}

fn check<S: Strategy<Value = Vec<Event>>>(cases: u64, histories: fn() -> S) {
    let seed = setting("SEED", 1);
    // Not `println!`, which the test harness would swallow.
    writeln!(std::io::stderr(), "histories: AZBIND_SEED={seed}").unwrap();
    let shards: Vec<_> = thread::scope(|scope| {
        let shard = |n| {
            scope.spawn(move || {
                explore(
                    histories(),
                    cases.div_ceil(SHARDS),
                    seed.wrapping_mul(SHARDS) + n,
                )
            })
        };
        let shards: Vec<_> = (0..SHARDS).map(shard).collect();
        shards.into_iter().map(|s| s.join().unwrap()).collect()
    });

    let mut total = Exploration::default();
    for Exploration { counts, failures } in shards {
        add(&mut total.counts, counts);
        for (violation, histories) in failures {
            total
                .failures
                .entry(violation)
                .or_default()
                .extend(histories);
        }
    }
    writeln!(std::io::stderr(), "{:#?}", total.counts).unwrap();
    let reports = total.failures.into_iter().take(MAX_REPORTED).map(report);
    let reports: Vec<_> = reports.collect();
    assert!(reports.is_empty(), "\n{}", reports.join("\n\n"));
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(format!("AZBIND_{name}")).map_or(default, |text| {
        (text.parse()).unwrap_or_else(|_| panic!("AZBIND_{name} must be a number, not {text:?}"))
    })
}

fn explore(histories: impl Strategy<Value = Vec<Event>>, cases: u64, seed: u64) -> Exploration {
    let mut runner = TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    });
    let mut found = Exploration::default();
    for _ in 0..cases {
        let events = histories.new_tree(&mut runner).unwrap().current();
        let mut model = Model::new();
        if let Err(violation) = without_panic(|| run_history(&mut model, &events)) {
            found.failures.entry(violation).or_default().push(events);
        }
        add(&mut found.counts, model.counts);
    }
    found
}

fn add(total: &mut Counts, counts: Counts) {
    for (name, count) in counts {
        *total.entry(name).or_default() += count;
    }
}

fn without_panic(run: impl FnOnce() -> Verdict) -> Verdict {
    panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err("a panic".into()))
}

/// The shortest of the histories, shrunk, with their writes.
fn report((violation, mut histories): (String, Vec<Vec<Event>>)) -> String {
    let mut text = format!("{} times: {violation}", histories.len());
    histories.sort_by_key(Vec::len);
    for events in histories.into_iter().take(MAX_EXAMPLES) {
        let events = shrink(events, &violation);
        let trace = without_panic(|| replay(&events)).unwrap_err();
        text += &format!("\nhistory: {events:?}\n{trace}");
    }
    text
}

/// Drops every event that the violation does not need. Proptest would drop only whole episodes.
fn shrink(mut events: Vec<Event>, violation: &str) -> Vec<Event> {
    for _ in 0..2 {
        for index in (0..events.len()).rev() {
            let event = events.remove(index);
            let verdict = without_panic(|| run_history(&mut Model::new(), &events));
            if verdict.err().as_deref() != Some(violation) {
                events.insert(index, event);
            }
        }
    }
    events
}
