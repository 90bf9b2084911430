use serde_json::json;

use super::{custom_role, in_group, lists, lock};
use crate::client::{
    Answer, NONE, READER, authorization, credential, eventually, grant, guid, new_assignment,
    trust, with,
};

const DNS_ZONE_CONTRIBUTOR: &str = "befefa01-2a29-4197-83a8-272ff33ce314";

#[tokio::test]
async fn only_an_assignments_description_and_condition_can_change() {
    in_group(|arm, group| async move {
        let (_, principal) = arm.add_identity(&group, "app").await;
        let path = new_assignment(&group);
        arm.expect("GET", &path, NONE, "404 RoleAssignmentNotFound")
            .await;
        let created = arm
            .expect("PUT", &path, grant(READER, &principal), "201")
            .await;
        assert!(
            created
                .text("/properties/roleDefinitionId")
                .starts_with("/subscriptions/")
        );
        assert_eq!(created.body["properties"].get("createdBy"), Some(&NONE));
        assert!(
            arm.expect("GET", &path, NONE, "200").await.body["properties"]["createdBy"].is_string()
        );

        arm.expect(
            "PUT",
            &path,
            with(grant(READER, &principal), "description", "new"),
            "201",
        )
        .await;
        arm.expect(
            "PUT",
            &path,
            grant(DNS_ZONE_CONTRIBUTOR, &principal),
            "400 RoleAssignmentUpdateNotPermitted",
        )
        .await;
        arm.expect(
            "PUT",
            &new_assignment(&group),
            grant(READER, &principal),
            "409 RoleAssignmentExists",
        )
        .await;

        assert_eq!(
            arm.expect("DELETE", &path, NONE, "200")
                .await
                .text("/properties/description"),
            "new"
        );
        arm.expect("DELETE", &path, NONE, "204").await;
    })
    .await;
}

#[tokio::test]
async fn bad_assignments_are_refused() {
    in_group(|arm, group| async move {
        let (_, principal) = arm.add_identity(&group, "app").await;
        let good = || grant(READER, &principal);
        for (scope, body, outcome) in [
            (
                group.as_str(),
                grant(&guid(), &principal),
                "400 RoleDefinitionDoesNotExist",
            ),
            (
                &group,
                with(good(), "roleDefinitionId", READER),
                "400 BadRequestFormat",
            ),
            (
                &group,
                with(good(), "roleDefinitionId", "/roles/reader"),
                "400 InvalidRoleDefinitionId",
            ),
            (
                &group,
                with(grant(READER, &guid()), "principalType", NONE),
                "400 PrincipalNotFound",
            ),
            (
                &group,
                with(good(), "condition", "(("),
                "400 InvalidCreateOrUpdateRoleAssignmentRequest",
            ),
            ("/resourceGroups/dns", good(), "404 MissingSubscription"),
        ] {
            arm.expect("PUT", &new_assignment(scope), body, outcome)
                .await;
        }
    })
    .await;
}

#[tokio::test]
async fn filters_reach_as_far_as_documented_and_assignments_outlive_their_principal() {
    in_group(|arm, group| async move {
        let (holder, principal) = arm.add_identity(&group, "holder").await;
        let (resource, _) = arm.add_identity(&group, "target").await;
        let upper = arm.assign(&group, READER, &principal).await;
        let lower = arm.assign(&resource, READER, &principal).await;
        let filtered = |scope, filter: &str| {
            authorization(scope, &format!("roleAssignments?$filter={filter}"))
        };
        let of_principal = format!("principalId eq '{principal}'");

        lists(&arm, &filtered(&group, &of_principal), &[&upper, &lower]).await;
        lists(&arm, &filtered(&resource, &of_principal), &[&upper, &lower]).await;
        lists(
            &arm,
            &filtered(&group, &format!("atScope() and assignedTo('{principal}')")),
            &[&upper],
        )
        .await;
        let at_scope = arm.list(&filtered(&group, "atScope()")).await;
        let scopes: Vec<_> = at_scope
            .iter()
            .map(|item| item["properties"]["scope"].as_str().unwrap())
            .collect();
        assert!(
            scopes.iter().any(|scope| !scope.starts_with(&group)),
            "the caller's own is inherited: {scopes:?}"
        );
        assert!(!scopes.contains(&resource.as_str()));

        arm.expect("DELETE", &holder, NONE, "200").await;
        arm.expect("DELETE", &upper, NONE, "200").await;
    })
    .await;
}

#[tokio::test]
async fn roles_are_found_by_name_in_any_case() {
    in_group(|arm, group| async move {
        let named = |name: &str| authorization(&group, &format!("roleDefinitions?$filter=roleName eq '{name}'"));
        lists(&arm, &named("reader"), &[READER]).await;

        let (path, role) = custom_role(&group);
        let permissions = json!([{"actions": ["Microsoft.Network/dnsZones/read"]}]);
        let body = json!({"properties": {"roleName": format!("Zone's {role}"), "permissions": permissions, "assignableScopes": [group]}});
        assert_eq!(arm.expect("PUT", &path, body, "201").await.text("/properties/type"), "CustomRole");
        lists(&arm, &named(&format!("zone''s {role}")), &[&role]).await;
    })
    .await;
}

#[tokio::test]
async fn a_renamed_role_keeps_its_guid_and_its_assignments() {
    in_group(|arm, group| async move {
        let (path, role) = custom_role(&group);
        let called = |name: &str| {
            let permissions = json!([{"actions": ["Microsoft.Network/dnsZones/read"]}]);
            json!({"properties": {"roleName": format!("{name} {role}"), "permissions": permissions, "assignableScopes": [group]}})
        };
        let named = |name: &str| authorization(&group, &format!("roleDefinitions?$filter=roleName eq '{name} {role}'"));
        arm.expect("PUT", &path, called("Old"), "201").await;
        lists(&arm, &named("Old"), &[&role]).await;
        let (_, principal) = arm.add_identity(&group, "app").await;
        let assignment = arm.assign(&group, &role, &principal).await;

        let renamed = arm.expect("PUT", &path, called("New"), "201").await;

        assert!(renamed.text("/properties/createdOn") <= renamed.text("/properties/updatedOn"));
        assert!(renamed.body["properties"]["updatedBy"].is_string());
        lists(&arm, &named("New"), &[&role]).await;
        lists(&arm, &named("Old"), &[]).await;
        arm.expect("GET", &assignment, NONE, "200").await;
    })
    .await;
}

#[tokio::test]
async fn a_delete_lock_lets_things_be_created_but_not_removed() {
    in_group(|arm, group| async move {
        arm.expect(
            "PUT",
            &lock(&group),
            json!({"properties": {"level": "CanNotDelete"}}),
            "201",
        )
        .await;
        let (identity, principal) = arm.add_identity(&group, "app").await;
        // Deleting something absent is harmless while the lock spreads.
        eventually("the lock holds", async || {
            arm.send("DELETE", &new_assignment(&group), NONE)
                .await
                .status
                == 409
        })
        .await;
        let assignment = arm.assign(&group, READER, &principal).await;
        let credential = credential(&identity, "first");
        arm.expect("PUT", &credential, trust("a"), "201").await;
        for path in [&assignment, &credential, &identity, &group] {
            arm.expect("DELETE", path, NONE, "409 ScopeLocked").await;
        }
    })
    .await;
}

#[tokio::test]
async fn a_call_without_a_token_learns_the_subscriptions_tenant() {
    in_group(|arm, group| async move {
        let (identity, _) = arm.add_identity(&group, "app").await;
        let tenant = arm
            .expect("GET", &identity, NONE, "200")
            .await
            .text("/properties/tenantId");
        let anonymous = arm
            .http
            .get(format!("{}{group}?api-version=2021-04-01", arm.endpoint));
        let refused = Answer::to(anonymous)
            .await
            .unwrap()
            .is("401 AuthenticationFailed");
        let challenge = refused.header("www-authenticate").unwrap();
        assert!(
            challenge.starts_with(r#"Bearer authorization_uri="https://"#),
            "{challenge}"
        );
        assert!(challenge.contains(&format!(r#"/{tenant}""#)), "{challenge}");
    })
    .await;
}
