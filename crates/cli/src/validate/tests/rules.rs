//! What is found in one stream of manifests.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{BINDING, UNRELATED, check, piped, policy, problems, text};
use crate::{
    input::Input,
    validate::{Manifests, Schemas},
};

const NONE: [&str; 0] = [];

#[test]
fn a_problem_names_its_place_and_suggests_the_near_match() {
    let report = piped(&[
        UNRELATED,
        &BINDING.replace("roleAssignments", "roleAsignments"),
    ]);
    assert_eq!(
        text(&report).lines().next().unwrap(),
        "<stdin>:10: error: spec.roleAsignments: unknown field; did you mean roleAssignments? \
         (document 2, WorkloadIdentityBinding app)"
    );
    assert_snapshot!(serde_json::to_string_pretty(&report).unwrap());
}

#[test]
fn a_typo_does_not_pass_a_binding_off_as_unrelated() {
    let kind = "error: kind: \"WorkloadIdentityBindng\" is no kind of azbind's; \
                did you mean WorkloadIdentityBinding?";
    let version = "error: apiVersion: must be azbind.dev/v1alpha1";
    for (right, wrong, expected) in [
        ("IdentityBinding", "IdentityBindng", kind),
        ("v1alpha1", "v1", version),
        ("azbind.dev", "azbind.io", version),
    ] {
        assert_eq!(problems(&[&BINDING.replace(right, wrong)]), [expected]);
    }
    assert_eq!(
        problems(&[&UNRELATED.replace("example.com", "kind.dev")]),
        NONE
    );
}

#[test]
fn bindings_are_held_against_the_policies_beside_them() {
    let binding = format!(
        "{BINDING}    - {{role: DNS Zone Contributor, scope: resourceGroups/dns}}\n    \
         - {{role: Reader, scope: resourceGroups/dns-prod}}\n"
    );
    assert_eq!(
        problems(&[&binding, &policy("reader", "resourceGroups/dns")]),
        [
            "error: spec.roleAssignments[1]: no policy allows role DNS Zone Contributor at resourceGroups/dns",
            "error: spec.roleAssignments[2]: no policy allows role Reader at resourceGroups/dns-prod",
        ]
    );
    let generous = policy("Reader, DNS Zone Contributor", "resourceGroups/dns*");
    assert_eq!(problems(&[&binding, &generous]), NONE);
}

#[test]
fn what_the_files_cannot_tell_is_a_warning_until_they_can() {
    let policy = policy("Reader", "resourceGroups/dns")
        .replace("names: [team]", "selector: {matchLabels: {a: b}}");
    let namespace = |value| {
        format!(
            "apiVersion: v1\nkind: Namespace\nmetadata: {{name: team, labels: {{a: {value}}}}}\n"
        )
    };
    assert_eq!(
        problems(&[BINDING, &policy]),
        [
            "warning: metadata.namespace: cannot tell whether a policy selects namespace team; \
          give its Namespace manifest too"
        ]
    );
    let input = Input::piped(format!("{BINDING}---\n{policy}")).unwrap();
    assert_eq!(
        [false, true].map(|strict| check(&input, None, strict).valid),
        [true, false]
    );
    assert_eq!(problems(&[BINDING, &policy, &namespace("b")]), NONE);
    assert_eq!(
        problems(&[BINDING, &policy, &namespace("c")]),
        ["error: metadata.namespace: no policy lets namespace team use profile default"]
    );
}

#[test]
fn placeholders_are_named_and_hide_no_other_fault() {
    let profile = "apiVersion: azbind.dev/v1alpha1\nkind: AzureProfile\nmetadata: {name: default}\n\
                   spec: {clusterName: a, resourceGroup: b, subscriptionId: '${SUBSCRIPTION}'}\n";
    let binding = format!(
        "{BINDING}    - {{role: Reader, scope: '/subscriptions/${{SUBSCRIPTION}}'}}\n    \
         - {{role: '{{{{ .Values.role }}}}', scope: resourceGroups/dns}}\n    \
         - {{role: Owner, scope: resourceGroups/dns}}\n"
    );
    let policy = policy("Reader", "resourceGroups/dns");
    assert_snapshot!(text(&piped(&[profile, &binding, &policy])));
}

#[test]
fn a_placeholder_in_a_policy_makes_a_denial_uncertain() {
    let report = piped(&[BINDING, &policy("Reader", "resourceGroups/${GROUP:=dns}")]);
    assert!(report.valid);
    assert_snapshot!(text(&report));
}

#[test]
fn an_encrypted_binding_is_named_once_and_cannot_be_planned() {
    let secret = "ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]";
    let binding = BINDING.replace("resourceGroups/dns", secret) + "sops:\n  mac: " + secret + "\n";
    let other = format!("apiVersion: v1\nkind: Secret\nsops:\n  mac: {secret}\n");
    let policy = policy("Reader", "resourceGroups/dns");
    assert_snapshot!(text(&piped(&[&binding, &other, &policy])));

    let input = Input::piped(binding).unwrap();
    let applied = Manifests::applied(&input.documents, &Schemas::load(), "team");
    assert!(applied.problems[0].is_refused);
}

#[test]
fn likely_mistakes_that_the_api_server_accepts_are_warnings() {
    let zones = "resourceGroups/dns/providers/Microsoft.Network/dnszones/";
    let policy = policy("Raeder", zones) + "  existingIdentities: [resourceGroups/]\n";
    let binding = (BINDING.replace("Reader", "Raeder"))
        .replace("resourceGroups/dns", &format!("{zones}example.com"));
    assert_snapshot!(text(&piped(&[&policy, &binding])));
}

#[test]
fn a_workload_needs_both_a_bound_account_and_a_way_to_use_it() {
    let deployment = |labelled: bool, account: &str, mut spec: Value| {
        spec["serviceAccountName"] = account.into();
        spec["containers"] = json!([{"name": "main", "env": spec["env"].take()}]);
        let labels = json!({"azure.workload.identity/use": labelled.to_string()});
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "web", "namespace": "team"},
            "spec": {"template": {"metadata": {"labels": labels}, "spec": spec}},
        });
        format!("{deployment}\n")
    };
    let env = |name| json!({"env": [{"name": name, "value": "x"}]});
    let csi = json!({"volumes": [{"name": "v", "csi": {"driver": "secrets-store.csi.k8s.io"}}]});
    let binding = format!("{BINDING}  serviceAccounts: [{{name: app}}]\n");
    let by_hand = "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: old\n  namespace: team\n  \
                   annotations: {azure.workload.identity/client-id: x}\n";
    let unlabelled = "warning: spec.template.metadata.labels: lacks azure.workload.identity/use: \
                      \"true\", so pods on account app get no identity from binding app";
    let renamed = "warning: spec.template.spec.serviceAccountName: the pods ask for an identity on \
                   account prod-app, which no binding lists; binding app lists app, and kustomize's \
                   namePrefix and nameSuffix do not reach spec.serviceAccounts, so write the final \
                   name there";
    let unbound = "warning: spec.template.spec.serviceAccountName: the pods ask for an identity on \
                   account other, which no binding lists; add it to a binding's spec.serviceAccounts";
    for (workload, expected) in [
        (deployment(true, "app", json!({})), None),
        (deployment(false, "app", json!({})), Some(unlabelled)),
        (deployment(false, "other", json!({})), None),
        (
            deployment(false, "app", env("AZURE_FEDERATED_TOKEN_FILE")),
            None,
        ),
        (deployment(false, "app", csi), None),
        (deployment(true, "prod-app", json!({})), Some(renamed)),
        (deployment(true, "other", json!({})), Some(unbound)),
        (deployment(true, "other", env("AZURE_CLIENT_ID")), None),
        (deployment(true, "old", json!({})), None),
        (deployment(true, "${ACCOUNT}", json!({})), None),
        (
            deployment(true, "other", json!({})).replace("team", "unbound"),
            None,
        ),
    ] {
        let found = problems(&[&binding, by_hand, &workload]);
        assert_eq!(found, Vec::from_iter(expected), "{workload}");
    }
}
