//! Histories that once broke a promise, with grants that the ledger keeps.

use crate::{
    access::Access::*,
    history::{Edit::*, Event::*, Fault::*},
    scenarios::{APP, keeps_every_promise},
};

#[test]
fn an_identity_that_reads_do_not_show_after_a_crash_keeps_its_ledger() {
    keeps_every_promise(&[
        Lag(true, true),
        Apply(APP, AddAccess(Membership)),
        Reconcile(APP, Refused, 5),
        Reconcile(APP, Crash, 0),
        Settle,
    ]);
}

#[test]
fn a_failed_write_does_not_let_an_old_read_bring_entries_back() {
    keeps_every_promise(&[
        Lag(true, true),
        Apply(APP, AddAccess(Membership)),
        Apply(APP, AddAccess(ListSecrets)),
        Settle,
        Remove(APP),
        Reconcile(APP, ReadFails, 1),
        Reconcile(APP, Refused, 2),
        Reconcile(APP, ReadFails, 2),
    ]);
}
