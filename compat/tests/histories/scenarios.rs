//! Histories that once broke a promise. The judges of the random ones watch over these too.

use azbind_api::binding::{AccountMode::*, DeletionPolicy};

use crate::{
    history::{
        Edit::*,
        Event::{self, *},
        Fault::*,
        Meddling::{AddCredential, DeleteCredential, EditCredential},
    },
    replay,
    wish::{Account::*, Ban, Choice::Named, Choice::Shared, Role::*, Side::*, Slot::*, Who},
};

const APP: Who = Who(Blue, App);
const NEXT: Who = Who(Blue, Next);
const TWIN: Who = Who(Green, App);
const READS_LAG: Event = Lag(true, false);
const LISTS_LAG: Event = Lag(false, true);

#[track_caller]
fn keeps_every_promise(events: &[Event]) {
    replay(events).unwrap_or_else(|violation| panic!("{violation}"));
}

#[test]
fn a_role_that_comes_back_is_not_taken_from_an_old_listing() {
    keeps_every_promise(&[
        LISTS_LAG,
        Apply(APP, Create),
        Settle,
        Apply(APP, DropRole(ReadDns)),
        Reconcile(APP, Undisturbed, 0),
        Wait(40),
        Apply(APP, AddRole(ReadDns, None)),
        Reconcile(APP, Undisturbed, 1),
    ]);
}

#[test]
fn a_recreated_binding_is_not_published_on_the_word_of_an_old_listing() {
    keeps_every_promise(&[
        LISTS_LAG,
        Apply(APP, OnDeletion(DeletionPolicy::RetainIdentity)),
        Settle,
        Remove(APP),
        Reconcile(APP, Undisturbed, 0),
        Apply(APP, Create),
        Reconcile(APP, Undisturbed, 0),
        Wait(40),
        Reconcile(APP, Undisturbed, 0),
    ]);
}

#[test]
fn a_claim_that_reads_do_not_show_yet_is_still_given_up() {
    keeps_every_promise(&[
        READS_LAG,
        Apply(APP, Create),
        Settle,
        Apply(TWIN, Create),
        Reconcile(TWIN, Undisturbed, 0),
        Remove(TWIN),
        Reconcile(TWIN, Undisturbed, 0),
    ]);
}

#[test]
fn a_neighbours_pods_do_not_keep_a_binding_on_a_shared_identity() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Apply(NEXT, UseIdentity(Shared)),
        Settle,
        Apply(APP, UseIdentity(Named)),
    ]);
}

#[test]
fn a_lock_does_not_hide_a_role_that_reads_do_not_show_yet() {
    keeps_every_promise(&[
        READS_LAG,
        Apply(APP, Create),
        Reconcile(APP, Undisturbed, 0),
        Remove(APP),
        Lock(Some("dns")),
        Reconcile(APP, Undisturbed, 0),
        Settle,
    ]);
}

#[test]
fn a_failed_delete_does_not_hide_an_identity_that_reads_do_not_show_yet() {
    keeps_every_promise(&[
        READS_LAG,
        Apply(APP, Create),
        Reconcile(APP, Undisturbed, 0),
        Remove(APP),
        Reconcile(APP, Refused, 2),
        Settle,
    ]);
}

#[test]
fn a_credential_that_another_binding_left_does_not_outlive_its_policy() {
    for revokes in [false, true] {
        keeps_every_promise(&[
            Apply(APP, UseIdentity(Shared)),
            Apply(APP, AddAccount(Keda, FederateOnly)),
            Settle,
            Rename(Blue),
            Settle,
            Govern(Blue, Ban::ForeignAccount, revokes),
        ]);
    }
}

#[test]
fn an_edited_credential_is_not_left_to_a_successor() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Settle,
        Rename(Blue),
        Meddle(EditCredential, 2),
    ]);
}

#[test]
fn a_hand_over_does_not_wait_for_pods_on_an_account_that_nobody_takes() {
    keeps_every_promise(&[
        Apply(APP, AddAccount(Worker, Manage)),
        Apply(NEXT, AddAccount(Worker, Annotate)),
        Settle,
        Remove(APP),
    ]);
}

#[test]
fn two_clusters_that_race_for_one_role_both_end_up_with_it() {
    keeps_every_promise(&[
        READS_LAG,
        Apply(APP, AddRole(ReadHub, None)),
        Apply(TWIN, AddRole(ReadHub, None)),
        Reconcile(APP, Refused, 5),
        Reconcile(TWIN, Refused, 5),
        Reconcile(TWIN, Pause, 1),
        Wait(40),
        Settle,
    ]);
}

#[test]
fn what_a_binding_left_while_its_status_was_lost_is_found_again() {
    let moves = [
        (UseIdentity(Shared), UseIdentity(Named)),
        (Create, UseProfile("second")),
        (AddAccount(Worker, Manage), DropAccount(Worker)),
        (ConfigMap(Some("ids")), ConfigMap(None)),
    ];
    for (from, to) in moves {
        for end in [Settle, Remove(APP)] {
            keeps_every_promise(&[
                Apply(APP, from),
                Settle,
                LoseStatus(APP),
                Apply(APP, to),
                end,
            ]);
        }
    }
}

#[test]
fn a_forgotten_identity_without_a_credential_is_not_taken_for_retained() {
    keeps_every_promise(&[
        Apply(APP, Create),
        Settle,
        LoseStatus(APP),
        Meddle(DeleteCredential, 0),
        Apply(APP, UseIdentity(Named)),
    ]);
}

#[test]
fn a_retained_identity_is_not_taken_for_forgotten() {
    keeps_every_promise(&[
        LISTS_LAG,
        Apply(APP, OnDeletion(DeletionPolicy::RetainIdentity)),
        Settle,
        Remove(APP),
        Reconcile(APP, Undisturbed, 0),
        Wait(20),
        Apply(APP, UseIdentity(Named)),
        Settle,
    ]);
}

#[test]
fn an_edited_credential_does_not_hide_behind_somebody_elses() {
    keeps_every_promise(&[
        Apply(APP, Create),
        Settle,
        Meddle(EditCredential, 0),
        Meddle(AddCredential(APP, Web), 0),
    ]);
}

#[test]
fn a_retained_identity_that_reads_do_not_show_yet_still_loses_its_credential() {
    keeps_every_promise(&[
        READS_LAG,
        Apply(APP, OnDeletion(DeletionPolicy::RetainIdentity)),
        Reconcile(APP, Crash, 6),
        Remove(APP),
        Reconcile(APP, Undisturbed, 0),
    ]);
}

#[test]
fn another_clusters_edited_credential_is_not_found_again_and_again() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Settle,
        Apply(APP, Suspend(true)),
        Meddle(EditCredential, 0),
        Apply(TWIN, Create),
    ]);
}
