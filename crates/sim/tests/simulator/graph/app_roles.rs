//! App role assignments, and the `roles` claim.

use serde_json::{Value, json};

use super::{BAD, DENIED, GRAPH_APP_ID, Graph, NOT_FOUND, SCOPE, add_group};
use crate::{
    both_ways::both_ways,
    client::{Answer, NONE, guid},
    process::Sim,
};

const READ: &str = "Application.Read.All";
const OWNED_BY: &str = "Application.ReadWrite.OwnedBy";

/// Gives its service principal.
async fn add_api(sim: &Sim, owners: &[&str]) -> Value {
    let api = json!({"roles": ["Read", "Write"], "userRoles": ["Approve"], "disabledRoles": ["Old"], "owners": owners});
    let app_id = sim.add("apis", api).await.text("/appId");
    Graph::admin(sim).await.api(&app_id).await
}

fn assigned_to(api: &Value) -> String {
    format!(
        "servicePrincipals/{}/appRoleAssignedTo",
        api["id"].as_str().unwrap()
    )
}

async fn unassign(caller: &Graph, api: &Value, id: &str) -> Answer {
    caller
        .send("DELETE", &format!("{}/{id}", assigned_to(api)), NONE)
        .await
}

#[tokio::test]
async fn a_role_shows_from_both_sides_and_in_tokens_for_its_api_only() {
    let sim = Sim::start().await;
    let (admin, app) = (Graph::admin(&sim).await, Graph::with(&sim, &[]).await);
    let (api, other) = (add_api(&sim, &[]).await, add_api(&sim, &[]).await);
    let roles = async |api: &Value| {
        let scope = format!("api://{}/.default", api["appId"].as_str().unwrap());
        app.claims(&sim, &scope).await["roles"].take()
    };

    let id = admin
        .assign(&app.id, &api, "Read")
        .await
        .is("201")
        .text("/id");
    assert_eq!(id.len(), 43);
    assert_eq!(admin.ids(&assigned_to(&api)).await, [&*id]);
    assert_eq!(
        admin
            .ids(&format!("servicePrincipals/{}/appRoleAssignments", app.id))
            .await,
        [&*id]
    );
    assert_eq!(
        (roles(&api).await, roles(&other).await),
        (json!(["Read"]), NONE)
    );
    let by_principal = format!("{}?$filter=principalId eq '{}'", assigned_to(&api), app.id);
    admin
        .get(&by_principal)
        .await
        .is("400 Request_UnsupportedQuery");

    unassign(&admin, &other, &id).await.is(NOT_FOUND);
    unassign(&admin, &api, &id).await.is("204");
    assert_eq!(roles(&api).await, NONE);
}

#[tokio::test]
async fn only_an_enabled_role_for_applications_can_be_assigned() {
    let sim = Sim::start().await;
    let (admin, app) = (Graph::admin(&sim).await, Graph::with(&sim, &[]).await);
    let (api, no_role) = (
        add_api(&sim, &[]).await,
        "00000000-0000-0000-0000-000000000000",
    );
    for role in ["Approve", "Old", &guid(), no_role] {
        admin
            .assign(&app.id, &api, role)
            .await
            .is(BAD)
            .says("not found on application");
    }
    let without_roles = admin
        .api(&sim.add("apis", json!({})).await.text("/appId"))
        .await;
    admin
        .assign(&app.id, &without_roles, no_role)
        .await
        .is("201");

    sim.set(json!({"quotas": {"appRolesPerPrincipal": 1}}))
        .await;
    admin
        .assign(&app.id, &api, "Read")
        .await
        .is("400 Directory_QuotaExceeded");
}

#[tokio::test]
async fn roles_are_assigned_by_an_owner_with_owned_by_or_by_a_tenant_wide_permission() {
    let sim = Sim::start().await;
    let tenant_wide = "AppRoleAssignment.ReadWrite.All";
    let rows: [(bool, &[&str], &str); 6] = [
        (true, &[READ], DENIED),
        (true, &[OWNED_BY], DENIED),
        (true, &[OWNED_BY, READ], "201"),
        (false, &[OWNED_BY, READ], DENIED),
        (false, &[tenant_wide], DENIED),
        (false, &[tenant_wide, READ], "201"),
    ];
    for (is_owner, permissions, outcome) in rows {
        let caller = Graph::with(&sim, permissions).await;
        let api = add_api(&sim, &Vec::from_iter(is_owner.then_some(&*caller.id))).await;
        let got = caller.assign(&caller.id, &api, "Read").await.outcome();
        assert_eq!(got, outcome, "owner: {is_owner}, {permissions:?}");
    }
}

#[tokio::test]
async fn a_graph_permission_begins_and_ends_with_the_token() {
    let sim = Sim::start().await;
    let caller = Graph::with(&sim, &["AppRoleAssignment.ReadWrite.All", READ]).await;
    let (graph, group) = (
        caller.api(GRAPH_APP_ID).await,
        add_group(&sim, "security", &[]).await,
    );
    let path = format!("groups/{group}");

    // Its holder can give itself any other.
    let consent = caller
        .assign(&caller.id, &graph, "Group.Read.All")
        .await
        .is("201");
    caller.get(&path).await.is(DENIED);
    let renewed = Graph::sign_in(&sim, caller.login.clone()).await;
    renewed.get(&path).await.is("200");

    unassign(&caller, &graph, &consent.text("/id"))
        .await
        .is("204");
    renewed.get(&path).await.is("200");
    assert_eq!(
        caller.claims(&sim, SCOPE).await["roles"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn app_roles_answer_both_ways() {
    both_ways(async |sim, probes| {
        let (admin, owner) = (
            Graph::admin(sim).await,
            Graph::with(sim, &[OWNED_BY, READ]).await,
        );
        let api = add_api(sim, &[&owner.id]).await;
        let (identity, app) = sim.owner.add_identity(&sim.group, "app").await;
        probes.check(
            owner.assign(&owner.id, &api, "Write").await.outcome(),
            "201",
            DENIED,
        );
        probes.check(
            admin.assign(&guid(), &api, "Read").await.outcome(),
            NOT_FOUND,
            BAD,
        );
        probes.check(
            unassign(&admin, &api, "absent").await.outcome(),
            NOT_FOUND,
            BAD,
        );

        let id = admin.assign(&app, &api, "Read").await.is("201").text("/id");
        let again = async || admin.assign(&app, &api, "Read").await.outcome();
        probes.check(
            again().await,
            BAD,
            "409 Request_MultipleObjectsWithSameKeyValue",
        );
        sim.set(json!({"unconfirmed": {"otherErrorStatuses": false}}))
            .await;
        probes.check(
            again().await,
            BAD,
            "400 Request_MultipleObjectsWithSameKeyValue",
        );

        sim.owner.send("DELETE", &identity, NONE).await.is("200");
        probes.check(
            admin.ids(&assigned_to(&api)).await.contains(&id),
            "false",
            "true",
        );
    })
    .await;
}
