//! Histories that once broke a promise. The judges of the random ones watch over these too.

use azbind_api::binding::{AccountMode::*, DeletionPolicy};

use crate::{
    history::{
        Edit::*,
        Event::{self, *},
        ExternalChange::*,
        Fault::*,
    },
    runner::replay,
    spec::{
        Account::*, BindingKey, BindingName::*, ClusterId::*, Condition::*, IdentityChoice::*,
        Restriction, Role::*,
    },
};

pub const APP: BindingKey = BindingKey(Blue, App);
pub const NEXT: BindingKey = BindingKey(Blue, Next);
const OTHER: BindingKey = BindingKey(Blue, Other);
const GREEN_APP: BindingKey = BindingKey(Green, App);
pub const READS_LAG: Event = Lag(true, false);
const LISTS_LAG: Event = Lag(false, true);

#[track_caller]
pub fn keeps_every_promise(events: &[Event]) {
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
        Apply(GREEN_APP, Create),
        Reconcile(GREEN_APP, Undisturbed, 0),
        Remove(GREEN_APP),
        Reconcile(GREEN_APP, Undisturbed, 0),
    ]);
}

#[test]
fn a_neighbours_pods_do_not_keep_a_binding_on_a_shared_identity() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Apply(NEXT, UseIdentity(Shared)),
        Settle,
        Apply(APP, UseIdentity(Named(0))),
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
            SetPolicy(Blue, Restriction::ForeignAccount, revokes),
        ]);
    }
}

#[test]
fn an_edited_credential_is_not_left_to_a_successor() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Settle,
        Rename(Blue),
        External(EditCredential, 2),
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
        Apply(GREEN_APP, AddRole(ReadHub, None)),
        Reconcile(APP, Refused, 5),
        Reconcile(GREEN_APP, Refused, 5),
        Reconcile(GREEN_APP, Pause, 1),
        Wait(40),
        Settle,
    ]);
}

#[test]
fn what_a_binding_left_while_its_status_was_lost_is_found_again() {
    let moves = [
        (UseIdentity(Shared), UseIdentity(Named(0))),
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
        External(DeleteCredential, 0),
        Apply(APP, UseIdentity(Named(0))),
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
        Apply(APP, UseIdentity(Named(0))),
        Settle,
    ]);
}

#[test]
fn an_edited_credential_does_not_hide_behind_somebody_elses() {
    keeps_every_promise(&[
        Apply(APP, Create),
        Settle,
        External(EditCredential, 0),
        External(AddCredential(APP, Web), 0),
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
        External(EditCredential, 0),
        Apply(GREEN_APP, Create),
    ]);
}

#[test]
fn an_old_listing_does_not_bring_back_a_claim_after_a_failed_delete() {
    for fault in [Refused, ReplyLost] {
        keeps_every_promise(&[
            Lag(true, true),
            Apply(APP, UseIdentity(Shared)),
            Apply(NEXT, UseIdentity(Shared)),
            Settle,
            Remove(APP),
            Remove(NEXT),
            Reconcile(APP, Undisturbed, 2),
            Reconcile(NEXT, fault, 0),
        ]);
    }
}

#[test]
fn a_failing_subscription_does_not_hide_a_forgotten_identity() {
    for (from, to) in [
        (UseIdentity(Shared), UseIdentity(Named(0))),
        (Create, UseProfile("second")),
    ] {
        keeps_every_promise(&[
            Apply(APP, from),
            Settle,
            External(FailSpareSubscription, 0),
            Apply(APP, to),
            LoseStatus(APP),
        ]);
    }
}

#[test]
fn a_deletion_that_waits_for_a_search_leaves_no_credential_live() {
    keeps_every_promise(&[
        Apply(APP, Create),
        Settle,
        External(FailSpareSubscription, 0),
        LoseStatus(APP),
        Remove(APP),
    ]);
}

#[test]
fn a_dropped_tag_that_comes_back_is_left_alone() {
    keeps_every_promise(&[
        Apply(APP, Tag(Some("red"))),
        Settle,
        External(EnforceTag, 0),
        Apply(APP, Tag(None)),
    ]);
}

#[test]
fn an_orphan_that_is_deleted_in_azure_leaves_no_role() {
    keeps_every_promise(&[
        Apply(APP, OnDeletion(DeletionPolicy::Orphan)),
        Settle,
        Apply(APP, UseIdentity(Shared)),
        External(DeleteIdentity, 0),
    ]);
}

#[test]
fn an_identity_that_is_half_cleaned_up_is_not_taken_for_published() {
    keeps_every_promise(&[
        External(RenameRole(ReadDns), 0),
        Apply(APP, UseIdentity(Named(1))),
        Reconcile(APP, Undisturbed, 0),
        Apply(APP, UseIdentity(Named(6))),
        Reconcile(APP, Refused, 5),
    ]);
}

#[test]
fn a_failed_write_does_not_make_status_forget_a_renamed_role() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Settle,
        External(RenameRole(ReadDns), 0),
        Apply(APP, AddRole(ReadDns, Some(Lower))),
        Reconcile(APP, Refused, 1),
    ]);
}

#[test]
fn a_kept_identity_that_is_deleted_in_azure_leaves_no_role() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Apply(NEXT, UseIdentity(Shared)),
        Apply(NEXT, AddAccount(Web, Manage)),
        Settle,
        External(DeleteIdentity, 1),
        Apply(APP, UseIdentity(Derived)),
    ]);
}

#[test]
fn an_inherited_credential_that_is_edited_goes() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Settle,
        Rename(Blue),
        Settle,
        External(EditCredential, 2),
    ]);
}

#[test]
fn marks_that_reads_do_not_show_yet_still_get_an_identity_deleted() {
    keeps_every_promise(&[
        READS_LAG,
        Apply(APP, UseIdentity(Named(0))),
        Reconcile(APP, ReadFails, 0),
        LoseStatus(APP),
        External(StripTags, 0),
        Wait(40),
        Remove(APP),
        Reconcile(APP, BrokenOff, 3),
        Reconcile(APP, ReplyLost, 1),
    ]);
}

#[test]
fn a_siblings_later_write_is_not_taken_for_lag() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Apply(NEXT, UseIdentity(Shared)),
        Settle,
        Apply(APP, DropRole(ReadDns)),
        Apply(NEXT, DropRole(ReadDns)),
        Reconcile(APP, Undisturbed, 3),
        Reconcile(NEXT, Undisturbed, 3),
        Apply(APP, AddRole(ReadDns, Some(Lower))),
        Apply(NEXT, AddRole(ReadDns, Some(Lower))),
        Reconcile(APP, Undisturbed, 5),
    ]);
}

#[test]
fn a_read_from_the_start_of_a_long_pass_does_not_prove_an_identity_gone() {
    keeps_every_promise(&[
        READS_LAG,
        External(FailSpareSubscription, 0),
        Apply(APP, UseIdentity(Named(1))),
        Reconcile(APP, Undisturbed, 0),
        Apply(APP, UseIdentity(Named(2))),
        Reconcile(APP, Crash, 0),
        Reconcile(APP, Undisturbed, 0),
        Apply(APP, UseIdentity(Named(3))),
        Reconcile(APP, Pause, 5),
    ]);
}

#[test]
fn an_issuer_tag_that_reads_do_not_show_yet_still_comes_off_a_retained_identity() {
    keeps_every_promise(&[
        Lag(true, true),
        Apply(APP, OnDeletion(DeletionPolicy::RetainIdentity)),
        Apply(GREEN_APP, UseIdentity(Named(2))),
        Reconcile(GREEN_APP, Undisturbed, 0),
        Apply(APP, UseIdentity(Named(1))),
        Wait(70),
        Reconcile(APP, Undisturbed, 0),
        Apply(APP, UseIdentity(Named(2))),
        Reconcile(APP, ReplyLost, 1),
        Wait(70),
        Apply(APP, UseIdentity(Named(1))),
        Reconcile(APP, ReadFails, 0),
        Apply(APP, UseIdentity(Named(2))),
        Reconcile(APP, Undisturbed, 0),
    ]);
}

#[test]
fn a_siblings_credential_is_not_relied_on_from_memory() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Apply(NEXT, UseIdentity(Shared)),
        Apply(APP, AddAccount(Keda, FederateOnly)),
        Settle,
        Apply(APP, DropAccount(Keda)),
        Reconcile(APP, Undisturbed, 0),
        Wait(40),
        Apply(NEXT, AddAccount(Keda, FederateOnly)),
        Reconcile(NEXT, Undisturbed, 0),
    ]);
}

#[test]
fn an_edited_credential_on_a_kept_identity_goes() {
    keeps_every_promise(&[
        Apply(NEXT, UseIdentity(Shared)),
        Settle,
        External(RenameRole(ReadDns), 0),
        Apply(NEXT, UseIdentity(Derived)),
        External(EditCredential, 0),
    ]);
}

#[test]
fn a_role_that_the_other_cluster_has_just_deleted_does_not_keep_the_identity() {
    keeps_every_promise(&[
        Apply(APP, AddRole(ReadHub, None)),
        Apply(GREEN_APP, AddRole(ReadHub, None)),
        Settle,
        Remove(APP),
        Remove(GREEN_APP),
        Reconcile(APP, ReplyLost, 0),
        Reconcile(GREEN_APP, Undisturbed, 5),
        Reconcile(APP, BrokenOff, 5),
    ]);
}

#[test]
fn an_old_listing_of_a_recreated_identity_does_not_hide_its_credentials() {
    keeps_every_promise(&[
        LISTS_LAG,
        Apply(APP, OnDeletion(DeletionPolicy::Orphan)),
        Settle,
        Apply(GREEN_APP, AddRole(ReadDns, Some(Upper))),
        Reconcile(GREEN_APP, Crash, 1),
        External(DeleteIdentity, 2),
        Reconcile(APP, ReplyLost, 3),
        Remove(GREEN_APP),
        Reconcile(GREEN_APP, ReadFails, 4),
    ]);
}

#[test]
fn after_a_restart_a_sibling_that_is_being_deleted_still_counts() {
    keeps_every_promise(&[
        READS_LAG,
        Apply(APP, UseIdentity(Shared)),
        Apply(OTHER, UseIdentity(Shared)),
        Reconcile(APP, ReadFails, 4),
        Rename(Blue),
        Reconcile(OTHER, Crash, 0),
        Reconcile(OTHER, Pause, 2),
    ]);
}
