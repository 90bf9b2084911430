//! Authorisation of ARM calls.

use serde_json::json;

use crate::{
    client::{
        NONE, OWNER, READER, credential, grant, guid, identity, located, new_assignment, trust,
        with,
    },
    process::Sim,
};

const DENIED: &str = "403 AuthorizationFailed";

#[tokio::test]
async fn a_role_allows_its_actions_within_its_scope() {
    let sim = Sim::start().await;
    let (arm, principal) = sim.add_principal().await;
    let path = identity(&sim.group, "app");
    arm.send("PUT", &path, located())
        .await
        .is(DENIED)
        .says("userAssignedIdentities/write");

    let identity_contributor = "e40ec5ca-96e0-45a2-b4ff-59039f2c2b59";
    let assignment = sim
        .owner
        .assign(&sim.group, identity_contributor, &principal)
        .await;
    arm.send("PUT", &path, located()).await.is("201");
    arm.send("PUT", &credential(&path, "first"), trust("a"))
        .await
        .is("201");
    arm.send(
        "PUT",
        &new_assignment(&sim.group),
        grant(READER, &principal),
    )
    .await
    .is(DENIED);
    // Its name only starts like the group's, and it does not exist: the refusal comes first.
    arm.get(&identity(&format!("{}2", sim.group), "app"))
        .await
        .is(DENIED);

    sim.owner.send("DELETE", &assignment, NONE).await.is("200");
    arm.get(&path).await.is(DENIED);
}

#[tokio::test]
async fn a_contributor_cannot_assign_roles() {
    let sim = Sim::start().await;
    let (arm, principal) = sim.add_principal().await;
    sim.owner
        .assign(
            &sim.subscription,
            "b24988ac-6180-42a0-ab88-20f7382dd24c",
            &principal,
        )
        .await;
    arm.add_identity(&sim.group, "app").await;
    arm.send("PUT", &new_assignment(&sim.group), grant(OWNER, &principal))
        .await
        .is(DENIED);
}

#[tokio::test]
async fn a_condition_confines_whom_and_what_its_holder_may_assign() {
    let sim = Sim::start().await;
    let (arm, principal) = sim.add_principal().await;
    let clause = |action, source| {
        let attribute = format!("@{source}[Microsoft.Authorization/roleAssignments");
        format!(
            "(!(ActionMatches{{'Microsoft.Authorization/roleAssignments/{action}'}})
              OR ({attribute}:RoleDefinitionId] ForAnyOfAnyValues:GuidEquals {{{}, {READER}}}
                  AND {attribute}:PrincipalType] ForAnyOfAnyValues:StringEqualsIgnoreCase {{'ServicePrincipal'}}))",
            guid(),
        )
    };
    let condition = format!(
        "{} AND {}",
        clause("write", "Request"),
        clause("delete", "Resource")
    );
    let administrator = with(
        grant("f58310d9-a9f6-439a-9e8d-f62e7b41a168", &principal),
        "condition",
        condition,
    );
    let own = new_assignment(&sim.subscription);
    sim.owner.send("PUT", &own, administrator).await.is("201");

    let path = new_assignment(&sim.group);
    arm.send("PUT", &path, grant(OWNER, &principal))
        .await
        .is(DENIED);
    arm.send(
        "PUT",
        &path,
        with(grant(READER, &principal), "principalType", NONE),
    )
    .await
    .is(DENIED);
    arm.send("PUT", &path, grant(READER, &principal))
        .await
        .is("201");
    arm.get(&own).await.is("200");
    arm.send("DELETE", &own, NONE).await.is(DENIED);
    arm.send("DELETE", &path, NONE).await.is("200");
    arm.send("DELETE", &path, NONE).await.is("204");
    sim.set(json!({"unconfirmed": {"absentDeleteFailsCondition": true}}))
        .await;
    arm.send("DELETE", &path, NONE).await.is(DENIED);
}

#[tokio::test]
async fn a_management_groups_roles_reach_its_subscriptions_only() {
    let sim = Sim::start().await;
    let (arm, principal) = sim.add_principal().await;
    let platform = sim
        .add("managementGroups", json!({"name": "Platform"}))
        .await
        .text("/id");
    sim.add(
        "managementGroups",
        json!({"name": "hub", "parent": "Platform"}),
    )
    .await;
    let inside = sim
        .add("subscriptions", json!({"managementGroup": "hub"}))
        .await
        .text("/subscriptionId");
    sim.owner.assign(&platform, READER, &principal).await;

    arm.get(&format!("/subscriptions/{inside}/resourceGroups"))
        .await
        .is("200");
    arm.get(&sim.group).await.is(DENIED);
    let visible = arm.list("/subscriptions").await;
    assert_eq!(
        visible
            .iter()
            .map(|item| &item["subscriptionId"])
            .collect::<Vec<_>>(),
        [&json!(inside)]
    );
}

#[tokio::test]
async fn tenants_are_apart() {
    let sim = Sim::start().await;
    let tenant = sim.add("tenants", json!({})).await;
    let stranger = sim.sign_in(&tenant.body["owner"]).await;
    let theirs = sim
        .add(
            "subscriptions",
            json!({"tenantId": tenant.body["tenantId"]}),
        )
        .await
        .text("/subscriptionId");

    stranger
        .get(&format!("/subscriptions/{theirs}"))
        .await
        .is("200");
    stranger
        .get(&sim.group)
        .await
        .is("401 InvalidAuthenticationTokenTenant");
    stranger
        .get(&format!("/subscriptions/{}", guid()))
        .await
        .is("404 SubscriptionNotFound");
    let foreign = grant(READER, &tenant.text("/owner/principalId"));
    sim.owner
        .send("PUT", &new_assignment(&sim.group), foreign)
        .await
        .is("400 PrincipalNotFound");
}

#[tokio::test]
async fn any_resource_can_be_a_scope_once_it_exists() {
    let sim = Sim::start().await;
    let (arm, principal) = sim.add_principal().await;
    let vault = format!("{}/providers/Microsoft.KeyVault/vaults/keys", sim.group);
    let network = format!(
        "{}/providers/Microsoft.Network/virtualNetworks/main",
        sim.group
    );
    sim.owner
        .send("PUT", &new_assignment(&vault), grant(READER, &principal))
        .await
        .is("404 ResourceNotFound");

    sim.add("resources", json!({"id": vault})).await;
    sim.owner.send("PUT", &network, located()).await.is("201");
    sim.owner.assign(&vault, READER, &principal).await;
    sim.owner
        .assign(&format!("{network}/subnets/absent"), READER, &principal)
        .await;
    arm.get(&vault).await.is("200");
    arm.send("DELETE", &vault, NONE).await.is(DENIED);
    arm.get(&network).await.is(DENIED);
}
