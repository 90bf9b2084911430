//! What Azure is documented or recorded to do, asked of the simulator or of a real subscription.
//!
//! With `AZBIND_LIVE_SUBSCRIPTION_ID` set, these run against that subscription. They use no control
//! API, and each works in a resource group that it creates and removes.

mod authorization;
mod dns;
mod identities;

use std::env;

use serde_json::json;

use crate::{
    client::{ARM_SCOPE, Arm, NONE, authorization, eventually, guid, http, located, request_token},
    process::Sim,
};

/// Runs `test` with an Owner's client and the id of a new group, which goes even if the test fails.
async fn in_group<F: Future<Output = ()> + 'static>(test: impl FnOnce(Arm, String) -> F) {
    let sim;
    let (arm, subscription) = match env::var("AZBIND_LIVE_SUBSCRIPTION_ID") {
        Ok(id) => (sign_in_live().await, format!("/subscriptions/{id}")),
        Err(_) => {
            // With lag and throttling, so that these tests keep the patience that Azure demands.
            let lag = json!({"read": 5, "list": 5, "parent": 5, "principal": 5});
            sim = Sim::with(json!({"clockSpeed": 100, "lag": lag})).await;
            (sim.owner.clone(), sim.subscription.clone())
        }
    };
    let group = format!(
        "{subscription}/resourceGroups/azbind-conformance-{}",
        guid()
    );
    arm.expect("PUT", &group, located(), "201").await;
    let tasks = tokio::task::LocalSet::new();
    let outcome = tasks
        .run_until(tasks.spawn_local(test(arm.clone(), group.clone())))
        .await;
    remove(&arm, &group).await;
    outcome.expect("the test failed");
}

async fn sign_in_live() -> Arm {
    let setting = |name| env::var(format!("AZBIND_LIVE_{name}"));
    let required = |name| setting(name).unwrap_or_else(|_| panic!("set AZBIND_LIVE_{name} too"));
    let principal = json!({
        "tenantId": required("TENANT_ID"),
        "clientId": required("CLIENT_ID"),
        "clientSecret": required("CLIENT_SECRET"),
    });
    let authority =
        setting("AUTHORITY_HOST").unwrap_or_else(|_| "https://login.microsoftonline.com".into());
    let endpoint =
        setting("RESOURCE_MANAGER").unwrap_or_else(|_| "https://management.azure.com".into());
    let http = http().build().unwrap();
    let token = request_token(&http, &authority, &principal, ARM_SCOPE)
        .await
        .is("200")
        .text("/access_token");
    Arm {
        http,
        endpoint,
        token,
    }
}

fn lock(group: &str) -> String {
    authorization(group, "locks/conformance")
}

/// The one custom role that a test may make, named by the group's GUID.
fn custom_role(group: &str) -> (String, String) {
    let guid = &group[group.len() - 36..];
    (
        authorization(group, &format!("roleDefinitions/{guid}")),
        guid.into(),
    )
}

/// A lock would stop the deletion, and a custom role would outlive it.
async fn remove(arm: &Arm, group: &str) {
    let assignments = arm.list(&authorization(group, "roleAssignments")).await;
    let own = assignments
        .iter()
        .filter_map(|item| item["id"].as_str())
        .filter(|id| id.to_lowercase().starts_with(&group.to_lowercase()));
    let (lock, (role, _)) = (lock(group), custom_role(group));
    for path in [lock.as_str()]
        .into_iter()
        .chain(own)
        .chain([role.as_str(), group])
    {
        eventually(&format!("{path} can be deleted"), async || {
            arm.send("DELETE", path, NONE).await.status < 300
        })
        .await;
    }
    arm.expect("GET", group, NONE, "404 ResourceGroupNotFound")
        .await;
}

/// Waits until the list at `path` holds exactly these names.
async fn lists(arm: &Arm, path: &str, names: &[&str]) {
    let mut expected: Vec<_> = names
        .iter()
        .map(|name| name.rsplit('/').next().unwrap())
        .collect();
    expected.sort_unstable();
    eventually(&format!("{path} lists {expected:?}"), async || {
        let items = arm.list(path).await;
        let mut found: Vec<_> = items
            .iter()
            .map(|item| item["name"].as_str().unwrap())
            .collect();
        found.sort_unstable();
        found == expected
    })
    .await;
}

#[tokio::test]
async fn a_put_replaces_a_groups_tags() {
    in_group(|arm, group| async move {
        for tags in [
            json!({"owner": "a", "cost centre": "1"}),
            json!({"owner": "b"}),
        ] {
            let body = json!({"location": "westeurope", "tags": tags});
            arm.expect("PUT", &group, body, "200").await;
            assert_eq!(arm.get(&group).await.body["tags"], tags);
        }
    })
    .await;
}
