//! Histories that once broke a promise, in which two bindings or two clusters share an identity.

use azbind_api::v1alpha1::{AccountMode::*, DeletionPolicy};

use crate::{
    history::{Edit::*, Event::*, ExternalChange::*, Fault::*},
    scenarios::{APP, LISTS_LAG, NEXT, READS_LAG, keeps_every_promise},
    spec::{
        Account::*, BindingKey, BindingName::*, ClusterId::*, Condition::*, IdentityChoice::*,
        Restriction, Role::*,
    },
};

const OTHER: BindingKey = BindingKey(Blue, Other);
const GREEN_APP: BindingKey = BindingKey(Green, App);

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

#[test]
fn a_role_that_the_other_cluster_deletes_during_the_pass_does_not_keep_the_identity() {
    keeps_every_promise(&[
        Apply(APP, AddRole(WriteZone, Some(Lower))),
        Apply(GREEN_APP, AddRole(WriteZone, Some(Lower))),
        Settle,
        Remove(APP),
        Remove(GREEN_APP),
        Reconcile(APP, Pause, 2),
        Reconcile(GREEN_APP, Undisturbed, 5),
    ]);
}

#[test]
fn an_inherited_credential_is_found_again_without_status() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Apply(APP, AddAccount(Keda, Manage)),
        Apply(NEXT, UseIdentity(Shared)),
        Apply(NEXT, AddAccount(Keda, Manage)),
        Settle,
        SetPolicy(Blue, Restriction::OfRole(ReadDns), false),
        Remove(APP),
        Reconcile(APP, Pause, 2),
        Reconcile(NEXT, ReplyLost, 1),
        LoseStatus(NEXT),
    ]);
}

#[test]
fn a_write_of_tags_does_not_bring_back_the_issuer_tag_of_a_cluster_that_has_left() {
    keeps_every_promise(&[
        Lag(true, true),
        Apply(APP, OnDeletion(DeletionPolicy::RetainIdentity)),
        Settle,
        Apply(GREEN_APP, Tag(Some("red"))),
        Remove(APP),
        Settle,
        Apply(APP, UseProfile("second")),
    ]);
}

#[test]
fn a_siblings_remembered_write_does_not_bring_back_another_clusters_claim() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Apply(GREEN_APP, UseIdentity(Shared)),
        Settle,
        Apply(OTHER, UseIdentity(Shared)),
        Remove(APP),
        Remove(GREEN_APP),
        Reconcile(APP, ReadFails, 4),
        Reconcile(GREEN_APP, Crash, 1),
        Settle,
    ]);
}

#[test]
fn a_deleted_binding_hands_over_the_account_that_it_has_published_whatever_its_spec_says() {
    keeps_every_promise(&[
        Apply(APP, Create),
        Settle,
        Rename(Blue),
        Apply(APP, AddAccount(Web, FederateOnly)),
        SetPolicy(Blue, Restriction::Everything, true),
    ]);
}

#[test]
fn a_role_that_somebody_has_deleted_may_stay_unnoticed_until_the_next_check() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Apply(NEXT, UseIdentity(Shared)),
        Settle,
        Apply(NEXT, UseIdentity(Shared)),
        Reconcile(NEXT, ReplyLost, 4),
        External(DeleteAssignment, 2),
        Reconcile(APP, BrokenOff, 5),
        Remove(APP),
        Apply(NEXT, AddRole(ReadDns, None)),
        Reconcile(APP, ReplyLost, 0),
        Reconcile(NEXT, ReplyLost, 0),
    ]);
}

#[test]
fn a_binding_that_joins_may_put_back_the_condition_that_its_sibling_has_just_written() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Apply(NEXT, UseIdentity(Shared)),
        Reconcile(NEXT, Undisturbed, 0),
        External(EditCondition, 3),
        Settle,
    ]);
}

#[test]
fn giving_up_a_role_does_not_bring_back_an_assignment_that_has_just_been_deleted() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Apply(GREEN_APP, UseIdentity(Shared)),
        Reconcile(APP, Undisturbed, 0),
        Reconcile(GREEN_APP, Undisturbed, 0),
        External(DeleteAssignment, 1),
        Remove(GREEN_APP),
        Reconcile(GREEN_APP, Undisturbed, 0),
    ]);
}

#[test]
fn a_second_delete_does_not_take_what_the_other_cluster_has_just_assigned() {
    keeps_every_promise(&[
        Apply(APP, Create),
        Settle,
        Remove(APP),
        Reconcile(APP, BrokenOff, 2),
        Apply(GREEN_APP, Create),
        Reconcile(GREEN_APP, Undisturbed, 0),
        Reconcile(APP, Undisturbed, 0),
    ]);
}

#[test]
fn a_binding_that_leaves_does_not_undo_its_own_repair_of_a_condition() {
    keeps_every_promise(&[
        Apply(APP, UseIdentity(Shared)),
        Apply(OTHER, UseIdentity(Shared)),
        Settle,
        External(EditCondition, 2),
        Lag(true, true),
        Reconcile(APP, ReplyLost, 3),
        Remove(APP),
        Settle,
    ]);
}

#[test]
fn a_lagging_read_may_bring_back_the_claim_of_a_cluster_that_has_just_left() {
    keeps_every_promise(&[
        Lag(true, true),
        Apply(APP, OnDeletion(DeletionPolicy::RetainIdentity)),
        Settle,
        Apply(GREEN_APP, Create),
        External(DeleteAssignment, 3),
        Remove(APP),
        Settle,
    ]);
}
