use std::time::Duration;

use super::{
    fixture::Fixture,
    table::{given, row},
};
use crate::azure::FailureKind;

const DENIED: &str = "Stalled: PolicyDenied";
const WITH_CI: &str =
    "serviceAccounts: [{name: app}, {name: ci, namespace: tools, mode: FederateOnly}]";
const REVOKED: &[&str] = &["5m: revoke Reader at dns from blue"];

fn revoking() -> Fixture {
    let mut fixture = Fixture::settled();
    fixture.edit_profile("onPolicyViolation: Revoke").settle();
    fixture
}

#[test]
fn revoke_takes_away_what_policy_has_forbidden_for_five_minutes() {
    given(revoking).check([
        row("what is allowed stays", |f| f),
        row("a forbidden role goes", |f| f.edit_policy("grants: []"))
            .writes(REVOKED)
            .ends(DENIED),
        row("the allowed one beside it stays", |f| {
            f.want(&["Reader at dns", "Reader at data"])
                .settle()
                .edit_policy("grants: [{roles: [Reader], scopes: [resourceGroups/data]}]")
        })
        .writes(REVOKED)
        .ends(DENIED),
        row("without any policy the credential goes too", |f| {
            f.delete_policy()
        })
        .writes(&[
            "5m: revoke Reader at dns from blue",
            "5m: distrust shop/app on blue",
        ])
        .ends(DENIED),
        row("a forbidden account loses its credential", |f| {
            f.edit_policy("foreignServiceAccounts: [tools/ci]")
                .edit(WITH_CI)
                .settle()
                .edit_policy("foreignServiceAccounts: []")
        })
        .writes(&["5m: distrust tools/ci on blue"])
        .ends(DENIED),
        row("a policy that comes back in time costs nothing", |f| {
            let policies = f.input.policies.clone();
            f.delete_policy()
                .run_for(Duration::from_secs(299))
                .input
                .policies = policies;
            f
        }),
        row("a denied request does not cost what is allowed", |f| {
            f.want(&["Reader at dns", "Owner at dns"])
        })
        .ends(DENIED),
        row("somebody else's assignment stays", |f| {
            f.in_azure(|azure| azure.assign("blue", "Owner at dns"))
        }),
    ]);
}

#[test]
fn a_tenant_cannot_dodge_it() {
    fn forbidden() -> Fixture {
        let mut fixture = revoking();
        fixture.edit_policy("grants: []");
        fixture
    }
    given(forbidden).check([
        row("by suspending the binding", |f| f.edit("suspend: true"))
            .writes(REVOKED)
            .ends("Ready, not synced: Suspended"),
        row("by breaking its spec", |f| {
            f.edit("identity: {tags: {azbind-binding: other}}")
        })
        .writes(REVOKED)
        .ends("Stalled: InvalidSpec"),
        row("by naming another profile", |f| f.edit("profile: missing"))
            .writes(REVOKED)
            .ends("Stalled: ProfileNotFound"),
        row("by wiping its status", |f| f.lose_status())
            .writes(REVOKED)
            .ends(DENIED),
        row("by deleting it while it is suspended", |f| {
            f.edit("suspend: true").delete()
        })
        .writes(REVOKED)
        .ends("Stalled: Suspended"),
    ]);
}

#[test]
fn it_reaches_an_identity_that_orphan_has_left() {
    fn orphaned() -> Fixture {
        let mut fixture = revoking();
        fixture
            .edit("deletionPolicy: Orphan, identity: {name: green}")
            .settle();
        fixture
    }
    given(orphaned).check([
        row("status names it", |f| f).says("blue is left by deletionPolicy Orphan"),
        row("it keeps a role that only leaves the spec", |f| f.want(&[]))
            .writes(&["revoke Reader at dns from green"]),
        row("it loses one that leaves the policy", |f| {
            f.want(&[]).settle().edit_policy("grants: []")
        })
        .writes(REVOKED),
        row("even if status was lost", |f| {
            f.want(&[]).settle().lose_status().edit_policy("grants: []")
        })
        .writes(REVOKED),
    ]);
}

#[test]
fn a_place_that_fails_shields_nothing() {
    given(revoking).check([row("a recorded role goes although no listing works", |f| {
        f.edit_policy("grants: []")
            .restart_operator()
            .fail("list role assignments", FailureKind::Unavailable)
    })
    .writes(REVOKED)
    .ends(DENIED)]);
}

#[test]
fn a_role_is_judged_by_the_condition_that_it_has_in_azure() {
    const ONLY_IF_A: &str =
        "grants: [{roles: [Reader], scopes: [resourceGroups/dns], condition: a}]";
    given(revoking).check([
        row("one with the required condition stays", |f| {
            f.want(&["Reader at dns if a"])
                .settle()
                .edit_policy(ONLY_IF_A)
        }),
        row("also when the spec drops the condition", |f| {
            (f.want(&["Reader at dns if a"]).settle())
                .edit_policy(ONLY_IF_A)
                .want(&["Reader at dns"])
        })
        .ends(DENIED)
        .says("only with the condition a"),
        row("one without it goes", |f| f.edit_policy(ONLY_IF_A))
            .writes(REVOKED)
            .ends(DENIED),
        row("also when a suspended spec has it", |f| {
            (f.edit("suspend: true").want(&["Reader at dns if a"])).edit_policy(ONLY_IF_A)
        })
        .writes(REVOKED)
        .ends("Ready, not synced: Suspended"),
    ]);
}
