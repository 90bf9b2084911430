//! Tests of the simulator's binary, made over HTTPS as any client would.
//!
//! `conformance` states what Azure does, and also runs against a real subscription. The other
//! modules need the control API.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test's helpers fail it by panicking"
)]

mod access;
mod both_ways;
mod client;
mod conformance;
mod control;
mod cosmos;
mod entra;
mod faults;
mod graph;
mod lag;
mod limits;
mod process;
mod switches;
mod vaults;
