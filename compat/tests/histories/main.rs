//! Drives the real planner through random histories, against models of Azure and two clusters.
//!
//! `history` says what can happen, and `world` makes it happen. `safety` judges every write and
//! `outcome` the state once the faults have stopped; neither uses any of the planner's code.
//! docs/reliability.md has the commands, and the limits that the judges make allowance for.

#![cfg(test)]

/// Ends the history with a violation unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $($violation:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($violation)+));
        }
    };
}

mod azure;
mod cluster;
mod hints;
mod history;
mod meddling;
mod outcome;
mod pass;
mod safety;
mod scenarios;
mod table;
mod wish;
mod world;

use std::{cell::RefCell, env, io::Write, thread};

use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};

use crate::{
    history::Event,
    world::{Counts, World},
};

type Verdict = Result<(), String>;

/// Each has its own seed, so the histories do not depend on the number of processors.
const SHARDS: u64 = 8;

#[test]
fn random_histories_keep_every_promise() {
    let (cases, seed) = (setting("HISTORIES", 2000), setting("SEED", 1));
    let results: Vec<_> = thread::scope(|scope| {
        let shard = |n| scope.spawn(move || explore(cases.div_ceil(SHARDS), seed * SHARDS + n));
        let shards: Vec<_> = (0..SHARDS).map(shard).collect();
        shards.into_iter().map(|s| s.join().unwrap()).collect()
    });

    let failures: Vec<_> = results.iter().filter_map(|r| r.clone().err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    let mut total = Counts::new();
    for (name, count) in results.into_iter().flatten().flatten() {
        *total.entry(name).or_default() += count;
    }
    // Not `println!`, which the test harness would swallow.
    writeln!(std::io::stderr(), "seed {seed}: {total:#?}").unwrap();
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(format!("AZBIND_{name}")).map_or(default, |text| {
        (text.parse()).unwrap_or_else(|_| panic!("AZBIND_{name} must be a number, not {text:?}"))
    })
}

fn explore(cases: u64, seed: u64) -> Result<Counts, String> {
    let mut runner = TestRunner::new(Config {
        cases: cases.try_into().unwrap(),
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    });
    let counts = RefCell::new(Counts::new());
    let result = runner.run(&history::histories(), |events| {
        let mut world = World::new();
        world.live_through(&events).map_err(TestCaseError::fail)?;
        for (name, count) in world.counts {
            *counts.borrow_mut().entry(name).or_default() += count;
        }
        Ok(())
    });
    match result {
        Ok(()) => Ok(counts.into_inner()),
        Err(TestError::Fail(panic, events)) => {
            Err(replay(&thinned(events)).err().unwrap_or(panic.to_string()))
        }
        Err(TestError::Abort(reason)) => Err(reason.to_string()),
    }
}

/// Drops every event that the violation does not need. Proptest would drop only whole episodes.
fn thinned(mut events: Vec<Event>) -> Vec<Event> {
    for _ in 0..2 {
        for index in (0..events.len()).rev() {
            let event = events.remove(index);
            if World::new().live_through(&events).is_ok() {
                events.insert(index, event);
            }
        }
    }
    events
}

/// On a violation, gives the history and every write in it.
fn replay(events: &[Event]) -> Verdict {
    let mut world = World::new();
    world.trace = Some(Vec::new());
    world.live_through(events).map_err(|violation| {
        let trace = world.trace.unwrap_or_default().join("\n");
        format!("violation: {violation}\nhistory: {events:?}\n{trace}")
    })
}
