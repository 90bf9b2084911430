//! Histories with an adopted identity that once broke a promise, or show how one is kept.

use azbind_api::v1alpha1::AccountMode;

use crate::{
    access::Access::*,
    history::{
        Edit::*,
        Event::{self, *},
        ExternalChange::*,
        Fault::*,
    },
    model::Model,
    promises::{after, reason},
    runner::run_event,
    scenarios::{APP, NEXT, keeps_every_promise},
    spec::{
        Account, BindingKey,
        BindingName::{App, Next, Other},
        ClusterId::*,
        Condition,
        IdentityChoice::*,
        Role, legacy_identity,
    },
};

const TERRAFORM: Event = External(TerraformApply, 0);
const ADOPT: Event = Apply(APP, UseIdentity(Legacy(true)));
const HAND_BACK: Event = Apply(APP, UseIdentity(Legacy(false)));

#[test]
fn of_two_clusters_that_adopt_at_once_one_gets_the_identity() {
    let rival = BindingKey(Green, Next);
    let model = after(&[
        TERRAFORM,
        Lag(true, true),
        ADOPT,
        Apply(rival, UseIdentity(Legacy(true))),
        Reconcile(APP, Undisturbed, 0),
        Reconcile(rival, Undisturbed, 0),
        Settle,
    ]);
    let reasons = Vec::from_iter(model.bindings().map(|(_, binding)| binding.reason("Ready")));
    assert_eq!(reasons, ["IdentityConflict", "Succeeded"]);
}

#[test]
fn the_same_binding_in_a_second_cluster_shares_the_adoption() {
    let twin = Apply(BindingKey(Green, App), UseIdentity(Legacy(true)));
    let model = after(&[TERRAFORM, ADOPT, twin, Settle]);
    assert!(model.bindings().all(|(_, binding)| binding.is_ready()));
}

#[test]
fn a_grant_goes_with_its_binding_although_the_tags_were_stripped() {
    let add = Apply(APP, AddAccess(AppRole));
    keeps_every_promise(&[TERRAFORM, add, ADOPT, Settle, TERRAFORM, Remove(APP)]);
}

#[test]
fn a_subscription_that_only_policy_names_hides_nothing_and_holds_up_no_hand_back() {
    let down = External(FailSpareSubscription, 0);
    keeps_every_promise(&[TERRAFORM, ADOPT, down]);
    let model = after(&[TERRAFORM, ADOPT, Settle, down, HAND_BACK, Settle]);
    assert_eq!(reason(&model, "Ready"), "Succeeded");
}

#[test]
fn the_roles_of_a_deleted_identity_go() {
    for spec in [ADOPT, HAND_BACK] {
        keeps_every_promise(&[TERRAFORM, ADOPT, Settle, spec, External(DeleteIdentity, 0)]);
    }
}

#[test]
fn a_renamed_binding_adopts_once_its_predecessor_hands_back() {
    let model = after(&[
        TERRAFORM,
        ADOPT,
        Settle,
        Rename(Blue),
        Settle,
        HAND_BACK,
        Settle,
    ]);
    let ready = model
        .bindings()
        .map(|(key, binding)| (key, binding.is_ready()));
    assert_eq!(Vec::from_iter(ready), [(NEXT, true)]);
}

#[test]
fn a_role_that_was_handed_back_is_not_written_again_while_reads_lag() {
    let mut model = after(&[TERRAFORM, Lag(true, true), ADOPT, Settle, HAND_BACK]);
    let writes = |model: &Model| {
        model
            .azure
            .assignments
            .revisions_under("")
            .flatten()
            .count()
    };
    let before = writes(&model);
    for event in [
        Reconcile(APP, Undisturbed, 2),
        Reconcile(APP, Undisturbed, 5),
    ] {
        run_event(&mut model, event).unwrap();
    }
    assert_eq!(writes(&model), before + 1);
}

#[test]
fn a_credential_on_a_borrowed_identity_passes_to_the_renamed_binding() {
    keeps_every_promise(&[
        TERRAFORM,
        Apply(APP, AddAccount(Account::Keda, AccountMode::FederateOnly)),
        HAND_BACK,
        Settle,
        Rename(Blue),
    ]);
}

#[test]
fn a_mark_that_another_cluster_brings_back_does_not_get_the_identity_deleted() {
    let twin = BindingKey(Green, App);
    let model = after(&[
        TERRAFORM,
        Lag(true, false),
        ADOPT,
        Apply(twin, UseIdentity(Legacy(true))),
        Settle,
        Remove(APP),
        Remove(twin),
        Reconcile(APP, Undisturbed, 1),
        Apply(APP, Create),
        Settle,
    ]);
    assert!(model.azure.identities.get(&legacy_identity()).is_some());
}

#[test]
fn an_unfinished_identity_goes_while_the_one_to_borrow_is_missing() {
    let other = BindingKey(Blue, Other);
    keeps_every_promise(&[
        Apply(other, UseIdentity(Named(0))),
        Reconcile(other, ReplyLost, 4),
        Apply(other, UseIdentity(Legacy(false))),
    ]);
}

#[test]
fn a_hand_back_does_not_make_again_what_reads_only_seem_to_show() {
    keeps_every_promise(&[
        TERRAFORM,
        Lag(true, true),
        ADOPT,
        Settle,
        Remove(APP),
        Reconcile(APP, ReadFails, 3),
        Reconcile(APP, BrokenOff, 2),
        HAND_BACK,
        Reconcile(APP, Crash, 0),
    ]);
}

#[test]
fn a_hand_back_outlasts_another_clusters_write_of_the_tags() {
    let twin = BindingKey(Green, App);
    keeps_every_promise(&[
        TERRAFORM,
        Lag(true, false),
        Apply(APP, AddAccess(Membership)),
        ADOPT,
        Apply(twin, AddAccess(Membership)),
        Apply(twin, UseIdentity(Legacy(true))),
        Settle,
        External(ReformatConditions, 0),
        Apply(twin, UseIdentity(Legacy(false))),
        Reconcile(twin, Pause, 2),
        Wait(40),
        Reconcile(twin, BrokenOff, 4),
        Remove(APP),
        Remove(twin),
        Reconcile(APP, Crash, 1),
        Reconcile(twin, ReadFails, 5),
    ]);
}

#[test]
fn a_role_that_was_handed_back_is_not_revoked_after_a_crash() {
    keeps_every_promise(&[
        TERRAFORM,
        Lag(true, true),
        Apply(APP, AddRole(Role::WriteZone, Some(Condition::Lower))),
        ADOPT,
        Settle,
        HAND_BACK,
        Remove(APP),
        Reconcile(APP, Undisturbed, 1),
        Apply(APP, UseIdentity(Shared)),
        Reconcile(APP, Crash, 5),
        Reconcile(APP, ReplyLost, 1),
    ]);
}

#[test]
fn an_identity_that_was_made_again_keeps_its_makers_grants() {
    keeps_every_promise(&[
        TERRAFORM,
        Apply(APP, AddAccess(Membership)),
        ADOPT,
        Settle,
        External(DeleteIdentity, 0),
        Rename(Blue),
        TERRAFORM,
    ]);
}
