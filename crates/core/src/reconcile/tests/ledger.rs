//! Groups, Cosmos DB roles, vault permissions and app roles.

use super::{
    fixture::Fixture,
    table::{given, row},
};
use crate::{
    azure::{AccessModel, FailureKind, GroupType, Target, TargetId},
    fixtures::{API, COSMOS, GROUP, VAULT, vault},
    grants::{
        Held, LedgerKey,
        app_role::MICROSOFT_GRAPH,
        vault_policy::{Objects, Permission},
    },
    marks::ISSUER_TAG,
};

impl Fixture {
    /// A settled binding whose profile and policy allow every kind.
    fn allowed() -> Self {
        let mut fixture = Self::settled();
        fixture.allow_every_kind().settle();
        fixture
    }

    pub fn allow_every_kind(&mut self) -> &mut Self {
        self.edit_profile("graph: {enabled: true}").edit_policy(&format!(
            "groups: [{GROUP}], appRoles: [{{api: {API}, roles: [Invoices.Read, Invoices.Approve]}}],
             cosmosRoles: [{{accounts: [{COSMOS}], roles: [Cosmos DB Built-in Data Reader, Reader]}}],
             keyVaultPolicies: [{{vaults: [{VAULT}], secrets: [all]}}]"
        ))
    }

    /// The same, as a member of the group and with two permissions in the vault.
    fn granted() -> Self {
        let mut fixture = Self::allowed();
        fixture.join().want_secrets("get, list").settle();
        fixture
    }

    pub fn join(&mut self) -> &mut Self {
        self.edit(&format!("groups: [{{id: {GROUP}}}]"))
    }

    pub fn want_secrets(&mut self, permissions: &str) -> &mut Self {
        self.edit(&format!(
            "keyVaultPolicies: [{{vault: {VAULT}, secrets: [{permissions}]}}]"
        ))
    }

    pub fn want_cosmos(&mut self, role: &str) -> &mut Self {
        self.edit(&format!(
            "cosmosRoles: [{{account: {COSMOS}, role: {role}, database: Orders}}]"
        ))
    }

    pub fn want_app_role(&mut self, role: &str) -> &mut Self {
        self.edit(&format!("appRoles: [{{api: {API}, role: {role}}}]"))
    }

    fn add_tags(&mut self, count: usize) -> &mut Self {
        self.in_azure(|azure| (0..count).for_each(|n| azure.tag("blue", &format!("t{n}"), "x")))
    }

    fn set_target(&mut self, id: TargetId, target: Target) -> &mut Self {
        self.in_azure(|azure| _ = azure.targets.insert(id, target))
    }

    /// Puts a principal of the forger's choosing into status, as if it had been the identity's.
    fn forge_former_principal(&mut self, of: &str) -> &mut Self {
        let mut victim = String::new();
        self.in_azure(|azure| {
            azure.add_identity(of);
            azure.give(of, secrets("get"));
            victim = azure.identity(of).principal_id.to_string();
        });
        let status = self.input.binding.status.as_mut().unwrap();
        status.inventory[0].former_principal_ids.push(victim);
        self
    }
}

pub fn secrets(name: &str) -> LedgerKey {
    LedgerKey::VaultPolicy(
        Permission::new(Objects::Secrets, name)
            .unwrap()
            .at(&vault()),
    )
}

#[test]
fn every_kind_is_recorded_in_one_write_and_then_granted() {
    given(Fixture::allowed).check([
        row("all four at once", |f| {
            let f = f.join().want_cosmos("Cosmos DB Built-in Data Reader");
            f.want_secrets("Get").want_app_role("Invoices.Read")
        })
        .writes(&[
            "tag blue +azbind-app-role +azbind-cosmos-role +azbind-group +azbind-vault",
            "give membership in group users to blue",
            "give Cosmos DB role Cosmos DB Built-in Data Reader at data/shop/dbs/Orders to blue",
            "give vault permission secrets/get at data/secrets to blue",
            "give app role Invoices.Read on API billing to blue",
        ])
        .says("KeyVaultPolicy is Assigned"),
        row("the issuer tag makes room for the last", |f| {
            f.add_tags(46).join()
        })
        .writes(&[
            "tag blue +azbind-group -azbind-issuer",
            "give membership in group users to blue",
        ]),
    ]);
}

#[test]
fn what_was_there_before_is_external_and_stays() {
    given(Fixture::allowed).check([
        row("it is not recorded", |f| {
            f.in_azure(|azure| azure.give("blue", LedgerKey::Group(GROUP)))
                .join()
        })
        .says("Group is External"),
        row("only the permission that azbind added goes", |f| {
            let f = f.in_azure(|azure| azure.give("blue", secrets("get")));
            f.want_secrets("get, list")
                .settle()
                .edit("keyVaultPolicies: null")
        })
        .writes(&[
            "take vault permission secrets/list at data/secrets from blue",
            "tag blue -azbind-vault",
        ]),
        row(
            "a membership that reads do not show yet is not claimed",
            |f| {
                let f = f
                    .lag_reads()
                    .in_azure(|azure| azure.give("blue", LedgerKey::Group(GROUP)));
                f.join().settle().check_drift().edit("groups: null")
            },
        ),
        row(
            "a refused attempt does not claim what is then given by hand",
            |f| {
                f.fail("give", FailureKind::Forbidden)
                    .join()
                    .settle()
                    .clear_faults();
                f.in_azure(|azure| azure.give("blue", LedgerKey::Group(GROUP)))
            },
        )
        .says("Group is External"),
    ]);
}

#[test]
fn a_grant_goes_before_its_entry() {
    const LEAVE: &[&str] = &[
        "take membership in group users from blue",
        "tag blue -azbind-group",
    ];
    given(Fixture::granted).check([
        row("when it leaves the spec", |f| f.edit("groups: null"))
            .writes(LEAVE)
            .says("up to 24 hours"),
        row("without status", |f| f.lose_status().edit("groups: null")).writes(LEAVE),
        row(
            "one that Graph does not show is removed until that cannot be lag",
            |f| {
                f.in_azure(|azure| {
                    azure
                        .grants
                        .retain(|held| held.key().as_ledger() != Some(&LedgerKey::Group(GROUP)))
                });
                f.edit("groups: null")
            },
        )
        .writes(&[
            "take membership in group users from blue",
            "1m: take membership in group users from blue",
            "1m: tag blue -azbind-group",
        ]),
        row("Revoke takes only the forbidden permission", |f| {
            let rule = format!("keyVaultPolicies: [{{vaults: [{VAULT}], secrets: [get]}}]");
            f.edit_profile("onPolicyViolation: Revoke")
                .edit_policy(&rule)
        })
        .writes(&[
            "5m: take vault permission secrets/list at data/secrets from blue",
            "5m: tag blue +azbind-vault",
        ])
        .ends("Stalled: PolicyDenied"),
        row("not while Graph is off", |f| {
            f.edit_profile("graph: null").settle().edit("groups: null")
        })
        .ends("Stalled: InvalidSpec")
        .says("cannot remove membership in group users without Microsoft Graph"),
        row("and status shows that it is still held", |f| {
            f.edit_profile("graph: null").settle().edit("groups: null")
        })
        .ends("Stalled: InvalidSpec")
        .says("Group is Dropped"),
        row("another cluster's claim keeps it", |f| {
            f.also_in_standby().edit("groups: null")
        })
        .writes(&["tag blue +azbind-group +azbind-issuer"])
        .says("Group is Dropped"),
        row("unless that cluster is retired", |f| {
            f.also_in_standby()
                .edit_profile("retiredIssuers: ['https://standby.example.com/']");
            f.settle().edit("groups: null")
        })
        .writes(LEAVE),
    ]);
}

#[test]
fn drift_is_repaired() {
    given(Fixture::granted).check([
        row("a vault whose list was rewritten", |f| {
            f.in_azure(|azure| {
                azure
                    .grants
                    .retain(|held| held.key().as_ledger() != Some(&secrets("get")))
            })
        })
        .writes(&["give vault permission secrets/get at data/secrets to blue (repair)"]),
        row("a ledger that was stripped", |f| {
            f.in_azure(|azure| {
                azure
                    .identity("blue")
                    .tags
                    .retain(|key, _| !key.contains(':'))
            })
        })
        .writes(&["tag blue +azbind-group +azbind-vault (repair)"]),
        row(
            "an identity that was deleted leaves nothing in the vault",
            |f| {
                f.edit("groups: null")
                    .want_secrets("get")
                    .want(&[])
                    .settle();
                f.in_azure(|azure| azure.delete_identity("blue"))
            },
        )
        .writes(&[
            "create identity blue (repair)",
            "trust shop/app on blue",
            "take vault permission secrets/get at data/secrets from blue",
            "tag blue +azbind-vault",
            "give vault permission secrets/get at data/secrets to blue#2",
            "30s: update ServiceAccount app with blue#2",
        ]),
        row(
            "a forged status cannot have a living principal's permission removed",
            |f| f.want(&[]).settle().forge_former_principal("victim"),
        ),
        row("nor one that Graph will not speak of", |f| {
            f.want(&[])
                .settle()
                .fail("read service principal", FailureKind::Forbidden)
                .forge_former_principal("victim")
        })
        .ends("Ready, not synced: AzureForbidden")
        .says("cannot read service principal"),
        row("a vault that turns to Azure RBAC is reported", |f| {
            f.set_target(
                TargetId::Vault(vault()),
                Target::Vault(AccessModel::AzureRbac),
            );
            f.in_azure(|azure| {
                for held in &mut azure.grants {
                    if let Held::Ledger(held) = held {
                        held.is_ignored = matches!(held.id.key, LedgerKey::VaultPolicy(_));
                    }
                }
            })
        })
        .ends("Stalled: GrantUnsupported")
        .says("put the role Key Vault Secrets User under roleAssignments"),
    ]);
}

#[test]
fn bad_input_is_named_and_grants_nothing() {
    const UNSUPPORTED: &str = "Stalled: GrantUnsupported";
    fn join(f: &mut Fixture, kind: GroupType) -> &mut Fixture {
        f.set_target(TargetId::Group(GROUP), Target::Group(kind))
            .join()
    }
    given(Fixture::allowed).check([
        row("a Microsoft 365 group", |f| {
            join(f, GroupType::Microsoft365)
        })
        .ends(UNSUPPORTED)
        .says("takes only users"),
        row("a dynamic group", |f| join(f, GroupType::Dynamic))
            .ends(UNSUPPORTED)
            .says("is dynamic"),
        row("a group with directory roles", |f| {
            join(f, GroupType::RoleAssignable)
        })
        .ends(UNSUPPORTED)
        .says("can hold directory roles"),
        row("a group that does not exist", |f| {
            f.in_azure(|azure| azure.targets.clear()).join()
        })
        .ends("Reconciling: ScopeNotFound")
        .says("check that this is its object id"),
        row("an app role for users", |f| {
            f.want_app_role("Invoices.Approve")
        })
        .ends(UNSUPPORTED)
        .says("is only for users"),
        row("an ARM role under cosmosRoles", |f| f.want_cosmos("Reader"))
            .ends("Stalled: RoleNotFound")
            .says("an Azure RBAC role belongs under roleAssignments"),
        row("a Graph permission that grants more", |f| {
            f.edit(&format!(
                "appRoles: [{{api: {MICROSOFT_GRAPH}, role: approleassignment.readwrite.all}}]"
            ))
        })
        .ends("Stalled: InvalidSpec")
        .says("lets its holder grant itself more"),
        row("purge, which all does not include", |f| {
            f.want_secrets("set, purge")
        })
        .ends("Stalled: PolicyDenied")
        .says("vault permission secrets/purge is not allowed"),
        row("a database that policy does not list", |f| {
            let rule = format!(
                "cosmosRoles: [{{accounts: [{COSMOS}], roles: [Reader], databases: [orders]}}]"
            );
            f.edit_policy(&rule).want_cosmos("Reader")
        })
        .ends("Stalled: PolicyDenied"),
        row("Graph that is off", |f| {
            f.edit_profile("graph: null").join()
        })
        .ends("Stalled: InvalidSpec")
        .says("set spec.graph.enabled: true in AzureProfile default"),
        row("a full ledger", |f| {
            let f = f.in_azure(|azure| azure.identity("blue").tags.retain(|k, _| k != ISSUER_TAG));
            f.add_tags(47).join()
        })
        .ends("Stalled: LedgerFull")
        .says("free a tag"),
        row("an existing identity", |f| {
            f.in_azure(|azure| azure.add_identity("legacy"))
                .borrow("legacy")
                .settle()
                .join()
        })
        .ends("Stalled: InvalidSpec")
        .says("needs an identity that azbind created"),
    ]);
}

#[test]
fn pods_are_restarted_for_a_new_claim_once_it_has_spread() {
    let changed_at = |f: &Fixture| f.binding().status.as_ref()?.claims_changed_at.clone();
    let mut fixture = Fixture::allowed();
    assert_eq!(changed_at(fixture.want_secrets("get").settle()), None);

    let due = fixture.now + std::time::Duration::from_secs(30);
    assert_eq!(
        changed_at(fixture.join().settle()).map(|time| time.0),
        Some(due)
    );
    assert_eq!(changed_at(fixture.lose_status().settle()), None);
}
