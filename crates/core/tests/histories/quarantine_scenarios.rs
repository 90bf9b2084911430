//! Histories in which a quarantine once fell short.

use crate::{
    access::Access,
    history::{Edit::*, Event::*, ExternalChange::*, Fault::*},
    runner::replay,
    spec::{BindingKey, BindingName, ClusterId, IdentityChoice},
};

const APP: BindingKey = BindingKey(ClusterId::Blue, BindingName::App);

#[test]
fn a_vault_permission_is_cut_although_the_ledger_was_stripped() {
    let events = [
        Apply(APP, AddAccess(Access::GetSecrets)),
        Settle,
        External(StripTags, 0),
        Quarantine(false),
    ];
    assert_eq!(replay(&events), Ok(()));
}

#[test]
fn a_grant_whose_entry_reads_do_not_show_yet_is_not_overlooked() {
    let events = [
        Lag(true, false),
        Apply(APP, AddAccess(Access::AppRole)),
        Settle,
        Apply(APP, AddAccess(Access::ListSecrets)),
        Reconcile(APP, Pause, 3),
        Quarantine(true),
        Cut(Undisturbed, 0),
    ];
    assert_eq!(replay(&events), Ok(()));
}

#[test]
fn a_deletion_does_not_remove_a_credential_that_the_cut_has_yet_to_see() {
    let events = [
        Lag(true, true),
        Apply(APP, Create),
        Reconcile(APP, Refused, 1),
        Apply(APP, UseIdentity(IdentityChoice::Shared)),
        Reconcile(APP, Pause, 2),
        Quarantine(false),
        Remove(APP),
        Settle,
    ];
    assert_eq!(replay(&events), Ok(()));
}

#[test]
fn a_deletion_that_waits_for_a_failing_search_causes_no_further_writes() {
    let events = [
        Apply(APP, AddAccess(Access::Membership)),
        Settle,
        External(FailSpareSubscription, 0),
        Quarantine(true),
        Remove(APP),
    ];
    assert_eq!(replay(&events), Ok(()));
}

#[test]
fn a_grant_that_was_about_to_be_adopted_stays() {
    let events = [
        External(TerraformApply, 0),
        Apply(APP, AddAccess(Access::Membership)),
        Apply(APP, UseIdentity(IdentityChoice::Legacy(true))),
        Reconcile(APP, Undisturbed, 0),
        Wait(40),
        Reconcile(APP, Crash, 2),
        Quarantine(false),
    ];
    assert_eq!(replay(&events), Ok(()));
}

#[test]
fn a_grant_that_somebody_else_gave_while_azbind_was_about_to_stays() {
    let events = [
        Lag(true, false),
        Apply(APP, Create),
        Settle,
        External(GiveAccess(Access::ListSecrets), 0),
        Apply(APP, AddAccess(Access::ListSecrets)),
        Reconcile(APP, Refused, 1),
        Quarantine(true),
    ];
    assert_eq!(replay(&events), Ok(()));
}
