use std::time::Duration;

use super::{
    fixture::Fixture,
    table::{given, row},
};
use crate::azure::FailureKind;

#[test]
fn a_role_that_leaves_the_spec_is_revoked() {
    given(Fixture::settled).check([
        row("it goes at once", |f| f.want(&[])).writes(&["revoke Reader at dns from blue"]),
        row("it does not wait for the role that takes its place", |f| {
            f.want(&["Reader at data"])
        })
        .writes(&[
            "revoke Reader at dns from blue",
            "assign Reader at data to blue",
        ]),
        row("it is found without status", |f| f.lose_status().want(&[]))
            .writes(&["revoke Reader at dns from blue"]),
        row("a wiped claim does not make it permanent", |f| {
            f.want(&[])
                .in_azure(|azure| azure.assignment().claims = Default::default())
        })
        .writes(&["revoke Reader at dns from blue"]),
        row(
            "one that reads do not show is deleted in case they lag",
            |f| f.want(&[]).in_azure(|azure| azure.grants.clear()),
        )
        .writes(&["revoke nothing among the role assignments at dns"]),
        row("one that a lock keeps stays in status", |f| {
            f.want(&[]).fail("revoke", FailureKind::Locked)
        })
        .writes(&["revoke Reader at dns from blue: Locked"])
        .ends("Stalled: AzureLocked")
        .says("Reader is Dropped"),
    ]);
}

#[test]
fn only_what_is_certainly_unwanted_and_the_bindings_own_is_revoked() {
    given(Fixture::settled).check([
        row("a typo in a role's name does not cost the role", |f| {
            f.want(&["Raeder at dns"])
        })
        .ends("Stalled: RoleNotFound"),
        row("nor does a typo in its scope", |f| {
            f.want(&["Reader at $(DNS)"])
        })
        .ends("Stalled: InvalidSpec"),
        row("somebody else's assignment stays", |f| {
            f.in_azure(|azure| azure.assign("blue", "Owner at dns"))
        }),
        row("it stays after it has served the spec", |f| {
            f.in_azure(|azure| azure.assign("blue", "Reader at data"))
                .want(&["Reader at dns", "Reader at data"])
                .settle()
                .want(&["Reader at dns"])
        }),
        row("another cluster's claim keeps the role", |f| {
            f.also_in_standby().want(&[])
        })
        .writes(&["assign Reader at dns to blue for app@standby"])
        .says("another issuer still holds it"),
        row("unless that cluster is retired", |f| {
            f.also_in_standby()
                .edit_profile("retiredIssuers: ['https://standby.example.com/']")
                .want(&[])
        })
        .writes(&["revoke Reader at dns from blue"]),
    ]);
}

#[test]
fn a_bad_entry_shields_only_the_role_that_it_may_stand_for() {
    const DENIED: &str = "Stalled: PolicyDenied";
    const REVOKED: &[&str] = &["revoke Reader at dns from blue"];
    given(Fixture::settled).check([
        row("a denied entry shields no unrelated role", |f| {
            f.want(&["Owner at data"])
        })
        .writes(REVOKED)
        .ends(DENIED),
        row("nor does an unknown role", |f| f.want(&["Raeder at data"]))
            .writes(REVOKED)
            .ends("Stalled: RoleNotFound"),
        row("one at the same scope may be its successor", |f| {
            f.want(&["Owner at dns"])
        })
        .ends(DENIED)
        .says("Reader is Dropped"),
        row("so may the same role at another scope", |f| {
            f.want(&["Reader at dsn"])
        })
        .ends(DENIED)
        .says("Reader is Dropped"),
        row("but not one that stood beside it before", |f| {
            f.want(&["Reader at dns", "Owner at dns"])
                .settle()
                .want(&["Owner at dns"])
        })
        .writes(REVOKED)
        .ends(DENIED),
        row(
            "an allowed successor that a denial holds back shields it too",
            |f| f.want(&["Contributor at dns", "Owner at data"]),
        )
        .ends(DENIED),
    ]);
}

#[test]
fn a_shared_role_lasts_as_long_as_its_last_holder() {
    given(Fixture::sharing).check([
        row("the first to leave takes only its claim", |f| f.want(&[]))
            .writes(&["assign Reader at dns to legacy for app"]),
        row("the last deletes it", |f| {
            f.want(&[]).settle().switch_to("app").want(&[])
        })
        .writes(&["revoke Reader at dns from legacy"]),
        row("even if its read lags behind the other's write", |f| {
            f.lag_reads()
                .want(&[])
                .run_for(Duration::ZERO)
                .switch_to("app")
                .want(&[])
        })
        .writes(&["revoke Reader at dns from legacy"]),
    ]);
}
