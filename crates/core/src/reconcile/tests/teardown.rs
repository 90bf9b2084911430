use super::{
    fixture::Fixture,
    table::{given, row},
};
use crate::{azure::FailureKind, cluster::ObjectKind};

const EVERYTHING: &[&str] = &[
    "revoke Reader at dns from blue",
    "distrust shop/app on blue",
    "delete identity blue",
    "delete ServiceAccount app",
];

#[test]
fn deletion_follows_the_deletion_policy() {
    given(Fixture::settled).check([
        row("Delete removes roles first, and the identity last", |f| {
            f.delete()
        })
        .writes(EVERYTHING)
        .ends("Gone"),
        row("RetainIdentity leaves it empty", |f| {
            f.edit("deletionPolicy: RetainIdentity").delete()
        })
        .writes(&[
            "revoke Reader at dns from blue",
            "distrust shop/app on blue",
            "tag blue -azbind-issuer",
            "delete ServiceAccount app",
        ])
        .ends("Gone"),
        row("Orphan changes nothing", |f| {
            f.edit("deletionPolicy: Orphan").delete()
        })
        .ends("Gone"),
        row("nor does an uninstall", |f| {
            f.cluster.is_uninstalling = true;
            f.delete()
        })
        .ends("Gone"),
        row("it needs no policy", |f| f.delete_policy().delete())
            .writes(EVERYTHING)
            .ends("Gone"),
        row("it needs no status", |f| f.lose_status().delete())
            .writes(EVERYTHING)
            .ends("Gone"),
    ]);
}

#[test]
fn deletion_leaves_what_is_not_the_bindings_alone() {
    given(Fixture::settled).check([
        row("an existing identity stays", |f| {
            f.in_azure(|azure| azure.add_identity("legacy"))
                .borrow("legacy")
                .settle()
                .delete()
        })
        .writes(&[
            "revoke Reader at dns from legacy",
            "distrust shop/app on legacy",
            "delete ServiceAccount app",
        ])
        .ends("Gone"),
        row("another cluster keeps the identity and the role", |f| {
            f.also_in_standby().delete()
        })
        .writes(&[
            "assign Reader at dns to blue for app@standby",
            "distrust shop/app on blue",
            "tag blue -azbind-issuer",
            "delete ServiceAccount app",
        ])
        .ends("Gone"),
        row("a retired cluster does not", |f| {
            f.also_in_standby()
                .edit_profile("retiredIssuers: ['https://standby.example.com/']")
                .delete()
        })
        .writes(&[
            "revoke Reader at dns from blue",
            "distrust shop/app@standby on blue",
            "distrust shop/app on blue",
            "delete identity blue",
            "delete ServiceAccount app",
        ])
        .ends("Gone"),
        row(
            "an identity that is tagged for another binding stays",
            |f| {
                f.in_azure(|azure| azure.tag("blue", "azbind-binding", "other"))
                    .delete()
            },
        )
        .writes(&[
            "revoke Reader at dns from blue",
            "distrust shop/app on blue",
            "delete ServiceAccount app",
        ])
        .ends("Gone"),
        row("a deployer's account stays", |f| {
            f.cluster.declare(ObjectKind::ServiceAccount, "app");
            f.delete()
        })
        .writes(&[
            "revoke Reader at dns from blue",
            "distrust shop/app on blue",
            "delete identity blue",
            "release ServiceAccount app",
        ])
        .ends("Gone"),
    ]);
}

#[test]
fn deletion_says_what_it_waits_for() {
    fn with_successor(fixture: &mut Fixture) -> &mut Fixture {
        fixture
            .switch_to("next")
            .edit("serviceAccounts: [{name: app}]")
            .switch_to("app")
            .delete()
    }
    given(Fixture::settled).check([
        row(
            "a locked role keeps the identity, but not its credential",
            |f| f.fail("revoke", FailureKind::Locked).delete(),
        )
        .writes(&[
            "revoke Reader at dns from blue: Locked",
            "distrust shop/app on blue",
            "delete ServiceAccount app",
        ])
        .ends("Stalled: AzureLocked")
        .says("set spec.deletionPolicy: Orphan"),
        row("Orphan lets go of it", |f| {
            f.fail("revoke", FailureKind::Locked)
                .delete()
                .settle()
                .edit("deletionPolicy: Orphan")
        })
        .ends("Gone"),
        row("a suspended binding stays", |f| {
            f.edit("suspend: true").delete()
        })
        .ends("Stalled: Suspended"),
        row("a renamed binding waits for its successor", with_successor)
            .ends("Reconciling: HandingOver")
            .says("is not ready yet"),
        row("then for its pods", |f| {
            with_successor(f)
                .start_pod("blue")
                .switch_to("next")
                .settle()
                .switch_to("app")
        })
        .ends("Reconciling: HandingOver")
        .says("its pods have not moved yet"),
        row("and then goes, without the account", |f| {
            with_successor(f)
                .switch_to("next")
                .settle()
                .switch_to("app")
        })
        .writes(&[
            "revoke Reader at dns from blue",
            "distrust shop/app on blue",
            "delete identity blue",
            "release ServiceAccount app",
        ])
        .ends("Gone"),
    ]);
}

#[test]
fn somebody_elses_credential_keeps_the_identity() {
    given(Fixture::settled).check([row("azbind takes off only what is its own", |f| {
        f.in_azure(|azure| _ = azure.add_credential("blue", "pipeline"))
            .delete()
    })
    .writes(&[
        "revoke Reader at dns from blue",
        "distrust shop/app on blue",
        "tag blue -azbind-issuer",
        "delete ServiceAccount app",
    ])
    .ends("Gone")
    .says("azbind did not make: manual-pipeline")]);
}

#[test]
fn a_place_that_cannot_be_read_does_not_hold_up_deletion() {
    fn with_failing_subscription(fixture: &mut Fixture) -> &mut Fixture {
        let other = "/subscriptions/22222222-2222-4222-8222-222222222222";
        fixture
            .edit_policy(&format!(
                "grants: [{{roles: [Reader], scopes: [resourceGroups/dns, {other}]}}]"
            ))
            .fail(
                &format!("list role assignments at {other}"),
                FailureKind::Unavailable,
            )
    }
    given(Fixture::settled).check([
        row(
            "known access goes at once, and the rest after a while",
            |f| with_failing_subscription(f).delete(),
        )
        .writes(&[
            "revoke Reader at dns from blue",
            "distrust shop/app on blue",
            "delete ServiceAccount app",
            "15s: delete identity blue",
        ])
        .ends("Gone")
        .says("finished the clean-up although azbind cannot list"),
        row(
            "without status it waits, since anything may be there",
            |f| with_failing_subscription(f).lose_status().delete(),
        )
        .writes(&[
            "revoke Reader at dns from blue",
            "distrust shop/app on blue",
            "delete ServiceAccount app",
        ])
        .ends("Reconciling: AzureUnavailable"),
        row("a deleted group takes azbind's rights on it along", |f| {
            f.in_azure(|azure| azure.grants.clear())
                .fail("read role assignments", FailureKind::Forbidden)
                .fail("list role assignments", FailureKind::Forbidden)
                .delete()
        })
        .writes(&[
            "distrust shop/app on blue",
            "delete ServiceAccount app",
            "30s: delete identity blue",
        ])
        .ends("Gone")
        .says("finished the clean-up although azbind cannot read"),
    ]);
}

#[test]
fn a_forbidden_deletion_policy_is_denied_and_then_retains_the_identity() {
    const RETAINED: &[&str] = &[
        "revoke Reader at dns from blue",
        "distrust shop/app on blue",
        "tag blue -azbind-issuer",
        "delete ServiceAccount app",
    ];
    fn orphaning() -> Fixture {
        let mut fixture = Fixture::settled();
        fixture.edit_policy("deletionPolicies: [Delete]");
        fixture.edit("deletionPolicy: Orphan");
        fixture
    }
    given(orphaning).check([
        row("it is denied", |f| f)
            .ends("Stalled: PolicyDenied")
            .says("deletionPolicy Orphan is not in deletionPolicies, so choose Delete"),
        row("Orphan keeps no access", |f| f.delete())
            .writes(RETAINED)
            .ends("Gone"),
        row("Delete deletes no identity", |f| {
            f.edit_policy("deletionPolicies: [RetainIdentity]");
            f.edit("deletionPolicy: Delete").delete()
        })
        .writes(RETAINED)
        .ends("Gone"),
    ]);
}
