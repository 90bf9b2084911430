use azbind_api::{keys::azwi, v1alpha1::AzureProfile};
use azbind_core::{
    arm::{PrincipalId, RoleId, Scope},
    azure::{Assignment, Credential, Identity},
    azure_profile::Profile,
    grants::Held,
    marks::{Claims, assignment_id},
    restart::PodSummary,
};
use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{accounts, existing::Existing, manifests};
use crate::{
    fixtures::{self, CLIENT, OTHER, SUBSCRIPTION, TENANT, parse},
    grant_names::GrantNames,
};

const ISSUER: &str = "https://issuer.example.com/";
const READER: &str = "acdd72a7-3385-48ef-bd42-f606fba81ae7";
const OWNER: &str = "8e3af657-a8ff-443c-a75c-2fe8c4bcb635";

fn profile() -> Profile {
    let spec =
        json!({"clusterName": "prod", "subscriptionId": SUBSCRIPTION, "resourceGroup": "ids"});
    Profile::new(&AzureProfile::new("default", parse(&spec)), Some(ISSUER)).unwrap()
}

fn account(name: &str, annotations: Value) -> ServiceAccount {
    parse(&json!({"metadata": {"name": name, "namespace": "shop", "annotations": annotations}}))
}

fn annotated(name: &str, client_id: &str) -> ServiceAccount {
    account(name, json!({azwi::CLIENT_ID: client_id}))
}

fn identity() -> Identity {
    Identity {
        id: fixtures::identity_id().parse().unwrap(),
        client_id: CLIENT.parse().unwrap(),
        principal_id: PrincipalId(Uuid::nil()),
        tenant_id: TENANT.parse().unwrap(),
        tags: [].into(),
    }
}

fn role(role: RoleId, subscription: &str, group: &str, condition: Option<&str>) -> Held {
    let scope = Scope::of_group(subscription.parse().unwrap(), group).unwrap();
    let principal = identity().principal_id;
    Held::ArmRole(Assignment {
        id: assignment_id(&scope, role, principal),
        role,
        principal,
        condition: condition.map(Into::into),
        claims: Claims::default(),
    })
}

/// The identity trusts the account `app`.
fn existing(
    accounts: Vec<ServiceAccount>,
    grants: Vec<Held>,
    pods: &[Value],
) -> Result<Existing, String> {
    let group = accounts::group(accounts, &[], false).0.remove(0);
    let credential = Credential {
        name: "by-hand".into(),
        issuer: ISSUER.into(),
        subject: "system:serviceaccount:shop:app".into(),
        audiences: Vec::new(),
    };
    let pods = Vec::from_iter(pods.iter().filter_map(|pod| PodSummary::of(&parse(pod))));
    let names = GrantNames::new(profile().subscription);
    Existing::new(group, identity(), vec![credential], grants, &names, &pods)
}

/// The manifests, and then the warnings.
fn output(existing: Existing, bindings: &[Value]) -> String {
    let warnings = existing.warnings(&profile());
    let bindings = Vec::from_iter(bindings.iter().map(parse));
    let objects = manifests::write(&[existing], &profile(), &bindings);
    let yaml = |object| serde_saphyr::to_string(object).unwrap();
    let documents = objects.iter().map(yaml).chain([warnings.join("\n")]);
    Vec::from_iter(documents).join("---\n")
}

#[test]
fn accounts_are_grouped_by_client_id_or_skipped() {
    let accounts = vec![
        annotated("app", CLIENT),
        annotated("one", CLIENT),
        annotated("other", OTHER),
        annotated("two", CLIENT),
        annotated("typo", "${ID}"),
        account("plain", json!({})),
    ];
    let (bound, typo, plain) = (
        "skipped shop/app: it has a binding already",
        "skipped shop/typo: its client id ",
        "skipped shop/plain: it has no annotation azure.workload.identity/client-id",
    );
    for (by_name, expected) in [(false, &[typo][..]), (true, &[bound, typo, plain])] {
        let bindings = [parse(&fixtures::binding())];
        let (groups, skipped) = accounts::group(accounts.clone(), &bindings, by_name);
        let groups = Vec::from_iter(groups.iter().map(ToString::to_string));
        assert_eq!(groups, ["shop/other", "shop/one, two"]);
        assert_eq!(skipped.len(), expected.len(), "{skipped:?}");
        for (message, start) in skipped.iter().zip(expected) {
            assert!(message.starts_with(start), "{message}");
        }
    }
}

#[test]
fn a_client_id_must_be_that_of_a_managed_identity_other_than_the_operators() {
    for (client_id, operator, why) in [
        (OTHER, OTHER, "no managed identity has client id 9999"),
        (CLIENT, CLIENT, "its identity is the operator's own"),
    ] {
        let (groups, _) = accounts::group(vec![annotated("app", client_id)], &[], false);
        let identities = [identity()];
        let refusal = groups[0]
            .find_identity(&identities, &[operator.into()])
            .unwrap_err();
        assert!(
            refusal.starts_with(&format!("skipped shop/app: {why}")),
            "{refusal}"
        );
    }
}

#[test]
fn many_roles_take_a_second_policy_and_too_many_are_skipped() {
    let with_roles = |number| {
        let role = |n| role(RoleId(Uuid::from_u128(n)), SUBSCRIPTION, "dns", None);
        existing(
            vec![annotated("app", CLIENT)],
            (0..number).map(role).collect(),
            &[],
        )
    };
    for (number, expected) in [
        (50, &["imported.shop.app", "app"][..]),
        (100, &["imported.shop.app", "imported-2.shop.app", "app"]),
    ] {
        let objects = manifests::write(&[with_roles(number).unwrap()], &profile(), &[]);
        let names = objects.iter().flat_map(|o| o["metadata"]["name"].as_str());
        assert_eq!(Vec::from_iter(names), expected);
    }
    assert!(with_roles(101).is_err_and(|why| why.contains("at most 100 roles")));
}

#[test]
fn a_plain_setup() {
    let app = account(
        "app",
        json!({azwi::CLIENT_ID: CLIENT, azwi::TENANT_ID: TENANT}),
    );
    let grants = vec![
        role(READER.parse().unwrap(), SUBSCRIPTION, "dns", None),
        role(
            READER.parse().unwrap(),
            OTHER,
            "hub",
            Some("@Resource[x] StringEquals 'y'"),
        ),
    ];
    let existing = existing(vec![app], grants, &[fixtures::pod()]).unwrap();
    insta::assert_snapshot!(output(existing, &[]));
}

#[test]
fn a_setup_with_every_warning_whose_name_is_taken() {
    let accounts = vec![annotated("app", CLIENT), annotated("untrusted", CLIENT)];
    let grants = vec![
        role(OWNER.parse().unwrap(), SUBSCRIPTION, "dns", None),
        role(OTHER.parse().unwrap(), SUBSCRIPTION, "dns", None),
    ];
    let mut pod = fixtures::pod();
    fixtures::set_env(&mut pod, "AZURE_CLIENT_ID", "");
    let existing = existing(accounts, grants, &[pod]).unwrap();
    insta::assert_snapshot!(output(existing, &[fixtures::binding()]));
}
