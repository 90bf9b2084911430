use std::time::Duration;

use super::{
    fixture::Fixture,
    table::{given, row},
};
use crate::azure::FailureKind;

const GREEN: &str = "identity: {name: green}";

/// `green` has replaced `blue` and was published just now.
fn replaced() -> Fixture {
    let mut fixture = Fixture::settled();
    fixture.edit(GREEN).run_for(Duration::from_secs(600));
    fixture
}

#[test]
fn the_old_identity_works_until_the_new_one_does() {
    given(Fixture::settled).check([
        row(
            "the new one is built, published, and then the old one goes",
            |f| f.edit(GREEN),
        )
        .writes(&[
            "create identity green",
            "trust shop/app on green",
            "assign Reader at dns to green",
            "10m: update ServiceAccount app with green",
            "1h 10m: revoke Reader at dns from blue",
            "1h 10m: distrust shop/app on blue",
            "1h 10m: delete identity blue",
        ]),
        row("a new one that lacks a role is not published", |f| {
            f.edit(GREEN).fail("assign", FailureKind::Quota)
        })
        .writes(&[
            "create identity green",
            "trust shop/app on green",
            "assign Reader at dns to green: Quota",
        ])
        .ends("Stalled: AzureQuotaExceeded")
        .says("blue is kept until the new one is published"),
    ]);
}

#[test]
fn a_replaced_identity_goes_when_no_pod_needs_it() {
    given(replaced).check([
        row("a pod that carries it keeps it", |f| f.start_pod("blue"))
            .says("blue is kept until every pod has moved on"),
        row("so does a pod that is not ready yet", |f| {
            f.cluster.usage.starting = true;
            f
        })
        .says("blue is kept until every pod has moved on"),
        row("it goes with the last such pod", |f| {
            f.start_pod("blue").settle().stop_pods().start_pod("green")
        })
        .writes(&[
            "revoke Reader at dns from blue",
            "distrust shop/app on blue",
            "delete identity blue",
        ]),
        row("meanwhile it loses what leaves the spec", |f| {
            f.start_pod("blue").want(&[])
        })
        .writes(&[
            "revoke Reader at dns from green",
            "revoke Reader at dns from blue",
        ]),
        row("but gains nothing", |f| {
            f.start_pod("blue")
                .want(&["Reader at dns", "Reader at data"])
        })
        .writes(&["assign Reader at data to green"]),
        row("going back to it retires the other", |f| {
            f.edit("identity: {name: blue}")
        })
        .writes(&[
            "update ServiceAccount app with blue",
            "1h: revoke Reader at dns from green",
            "1h: distrust shop/app on green",
            "1h: delete identity green",
        ]),
        row("RetainIdentity leaves it empty", |f| {
            f.edit("deletionPolicy: RetainIdentity")
        })
        .writes(&[
            "1h: revoke Reader at dns from blue",
            "1h: distrust shop/app on blue",
            "1h: tag blue -azbind-issuer",
        ]),
        row("Orphan leaves it as it is", |f| {
            f.edit("deletionPolicy: Orphan")
        }),
        row("a lock on it does not make the binding unready", |f| {
            f.fail("delete identity", FailureKind::Locked)
        })
        .writes(&[
            "1h: revoke Reader at dns from blue",
            "1h: distrust shop/app on blue",
            "1h: delete identity blue: Locked",
        ])
        .ends("Ready, not synced: AzureLocked"),
    ]);
}

#[test]
fn a_binding_keeps_few_replaced_identities() {
    /// Publishes `v1`, `v2` and so on, each ten minutes after the last.
    fn replace(fixture: &mut Fixture, times: usize) -> &mut Fixture {
        fixture.edit_profile("retireAfter: 24h");
        for n in 1..=times {
            fixture
                .edit(&format!("identity: {{name: v{n}}}"))
                .run_for(Duration::from_secs(600));
        }
        fixture
    }
    given(Fixture::settled).check([
        row("one that was never published goes at once", |f| {
            f.edit(GREEN)
                .run_for(Duration::from_secs(599))
                .edit("identity: {name: blue}")
        })
        .writes(&[
            "revoke Reader at dns from green",
            "distrust shop/app on green",
            "delete identity green",
        ]),
        row("three wait for retireAfter", |f| replace(f, 3))
            .says("blue is kept until the profile's retireAfter"),
        row("a fourth goes as soon as its pods have", |f| {
            replace(f.start_pod("blue"), 4).stop_pods()
        })
        .writes(&[
            "revoke Reader at dns from blue",
            "distrust shop/app on blue",
            "delete identity blue",
        ]),
        row("with ten that must stay, no more is made", |f| {
            replace(f.edit("deletionPolicy: Orphan"), 10).edit(GREEN)
        })
        .ends("Stalled: ReplacementLimit"),
    ]);
}
