//! Sessions against the simulator, which runs as a process for each test.

#![expect(clippy::unwrap_used, clippy::panic, reason = "helpers of tests")]

mod calls;
mod compat;
mod faults;
mod grants;
mod sharing;
mod sign_in;
mod simulator;
