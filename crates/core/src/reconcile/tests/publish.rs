use std::time::Duration;

use super::{
    fixture::Fixture,
    table::{given, row, state},
};
use crate::{azure::FailureKind, cluster::ObjectKind};

const CONFLICT: &str = "Stalled: ServiceAccountConflict";
const OTHER_ID: &str = "99999999-9999-4999-8999-999999999999";
const TAKE_OVER: &str = "serviceAccounts: [{name: app, takeOver: true}]";

/// A new binding whose identity has just got its credential and its role.
fn unpublished() -> Fixture {
    let mut fixture = Fixture::applied();
    fixture.run_for(Duration::ZERO);
    fixture
}

#[test]
fn the_client_id_is_published_last() {
    given(unpublished).check([
        row("it waits for the propagation delay", |f| {
            f.edit("configMap: {name: azure}")
        })
        .writes(&[
            "30s: create ServiceAccount app with blue",
            "30s: create ConfigMap azure with blue",
        ]),
        row("it waits for every role", |f| {
            f.want(&["Reader at dns", "Reader at data"])
                .fail("assign", FailureKind::Forbidden)
        })
        .writes(&["assign Reader at data to blue: Forbidden"])
        .ends("Stalled: AzureForbidden"),
        row("it waits for every credential", |f| {
            f.edit("serviceAccounts: [{name: app}, {name: job}]")
                .fail("trust", FailureKind::Throttled)
        })
        .writes(&["trust shop/job on blue: Throttled"])
        .ends("Reconciling: AzureThrottled"),
        row("a deployer's account is annotated", |f| {
            f.cluster.declare(ObjectKind::ServiceAccount, "app");
            f
        })
        .writes(&["30s: update ServiceAccount app with blue"]),
        row("Annotate waits for the account", |f| {
            f.edit("serviceAccounts: [{name: app, mode: Annotate}]")
        })
        .ends("Reconciling: ServiceAccountNotFound"),
        row("FederateOnly leaves it alone", |f| {
            f.edit("serviceAccounts: [{name: app, mode: FederateOnly}]")
        }),
        row("another client id is a conflict", |f| {
            f.annotate_account("flux", OTHER_ID)
        })
        .ends(CONFLICT)
        .says("or set takeOver: true"),
        row("takeOver replaces it, after the longer delay", |f| {
            f.annotate_account("flux", OTHER_ID).edit(TAKE_OVER)
        })
        .writes(&["10m: update ServiceAccount app with blue"]),
        row("takeOver works only once", |f| {
            f.annotate_account("flux", OTHER_ID)
                .edit(TAKE_OVER)
                .settle()
                .annotate_account("flux", OTHER_ID)
        })
        .ends(CONFLICT)
        .says("azbind will not fight over it"),
    ]);
}

#[test]
fn what_is_published_is_kept_in_repair() {
    given(Fixture::settled).check([
        row("an edit by hand is undone", |f| {
            f.annotate_account("kubectl-edit", OTHER_ID)
        })
        .writes(&["update ServiceAccount app with blue (repair)"]),
        row("a deployer's value is not fought over", |f| {
            f.annotate_account("flux", OTHER_ID)
        })
        .ends(CONFLICT)
        .says("by flux"),
        row(
            "a deleted account comes back, unless an uninstall follows",
            |f| {
                f.cluster.objects.clear();
                f
            },
        )
        .writes(&["3s: create ServiceAccount app with blue (repair)"]),
        row("somebody else's ConfigMap is not overwritten", |f| {
            f.cluster.declare(ObjectKind::ConfigMap, "azure");
            f.edit("configMap: {name: azure}")
        })
        .ends("Stalled: ConfigMapConflict"),
        row("a second binding does not get the account", |f| {
            f.switch_to("rival")
                .edit("serviceAccounts: [{name: app}]")
                .settle()
        })
        .ends(CONFLICT)
        .says("from binding app"),
    ]);
}

#[test]
fn an_edit_that_keeps_coming_back_is_a_conflict() {
    let mut fixture = Fixture::settled();
    for expected in ["Ready"; 5].into_iter().chain([CONFLICT]) {
        fixture.annotate_account("kubectl-edit", OTHER_ID);
        assert_eq!(state(fixture.run_for(Duration::from_secs(1))), expected);
    }
    assert_eq!(state(fixture.run_for(Duration::from_hours(1))), CONFLICT);
    assert_eq!(state(fixture.restart_operator().check_drift()), CONFLICT);
}

#[test]
fn what_leaves_the_spec_is_released() {
    const FEDERATE_ONLY: &str = "serviceAccounts: [{name: app, mode: FederateOnly}]";
    given(Fixture::settled).check([
        row("an account that azbind created is deleted", |f| {
            f.edit(FEDERATE_ONLY)
        })
        .writes(&["delete ServiceAccount app"]),
        row(
            "one that a deployer declares only loses azbind's values",
            |f| {
                f.cluster.declare(ObjectKind::ServiceAccount, "app");
                f.edit(FEDERATE_ONLY)
            },
        )
        .writes(&["release ServiceAccount app"]),
        row("a renamed ConfigMap moves", |f| {
            f.edit("configMap: {name: old}")
                .settle()
                .edit("configMap: {name: new}")
        })
        .writes(&["delete ConfigMap old", "create ConfigMap new with blue"]),
    ]);
}
