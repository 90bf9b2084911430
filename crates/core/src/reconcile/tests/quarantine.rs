use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    fixture::Fixture,
    table::{given, row},
};
use crate::{
    azure::FailureKind,
    quarantine::{Hold, Quarantined},
};

const QUARANTINED: &str = "Stalled: Quarantined";

fn quarantine(fixture: &mut Fixture, was_searched: bool) -> &mut Fixture {
    fixture.input.quarantine = Some(Quarantined {
        name: "incident".into(),
        reason: Some("leaked token".into()),
        was_searched,
    });
    fixture
}

/// As if a quarantine of the binding `cut` had been lifted before it removed anything.
fn hold<'f>(
    fixture: &'f mut Fixture,
    identity: &str,
    cut: &str,
    lasts: Duration,
) -> &'f mut Fixture {
    let mut principal = None;
    fixture.in_azure(|azure| principal = Some(azure.identity(identity).principal_id));
    fixture.input.holds = vec![Arc::new(Hold {
        quarantine: "incident".into(),
        namespace: "shop".into(),
        principal: principal.unwrap(),
        until: fixture.now + lasts,
        bindings: [cut.into()].into(),
        spared: ["shop/job".into()].into(),
        profile: "default".into(),
        identity: None,
        role_assignments: BTreeSet::new(),
        grants: BTreeSet::new(),
    })];
    fixture
}

const DAY: Duration = Duration::from_hours(24);

#[test]
fn a_quarantined_binding_grants_nothing() {
    given(Fixture::settled).check([
        row("whatever its spec asks for", |f| {
            quarantine(f, true).edit("identity: {name: green}")
        })
        .ends(QUARANTINED)
        .says("quarantine incident has cut its access off (leaked token)"),
        row("and says so although it is suspended", |f| {
            quarantine(f, true).edit("suspend: true")
        })
        .ends(QUARANTINED),
        row("its deletion waits for the search", |f| {
            quarantine(f, false).edit("deletionPolicy: Orphan").delete()
        })
        .ends("Reconciling: Deleting")
        .says("waiting for quarantine incident"),
        row("and then goes ahead", |f| {
            quarantine(f, true).edit("deletionPolicy: Orphan").delete()
        })
        .ends("Gone"),
    ]);
}

#[test]
fn a_held_identity_is_replaced_if_it_is_the_bindings_alone() {
    const CUT: &[&str] = &[
        "revoke Reader at dns from blue",
        "distrust shop/app on blue",
    ];
    given(Fixture::settled).check([
        row("its access goes, and then the principal", |f| {
            hold(f, "blue", "app", DAY)
        })
        .writes(&[
            "revoke Reader at dns from blue",
            "distrust shop/app on blue",
            "delete identity blue",
            "create identity blue",
            "trust shop/app on blue",
            "assign Reader at dns to blue#2",
            "30s: update ServiceAccount app with blue#2",
        ])
        .says("gave identity blue"),
        row("one that a pipeline signs in as waits", |f| {
            hold(f, "blue", "app", DAY)
                .in_azure(|azure| azure.add_credential("blue", "ci/deploy").name = "ci".into())
        })
        .writes(CUT)
        .ends(QUARANTINED)
        .says("--lift --now"),
        row(
            "a lock on it keeps no access off once the hold has ended",
            |f| hold(f, "blue", "app", Duration::ZERO).fail("delete identity", FailureKind::Locked),
        )
        .writes(&["delete identity blue: Locked"]),
    ]);
}

#[test]
fn a_borrowed_identity_waits_out_its_hold() {
    given(Fixture::sharing).check([
        row("a binding that shared it goes on", |f| {
            hold(f, "legacy", "app", DAY)
        }),
        row("one that was cut has nothing", |f| {
            hold(f, "legacy", "job", DAY)
        })
        .writes(&[
            "assign Reader at dns to legacy for app",
            "distrust shop/job on legacy",
        ])
        .ends(QUARANTINED),
        row("nor has a newcomer", |f| {
            hold(f, "legacy", "app", DAY)
                .switch_to("new")
                .borrow("legacy")
        })
        .ends(QUARANTINED),
        row("a day later it is ready again", |f| {
            hold(f, "legacy", "job", DAY).run_for(DAY + Duration::from_mins(5))
        }),
    ]);
}
