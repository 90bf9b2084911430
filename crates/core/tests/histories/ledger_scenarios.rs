//! Histories that once broke a promise, with grants that the ledger keeps.

use azbind_api::v1alpha1::DeletionPolicy::RetainIdentity;

use crate::{
    access::Access::*,
    history::{Edit::*, Event::*, ExternalChange::*, Fault::*},
    scenarios::{APP, keeps_every_promise},
    spec::{BindingKey, BindingName::App, ClusterId::*, IdentityChoice::*, Role::*},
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

#[test]
fn a_read_that_is_older_than_the_one_before_does_not_bring_entries_back() {
    keeps_every_promise(&[
        Lag(true, false),
        Apply(APP, AddAccess(Membership)),
        Apply(APP, AddAccess(ListSecrets)),
        Apply(APP, OnDeletion(RetainIdentity)),
        Settle,
        Apply(APP, UseIdentity(Shared)),
        Reconcile(APP, Pause, 2),
        Reconcile(APP, ReadFails, 1),
        Apply(BindingKey(Green, App), AddRole(ReadHub, None)),
        Apply(BindingKey(Green, App), Typo(true)),
        Apply(APP, UseIdentity(Named(1))),
        Wait(70),
        Reconcile(APP, Undisturbed, 2),
        StartPods(Blue),
        Apply(APP, UseIdentity(Named(4))),
        Reconcile(APP, Crash, 3),
        Wait(70),
        Reconcile(APP, Undisturbed, 0),
        StartPods(Blue),
        Reconcile(APP, ReplyLost, 1),
    ]);
}

#[test]
fn waiting_to_create_an_identity_does_not_keep_an_unpublished_one() {
    keeps_every_promise(&[
        Lag(true, false),
        Apply(APP, AddAccess(Membership)),
        Apply(APP, AddAccess(GetSecrets)),
        Apply(APP, AddAccess(Membership)),
        Apply(APP, AddAccess(GetSecrets)),
        Apply(APP, UseIdentity(Named(1))),
        Reconcile(APP, Crash, 5),
        Apply(APP, UseIdentity(Named(2))),
        Reconcile(APP, Refused, 3),
    ]);
}

#[test]
fn retaining_an_identity_does_not_drop_an_entry_that_another_cluster_has_just_added() {
    keeps_every_promise(&[
        Apply(APP, AddAccess(WriteOrders)),
        Lock(Some("dns")),
        Reconcile(APP, Undisturbed, 4),
        Apply(APP, UseIdentity(Shared)),
        Settle,
        Apply(BindingKey(Green, App), AddAccess(WriteOrders)),
        Reconcile(BindingKey(Green, App), Pause, 5),
        Reconcile(BindingKey(Green, App), BrokenOff, 1),
        Reconcile(APP, Refused, 3),
    ]);
}

#[test]
fn a_grant_stays_for_a_cluster_that_has_just_recorded_it() {
    keeps_every_promise(&[
        Apply(BindingKey(Green, App), AddAccess(ReadCosmos)),
        Reconcile(BindingKey(Green, App), Undisturbed, 0),
        Apply(BindingKey(Green, App), DropAccess(ReadCosmos)),
        Apply(APP, AddAccess(ReadCosmos)),
        Settle,
    ]);
}

#[test]
fn a_grant_goes_with_its_binding_although_the_identity_lost_every_mark() {
    keeps_every_promise(&[
        Apply(APP, AddAccess(GetSecrets)),
        Settle,
        External(DeleteCredential, 3),
        External(StripTags, 0),
    ]);
}
