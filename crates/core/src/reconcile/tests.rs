//! Each stage has a table: what happens to a binding, the writes that follow, and how it ends.
//! `plans` has the common cases in full, reads included, as snapshots.
//!
//! The rows run whole passes, so they hold whatever the stages' signatures are. Crashes, races
//! and most lag are left to the random histories in `tests/histories`.

mod adopt;
mod assign;
mod authorize;
mod enforce;
mod fixture;
mod identity;
mod ledger;
mod plans;
mod publish;
mod publish_to;
mod quarantine;
mod recover;
mod report;
mod retire;
mod revoke;
mod table;
mod tags;
mod teardown;
mod templates;
mod trust;
mod unmanaged;
