//! Taking over an identity that somebody else made, and handing it back.

use std::time::Duration;

use super::{
    fixture::Fixture,
    ledger::secrets,
    table::{given, row},
};
use crate::{
    fixtures::{API, GROUP, INVOICES_READ, SUBSCRIPTION, shared_identity},
    grants::LedgerKey,
    marks::Claims,
};

const HOUR: Duration = Duration::from_secs(3600);
const MARK: &str = "tag legacy +azbind-adopted +azbind-binding +azbind-cluster +azbind-namespace";
const MARK_CREDENTIAL: &str = "30s: tag legacy +azbind-credential";
const UNMARK: &str = "tag legacy -azbind-adopted -azbind-binding -azbind-cluster \
                      -azbind-credential -azbind-namespace";

impl Fixture {
    /// Another tool has made `legacy`, with a tag, a credential for `app` and Reader at `dns`.
    fn legacy() -> Self {
        let mut fixture = Self::applied();
        fixture.in_azure(|azure| {
            azure.add_identity("legacy");
            azure.tag("legacy", "cost-centre", "42");
            azure.add_credential("legacy", "app");
            azure.assign("legacy", "Reader at dns");
        });
        fixture
    }

    pub fn adopted() -> Self {
        let mut fixture = Self::legacy();
        fixture.adopt("legacy").settle().check_drift();
        fixture
    }

    /// `legacy` also holds a grant of each other kind, and the spec lists them.
    fn with_every_kind(&mut self) -> &mut Self {
        let cosmos = format!(
            "azbind-cosmos-role:{SUBSCRIPTION}:data:shop:00000000-0000-0000-0000-000000000001:\
             2fb22e52/Orders"
        );
        self.in_azure(|azure| {
            azure.give("legacy", LedgerKey::Group(GROUP));
            azure.give("legacy", cosmos.parse().unwrap());
            azure.give("legacy", secrets("get"));
            let app_role = format!("azbind-app-role:{API}:{INVOICES_READ}");
            azure.give("legacy", app_role.parse().unwrap());
        });
        self.allow_every_kind().join().want_secrets("get");
        self.want_cosmos("Cosmos DB Built-in Data Reader")
            .want_app_role("Invoices.Read")
    }

    fn drop_other_kinds(&mut self) -> &mut Self {
        self.edit("groups: null, cosmosRoles: null, keyVaultPolicies: null, appRoles: null")
    }

    fn strip_tags(&mut self) -> &mut Self {
        self.in_azure(|azure| azure.strip_tags("legacy"))
    }

    fn strip_description(&mut self) -> &mut Self {
        self.in_azure(|azure| azure.assignment().claims = Claims::default())
    }
}

#[test]
fn an_adoption_only_adds_marks() {
    given(Fixture::legacy).check([
        row("to the identity, its credential and its role", |f| {
            f.adopt("legacy")
        })
        .writes(&[
            MARK,
            "30s: assign Reader at dns to legacy",
            MARK_CREDENTIAL,
            "1m: create ServiceAccount app with legacy",
        ])
        .says("took over identity legacy"),
        row("to every kind of grant", |f| {
            f.adopt("legacy").with_every_kind()
        })
        .writes(&[
            MARK,
            "30s: assign Reader at dns to legacy",
            "30s: tag legacy +azbind-app-role +azbind-cosmos-role +azbind-credential \
                 +azbind-group +azbind-vault",
            "1m: create ServiceAccount app with legacy",
        ])
        .says("CosmosRole is Assigned"),
        row("what the spec does not list is left as it is", |f| {
            f.in_azure(|azure| _ = azure.add_credential("legacy", "ci"))
                .adopt("legacy")
                .want(&[])
        })
        .writes(&[
            MARK,
            MARK_CREDENTIAL,
            "1m: create ServiceAccount app with legacy",
        ]),
        row("a condition is never changed", |f| {
            f.adopt("legacy").want(&["Reader at dns if x"])
        })
        .writes(&[MARK, MARK_CREDENTIAL])
        .ends("Stalled: RoleConflict")
        .says("with a different condition"),
        row("existingIdentities does not allow it", |f| {
            f.adopt("legacy").edit_policy(
                "adoptableIdentities: null, existingIdentities: [resourceGroups/shared]",
            )
        })
        .ends("Stalled: PolicyDenied")
        .says("adoptableIdentities"),
        row("adoptableIdentities allows borrowing", |f| {
            f.adopt("legacy").hand_back()
        })
        .writes(&["30s: create ServiceAccount app with legacy"])
        .says("Reader is External"),
        row("an identity that is missing is waited for", |f| {
            f.adopt("other")
        })
        .ends("Reconciling: IdentityNotFound"),
    ]);
}

#[test]
fn only_one_binding_gets_an_identity() {
    const CONFLICT: &str = "Stalled: IdentityConflict";
    given(Fixture::legacy).check([
        row("the second is told who has it", |f| {
            f.adopt("legacy").settle().switch_to("job").adopt("legacy")
        })
        .ends(CONFLICT)
        .says("belongs to prod/shop/app"),
        row("also while its tags are stripped", |f| {
            f.adopt("legacy")
                .settle()
                .strip_tags()
                .switch_to("job")
                .adopt("legacy")
        })
        .ends(CONFLICT)
        .says("belongs to prod/shop/app"),
        row("a pattern does not take one from its borrower", |f| {
            f.borrow("legacy").settle().switch_to("job").adopt("legacy")
        })
        .ends(CONFLICT)
        .says("is borrowed by prod/shop/app"),
        row("its exact id does", |f| {
            let exact = format!("adoptableIdentities: [{}]", shared_identity("legacy"));
            f.borrow("legacy")
                .settle()
                .switch_to("job")
                .adopt("legacy")
                .edit_policy(&exact)
        })
        .writes(&[
            MARK,
            "30s: trust shop/job on legacy",
            "1m: create ServiceAccount job with legacy",
        ]),
    ]);
}

#[test]
fn what_is_adopted_is_treated_as_azbinds_own() {
    given(Fixture::adopted).check([
        row("a role that leaves the spec is revoked", |f| f.want(&[]))
            .writes(&["revoke Reader at dns from legacy"]),
        row("also without status", |f| f.lose_status().want(&[]))
            .writes(&["30s: revoke Reader at dns from legacy"]),
        row("and so is every other kind", |f| {
            f.with_every_kind().settle().drop_other_kinds()
        })
        .writes(&[
            "take membership in group users from legacy",
            "take vault permission secrets/get at data/secrets from legacy",
            "take app role Invoices.Read on API billing from legacy",
            "take their Cosmos DB role Cosmos DB Built-in Data Reader at data/shop/dbs/Orders \
     from legacy",
            "tag legacy -azbind-app-role -azbind-group -azbind-vault",
            "take Cosmos DB role Cosmos DB Built-in Data Reader at data/shop/dbs/Orders from \
     legacy",
            "1m: take Cosmos DB role Cosmos DB Built-in Data Reader at data/shop/dbs/Orders \
     from legacy",
            "1m: tag legacy -azbind-cosmos-role",
        ]),
        row("a credential whose account leaves is deleted", |f| {
            f.edit("serviceAccounts: [{name: web}]")
        })
        .writes(&[
            "delete ServiceAccount app",
            "distrust shop/app on legacy",
            "tag legacy -azbind-credential",
            "trust shop/web on legacy",
            "30s: create ServiceAccount web with legacy",
        ]),
        row("a deleted credential comes back under its name", |f| {
            f.in_azure(|azure| azure.credentials.clear())
        })
        .writes(&["trust shop/app on legacy (repair)"]),
        row("lost status writes nothing", |f| f.lose_status()),
        row(
            "a deleted identity loses its role, and cannot be made again",
            |f| f.in_azure(|azure| azure.delete_identity("legacy")),
        )
        .writes(&["15s: revoke Reader at dns from legacy"])
        .ends("Reconciling: IdentityNotFound"),
    ]);
}

#[test]
fn the_deletion_policy_applies() {
    const KEPT: &[&str] = &[
        "revoke Reader at dns from legacy",
        "distrust shop/app on legacy",
        "tag legacy -azbind-credential",
        "tag legacy -azbind-adopted -azbind-binding -azbind-cluster -azbind-namespace",
        "delete ServiceAccount app",
    ];
    given(Fixture::adopted).check([
        row("Delete", |f| f.delete())
            .writes(&[
                "revoke Reader at dns from legacy",
                "distrust shop/app on legacy",
                "tag legacy -azbind-credential",
                "delete identity legacy",
                "delete ServiceAccount app",
            ])
            .ends("Gone"),
        row("RetainIdentity leaves no mark", |f| {
            f.edit("deletionPolicy: RetainIdentity").delete()
        })
        .writes(KEPT)
        .ends("Gone"),
        row("somebody else's credential keeps it", |f| {
            f.in_azure(|azure| _ = azure.add_credential("legacy", "ci"))
                .delete()
        })
        .writes(KEPT)
        .ends("Gone")
        .says("a federated credential that azbind did not make: manual-ci"),
        row("so does a role that the binding could not ask for", |f| {
            f.in_azure(|azure| azure.assign("legacy", "Owner at dns"))
                .delete()
        })
        .writes(KEPT)
        .ends("Gone")
        .says("which policy does not let this binding ask for"),
    ]);
}

#[test]
fn handing_back_deletes_nothing() {
    const HAND_BACK: &[&str] = &["assign Reader at dns to legacy for nobody", UNMARK];
    given(Fixture::adopted).check([
        row("the marks come off", |f| f.hand_back())
            .writes(HAND_BACK)
            .says("Reader is External"),
        row("without status", |f| f.lose_status().hand_back()).writes(HAND_BACK),
        row("not even what the same commit drops", |f| {
            f.hand_back().want(&[])
        })
        .writes(HAND_BACK),
        row("nor a grant of the ledger", |f| {
            f.with_every_kind().settle().drop_other_kinds().hand_back()
        })
        .writes(&[
            "assign Reader at dns to legacy for nobody",
            "tag legacy -azbind-adopted -azbind-app-role -azbind-binding -azbind-cluster \
 -azbind-cosmos-role -azbind-credential -azbind-group -azbind-namespace -azbind-vault",
        ]),
        row("a deletion then leaves it all", |f| {
            f.hand_back().settle().delete()
        })
        .writes(&["delete ServiceAccount app"])
        .ends("Gone"),
        row("it is no way to keep what Revoke takes", |f| {
            f.edit_profile("onPolicyViolation: Revoke");
            f.edit_policy("grants: null").hand_back().want(&[])
        })
        .writes(&[
            "5m: revoke Reader at dns from legacy",
            "5m: tag legacy -azbind-adopted -azbind-binding -azbind-cluster -azbind-credential \
 -azbind-namespace",
        ]),
    ]);
}

#[test]
fn stripped_marks_are_put_back_once() {
    const RESTORED: &[&str] = &[
        "tag legacy +azbind-adopted +azbind-binding +azbind-cluster +azbind-namespace (repair)",
        MARK_CREDENTIAL,
    ];
    const CONTESTED: &str = "Stalled: AdoptionContested";
    given(Fixture::adopted).check([
        row("the identity's", |f| f.strip_tags()).writes(RESTORED),
        row("the second time is reported", |f| {
            f.strip_tags().run_for(HOUR).strip_tags()
        })
        .ends(CONTESTED)
        .says("Have its former manager let go"),
        row("and a restart does not resume the fight", |f| {
            f.strip_tags()
                .run_for(HOUR)
                .strip_tags()
                .settle()
                .restart_operator()
        })
        .ends(CONTESTED),
        row("an edit does", |f| {
            f.strip_tags().run_for(HOUR).strip_tags().settle().edit("")
        })
        .writes(RESTORED),
        row("a role's", |f| f.strip_description())
            .writes(&["15s: assign Reader at dns to legacy (repair)"]),
        row("a role's, the second time", |f| {
            f.strip_description().run_for(HOUR).strip_description()
        })
        .ends(CONTESTED)
        .says("Reader is Conflict"),
    ]);
}
