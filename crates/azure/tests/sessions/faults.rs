//! An Azure that misbehaves is never taken at its word.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use azbind_azure::Options;
use azbind_core::azure::{FailureKind::*, Freshness, Read, Response, Tags, Write};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    net::TcpListener,
    time::{Instant, timeout},
};

use crate::simulator::*;

const NOW: Freshness = Freshness::NOW;

#[tokio::test]
async fn a_broken_reply_to_any_call_is_unavailable_and_never_absent() {
    let sim = Sim::start().await;
    let app = sim.identity("app").await;
    let grant = assignment(&sim.group, READER, app.principal_id, "app");
    let calls: [Call; _] = [
        get_group(&sim.group, NOW).into(),
        find_role("Reader", &sim.group, NOW).into(),
        create(&app.id).into(),
        Read::Identity(app.id.clone()).into(),
        identities(&sim.group, NOW).into(),
        Write::SetTags {
            id: app.id.clone(),
            tags: app.tags,
        }
        .into(),
        trust(&app.id, "one").into(),
        Read::Credentials(app.id.clone()).into(),
        put_assignment(grant.clone()).into(),
        get_assignment(grant.id.clone()).into(),
        assignments_of("app", &sim.group, NOW).into(),
        delete_assignment(grant.id).into(),
        Write::DeleteCredential {
            identity: app.id.clone(),
            name: "one".into(),
        }
        .into(),
        Write::DeleteIdentity(app.id).into(),
    ];
    // If the probe failed too, it would be an outage, in which no call is sent.
    let group = "/resourceGroups/main";
    for (fault, detail, when) in [
        (
            json!({"fault": "error", "status": 500}),
            "HTTP 500",
            "before",
        ),
        (
            json!({"fault": "error", "status": 504}),
            "HTTP 504",
            "after",
        ),
        (
            json!({"fault": "error", "status": 302}),
            "HTTP 302",
            "before",
        ),
        (
            json!({"fault": "error", "status": 200}),
            "makes no sense",
            "before",
        ),
        (json!({"fault": "notJson"}), "makes no sense", "after"),
        (
            json!({"fault": "notJson", "status": 404}),
            "HTTP 404",
            "before",
        ),
        (
            json!({"fault": "notJson", "status": 403}),
            "HTTP 403",
            "before",
        ),
        (json!({"fault": "reset"}), "broke off", "before"),
        (json!({"fault": "reset"}), "broke off", "after"),
    ] {
        let mut rule = fault;
        rule["when"] = when.into();
        rule["path"] = group.into();
        sim.fault(rule).await;
        for call in &calls {
            sim.fails(call.clone(), Unavailable, detail).await;
        }
    }
    sim.fault(json!({"fault": "truncate", "path": group})).await;
    // The deletions may be answered without a body, so there is nothing to cut.
    for call in &calls[..calls.len() - 3] {
        sim.fails(call.clone(), Unavailable, "broke off").await;
    }
}

#[tokio::test]
async fn a_call_that_hangs_meets_its_deadline() {
    let sim = Sim::start().await;
    sim.fault(json!({"fault": "hang"})).await;
    sim.fails(
        Read::Identity(sim.id("app")),
        Unavailable,
        "did not answer in time",
    )
    .await;
}

#[tokio::test]
async fn a_short_pause_is_waited_out() {
    let sim = Sim::start().await;
    sim.fault(json!({"fault": "throttle", "retryAfter": 1, "count": 1}))
        .await;
    let started = Instant::now();
    assert_eq!(sim.statuses(sim.identity("app")).await, [429, 201]);
    assert!(started.elapsed() >= Duration::from_secs(1));

    for rule in [
        json!({"fault": "throttle"}),
        json!({"fault": "notJson", "status": 429}),
    ] {
        sim.fault(rule).await;
        let get = sim.fails(Read::Identity(sim.id("app")), Throttled, "HTTP 429");
        assert_eq!(sim.statuses(get).await, [429; 3]);
    }
}

#[tokio::test]
async fn a_long_pause_is_kept_by_everybody_on_that_budget() {
    let sim = Sim::start().await;
    sim.fault(json!({"fault": "throttle", "retryAfter": 900, "count": 1}))
        .await;
    let failure = sim
        .fails(create(&sim.id("app")), Throttled, "HTTP 429")
        .await;
    assert_eq!(failure.retry_after, Some(Duration::from_secs(900)));

    let other = sim.fails(create(&sim.id("other")), Throttled, "pause");
    assert!(sim.statuses(other).await.is_empty());
    assert_eq!(
        sim.ask(Read::Identity(sim.id("app"))).await,
        Response::Identity(None)
    );
}

#[tokio::test]
async fn a_refused_token_is_replaced_once() {
    let sim = Sim::start().await;
    sim.fault(json!({"fault": "unauthorized", "count": 1}))
        .await;
    assert_eq!(sim.statuses(sim.identity("app")).await, [401, 201]);
    assert_eq!(sim.log("tokens").await.len(), 2);

    sim.fault(json!({"fault": "unauthorized"})).await;
    let get = sim.fails(
        Read::Identity(sim.id("app")),
        SignIn,
        "ExpiredAuthenticationToken",
    );
    assert_eq!(sim.statuses(get).await, [401, 401]);
}

#[tokio::test]
async fn a_write_that_came_too_early_is_repeated() {
    let sim = Sim::start().await;
    let app = sim.identity("app").await;
    let concurrent = "ConcurrentFederatedIdentityCredentialsWritesForSingleManagedIdentity";
    let grant = put_assignment(assignment(&sim.group, READER, app.principal_id, "app"));
    for (call, status, code) in [
        (trust(&app.id, "one"), 404, "ParentResourceNotFound"),
        (trust(&app.id, "two"), 409, concurrent),
        (grant, 400, "PrincipalNotFound"),
    ] {
        sim.fault(json!({"fault": "error", "status": status, "code": code, "count": 2}))
            .await;
        assert_eq!(sim.statuses(sim.done(call)).await, [status, status, 201]);
    }
}

#[tokio::test]
async fn paging_passes_empty_pages_and_always_ends() {
    let sim = Sim::start().await;
    sim.control("PATCH", "settings", json!({"pageSize": 1}))
        .await;
    let all = vec![sim.identity("aaa").await, sim.identity("bbb").await];

    sim.fault(json!({"fault": "emptyPage", "count": 3})).await;
    assert_eq!(
        sim.ask(identities(&sim.group, NOW)).await,
        Response::Identities(all)
    );

    let empty = sim.absent_group();
    sim.session
        .create_tagged_group(&empty, "westeurope", &Tags::new())
        .await
        .unwrap();
    sim.fault(json!({"fault": "endlessPaging"})).await;
    for scope in [&sim.group, &empty] {
        sim.fails(identities(scope, NOW), Unavailable, "never end")
            .await;
    }
}

#[tokio::test]
async fn a_next_link_to_another_origin_is_not_followed() {
    let sim = Sim::start().await;
    let elsewhere = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("https://{}", elsewhere.local_addr().unwrap());
    sim.fault(json!({"fault": "foreignNextLink", "origin": origin}))
        .await;

    sim.fails(identities(&sim.group, NOW), Unavailable, "another host")
        .await;
    assert!(
        timeout(Duration::from_millis(50), elsewhere.accept())
            .await
            .is_err()
    );
}

#[tokio::test]
async fn a_closed_gate_stops_writes_even_between_attempts() {
    let open = Arc::new(AtomicBool::new(true));
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (gate, closer, log) = (open.clone(), open.clone(), seen.clone());
    let options = Options {
        may_write: Arc::new(move || gate.load(Ordering::SeqCst)),
        observer: Arc::new(move |operation, result, _| {
            log.lock().push((operation, result));
            closer.fetch_and(result != "throttled", Ordering::SeqCst);
        }),
        ..fast()
    };
    let sim = Sim::with(json!({"latency": "none"}), options).await;
    sim.fault(json!({"fault": "throttle", "count": 1})).await;

    sim.fails(create(&sim.id("app")), Unavailable, "lease")
        .await;

    assert_eq!(
        sim.ask(Read::Identity(sim.id("app"))).await,
        Response::Identity(None)
    );
    assert_eq!(
        *seen.lock(),
        [
            ("create_group", "ok"),
            ("create_identity", "throttled"),
            ("get_identity", "not_found")
        ]
    );
}
