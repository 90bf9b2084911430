//! What azbind stores in Azure and in the cluster. These values are in users' subscriptions:
//! if one of these tests fails, the change orphans live identities. Do not update the value.

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::{
    cluster::{ObjectKey, OutputKind},
    marks::{self, Claim, Claims, Owner},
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

#[test]
fn field_managers() {
    let manager = |kind, binding: &str| {
        ObjectKey {
            kind,
            name: "any".into(),
        }
        .manager(binding)
    };
    assert_eq!(
        manager(OutputKind::ServiceAccount, "app"),
        "azbind/account/app"
    );
    assert_eq!(
        manager(OutputKind::ConfigMap, "app"),
        "azbind/configmap/app"
    );
    assert_eq!(
        manager(OutputKind::ConfigMap, &"b".repeat(253)),
        format!("azbind/configmap/{}/06b827469be13b5a", "b".repeat(80))
    );
}

#[test]
fn a_stored_status_is_understood_whole() {
    let time = "2026-01-02T03:04:05.000006Z";
    let status = json!({
        "observedGeneration": 3,
        "lastHandledReconcile": "now",
        "clientId": "c", "principalId": "p", "tenantId": "t", "identityId": "i",
        "previousClientIds": ["old"],
        "roleAssignments": [
            {"role": "Reader", "scope": "s", "state": "External", "id": "a", "message": "m"},
        ],
        "serviceAccounts": [{"name": "app", "state": "Published"}],
        "configMaps": [{"name": "ids", "state": "Published", "digest": "d", "changedAt": time}],
        "otherCredentials": [{"name": "n", "issuer": ISSUER, "subject": SUBJECT}],
        "inventory": [{
            "profile": "default", "id": "i", "existing": true, "clientId": "c", "principalId": "p",
            "formerPrincipalIds": ["f"], "accounts": ["ns/app"], "tagKeys": ["team"],
            "grants": [{"scope": "s", "roleId": "r", "confirmed": true}],
            "completeSince": time, "retiringSince": time,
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
