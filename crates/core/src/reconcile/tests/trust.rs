use super::{
    fixture::Fixture,
    table::{given, row},
};

const WITH_JOB: &str = "serviceAccounts: [{name: app}, {name: job, mode: FederateOnly}]";
const ONLY_APP: &str = "serviceAccounts: [{name: app}]";

#[test]
fn the_identity_trusts_the_accounts_in_the_spec() {
    given(Fixture::settled).check([
        row("a new account is trusted", |f| f.edit(WITH_JOB)).writes(&["trust shop/job on blue"]),
        row("a dropped account is not", |f| {
            f.edit(WITH_JOB).settle().edit(ONLY_APP)
        })
        .writes(&["distrust shop/job on blue"]),
        row("a deleted credential comes back", |f| {
            f.in_azure(|azure| azure.credentials.clear())
        })
        .writes(&["trust shop/app on blue (repair)"]),
        row("an edited subject is put back", |f| {
            f.in_azure(|azure| {
                azure.credentials[0].1.subject = "system:serviceaccount:evil:app".into()
            })
        })
        .writes(&["trust shop/app on blue (repair)"]),
        row("an edited audience is put back", |f| {
            f.in_azure(|azure| azure.credentials[0].1.audiences.clear())
        })
        .writes(&["trust shop/app on blue (repair)"]),
    ]);
}

#[test]
fn other_credentials_are_left_alone() {
    given(Fixture::settled).check([
        row("one for another account stays", |f| {
            f.in_azure(|azure| _ = azure.add_credential("blue", "pipeline"))
        }),
        row("one for a wanted account serves", |f| {
            f.in_azure(|azure| _ = azure.add_credential("blue", "job"))
                .edit(WITH_JOB)
        }),
        row("it stays when that account is dropped", |f| {
            f.in_azure(|azure| _ = azure.add_credential("blue", "job"))
                .edit(WITH_JOB)
                .settle()
                .edit(ONLY_APP)
        }),
        row("one with another audience is a conflict", |f| {
            f.edit(WITH_JOB).in_azure(|azure| {
                azure.add_credential("blue", "job").audiences = vec!["other".into()]
            })
        })
        .ends("Stalled: CredentialConflict")
        .says("manual-job already trusts shop/job, but for audience other"),
        row("another cluster's is reported", |f| f.also_in_standby())
            .says("holds 1 for other issuers"),
    ]);
}

#[test]
fn azure_allows_twenty_credentials() {
    fn full() -> Fixture {
        let mut fixture = Fixture::settled();
        fixture
            .edit(WITH_JOB)
            .in_azure(|azure| {
                (0..18).for_each(|n| _ = azure.add_credential("blue", &n.to_string()))
            })
            .settle();
        fixture
    }
    given(full).check([
        row("one more is refused", |f| {
            f.edit("serviceAccounts: [{name: app}, {name: job, mode: FederateOnly}, {name: cron}]")
        })
        .ends("Stalled: CredentialLimit"),
        row("a dropped one makes room first", |f| {
            f.edit("serviceAccounts: [{name: app}, {name: cron, mode: FederateOnly}]")
        })
        .writes(&["distrust shop/job on blue", "trust shop/cron on blue"]),
    ]);
}

#[test]
fn a_shared_credential_lasts_as_long_as_a_binding_needs_it() {
    /// `app` also trusts the account `job`, through the credential that the binding `job` made.
    fn shared() -> Fixture {
        let mut fixture = Fixture::sharing();
        fixture.switch_to("app").edit(WITH_JOB).settle();
        fixture
    }
    given(shared).check([
        row("it stays for its maker", |f| f.edit(ONLY_APP)),
        row("its maker leaves it for the other", |f| {
            f.switch_to("job").delete()
        })
        .writes(&[
            "assign Reader at dns to legacy for app",
            "delete ServiceAccount job",
        ])
        .ends("Gone"),
        // The second write is the one for its own credential, which a listing might not show yet.
        row("which then deletes it", |f| {
            f.switch_to("job")
                .delete()
                .settle()
                .switch_to("app")
                .edit(ONLY_APP)
        })
        .writes(&["distrust shop/job on legacy", "distrust nobody on legacy"]),
    ]);
}
