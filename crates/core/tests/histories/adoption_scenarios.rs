//! Histories with an adopted identity that once broke a promise, or show how one is kept.

use crate::{
    access::Access::*,
    history::{
        Edit::*,
        Event::{self, *},
        ExternalChange::*,
        Fault::*,
    },
    promises::{after, reason},
    scenarios::{APP, NEXT, keeps_every_promise},
    spec::{
        BindingKey,
        BindingName::{App, Next},
        ClusterId::*,
        IdentityChoice::*,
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
