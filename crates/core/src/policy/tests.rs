use super::*;
use crate::{
    arm::{RoleId, RoleRef, Scope},
    azure::TargetId,
    fixtures::{READER, ROLES, SUBSCRIPTION, binding, policy, profile, shared_identity},
    grants::Catalog,
    request::{Desired, References},
};

/// Knows three roles, and cannot tell about the role `Elsewhere`.
#[derive(Clone, Copy, Default)]
struct Known {
    older_bindings: usize,
    identity_user: Option<IdentityUser>,
}

impl Catalog for Known {
    type Unknown = ();

    fn role_of(&self, _: &TargetId, name: &str) -> Result<Option<RoleId>, ()> {
        Ok((name == "Custom").then_some(ROLES[0].1))
    }

    fn role_id(&self, role: &RoleRef, _: &Scope) -> Result<Option<RoleId>, ()> {
        match role {
            RoleRef::Id(id) => Ok(Some(*id)),
            RoleRef::Name(name) if name == "Elsewhere" => Err(()),
            RoleRef::Name(name) => {
                let mut roles = ROLES.into_iter();
                Ok(roles.find_map(|(known, id)| known.eq_ignore_ascii_case(name).then_some(id)))
            }
        }
    }
}

impl Facts for Known {
    fn older_bindings(&self) -> Result<usize, ()> {
        Ok(self.older_bindings)
    }

    fn identity_user(&self) -> Result<Option<IdentityUser>, ()> {
        Ok(self.identity_user)
    }
}

/// The namespace is `shop`, with the label `tier: web`.
fn evaluate(policies: &[&str], spec: &str, facts: Known) -> Evaluation<()> {
    let profile = profile("variables: {GROUP: dns}");
    let policies = Vec::from_iter(policies.iter().copied().map(policy));
    let references = References::of_namespace("shop", [("tier".into(), "web".into())].into());
    let desired = Desired::new(&binding(spec), &profile, &references).unwrap();
    EffectivePolicy::of(&policies, &profile, "shop", &references).evaluate(&desired, &facts)
}

/// `Allowed`, `Unknown`, or the name of the denial.
fn outcome(verdict: &Verdict<()>) -> &'static str {
    match verdict {
        Verdict::Allowed => "Allowed",
        Verdict::Unknown(()) => "Unknown",
        Verdict::Denied(Denial::NoPolicy { .. }) => "NoPolicy",
        Verdict::Denied(Denial::Quota(_)) => "Quota",
        Verdict::Denied(Denial::Identity(_)) => "Identity",
        Verdict::Denied(Denial::Adoption(_)) => "Adoption",
        Verdict::Denied(Denial::OperatorsIdentity(_)) => "OperatorsIdentity",
        Verdict::Denied(Denial::AnotherBindingsIdentity(_)) => "AnotherBindingsIdentity",
        Verdict::Denied(Denial::Account(_)) => "Account",
        Verdict::Denied(Denial::Grant(_)) => "Grant",
        Verdict::Denied(Denial::Condition { .. }) => "Condition",
        Verdict::Denied(Denial::Deletion { .. }) => "Deletion",
    }
}

#[test]
fn which_policies_apply() {
    for (name, changes, expected) in [
        ("one that names the namespace", "", "Allowed"),
        (
            "not one that names another",
            "namespaces: {names: [shops]}",
            "NoPolicy",
        ),
        (
            "one that selects its label",
            "namespaces: {names: [], selector: {matchLabels: {tier: web}}}",
            "Allowed",
        ),
        (
            "not one that selects another",
            "namespaces: {names: [], selector: {matchLabels: {tier: db}}}",
            "NoPolicy",
        ),
        (
            "an empty selector selects all",
            "namespaces: {names: [], selector: {}}",
            "Allowed",
        ),
        (
            "a malformed one selects none",
            "namespaces: {names: [], selector: {matchExpressions: [{key: tier, operator: Is}]}}",
            "NoPolicy",
        ),
        (
            "not one for another profile",
            "profiles: [other]",
            "NoPolicy",
        ),
    ] {
        let evaluation = evaluate(&[changes], "", Known::default());
        assert_eq!(outcome(&evaluation.binding), expected, "{name}");
        assert_eq!(outcome(&evaluation.identity), expected, "{name}");
    }
}

#[test]
fn the_most_generous_quota_counts() {
    let [none, one, two] = [0, 1, 2].map(|n| format!("maxBindingsPerNamespace: {n}"));
    for (name, policies, older_bindings, expected) in [
        ("the last place is free", &[&*two][..], 1, "Allowed"),
        ("the last place is taken", &[&two], 2, "Quota"),
        ("zero allows none", &[&none], 0, "Quota"),
        ("the larger of two counts", &[&two, &one], 1, "Allowed"),
        ("they do not add up", &[&two, &one], 2, "Quota"),
        ("a policy without one lifts it", &[&one, ""], 9, "Allowed"),
    ] {
        let facts = Known {
            older_bindings,
            ..Known::default()
        };
        assert_eq!(
            outcome(&evaluate(policies, "", facts).binding),
            expected,
            "{name}"
        );
    }
}

fn verdict_on_role(rules: &[(&str, &str)], role: &str, scope: &str) -> &'static str {
    let policies = Vec::from_iter(
        rules
            .iter()
            .map(|(roles, scope)| format!("grants: [{{roles: [{roles}], scopes: ['{scope}']}}]")),
    );
    let policies = Vec::from_iter(policies.iter().map(String::as_str));
    let spec = format!("roleAssignments: [{{role: {role}, scope: '{scope}'}}]");
    outcome(&evaluate(&policies, &spec, Known::default()).grants[0])
}

#[test]
fn a_role_is_the_same_however_it_is_spelled() {
    let guid = &*READER.to_string();
    let definition = &*format!("/providers/Microsoft.Authorization/roleDefinitions/{guid}");
    for (name, allowed, asked, expected) in [
        ("names ignore case", "Reader", "READER", "Allowed"),
        ("a name allows its GUID", "Reader", guid, "Allowed"),
        ("a GUID allows its name", guid, "Reader", "Allowed"),
        ("a definition id is its GUID", definition, guid, "Allowed"),
        (
            "a greater role allows no lesser one",
            "Owner",
            "Reader",
            "Grant",
        ),
        ("a wildcard allows nothing", "'*'", "Reader", "Grant"),
        (
            "two roles that do not exist are not the same",
            "Raeder",
            "Redaer",
            "Grant",
        ),
        (
            "the same spelling needs no look-up",
            "Elsewhere",
            "Elsewhere",
            "Allowed",
        ),
        (
            "a failed look-up is not a denial",
            "Elsewhere",
            "Reader",
            "Unknown",
        ),
        (
            "nor does it hide a match",
            "Elsewhere, Reader",
            guid,
            "Allowed",
        ),
    ] {
        let scope = "resourceGroups/dns";
        assert_eq!(
            verdict_on_role(&[(allowed, scope)], asked, scope),
            expected,
            "{name}"
        );
    }
}

#[test]
fn a_pattern_covers_itself_and_what_lies_below() {
    let subscription = &*format!("/subscriptions/{SUBSCRIPTION}");
    let dns = "resourceGroups/dns";
    let zone = "resourceGroups/dns/providers/Microsoft.Network/dnszones/example.com";
    let elsewhere = "/subscriptions/22222222-2222-4222-8222-222222222222/resourceGroups/dns";
    for (name, pattern, scope, expected) in [
        ("a resource in the group", dns, zone, "Allowed"),
        (
            "the group in another case",
            dns,
            "RESOURCEGROUPS/DNS",
            "Allowed",
        ),
        ("not the group above a resource", zone, dns, "Grant"),
        (
            "not the subscription above every group",
            "resourceGroups/*",
            subscription,
            "Grant",
        ),
        ("not a longer name", dns, "resourceGroups/dns-prod", "Grant"),
        (
            "unless a wildcard says so",
            "resourceGroups/dns-*",
            "resourceGroups/dns-prod",
            "Allowed",
        ),
        (
            "not the same name in another subscription",
            dns,
            elsewhere,
            "Grant",
        ),
        (
            "the namespace's own group",
            "resourceGroups/$(NAMESPACE)",
            "resourceGroups/shop",
            "Allowed",
        ),
        (
            "a variable of the profile",
            "resourceGroups/$(GROUP)",
            dns,
            "Allowed",
        ),
        (
            "nothing, if the variable is unknown",
            "resourceGroups/$(TYPO)*",
            dns,
            "Grant",
        ),
    ] {
        assert_eq!(
            verdict_on_role(&[("Reader", pattern)], "Reader", scope),
            expected,
            "{name}"
        );
    }
}

#[test]
fn policies_add_up_but_their_rules_do_not_mix() {
    let rules = [
        ("Reader", "resourceGroups/dns"),
        ("Owner", "resourceGroups/data"),
    ];
    for (role, scope, expected) in [
        ("Reader", "resourceGroups/dns", "Allowed"),
        ("Owner", "resourceGroups/data", "Allowed"),
        ("Owner", "resourceGroups/dns", "Grant"),
    ] {
        assert_eq!(
            verdict_on_role(&rules, role, scope),
            expected,
            "{role} at {scope}"
        );
    }
}

#[test]
fn an_existing_identity_must_be_lent() {
    use IdentityUser::{AnotherBinding, Operator};
    let (exact, group) = (&*shared_identity("legacy"), "resourceGroups/shared");
    for (name, pattern, identity_user, expected) in [
        ("a pattern lends it", group, None, "Allowed"),
        (
            "another group's does not",
            "resourceGroups/other",
            None,
            "Identity",
        ),
        (
            "another binding's takes more than a pattern",
            group,
            Some(AnotherBinding),
            "AnotherBindingsIdentity",
        ),
        (
            "its exact id lends it",
            exact,
            Some(AnotherBinding),
            "Allowed",
        ),
        (
            "nothing lends the operator's",
            exact,
            Some(Operator),
            "OperatorsIdentity",
        ),
    ] {
        let policy = format!("existingIdentities: [{pattern}]");
        let spec = format!("identity: {{existing: {{id: {exact}}}}}");
        let facts = Known {
            identity_user,
            ..Known::default()
        };
        assert_eq!(
            outcome(&evaluate(&[&policy], &spec, facts).identity),
            expected,
            "{name}"
        );
    }
}

#[test]
fn another_namespaces_account_must_be_listed() {
    for (name, account, expected) in [
        ("the namespace's own needs no entry", "name: web", "Allowed"),
        ("a listed one", "name: ci, namespace: tools", "Allowed"),
        ("not its neighbour", "name: cd, namespace: tools", "Account"),
        ("not its namesake", "name: ci, namespace: other", "Account"),
    ] {
        let spec = format!("serviceAccounts: [{{mode: FederateOnly, {account}}}]");
        let evaluation = evaluate(
            &["foreignServiceAccounts: [tools/ci]"],
            &spec,
            Known::default(),
        );
        assert_eq!(outcome(&evaluation.accounts[0]), expected, "{name}");
    }
}

const READER_IF: &str = "grants: [{roles: [Reader], scopes: [resourceGroups/dns], condition: ";

#[test]
fn a_rule_with_a_condition_allows_only_that_condition() {
    let narrow = &*format!("{READER_IF}\"@R[c] StringEquals '$(NAMESPACE)-$(GROUP)'\"}}]");
    let open = "grants: [{roles: [Reader], scopes: [resourceGroups/dns]}]";
    let exact = "@R[c] StringEquals 'shop-dns'";
    for (policies, role, condition, expected) in [
        (&[narrow][..], "Reader", exact, "Allowed"),
        (
            &[narrow],
            "Reader",
            "@R[c]  stringequals'shop-dns'",
            "Allowed",
        ),
        (&[narrow], "Reader", "", "Condition"),
        (
            &[narrow],
            "Reader",
            "@R[c] StringEquals 'bank-dns'",
            "Condition",
        ),
        (
            &[narrow],
            "Reader",
            &format!("{exact} OR {exact}"),
            "Condition",
        ),
        (&[narrow], "Owner", exact, "Grant"),
        (&[narrow, open], "Reader", "", "Allowed"),
        (&[open], "Reader", exact, "Allowed"),
    ] {
        let spec = format!(
            "roleAssignments: [{{role: {role}, scope: resourceGroups/dns, condition: {condition:?}}}]"
        );
        let verdict = &evaluate(policies, &spec, Known::default()).grants[0];
        assert_eq!(outcome(verdict), expected, "{role} if {condition}");
        if let Verdict::Denied(denial @ Denial::Condition { .. }) = verdict {
            assert!(denial.to_string().ends_with(exact), "{denial}");
        }
    }
}

#[test]
fn a_variable_cannot_change_what_a_condition_means() {
    let policies = [policy(&format!(
        "{READER_IF}\"@R[c] StringLike '$(PATH)*'\"}}]"
    ))];
    for (value, expected) in [
        ("logs/$(NAMESPACE)/", Some("@R[c] StringLike 'logs/shop/*'")),
        ("a' OR @R[c] StringLike '", None),
        ("*", None),
        ("a?", None),
        (" ", None),
    ] {
        let profile = profile(&format!("variables: {{PATH: {value:?}}}"));
        let policy = EffectivePolicy::of(&policies, &profile, "shop", &References::default());
        let rules = policy.rules().arm_roles.iter();
        let conditions = rules.map(|rule| rule.condition.clone().and_then(|c| c.0));
        let expected = Vec::from_iter(expected.map(|text| Some(text.to_owned())));
        assert_eq!(Vec::from_iter(conditions), expected, "{value}");
        let is_reported = policy
            .mistakes()
            .iter()
            .any(|m| m.contains("value of $(PATH)"));
        assert_eq!(is_reported, expected.is_empty(), "{value}");
    }
}

#[test]
fn the_most_generous_deletion_policies_apply() {
    let (strict, elsewhere) = ("deletionPolicies: [Delete]", "namespaces: {names: [bank]}");
    for (policies, chosen, expected) in [
        (&[""][..], "Orphan", "Allowed"),
        (&[strict], "Delete", "Allowed"),
        (&[strict], "Orphan", "Deletion"),
        (&[strict, "deletionPolicies: [Orphan]"], "Orphan", "Allowed"),
        (&[strict, ""], "Orphan", "Allowed"),
        (&[strict, elsewhere], "Orphan", "Deletion"),
    ] {
        let spec = format!("deletionPolicy: {chosen}");
        let verdict = evaluate(policies, &spec, Known::default()).deletion_policy;
        assert_eq!(outcome(&verdict), expected, "{policies:?}");
    }
}
