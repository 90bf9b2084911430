use super::{
    fixture::Fixture,
    table::{given, row},
};
use crate::azure::FailureKind;

#[test]
fn the_identity_is_created_or_found() {
    given(Fixture::applied).check([
        row("a new binding gets an identity before anything else", |f| f).writes(&[
            "create identity blue",
            "trust shop/app on blue",
            "assign Reader at dns to blue",
            "30s: create ServiceAccount app with blue",
        ]),
        row("an existing identity is used, and not tagged", |f| {
            f.borrow("legacy")
                .in_azure(|azure| azure.add_identity("legacy"))
        })
        .writes(&[
            "trust shop/app on legacy",
            "assign Reader at dns to legacy",
            "30s: create ServiceAccount app with legacy",
        ]),
        row("an existing identity that is absent is waited for", |f| {
            f.borrow("legacy")
        })
        .ends("Reconciling: IdentityNotFound"),
        row("a missing group is reported before any write", |f| {
            f.fail("read resource group", FailureKind::GroupMissing)
        })
        .ends("Stalled: ResourceGroupNotFound"),
        row("a refused creation names the role that it takes", |f| {
            f.fail("create identity", FailureKind::Forbidden)
        })
        .writes(&["create identity blue: Forbidden"])
        .ends("Stalled: AzureForbidden")
        .says("Managed Identity Contributor"),
    ]);
}

#[test]
fn the_marks_decide_whose_identity_it_is() {
    given(Fixture::settled).check([
        row(
            "one that was deleted is made again, and its old role goes",
            |f| f.in_azure(|azure| azure.delete_identity("blue")),
        )
        .writes(&[
            "create identity blue (repair)",
            "trust shop/app on blue",
            "assign Reader at dns to blue#2",
            "revoke Reader at dns from blue",
            "30s: update ServiceAccount app with blue#2",
        ]),
        row(
            "one that is tagged for another binding is left alone",
            |f| f.in_azure(|azure| azure.tag("blue", "azbind-binding", "other")),
        )
        .ends("Stalled: IdentityConflict")
        .says("belongs to prod/shop/other"),
        row("one without tags is known by its credential", |f| {
            f.in_azure(|azure| azure.identity("blue").tags.clear())
        })
        .writes(&[
            "tag blue +azbind-binding +azbind-cluster +azbind-issuer +azbind-namespace (repair)",
        ]),
        row(
            "one with neither tags nor credential is somebody else's",
            |f| {
                f.in_azure(|azure| {
                    azure.identity("blue").tags.clear();
                    azure.credentials.clear();
                })
            },
        )
        .ends("Stalled: IdentityConflict")
        .says("does not carry this binding's tags"),
    ]);
}

#[test]
fn the_profile_is_frozen_only_once_an_identity_exists() {
    let is_frozen = |fixture: &Fixture| fixture.input.profiles["default"].frozen;
    let mut fixture = Fixture::applied();
    assert!(!is_frozen(
        fixture
            .fail("create identity", FailureKind::Rejected)
            .settle()
    ));
    assert!(is_frozen(fixture.clear_faults().settle()));
}
