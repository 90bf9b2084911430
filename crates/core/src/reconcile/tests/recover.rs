use super::{
    fixture::Fixture,
    table::{given, row},
};

const GREEN: &str = "identity: {name: green}";

#[test]
fn a_lost_status_is_rebuilt_from_the_marks() {
    given(Fixture::settled).check([
        row("an unchanged binding needs no write", |f| f.lose_status()).says("Reader is Assigned"),
        row("an account that left the spec meanwhile is found", |f| {
            f.edit("serviceAccounts: [{name: app}, {name: job}]")
                .settle()
                .lose_status()
                .edit("serviceAccounts: [{name: app}]")
        })
        .writes(&["distrust shop/job on blue", "delete ServiceAccount job"]),
        row("a forgotten identity is retired like any other", |f| {
            f.edit(GREEN)
                .start_pod("blue")
                .settle()
                .lose_status()
                .stop_pods()
        })
        .writes(&[
            "1h 30s: revoke Reader at dns from blue",
            "1h 30s: distrust shop/app on blue",
            "1h 30s: delete identity blue",
        ]),
        row("and so is kept for its pods", |f| {
            f.edit(GREEN).start_pod("blue").settle().lose_status()
        })
        .says("blue is kept"),
        row(
            "a retained identity is not taken for a forgotten one",
            |f| {
                f.edit("deletionPolicy: RetainIdentity")
                    .edit(GREEN)
                    .settle()
                    .lose_status()
                    .edit("deletionPolicy: Delete")
            },
        ),
        row("the role of an identity that is gone is revoked", |f| {
            f.edit(GREEN)
                .start_pod("blue")
                .settle()
                .lose_status()
                .in_azure(|azure| azure.delete_identity("blue"))
        })
        .writes(&["30s: revoke Reader at dns from blue"]),
    ]);
}

#[test]
fn an_existing_identity_is_found_by_its_credential() {
    fn forgotten() -> Fixture {
        let mut fixture = Fixture::applied();
        fixture
            .in_azure(|azure| azure.add_identity("legacy"))
            .borrow("legacy")
            .settle();
        fixture
            .edit("identity: {existing: null, name: green}")
            .start_pod("legacy")
            .settle()
            .lose_status();
        fixture
    }
    given(forgotten).check([
        row("it keeps working for its pods", |f| f).says("legacy is kept"),
        row("then it loses what azbind gave it, and stays", |f| {
            f.settle().stop_pods()
        })
        .writes(&[
            "revoke Reader at dns from legacy",
            "distrust shop/app on legacy",
        ]),
    ]);
}

#[test]
fn a_forged_status_reaches_nothing_foreign() {
    given(Fixture::settled).check([row("a neighbour's identity and role stay", |f| {
        f.switch_to("victim").want(&["Reader at dns"]).settle();
        let theirs = f.binding().inventory()[0].clone();
        let status = f.switch_to("app").input.binding.status.as_mut().unwrap();
        status.inventory.push(theirs);
        f
    })]);
}
