//! What holds for every call: tokens, tenants, pages, throttling and faults.

use serde_json::json;

use super::{Graph, NOT_FOUND, SCOPE, add_group, ids};
use crate::{client::NONE, process::Sim};

#[tokio::test]
async fn a_token_works_only_for_its_own_service_cloud_and_tenant() {
    let sim = Sim::start().await;
    let (admin, login) = (Graph::admin(&sim).await, &sim.about["owner"]);
    let group = format!("groups/{}", add_group(&sim, "security", &[]).await);
    let url = admin.url(&group);
    sim.owner
        .get(&url)
        .await
        .is("401 InvalidAuthenticationToken")
        .says("audience")
        .says("innerError");
    admin
        .client
        .get(&sim.group)
        .await
        .is("401 InvalidAuthenticationTokenAudience");

    let stranger = sim.add("tenants", json!({})).await.body["owner"].take();
    Graph::sign_in(&sim, stranger)
        .await
        .get(&group)
        .await
        .is(NOT_FOUND);

    for (cloud, host) in [
        ("AzureUSGovernment", "graph.microsoft.us"),
        ("AzureUSGovernment", "dod-graph.microsoft.us"),
        ("AzureChina", "microsoftgraph.chinacloudapi.cn"),
    ] {
        sim.set(json!({"cloud": cloud})).await;
        sim.token(login, SCOPE).await.is("400 AADSTS500011");
        let token = sim.token(login, &format!("https://{host}/.default")).await;
        sim.bearing(token).get(&url).await.is("200");
    }
}

#[tokio::test]
async fn lists_come_in_pages_also_past_a_fault() {
    let sim = Sim::start().await;
    let admin = Graph::admin(&sim).await;
    let mut groups = Vec::new();
    for _ in 0..3 {
        groups.push(add_group(&sim, "security", &[]).await);
    }
    groups.sort();
    sim.set(json!({"pageSize": 2})).await;
    sim.add(
        "faults",
        json!({"fault": "emptyPage", "service": "graph", "count": 1}),
    )
    .await;

    let (mut pages, mut next) = (Vec::new(), Some(admin.url("groups")));
    while let Some(url) = next {
        let page = admin.client.get(&url).await.is("200");
        next = page.body["@odata.nextLink"].as_str().map(String::from);
        pages.push(ids(&page));
    }
    assert_eq!(pages, [&[], &groups[..2], &groups[2..]]);
}

#[tokio::test]
async fn a_caller_is_throttled_by_resource_units_with_a_fractional_wait() {
    let sim = Sim::start().await;
    let (admin, other) = (
        Graph::admin(&sim).await,
        Graph::with(&sim, &["Group.Read.All"]).await,
    );
    sim.set(json!({"throttling": true, "clockSpeed": 0.001}))
        .await;
    let path = format!("directoryObjects/{}/checkMemberGroups", admin.id);
    let check = async || admin.send("POST", &path, json!({"groupIds": []})).await;

    for _ in 0..3500 / 4 {
        assert_eq!(
            check().await.is("200").header("x-ms-resource-unit"),
            Some("4")
        );
    }
    let throttled = check().await.is("429 TooManyRequests");
    let wait = throttled.header("retry-after").unwrap();
    assert!(
        wait.parse::<u64>().is_err() && wait.parse::<f64>().unwrap() <= 10_000.0,
        "{wait}"
    );
    other.get("groups").await.is("200");
}

#[tokio::test]
async fn overlapping_writes_to_one_group_conflict() {
    let sim = Sim::start().await;
    let (admin, other) = (Graph::admin(&sim).await, Graph::with(&sim, &[]).await);
    let group = add_group(&sim, "security", &[]).await;
    // Whichever write arrives first now lasts for hours.
    sim.set(json!({"latency": "recorded", "clockSpeed": 0.0001}))
        .await;
    let second = tokio::select! {
        answer = admin.add_member(&group, &admin.id) => answer,
        answer = admin.add_member(&group, &other.id) => answer,
    };
    second.is("409 Directory_ConcurrencyViolation");

    sim.set(json!({"latency": "none", "unconfirmed": {"graphWritesMayOverlap": true}}))
        .await;
    admin.add_member(&group, &other.id).await.is("204");
}

#[tokio::test]
async fn faults_strike_graph_when_they_name_it_and_are_logged() {
    let sim = Sim::start().await;
    let (admin, group) = (
        Graph::admin(&sim).await,
        add_group(&sim, "security", &[]).await,
    );
    sim.add("faults", json!({"fault": "error"})).await;
    let rule = json!({"fault": "throttle", "service": "graph", "retryAfter": 0.25, "when": "after", "count": 1});
    sim.add("faults", rule).await;

    let throttled = admin
        .add_member(&group, &admin.id)
        .await
        .is("429 TooManyRequests")
        .says("innerError");
    assert_eq!(throttled.header("retry-after"), Some("0.25"));
    let logged = sim
        .read("requests")
        .await
        .as_array_mut()
        .unwrap()
        .pop()
        .unwrap();
    assert_eq!(
        (&logged["status"], &logged["realStatus"]),
        (&json!(429), &json!(204))
    );
    assert_eq!(admin.groups_of(&admin.id).await, [&*group]);
    admin
        .send("DELETE", &format!("groups/{group}"), NONE)
        .await
        .is("204");
    assert_eq!(admin.groups_of(&admin.id).await, [""; 0]);
}
