use super::{
    fixture::Fixture,
    table::{given, row},
};
use crate::{
    azure::FailureKind,
    fixtures::{READER, shared_identity},
};

const DENIED: &str = "Stalled: PolicyDenied";

#[test]
fn nothing_is_written_for_a_binding_that_may_not_go_ahead() {
    given(Fixture::applied).check([
        row("with no policy, not even a bare identity is allowed", |f| {
            f.want(&[]).delete_policy()
        })
        .ends(DENIED)
        .says("no WorkloadIdentityPolicy lets namespace shop use profile default"),
        row("one denied role holds back the allowed one", |f| {
            f.want(&["Reader at dns", "Owner at dns"])
        })
        .ends(DENIED)
        .says("role Owner is not allowed at dns"),
        row("every denial is listed", |f| {
            f.want(&["Owner at dns", "Reader at vault"])
        })
        .ends(DENIED)
        .says("role Owner is not allowed at dns; role Reader is not allowed at vault"),
        row("a denial names the patterns that policy ignores", |f| {
            f.edit_policy("grants: [{roles: [Reader], scopes: ['resourceGroups/$(ZONE)']}]")
        })
        .ends(DENIED)
        .says("the profile has no variable $(ZONE)"),
        row("another namespace's account needs a policy", |f| {
            f.edit("serviceAccounts: [{name: ci, namespace: tools, mode: FederateOnly}]")
        })
        .ends(DENIED)
        .says("account tools/ci is not in foreignServiceAccounts"),
        row("an existing identity needs a policy", |f| {
            f.borrow("legacy").edit_policy("existingIdentities: []")
        })
        .ends(DENIED)
        .says("identity shared/legacy is not in existingIdentities"),
        row("the operator's own identity is never lent", |f| {
            let mut own = None;
            f.borrow("operator").in_azure(|azure| {
                azure.add_identity("operator");
                own = Some(azure.identity("operator").client_id);
            });
            f.input.own_client_ids.extend(own);
            f
        })
        .ends(DENIED)
        .says("is the operator's own"),
        row(
            "a pattern does not lend an identity that azbind made",
            |f| {
                f.borrow("legacy").in_azure(|azure| {
                    azure.add_identity("legacy");
                    azure.tag("legacy", "azbind-binding", "other");
                })
            },
        )
        .ends(DENIED)
        .says("existingIdentities must name it exactly"),
        row("the newest binding is the one over the quota", |f| {
            f.edit_policy("maxBindingsPerNamespace: 1")
                .settle()
                .switch_to("late")
        })
        .ends(DENIED)
        .says("maxBindingsPerNamespace: 1"),
        row("a role that cannot be looked up may yet be denied", |f| {
            f.want(&["Reader at dns", "Owner at dns"])
                .fail("look up role \"Owner\"", FailureKind::Unavailable)
        })
        .ends("Reconciling: AzureUnavailable"),
        row("the profile must exist", |f| f.edit("profile: missing"))
            .ends("Stalled: ProfileNotFound"),
        row("the profile must parse", |f| {
            f.edit_profile("subscriptionId: nonsense")
        })
        .ends("Stalled: ProfileInvalid"),
        row("the spec must parse", |f| {
            f.edit("identity: {tags: {azbind-binding: other}}")
        })
        .ends("Stalled: InvalidSpec")
        .says("the prefix azbind- is reserved"),
    ]);
}

#[test]
fn a_working_binding_is_judged_again() {
    given(Fixture::settled).check([
        row("a deleted policy takes nothing away", |f| f.delete_policy())
            .ends(DENIED)
            .says("but is still assigned"),
        row("a denied binding is not repaired", |f| {
            f.delete_policy().in_azure(|azure| azure.grants.clear())
        })
        .ends(DENIED),
        row("a policy that comes back costs no write", |f| {
            let policies = f.input.policies.clone();
            f.delete_policy().settle().input.policies = policies;
            f
        }),
        row("policy may name a role by its GUID", |f| {
            f.edit_policy(&format!(
                "grants: [{{roles: [{READER}], scopes: [resourceGroups/dns]}}]"
            ))
        }),
        row("the oldest binding keeps its place within the quota", |f| {
            f.switch_to("late")
                .settle()
                .switch_to("app")
                .edit_policy("maxBindingsPerNamespace: 1")
        }),
        row(
            "an identity that azbind made is lent when it is named exactly",
            |f| {
                f.borrow("legacy").edit_policy(&format!(
                    "existingIdentities: [{}]",
                    shared_identity("legacy")
                ));
                f.in_azure(|azure| {
                    azure.add_identity("legacy");
                    azure.tag("legacy", "azbind-binding", "other");
                })
                .settle()
            },
        )
        .says("client id legacy is published"),
    ]);
}

#[test]
fn azure_is_not_asked_about_a_scope_that_policy_does_not_reach() {
    let mut fixture = Fixture::applied();
    fixture.want(&["Reader at dns", "Reader at vault"]).settle();
    let steps = fixture
        .log
        .iter()
        .flat_map(|pass| pass.rounds.iter().flatten());
    let asks_about = |group| steps.clone().any(|step| step.text.contains(group));
    assert_eq!((asks_about("dns"), asks_about("vault")), (true, false));
}

#[test]
fn only_a_policy_edit_that_could_matter_needs_a_pass() {
    for (edit, is_unaffected) in [
        ("groups: [55555555-5555-4555-8555-555555555555]", true),
        (
            "grants: [{roles: [reader, Owner], scopes: ['resourceGroups/d*']}]",
            true,
        ),
        ("maxBindingsPerNamespace: 3", true),
        ("maxBindingsPerNamespace: 2", false),
        (
            "grants: [{roles: [Contributor], scopes: [resourceGroups/dns]}]",
            false,
        ),
        (
            "grants: [{roles: [Reader], scopes: [resourceGroups/dns], condition: a}]",
            false,
        ),
        (
            "grants: [{roles: [acdd72a7-3385-48ef-bd42-f606fba81ae7], scopes: [resourceGroups/dns]}]",
            false,
        ),
        ("deletionPolicies: [Orphan]", false),
        ("namespaces: {names: [blog]}", false),
    ] {
        let mut fixture = Fixture::settled();
        let input = &fixture.edit_policy(edit).input;
        let parsed = crate::reconcile::Parsed::new(input);
        let (desired, policy) = (
            parsed.desired.unwrap().unwrap(),
            &parsed.policies["default"],
        );
        let found = crate::policy::is_unaffected(&input.binding, &desired, policy, 2);
        assert_eq!(found, is_unaffected, "{edit}");
    }
}
