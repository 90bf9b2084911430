use azbind_api::v1alpha1::BindingStatus;

use super::Inventory;
use crate::fixtures::{READER, SUBSCRIPTION, patched, shared_identity, yaml};

fn guid(digit: char) -> String {
    SUBSCRIPTION.replace('1', &digit.to_string())
}

fn identity(name: &str) -> String {
    format!("/subscriptions/{SUBSCRIPTION}/{}", shared_identity(name))
}

fn round_trip(status: &BindingStatus) -> BindingStatus {
    let mut written = BindingStatus {
        observed_generation: status.observed_generation,
        ..BindingStatus::default()
    };
    Inventory::from_status(status).write_to(&mut written);
    written
}

#[test]
fn every_field_survives_a_round_trip() {
    let [client, principal, tenant, former, previous, name] =
        ['2', '3', '4', '5', '6', '7'].map(guid);
    let (new, old) = (identity("new"), identity("old"));
    let scope = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/DNS");
    let assignment = format!("{scope}/providers/Microsoft.Authorization/roleAssignments/{name}");
    let status = yaml(&format!(
        "
clientId: {client}
principalId: {principal}
tenantId: {tenant}
identityId: {new}
previousClientIds: [{previous}, {former}]
roleAssignments:
  - {{role: Reader, scope: {scope}, state: Assigned, id: {assignment}, message: shared}}
  - {{role: Raeder, scope: $(TYPO), state: Failed}}
serviceAccounts: [{{name: web, state: Published}}, {{name: job, state: Missing}}]
configMaps:
  - {{name: web, state: Published, digest: abc, changedAt: '2026-01-01T00:00:00.000001Z'}}
otherCredentials: [{{name: standby, issuer: other, subject: web}}]
inventory:
  - {{profile: other, id: {old}, existing: true, retiringSince: '2026-01-01T00:00:00.000002Z'}}
  - profile: default
    id: {new}
    clientId: {client}
    principalId: {principal}
    formerPrincipalIds: [{former}]
    accounts: [shop/web, shop/job]
    grants:
      - {{scope: {scope}, roleId: {READER}, confirmed: true}}
      - {{scope: /subscriptions/{SUBSCRIPTION}, roleId: {READER}}}
    tagKeys: [team]
    completeSince: '2026-01-01T00:00:00.000003Z'
"
    ));
    assert_eq!(round_trip(&status), status);
}

#[test]
fn what_azbind_cannot_have_written_is_dropped() {
    let (id, client) = (identity("app"), guid('2'));
    let record = |more: &str| format!("inventory: [{{profile: a, id: {id}, {more}}}]");
    for (name, forged, expected) in [
        (
            "an id that is no GUID",
            "clientId: nonsense".into(),
            String::new(),
        ),
        (
            "one such among several",
            format!("previousClientIds: [nonsense, {client}]"),
            format!("previousClientIds: [{client}]"),
        ),
        (
            "a record of something that is no identity",
            format!("inventory: [{{profile: a, id: /subscriptions/{SUBSCRIPTION}}}]"),
            String::new(),
        ),
        (
            "a second record of one identity",
            format!(
                "inventory: [{{profile: a, id: {id}}}, {{profile: b, id: {}}}]",
                id.to_uppercase()
            ),
            record(""),
        ),
        (
            "an account without a namespace",
            record("accounts: [web]"),
            record(""),
        ),
        (
            "a grant whose scope climbs",
            record(&format!("grants: [{{scope: {id}/.., roleId: {READER}}}]")),
            record(""),
        ),
    ] {
        let status = |fields: &str| patched::<BindingStatus>(&BindingStatus::default(), fields);
        assert_eq!(round_trip(&status(&forged)), status(&expected), "{name}");
    }
}
