//! Injected faults.

use serde_json::{Value, json};

use crate::{
    client::{ARM_SCOPE, Answer, NONE, eventually, identities, identity, located},
    process::Sim,
};

async fn identity_count(sim: &Sim) -> usize {
    sim.read("state").await["identities"]
        .as_array()
        .unwrap()
        .len()
}

async fn parked(sim: &Sim) -> Value {
    eventually("a call is parked", async || {
        sim.read("holds").await != json!([])
    })
    .await;
    sim.read("holds").await[0].clone()
}

#[tokio::test]
async fn a_call_takes_effect_only_if_its_fault_comes_after() {
    let sim = Sim::start().await;
    let cases = [
        (json!({"fault": "throttle"}), "429 TooManyRequests"),
        (json!({"fault": "error"}), "500 InternalServerError"),
        (
            json!({"fault": "error", "status": 403, "code": "RequestDisallowedByPolicy"}),
            "403 RequestDisallowedByPolicy",
        ),
        (
            json!({"fault": "unauthorized"}),
            "401 ExpiredAuthenticationToken",
        ),
        (json!({"fault": "notJson", "status": 502}), "502"),
        (json!({"fault": "reset"}), "no reply"),
        (json!({"fault": "truncate"}), "broken body"),
    ];
    for (n, (mut rule, expected)) in cases.into_iter().enumerate() {
        for (when, count) in [("before", n), ("after", n + 1)] {
            (rule["when"], rule["count"]) = (when.into(), 1.into());
            sim.add("faults", rule.clone()).await;
            let request =
                sim.owner
                    .request("PUT", &identity(&sim.group, &format!("app{n}")), &located());
            let got = match Answer::to(request).await {
                Ok(answer) => answer.outcome(),
                Err(error) if error.is_request() => "no reply".into(),
                Err(_) => "broken body".into(),
            };
            assert_eq!(
                (got.as_str(), identity_count(&sim).await),
                (expected, count),
                "{rule}"
            );
        }
    }
}

#[tokio::test]
async fn a_rule_strikes_only_the_calls_that_it_selects() {
    let sim = Sim::start().await;
    let (stranger, _) = sim.add_principal().await;
    let client_id = &sim.about["owner"]["clientId"];
    let rule = json!({
        "fault": "throttle", "retryAfter": 7,
        "method": "GET", "path": "GROUPS/main", "clientId": client_id, "skip": 1, "count": 1,
    });
    let id = sim.add("faults", rule).await.body["id"].clone();

    sim.owner.get(&sim.group).await.is("200");
    sim.owner.get(&sim.subscription).await.is("200");
    sim.owner.send("PUT", &sim.group, located()).await.is("200");
    stranger.get(&sim.group).await.is("403 AuthorizationFailed");
    assert_eq!(
        sim.owner
            .get(&sim.group)
            .await
            .is("429 TooManyRequests")
            .header("retry-after"),
        Some("7")
    );
    sim.owner.get(&sim.group).await.is("200");

    let rule = &sim.read("faults").await[0];
    assert_eq!((&rule["matched"], &rule["fired"]), (&json!(3), &json!(1)));
    let logged = &sim.read("requests?since=5").await[0];
    assert_eq!(
        (&logged["fault"], &logged["status"], &logged["realStatus"]),
        (&id, &json!(429), &NONE)
    );
}

#[tokio::test]
async fn a_hold_parks_the_reply_to_a_write_that_took_effect() {
    let sim = Sim::start().await;
    sim.add("faults", json!({"fault": "hold", "writesOnly": true}))
        .await;
    let path = identity(&sim.group, "app");
    let (answer, ()) = tokio::join!(sim.owner.send("PUT", &path, located()), async {
        let call = parked(&sim).await;
        assert_eq!(
            (&call["path"], &call["status"]),
            (&json!(path), &json!(201))
        );
        sim.owner.get(&path).await.is("200");
        sim.control("DELETE", &format!("holds/{}", call["id"]), NONE)
            .await
            .is("204");
    });
    answer.is("201");
}

#[tokio::test]
async fn a_write_held_before_takes_effect_on_release_though_its_caller_has_gone() {
    let sim = Sim::start().await;
    sim.add("faults", json!({"fault": "hold", "when": "before"}))
        .await;
    let path = identity(&sim.group, "app");
    tokio::select! {
        answer = sim.owner.send("PUT", &path, located()) => panic!("not held: {answer:?}"),
        call = parked(&sim) => assert_eq!(call["status"], NONE),
    }
    assert_eq!(identity_count(&sim).await, 0);
    sim.control("DELETE", "holds", NONE).await.is("204");
    eventually("the write lands", async || identity_count(&sim).await == 1).await;
}

#[tokio::test]
async fn a_hung_call_ends_in_a_reset_when_its_rule_goes() {
    let sim = Sim::start().await;
    sim.add("faults", json!({"fault": "hang"})).await;
    let (answer, ()) = tokio::join!(
        Answer::to(sim.owner.request("GET", &sim.group, &NONE)),
        async {
            parked(&sim).await;
            sim.control("DELETE", "faults", NONE).await.is("204");
        }
    );
    assert!(answer.unwrap_err().is_request());
}

#[tokio::test]
async fn only_an_outage_reaches_entra_unasked() {
    let sim = Sim::start().await;
    sim.add("faults", json!({"fault": "error"})).await;
    sim.token(&sim.about["owner"], ARM_SCOPE).await.is("200");
    sim.add(
        "faults",
        json!({"fault": "error", "status": 503, "service": "entra"}),
    )
    .await;
    sim.token(&sim.about["owner"], ARM_SCOPE)
        .await
        .is("503 AADSTS90033");
    sim.control("DELETE", "faults", NONE).await.is("204");
    let flap = json!({"fault": "error", "status": 401, "code": "AADSTS70025", "service": "entra"});
    sim.add("faults", flap).await;
    sim.token(&sim.about["owner"], ARM_SCOPE)
        .await
        .is("401 AADSTS70025");

    sim.control("DELETE", "faults", NONE).await.is("204");
    sim.add("faults", json!({"fault": "outage"})).await;
    for path in ["/metadata/endpoints", &sim.group] {
        assert!(
            Answer::to(sim.owner.request("GET", path, &NONE))
                .await
                .unwrap_err()
                .is_request()
        );
    }
}

#[tokio::test]
async fn lists_can_be_made_awkward() {
    let sim = Sim::start().await;
    let (identity, _) = sim.owner.add_identity(&sim.group, "app").await;
    let list = identities(&sim.group);
    let only = async |rule| {
        sim.control("DELETE", "faults", NONE).await.is("204");
        sim.add("faults", rule).await;
    };

    only(json!({"fault": "emptyPage"})).await;
    assert_eq!(sim.owner.get(&list).await.body["value"], json!([]));
    assert_eq!(sim.owner.list(&list).await.len(), 1);

    only(json!({"fault": "endlessPaging", "count": 4})).await;
    assert_eq!(sim.owner.list(&list).await.len(), 5);

    only(json!({"fault": "foreignNextLink", "origin": "https://elsewhere.invalid"})).await;
    assert!(
        sim.owner
            .get(&list)
            .await
            .text("/nextLink")
            .starts_with("https://elsewhere.invalid/subscriptions/")
    );

    only(json!({"fault": "stale", "seconds": 3600})).await;
    assert!(sim.owner.list(&list).await.is_empty());
    sim.owner.get(&identity).await.is("404 ResourceNotFound");
}
