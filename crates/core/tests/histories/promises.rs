//! One history for each way in which azbind could exceed policy, leak, or let trouble spread.

use azbind_api::v1alpha1::DeletionPolicy::Orphan;

use crate::{
    history::{
        Edit::*,
        Event::{self, *},
        ExternalChange::*,
        Fault::*,
    },
    model::Model,
    runner::run_event,
    scenarios::{APP, NEXT, READS_LAG, keeps_every_promise},
    spec::{
        ClusterId::*,
        Condition::*,
        IdentityChoice::*,
        Restriction::{Nothing, OfRole},
        Role::*,
        shared_identity,
    },
};

const ALL_LAGS: Event = Lag(true, true);
const PASS: Event = Reconcile(APP, Undisturbed, 0);
const NEXT_PASS: Event = Reconcile(NEXT, Undisturbed, 0);
const BOTH_SHARE: [Event; 2] = [
    Apply(APP, UseIdentity(Shared)),
    Apply(NEXT, UseIdentity(Shared)),
];

/// The state right after the events, which must also keep every promise.
#[track_caller]
pub fn after(events: &[Event]) -> Model {
    keeps_every_promise(events);
    let mut model = Model::new();
    for &event in events {
        run_event(&mut model, event).unwrap();
    }
    model
}

pub fn reason<'a>(model: &'a Model, condition: &str) -> &'a str {
    model.cluster(Blue).bindings[&APP].reason(condition)
}

fn roles(model: &Model) -> usize {
    model.azure.assignments.all().count()
}

/// Those that azbind created.
fn identities(model: &Model) -> Vec<&String> {
    let ids = model.azure.identities.all().map(|(id, _)| id);
    ids.filter(|id| **id != shared_identity()).collect()
}

#[test]
fn revoke_reaches_an_identity_that_was_left_under_orphan() {
    for first in [Derived, Shared] {
        let model = after(&[
            Apply(APP, OnDeletion(Orphan)),
            Apply(APP, UseIdentity(first)),
            Settle,
            Apply(APP, UseIdentity(Named(0))),
            Settle,
            RollPods(Blue),
            Settle,
            Apply(APP, DropRole(ReadDns)),
            SetPolicy(Blue, OfRole(ReadDns), true),
            Settle,
        ]);
        assert_eq!(roles(&model), 0);
    }
}

#[test]
fn a_dropped_role_goes_beside_a_denied_or_unresolved_entry() {
    for mistake in [Apply(APP, AddRole(WriteZone, None)), Apply(APP, Typo(true))] {
        let model = after(&[
            SetPolicy(Blue, OfRole(WriteZone), false),
            Apply(APP, AddRole(ReadHub, None)),
            Settle,
            mistake,
            Apply(APP, DropRole(ReadHub)),
            PASS,
        ]);
        assert_eq!(roles(&model), 1);
    }
}

#[test]
fn a_dropped_role_stays_beside_an_entry_that_may_be_meant_for_it() {
    let model = after(&[
        Apply(APP, Create),
        Settle,
        Apply(APP, Typo(true)),
        Apply(APP, DropRole(ReadDns)),
        Settle,
    ]);
    assert_eq!(roles(&model), 1);
}

#[test]
fn an_identity_with_a_foreign_credential_stays_with_only_that() {
    let model = after(&[
        Apply(APP, Create),
        Settle,
        External(TrustPipeline, 0),
        Remove(APP),
        Settle,
    ]);
    let [id] = identities(&model)[..] else {
        panic!("the identity is gone");
    };
    let names: Vec<_> = model
        .azure
        .credentials_of(id)
        .map(|(_, c)| &c.name)
        .collect();
    assert_eq!(names, ["pipeline"]);
    assert_eq!(roles(&model), 0);
}

#[test]
fn a_shared_role_goes_when_its_holders_are_deleted_at_once() {
    let removal = [Settle, Remove(APP), Remove(NEXT), PASS, NEXT_PASS, Settle];
    assert_eq!(
        roles(&after(&[&[ALL_LAGS][..], &BOTH_SHARE, &removal].concat())),
        0
    );
}

#[test]
fn a_role_that_two_bindings_create_at_once_outlasts_either() {
    for first_to_go in [APP, NEXT] {
        let rest = [
            PASS,
            NEXT_PASS,
            Wait(40),
            Remove(first_to_go),
            Reconcile(first_to_go, Undisturbed, 0),
        ];
        assert_eq!(
            roles(&after(&[&[ALL_LAGS][..], &BOTH_SHARE, &rest].concat())),
            1
        );
    }
}

#[test]
fn a_siblings_claim_survives_an_interrupted_pass() {
    for fault in [ReplyLost, Crash, BrokenOff] {
        for writes in 0..6 {
            let passes = [Reconcile(APP, fault, writes), NEXT_PASS];
            keeps_every_promise(&[&[READS_LAG][..], &BOTH_SHARE, &passes].concat());
        }
    }
}

#[test]
fn holders_that_agree_change_a_shared_condition() {
    let condition = |owner, condition| Apply(owner, AddRole(ReadDns, Some(condition)));
    for (theirs, expected) in [(Lower, "Succeeded"), (Upper, "RoleConflict")] {
        let change = [
            Settle,
            condition(APP, Lower),
            condition(NEXT, theirs),
            Settle,
        ];
        let model = after(&[&[ALL_LAGS][..], &BOTH_SHARE, &change].concat());
        assert_eq!(reason(&model, "Ready"), expected);
    }
}

#[test]
fn an_identity_that_was_never_published_goes_at_once() {
    let renames = (1..=12).flat_map(|n| [Apply(APP, UseIdentity(Named(n))), PASS]);
    let events: Vec<_> = [Apply(APP, Create), Settle]
        .into_iter()
        .chain(renames)
        .collect();
    assert_eq!(identities(&after(&events)).len(), 2);
}

#[test]
fn a_replacement_waits_while_pods_carry_too_many_identities() {
    let rename = |n| {
        [
            Apply(APP, UseIdentity(Named(n))),
            PASS,
            Wait(70),
            PASS,
            StartPods(Blue),
        ]
    };
    let model = after(&Vec::from_iter((1..=13).flat_map(rename)));
    assert_eq!(reason(&model, "Ready"), "ReplacementLimit");
    assert_eq!(identities(&model).len(), 11);
}

#[test]
fn a_subscription_that_only_policy_names_does_not_hold_up_a_deletion() {
    let model = after(&[
        Apply(APP, Create),
        Settle,
        External(FailSpareSubscription, 0),
        Remove(APP),
        PASS,
    ]);
    let credentials = identities(&model)
        .into_iter()
        .flat_map(|id| model.azure.credentials_of(id));
    assert_eq!((roles(&model), credentials.count()), (0, 0));
}

#[test]
fn a_subscription_that_only_policy_names_does_not_hold_up_revoke() {
    keeps_every_promise(&[
        Apply(APP, Create),
        Settle,
        External(FailSpareSubscription, 0),
        SetPolicy(Blue, OfRole(ReadDns), true),
    ]);
}

#[test]
fn a_renamed_role_keeps_working() {
    for revokes in [false, true] {
        let model = after(&[
            SetPolicy(Blue, OfRole(ReadHub), revokes),
            Apply(APP, Create),
            Settle,
            External(RenameRole(ReadDns), 0),
            Settle,
        ]);
        assert_eq!((reason(&model, "Ready"), roles(&model)), ("Succeeded", 1));
    }
}

#[test]
fn a_tag_is_left_to_a_writer_that_insists() {
    let model = after(&[
        External(EnforceTag, 0),
        Apply(APP, Tag(Some("red"))),
        Settle,
    ]);
    assert_eq!(
        (reason(&model, "Ready"), reason(&model, "Synced")),
        ("Succeeded", "TagConflict")
    );
}

#[test]
fn a_tag_that_cannot_be_written_leaves_the_binding_ready() {
    let model = after(&[
        Apply(APP, Tag(Some("red"))),
        Settle,
        External(EditTags, 0),
        // The changed profile makes the next pass a drift check.
        SetPolicy(Blue, Nothing, true),
        Reconcile(APP, Refused, 0),
    ]);
    assert_eq!(
        (reason(&model, "Ready"), reason(&model, "Synced")),
        ("Succeeded", "AzureUnavailable")
    );
}

#[test]
fn a_condition_in_another_layout_is_not_drift() {
    keeps_every_promise(&[
        External(ReformatConditions, 0),
        Apply(APP, AddRole(ReadDns, Some(Lower))),
        Settle,
        Apply(APP, AddRole(ReadDns, Some(Upper))),
    ]);
}
