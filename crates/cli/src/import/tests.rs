use azbind_api::keys::azwi;
use azbind_core::{
    arm::{PrincipalId, RoleId, Scope},
    azure::{Credential, Identity, RoleAssignment},
    grants::{Held, LedgerGrant, LedgerKey, Maker},
    marks::{Claims, assignment_id},
    restart::PodSummary,
};
use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{accounts, existing::Existing, former_manager::AsoObject, manifests, next_steps};
use crate::{
    fixtures::{
        self, CLIENT, ISSUER, OTHER, OWNER, READER, SUBSCRIPTION, TENANT, parse, profile, scope,
    },
    grant_names::GrantNames,
};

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
    Held::ArmRole(RoleAssignment {
        id: assignment_id(&scope, role, principal),
        role,
        principal,
        condition: condition.map(Into::into),
        claims: Claims::default(),
        created_at: None,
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

/// The manifests, and then the warnings and the next steps.
fn output(existing: Existing, bindings: &[Value]) -> String {
    let mut warnings = existing.warnings(&profile());
    let existing = [existing];
    warnings.extend(next_steps::lines(&existing, &profile(), &[], false));
    let bindings = Vec::from_iter(bindings.iter().map(parse));
    let objects = manifests::write(&existing, &profile(), &bindings);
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
        (
            OTHER,
            OTHER,
            &*format!(
                "no managed identity has client id {OTHER} in /subscriptions/{SUBSCRIPTION};"
            ),
        ),
        (CLIENT, CLIENT, "its identity is the operator's own"),
    ] {
        let (groups, _) = accounts::group(vec![annotated("app", client_id)], &[], false);
        let identities = [identity()];
        let refusal = groups[0]
            .find_identity(&identities, &[scope("HOME")].into(), &[operator.into()])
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

fn given(key: &str) -> Held {
    Held::Ledger(LedgerGrant {
        maker: Maker::SomebodyElse(Uuid::max()),
        ..LedgerGrant::new(identity().principal_id, key.parse().unwrap())
    })
}

fn adopting(grants: Vec<Held>, unsupported: &[(LedgerKey, String)]) -> Existing {
    let mut existing = existing(vec![annotated("app", CLIENT)], grants, &[]).unwrap();
    existing.adopt([].iter(), &unsupported.iter().cloned().collect());
    existing
}

#[test]
fn an_adoption_of_every_kind_from_terraform() {
    let dynamic = format!("azbind-group:{TENANT}");
    let cosmos = "data:shop:00000000-0000-0000-0000-000000000001:2fb22e52/Orders";
    let grants = vec![
        role(READER.parse().unwrap(), SUBSCRIPTION, "team(old)", None),
        given(&format!("azbind-group:{OTHER}")),
        given(&dynamic),
        given(&format!("azbind-cosmos-role:{SUBSCRIPTION}:{cosmos}")),
        given(&format!(
            "azbind-vault:{SUBSCRIPTION}:data:secrets:secrets/get"
        )),
        given(&format!(
            "azbind-vault:{SUBSCRIPTION}:data:secrets:keys/sign"
        )),
        given(&format!("azbind-app-role:{OTHER}:{CLIENT}")),
    ];
    let mut existing = adopting(
        grants,
        &[(dynamic.parse().unwrap(), "it is dynamic".into())],
    );
    existing.identity.tags = [("ManagedBy".into(), "Terraform".into())].into();
    insta::assert_snapshot!(output(existing, &[]));
}

#[test]
fn the_former_manager_is_named_where_anything_shows_it() {
    let imported = [adopting(Vec::new(), &[])];
    let object = |name: &str, azure_id: String| AsoObject {
        namespace: "infra".into(),
        name: format!("userassignedidentities.managedidentity.azure.com/{name}"),
        azure_id,
    };
    let id = fixtures::identity_id();
    let in_aso = [object("app", id.to_lowercase()), object("other", id + "2")];
    let last = |in_aso, is_terraforms| {
        next_steps::lines(&imported, &profile(), in_aso, is_terraforms)
            .pop()
            .unwrap()
    };
    assert_eq!(
        last(&in_aso, false),
        "kubectl annotate --overwrite -n infra userassignedidentities.managedidentity.azure.com/app \
         serviceoperator.azure.com/reconcile-policy=skip"
    );
    assert!(last(&[], false).starts_with("# Nothing shows who made app."));
    assert!(last(&[], true).ends_with("terraform state rm"));
}

#[test]
fn only_the_first_binding_adopts_a_shared_identity() {
    let first = adopting(Vec::new(), &[]);
    let mut second = existing(vec![annotated("app", CLIENT)], Vec::new(), &[]).unwrap();
    second.adopt([&first].into_iter(), &[].into());
    assert!(first.adopts && !second.adopts);
    let warning =
        "shop/app: identity app is only borrowed, since it belongs to the binding for shop/app";
    assert_eq!(second.warnings(&profile()), [warning]);
}

#[test]
fn groups_beyond_a_bindings_limit_stay_unmanaged() {
    let group = |n| given(&format!("azbind-group:{}", Uuid::from_u128(n)));
    let existing = adopting((0..41).map(group).collect(), &[]);
    assert_eq!(existing.other_grants().count(), 40);
    let warnings = existing.warnings(&profile());
    assert!(matches!(&warnings[..], [only] if only.contains("has no room for it")));
}
