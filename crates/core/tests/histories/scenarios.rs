//! Histories that once broke a promise. The judges of the random ones watch over these too.

use azbind_api::v1alpha1::{AccountMode::*, DeletionPolicy};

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
pub const READS_LAG: Event = Lag(true, false);
pub const LISTS_LAG: Event = Lag(false, true);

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
fn an_entry_with_a_former_name_does_not_shield_another_role_from_revoke() {
    keeps_every_promise(&[
        Apply(APP, OnDeletion(DeletionPolicy::RetainIdentity)),
        External(RenameRole(AuditDns), 0),
        Settle,
        SetPolicy(Blue, Restriction::OfRole(ReadDns), true),
        Apply(APP, UseIdentity(Shared)),
        Apply(APP, AddRole(AuditDns, None)),
    ]);
}

#[test]
fn a_lock_does_not_hide_a_credential_that_reads_do_not_show_yet() {
    keeps_every_promise(&[
        READS_LAG,
        Apply(APP, Create),
        Lock(Some("default")),
        Reconcile(APP, ReplyLost, 4),
        Apply(APP, UseIdentity(Shared)),
        Reconcile(APP, Undisturbed, 0),
    ]);
}

#[test]
fn a_role_that_only_a_lost_status_named_may_stay_where_nothing_points() {
    keeps_every_promise(&[
        Apply(APP, AddRole(ReadHub, None)),
        Settle,
        LoseStatus(APP),
        SetPolicy(Blue, Restriction::OfRole(ReadHub), false),
        Apply(APP, DropRole(ReadHub)),
    ]);
}

#[test]
fn an_identity_that_has_lost_its_marks_does_not_shield_a_dropped_role() {
    keeps_every_promise(&[
        Apply(APP, AddRole(ReadDns, None)),
        Settle,
        Apply(APP, DropRole(ReadDns)),
        External(StripTags, 0),
        External(DeleteCredential, 0),
    ]);
}
