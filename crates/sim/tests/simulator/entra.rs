//! Signing in. Federation needs an issuer with RSA keys, and is in e2e/tests/test_sim_federation.py.

use serde_json::json;

use crate::{
    client::{ARM_SCOPE, Answer, Arm, READER, eventually, guid},
    process::Sim,
};

#[tokio::test]
async fn each_bad_request_for_a_token_has_its_code() {
    let sim = Sim::start().await;
    for (field, value, outcome) in [
        ("tenantId", guid(), "400 AADSTS90002"),
        ("clientId", guid(), "400 AADSTS700016"),
        ("clientId", String::new(), "400 AADSTS900144"),
        ("clientSecret", "wrong".into(), "401 AADSTS7000215"),
    ] {
        let mut principal = sim.about["owner"].clone();
        principal[field] = value.into();
        sim.token(&principal, ARM_SCOPE).await.is(outcome);
    }
    sim.token(&sim.about["owner"], "https://management.azure.com")
        .await
        .is("400 AADSTS70011");
    assert_eq!(
        sim.read("tokens?since=5").await[0]["errorCode"],
        "AADSTS70011"
    );
}

#[tokio::test]
async fn rotation_ends_old_secrets_unless_they_are_kept() {
    let sim = Sim::start().await;
    let first = sim.add("servicePrincipals", json!({})).await;
    let secrets = format!("servicePrincipals/{}/secrets", first.text("/clientId"));
    sim.add(&secrets, json!({"keepOld": true})).await;
    sim.token(&first.body, ARM_SCOPE).await.is("200");
    let third = sim.add(&secrets, json!({})).await;
    sim.token(&first.body, ARM_SCOPE)
        .await
        .is("401 AADSTS7000215");
    sim.token(&third.body, ARM_SCOPE).await.is("200");
}

#[tokio::test]
async fn arm_takes_only_live_tokens_for_its_own_cloud() {
    let sim = Sim::start().await;
    let owner = &sim.about["owner"];
    let with_scope = async |scope| {
        sim.bearing(sim.token(owner, scope).await)
            .get(&sim.group)
            .await
    };
    with_scope("https://management.core.windows.net//.default openid offline_access profile")
        .await
        .is("200");
    with_scope("https://vault.azure.net/.default")
        .await
        .is("401 InvalidAuthenticationTokenAudience");
    let forged = Arm {
        token: format!("{}A", sim.owner.token),
        ..sim.owner.clone()
    };
    forged
        .get(&sim.group)
        .await
        .is("401 InvalidAuthenticationToken");

    for (cloud, scope) in [
        (
            "AzureUSGovernment",
            "https://management.core.usgovcloudapi.net/.default",
        ),
        (
            "AzureChina",
            "https://management.core.chinacloudapi.cn/.default",
        ),
    ] {
        sim.token(owner, scope).await.is("400 AADSTS500011");
        sim.set(json!({"cloud": cloud})).await;
        with_scope(scope).await.is("200");
        sim.owner
            .get(&sim.group)
            .await
            .is("401 InvalidAuthenticationTokenAudience");
    }

    sim.set(json!({"cloud": null, "tokenLifetimeSeconds": 1}))
        .await;
    let brief = sim.sign_in(owner).await;
    eventually("the token expires", async || {
        brief.get(&sim.group).await.outcome() == "401 ExpiredAuthenticationToken"
    })
    .await;
}

#[tokio::test]
async fn the_managed_identity_endpoint_serves_only_the_nodes_identities() {
    let sim = Sim::start().await;
    let (identity, principal) = sim.owner.add_identity(&sim.group, "node").await;
    sim.owner.assign(&sim.group, READER, &principal).await;
    let client_id = sim.owner.get(&identity).await.text("/properties/clientId");
    let ask = async |header: &str, query: &[(&str, &str)]| {
        let request = sim
            .owner
            .http
            .get(sim.about["identityEndpoint"].as_str().unwrap());
        let request = request.query(&[
            ("api-version", "2019-08-01"),
            ("resource", "https://management.azure.com"),
        ]);
        Answer::to(request.query(query).header("x-identity-header", header))
            .await
            .unwrap()
    };
    let header = sim.about["identityHeader"].as_str().unwrap();

    ask(header, &[("client_id", &client_id)])
        .await
        .is("400")
        .says("Unable to load");
    sim.control("PUT", "nodeIdentities", json!([client_id]))
        .await
        .is("200");
    ask("wrong", &[]).await.is("401").says("X-IDENTITY-HEADER");
    for query in [
        &[][..],
        &[("client_id", client_id.as_str())],
        &[("object_id", &principal)],
    ] {
        sim.bearing(ask(header, query).await)
            .get(&sim.group)
            .await
            .is("200");
    }
}

#[tokio::test]
async fn instance_discovery_leads_to_the_token_endpoint_and_knows_no_other_host() {
    let sim = Sim::start().await;
    let (url, tenant) = (&sim.owner.endpoint, sim.about["tenantId"].as_str().unwrap());
    let discover = async |authority: &str| {
        let endpoint = format!("{authority}/{tenant}/oauth2/v2.0/authorize");
        let request = sim
            .owner
            .http
            .get(format!("{url}/common/discovery/instance"));
        let query = [
            ("api-version", "1.1"),
            ("authorization_endpoint", &endpoint),
        ];
        Answer::to(request.query(&query)).await.unwrap()
    };

    let found = discover(url).await.is("200");
    assert_eq!(
        format!("https://{}", found.text("/metadata/0/aliases/0")),
        *url
    );
    let configuration = sim
        .owner
        .get(&found.text("/tenant_discovery_endpoint"))
        .await;
    assert_eq!(
        configuration.text("/token_endpoint"),
        format!("{url}/{tenant}/oauth2/v2.0/token")
    );
    discover("https://login.example.com")
        .await
        .is("400 AADSTS50049");
}
