use std::time::Duration;

use azbind_api::conditions::reason;
use strum::VariantNames;

use super::{
    fixture::Fixture,
    table::{given, row, state},
};
use crate::{azure::FailureKind, blocked::Reason, reconcile::Retry};

#[test]
fn a_check_that_fails_says_nothing_about_what_it_was_to_check() {
    given(Fixture::settled).check([
        row("an outage leaves a ready binding ready", |f| {
            f.restart_operator()
                .fail("look", FailureKind::Unavailable)
                .fail("list the", FailureKind::Unavailable)
                .fail("read identity", FailureKind::Unavailable)
        })
        .ends("Ready, not synced: AzureUnavailable")
        .says("Reader is Assigned"),
        row("so does a refused sign-in", |f| {
            f.restart_operator()
                .fail("look up role", FailureKind::SignIn)
                .fail("list the", FailureKind::SignIn)
        })
        .ends("Ready, not synced: SignInFailed"),
        row("a check that succeeds clears it", |f| {
            f.restart_operator()
                .fail("list the credentials", FailureKind::Throttled)
                .settle()
                .clear_faults()
        }),
        row("a new spec that cannot be checked is not ready", |f| {
            f.want(&["Contributor at dns"])
                .fail("look up role", FailureKind::Unavailable)
        })
        .ends("Reconciling: AzureUnavailable"),
        row("drift that cannot be repaired is not ready", |f| {
            f.in_azure(|azure| azure.grants.clear())
                .fail("assign", FailureKind::Forbidden)
        })
        .writes(&["assign Reader at dns to blue: Forbidden (repair)"])
        .ends("Stalled: AzureForbidden"),
        row(
            "of two faults, the one that needs a person is reported",
            |f| {
                f.in_azure(|azure| {
                    azure.credentials.clear();
                    azure.grants.clear();
                })
                .fail("trust", FailureKind::Throttled)
                .fail("assign", FailureKind::Locked)
            },
        )
        .writes(&[
            "trust shop/app on blue: Throttled (repair)",
            "assign Reader at dns to blue: Locked (repair)",
        ])
        .ends("Stalled: AzureLocked"),
    ]);
}

#[test]
fn a_suspended_binding_is_left_as_it_is() {
    given(Fixture::applied).check([
        row("a new one is neither reconciling nor stalled", |f| {
            f.edit("suspend: true")
        })
        .ends("Not ready: Suspended"),
        row("a working one stays ready, whatever changes", |f| {
            f.settle()
                .edit("suspend: true")
                .want(&[])
                .in_azure(|azure| azure.credentials.clear())
        })
        .ends("Ready, not synced: Suspended"),
        row("it catches up when it is resumed", |f| {
            f.settle()
                .edit("suspend: true")
                .want(&[])
                .settle()
                .edit("suspend: false")
        })
        .writes(&["revoke Reader at dns from blue"]),
    ]);
}

#[test]
fn a_denial_stalls_only_after_the_grace_period() {
    for (seconds, expected) in [
        (30, "Reconciling: PolicyDenied"),
        (31, "Stalled: PolicyDenied"),
    ] {
        let mut fixture = Fixture::applied();
        fixture
            .delete_policy()
            .run_for(Duration::from_secs(seconds));
        assert_eq!(state(&fixture), expected);
    }
}

#[test]
fn a_pass_is_retried_unless_something_else_will_trigger_one() {
    type Change = fn(&mut Fixture) -> &mut Fixture;
    let slowly = Retry {
        slowly: true,
        ..Retry::SOON
    };
    let rows: [(&str, Change, _); 5] = [
        ("success needs none", |f| f, None),
        ("a policy is watched", |f| f.delete_policy(), None),
        (
            "an outage passes",
            |f| f.fail("create", FailureKind::Unavailable),
            Some(Retry::SOON),
        ),
        (
            "an identity may appear",
            |f| f.borrow("legacy"),
            Some(Retry::SOON),
        ),
        (
            "a refusal needs a person",
            |f| f.fail("create", FailureKind::Forbidden),
            Some(slowly),
        ),
    ];
    for (name, change, expected) in rows {
        let mut fixture = Fixture::applied();
        let last = change(&mut fixture).settle().log.last().unwrap();
        assert_eq!(last.requeue.retry, expected, "{name}");
    }
}

#[test]
fn every_reason_is_one_that_the_api_lists() {
    // `Azure` stands for the reasons of `FailureKind`, which are the API's own constants.
    let own = Reason::VARIANTS.iter().filter(|name| **name != "Azure");
    let unlisted: Vec<_> = own.filter(|name| !reason::ALL.contains(name)).collect();
    assert!(unlisted.is_empty(), "{unlisted:?}");
}
