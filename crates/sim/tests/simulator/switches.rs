//! The behaviours that no source confirms, answered both ways.

use serde_json::json;

use crate::{
    both_ways::both_ways,
    client::{
        Answer, NONE, READER, authorization, credential, grant, guid, identity, located,
        new_assignment, trust, with,
    },
};

#[tokio::test]
async fn identities_answer_both_ways() {
    both_ways(async |sim, probes| {
        let (arm, group) = (&sim.owner, &sim.group);
        let put = async |path: &str, body| arm.send("PUT", path, body).await;
        let path = identity(group, "app");
        put(&path, json!({"location": "westeurope", "tags": {"a": "1"}}))
            .await
            .is("201");
        put(&credential(&path, "first"), trust("a")).await.is("201");

        probes.check(
            &put(&path, located()).await.body["tags"],
            "{}",
            r#"{"a":"1"}"#,
        );
        probes.check(
            put(&path, json!({"location": "eastus"})).await.status,
            "409",
            "400",
        );
        probes.check(
            put(&identity(group, "a.b"), located()).await.outcome(),
            "400 BadRequest",
            "400 ValidationFailed",
        );
        let create_only = arm
            .request("PUT", &path, &located())
            .header("if-none-match", "*");
        probes.check(
            Answer::to(create_only).await.unwrap().outcome(),
            "200",
            "412 PreconditionFailed",
        );
        let homeless = arm.get(&identity(&format!("{group}-absent"), "app")).await;
        probes.check(
            homeless.outcome(),
            "404 ResourceGroupNotFound",
            "404 ResourceNotFound",
        );

        arm.send("DELETE", &path, NONE).await.is("200");
        put(&path, located()).await.is("201");
        probes.check(
            arm.get(&credential(&path, "first")).await.outcome(),
            "404 NotFound",
            "200",
        );

        sim.set(json!({"lag": {"parent": 3600}})).await;
        let (fresh, _) = arm.add_identity(group, "fresh").await;
        probes.check(
            put(&credential(&fresh, "first"), trust("a"))
                .await
                .outcome(),
            "404 ParentResourceNotFound",
            "404 NotFound",
        );
    })
    .await;
}

#[tokio::test]
async fn assignments_answer_both_ways() {
    both_ways(async |sim, probes| {
        let (arm, group) = (&sim.owner, &sim.group);
        let put = async |path: &str, body| arm.send("PUT", path, body).await;
        let (_, principal) = arm.add_identity(group, "app").await;
        let reader = || grant(READER, &principal);
        let path = arm.assign(group, READER, &principal).await;

        probes.check(
            arm.list(&authorization(&sim.subscription, "roleAssignments"))
                .await
                .len(),
            "2",
            "1",
        );
        probes.check(
            put(&path, reader()).await.outcome(),
            "201",
            "409 RoleAssignmentExists",
        );
        let conflict = put(&new_assignment(group), reader())
            .await
            .text("/error/message");
        probes.check(
            conflict.contains(&path[path.len() - 36..].replace('-', "")),
            "false",
            "true",
        );
        let conditional = with(reader(), "condition", "ActionMatches{'*'}");
        probes.check(
            put(&new_assignment(group), conditional).await.outcome(),
            "409 RoleAssignmentExists",
            "201",
        );
        probes.check(
            put(&new_assignment(group), grant(READER, &guid()))
                .await
                .outcome(),
            "400 PrincipalNotFound",
            "201",
        );
        let nowhere = put(&new_assignment(&format!("{group}-absent")), reader()).await;
        probes.check(
            nowhere.outcome(),
            "404 ResourceGroupNotFound",
            "403 AuthorizationFailed",
        );

        let unknown = arm
            .get(&authorization(
                group,
                "roleDefinitions?$filter=roleName eq 'typo'",
            ))
            .await;
        probes.check(unknown.outcome(), "200", "404 RoleDefinitionDoesNotExist");
        probes.check(
            arm.get(&authorization(group, "roleDefinitions")).await.body["nextLink"].is_string(),
            "false",
            "true",
        );

        put(
            &authorization(group, "locks/frozen"),
            json!({"properties": {"level": "ReadOnly"}}),
        )
        .await
        .is("201");
        probes.check(
            put(&path, with(reader(), "description", "new"))
                .await
                .outcome(),
            "409 ScopeLocked",
            "201",
        );
    })
    .await;
}

#[tokio::test]
async fn limits_answer_both_ways() {
    both_ways(async |sim, probes| {
        let (arm, group) = (&sim.owner, &sim.group);
        sim.set(json!({"throttling": true, "clockSpeed": 0.001}))
            .await;
        let passes = async |tries, method, path: &dyn Fn(usize) -> String| {
            let mut passed = 0;
            while passed < tries && arm.send(method, &path(passed), NONE).await.status != 429 {
                passed += 1;
            }
            passed
        };
        let (path, _) = arm.add_identity(group, "app").await;
        probes.check(passes(20, "GET", &|_| path.clone()).await, "10", "6");
        probes.check(
            passes(8, "DELETE", &|n| credential(&path, &format!("fic{n}"))).await,
            "5",
            "8",
        );
        probes.check(
            passes(130, "DELETE", &|_| new_assignment(group)).await,
            "130",
            "120",
        );
        probes.check(
            arm.get(group)
                .await
                .header("x-ms-ratelimit-remaining-subscription-reads")
                .is_some(),
            "true",
            "false",
        );
    })
    .await;
}
