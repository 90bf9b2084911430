//! What azbind stores in Azure and in the cluster. These values are in users' subscriptions:
//! if one of these tests fails, the change orphans live identities. Do not update the value.

use azbind_api::v1alpha1::{AzureProfile, WorkloadIdentityBinding};
use azbind_core::{
    adoption::{self, Adoption},
    azure::{Credential, Tags},
    azure_profile::Profile,
    cluster::{ObjectKind, OutputKey},
    grants::{Ledger, LedgerKey},
    marks::{self, Claim, Claims, Owner},
    quarantine::Hold,
};
use serde_json::json;

const ISSUER: &str = "https://westeurope.oic.prod-aks.azure.com/tenant/cluster/";
const SUBJECT: &str = "system:serviceaccount:external-dns:external-dns";

fn owner() -> Owner {
    Owner {
        cluster: "prod".into(),
        namespace: "external-dns".into(),
        binding: "external-dns".into(),
    }
}

#[test]
fn identity_names() {
    assert_eq!(
        owner().identity_name(None),
        "prod-external-dns-external-dns-a08be2178c1c943dcf47"
    );
    assert_eq!(
        owner().identity_name(Some("dns")),
        "dns-a08be2178c1c943dcf47"
    );

    let long = Owner {
        binding: format!("a.{}", "b".repeat(251)),
        ..owner()
    };
    assert_eq!(
        long.identity_name(None),
        format!(
            "prod-external-dns-a-{}-12c5239f7b03f13674ca",
            "b".repeat(87)
        )
    );
}

#[test]
fn identity_names_by_a_convention() {
    let spec = json!({
        "clusterName": "prod",
        "subscriptionId": "11111111-1111-4111-8111-111111111111",
        "resourceGroup": "identities",
        "identityName": "id-$(NAME)_$(CLUSTER)",
    });
    let object = AzureProfile::new("default", serde_json::from_value(spec).unwrap());
    let profile = Profile::new(&object, Some(ISSUER)).unwrap();
    assert_eq!(
        profile.identity_name(&owner(), None),
        "id-external-dns_prod-a08be2178c1c943dcf47"
    );
}

#[test]
fn identity_tags() {
    let expected = [
        ("azbind-cluster", "prod"),
        ("azbind-namespace", "external-dns"),
        ("azbind-binding", "external-dns"),
    ];
    assert_eq!(owner().tags(), expected);
    assert_eq!(marks::ISSUER_TAG, "azbind-issuer");
    assert_eq!(marks::issuer_digest(ISSUER), "f1887a016c52");
}

#[test]
fn credential_name() {
    let name = owner().credential_name(ISSUER, SUBJECT);
    assert_eq!(
        name,
        "azbind-60fa1c1686-a08be2178c1c943dcf47-456ce91519f53b0f"
    );
    assert!(marks::cluster_made_credential("prod", &name));
}

#[test]
fn assignment_guid() {
    let scope = "/subscriptions/00000000-0000-0000-0000-00000000000A/resourceGroups/DNS";
    let id = marks::assignment_id(
        &scope.parse().unwrap(),
        "acdd72a7-3385-48ef-bd42-f606fba81ae7".parse().unwrap(),
        "11111111-2222-3333-4444-555555555555".parse().unwrap(),
    );
    assert_eq!(id.name.to_string(), "0a58eaa8-e7d5-5cb9-a536-8ce5f1f775c0");
}

#[test]
fn assignment_description() {
    let description = "Managed by azbind for: prod/external-dns/external-dns@f1887a016c52";
    let claims = Claims::from_iter([Claim::new(owner(), ISSUER)]);
    assert_eq!(claims.to_string(), description);
    assert_eq!(Claims::parse(description), claims);
}

const GROUP: &str = "azbind-group:9f1c0c5e-6a3b-4f0e-8d55-2b7a1e4c9d10";
const APP_ROLE: &str =
    "azbind-app-role:5b2e8f44-0c1d-4a7b-9e36-7d8c2f1a6b03:c3d9a1f7-48be-4e02-a5c4-19f06d7e8b2a";
const COSMOS_ROLE: &str = "azbind-cosmos-role:00000000-0000-0000-0000-00000000000a:shop:shop-db:\
                           00000000-0000-0000-0000-000000000002";
const VAULT: &str = "azbind-vault:00000000-0000-0000-0000-00000000000a:shop:shop-kv";

/// Every kind of entry, as status records it.
fn ledger_entries() -> [String; 9] {
    [
        GROUP.into(),
        APP_ROLE.into(),
        format!("{COSMOS_ROLE}:6e340b9c"),
        format!("{COSMOS_ROLE}:2fb22e52/Orders"),
        format!("{COSMOS_ROLE}:d31dfe13/Orders/a,b@c"),
        format!("{VAULT}:keys/wrapKey"),
        format!("{VAULT}:secrets/get"),
        format!("{VAULT}:secrets/list"),
        format!("{VAULT}:secrets/set"),
    ]
}

#[test]
fn ledger_tags() {
    let entries = ledger_entries();
    let keys = entries.clone().map(|e| e.parse::<LedgerKey>().unwrap());
    assert_eq!(keys.clone().map(|key| key.to_string()), entries);

    let mut ledger = Ledger::default();
    for key in &keys {
        ledger.add(key, Claim::new(owner(), ISSUER));
    }
    for shared in [&keys[0], &keys[6]] {
        ledger.add(shared, Claim::new(owner(), "https://other.example.com/"));
    }
    let tags = [
        (GROUP.into(), "@32ee0ae24c66@f1887a016c52"),
        (APP_ROLE.into(), "@f1887a016c52"),
        (format!("{COSMOS_ROLE}:6e340b9c"), "@f1887a016c52"),
        (format!("{COSMOS_ROLE}:2fb22e52"), "Orders@f1887a016c52"),
        (
            format!("{COSMOS_ROLE}:d31dfe13"),
            "Orders/a%2Cb%40c@f1887a016c52",
        ),
        (format!("{VAULT}:keys"), "wrapKey@f1887a016c52"),
        (
            format!("{VAULT}:secrets"),
            "get@32ee0ae24c66@f1887a016c52;list,set@f1887a016c52",
        ),
    ];
    let tags = Tags::from(tags.map(|(key, value)| (key, value.into())));
    assert_eq!(Ledger::of(&tags, &owner()), ledger);
    let written = Ledger::edit(&Tags::new(), &owner(), |empty| *empty = ledger);
    assert_eq!(written, Ok(tags));
}

#[test]
fn adoption_tags() {
    let claim = Claim::new(owner(), ISSUER);
    let credential = Credential {
        name: "made-by-terraform".into(),
        issuer: ISSUER.into(),
        subject: SUBJECT.into(),
        audiences: Vec::new(),
    };
    let theirs = Tags::from([("cost-centre".into(), "42".into())]);
    let tags = [
        ("cost-centre", "42"),
        ("azbind-cluster", "prod"),
        ("azbind-namespace", "external-dns"),
        ("azbind-binding", "external-dns"),
        ("azbind-adopted:f1887a016c52", "true"),
        ("azbind-credential:456ce91519f53b0f", "made-by-terraform"),
    ];
    let tags = Tags::from(tags.map(|(key, value)| (key.into(), value.into())));

    let claimed = adoption::claim(&theirs, &claim).unwrap();
    assert_eq!(
        adoption::add_credential(&claimed, &credential).unwrap(),
        tags
    );
    let read = Adoption::of(&tags);
    assert_eq!(*read.claims(), Claims::from_iter([claim]));
    assert_eq!(
        read.marked_name(&credential.name),
        owner().credential_name(ISSUER, SUBJECT)
    );
    assert_eq!(adoption::release(&tags, |_| true), theirs);
}

#[test]
fn cosmos_assignment_guids() {
    let principal = "11111111-2222-3333-4444-555555555555".parse().unwrap();
    let names = ledger_entries()
        .into_iter()
        .filter_map(|entry| match entry.parse() {
            Ok(LedgerKey::CosmosRole(role)) => Some(role.assignment_name(principal).to_string()),
            _ => None,
        });
    let expected = [
        "03312d97-bd05-581d-a7e5-316ac9afac91",
        "5548900a-6007-5301-94da-5763aa1a7a39",
        "aba4f9c7-d27a-5b12-bf4e-114eb76bed41",
    ];
    assert_eq!(Vec::from_iter(names), expected);
}

#[test]
fn field_managers() {
    let manager = |kind, binding: &str| {
        OutputKey {
            kind,
            name: "any".into(),
        }
        .manager(binding)
    };
    assert_eq!(
        manager(ObjectKind::ServiceAccount, "app"),
        "azbind/account/app"
    );
    assert_eq!(
        manager(ObjectKind::ConfigMap, "app"),
        "azbind/configmap/app"
    );
    for kind in [
        ObjectKind::SecretProviderClass,
        ObjectKind::TriggerAuthentication,
    ] {
        assert_eq!(manager(kind, "app"), "azbind/publish/app");
    }
    assert_eq!(
        manager(ObjectKind::ConfigMap, &"b".repeat(253)),
        format!("azbind/configmap/{}/06b827469be13b5a", "b".repeat(80))
    );
}

#[test]
fn a_stored_status_is_understood_whole() {
    let (time, since) = ("2026-01-02T03:04:05.000006Z", "2026-01-02T03:04:05Z");
    let status = json!({
        "observedGeneration": 3,
        "lastHandledReconcile": "now",
        "clientId": "c", "principalId": "p", "tenantId": "t", "identityId": "i",
        "previousClientIds": ["old"],
        "roleAssignments": [
            {"role": "Reader", "scope": "s", "state": "External", "id": "a", "message": "m"},
            {"role": "r", "scope": "s", "state": "Assigned", "allowedBy": "p", "since": since},
        ],
        "grants": [{
            "kind": "AppRole", "target": "t", "role": "r", "state": "Assigned", "ids": ["i"],
            "message": "m", "allowedBy": "p", "since": since,
        }],
        "unmanagedGrants": [{"kind": "ArmRole", "target": "t", "role": "r", "id": "i"}],
        "moreUnmanagedGrants": 1,
        "claimsChangedAt": since,
        "serviceAccounts": [{"name": "app", "state": "Published"}],
        "configMaps": [{"name": "ids", "state": "Published", "digest": "d", "changedAt": time}],
        "otherCredentials": [{"name": "n", "issuer": ISSUER, "subject": SUBJECT}],
        "inventory": [{
            "profile": "default", "id": "i", "existing": true, "clientId": "c", "principalId": "p",
            "formerPrincipalIds": ["f"], "accounts": ["ns/app"], "tagKeys": ["team"],
            "grants": [{"scope": "s", "roleId": "r", "name": "n", "confirmed": true}],
            "ledger": [{"entry": GROUP, "confirmed": true}], "hasNewClaims": true,
            "adopted": true, "adoptedAt": time, "completeSince": time, "retiringSince": time,
        }],
    });
    let stored = json!({
        "apiVersion": "azbind.dev/v1alpha1",
        "kind": "WorkloadIdentityBinding",
        "metadata": {"name": "app"},
        "spec": {},
        "status": status,
    });
    let binding: WorkloadIdentityBinding = serde_json::from_value(stored).unwrap();
    assert_eq!(json!(binding.status), status);
}

#[test]
fn a_stored_hold_is_read_and_written_as_it_is() {
    let subscription = "/subscriptions/11111111-1111-1111-1111-111111111111";
    let stored = serde_json::json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {
            "name": "azbind-hold-22222222-2222-2222-2222-222222222222-d9bec3f720",
            "labels": {"azbind.dev/hold": "true"},
            "annotations": {"azbind.dev/created": "true"},
        },
        "data": {
            "quarantine": "shop.orders",
            "namespace": "shop",
            "principalId": "22222222-2222-2222-2222-222222222222",
            "until": "2027-01-02T03:04:05Z",
            "bindings": "jobs\norders",
            "spared": "bank/ledger",
            "profile": "default",
            "identity": format!("{subscription}/resourceGroups/ids/providers/Microsoft.ManagedIdentity/userAssignedIdentities/shared"),
            "roleAssignments": format!("{subscription}/providers/Microsoft.Authorization/roleAssignments/33333333-3333-3333-3333-333333333333"),
            "grants": "azbind-group:44444444-4444-4444-4444-444444444444",
        },
    });
    let hold = Hold::from_config_map(&serde_json::from_value(stored.clone()).unwrap()).unwrap();
    assert_eq!(serde_json::json!(hold.to_config_map()), stored);
}
