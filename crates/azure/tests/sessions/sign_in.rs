//! Tokens: getting them, keeping them fresh, and explaining why there is none.

use std::fs;

use azbind_azure::{Azure, Options, Secret, SetupError, aadsts};
use azbind_core::{
    arm::SubscriptionId,
    azure::{FailureKind, Freshness},
};
use futures::future::join_all;
use serde_json::json;

use crate::simulator::*;

#[tokio::test]
async fn a_refusal_is_shared_stable_and_explained() {
    let sim = Sim::with(json!({"latency": "none"}), Options::default()).await;
    let wrong = || {
        sim.sign_in(with_secret(
            &sim.about["owner"],
            Secret::fixed("mistyped".into()),
        ))
    };
    let session = wrong();
    let before = sim.log("tokens").await.len();

    let outcomes = join_all((0..20).map(|_| session.sign_in())).await;

    assert_eq!(sim.log("tokens").await.len(), before + 1);
    let failure = wrong().sign_in().await.unwrap_err();
    assert!(
        outcomes
            .iter()
            .all(|outcome| outcome.as_ref() == Err(&failure))
    );
    assert_eq!(failure.kind, FailureKind::SignIn);
    assert_eq!(aadsts::code_in(&failure.detail), Some(7_000_215));
    assert!(
        failure.detail.contains("the client secret is wrong"),
        "{failure}"
    );
}

#[tokio::test]
async fn trouble_at_entra_is_not_a_wrong_credential() {
    let sim = Sim::start().await;
    for (fault, kind) in [
        ("error", FailureKind::Unavailable),
        ("notJson", FailureKind::Unavailable),
        ("truncate", FailureKind::Unavailable),
        ("reset", FailureKind::Unavailable),
        ("throttle", FailureKind::Throttled),
    ] {
        sim.fault(json!({"fault": fault, "service": "entra"})).await;
        let outcome = sim.sign_in(by_secret(&sim.about["owner"])).sign_in().await;
        assert_eq!(outcome.unwrap_err().kind, kind, "{fault}");
    }
}

#[tokio::test]
async fn short_tokens_are_renewed_with_the_secret_of_the_moment() {
    let sim = Sim::start().await;
    sim.control("PATCH", "settings", json!({"tokenLifetimeSeconds": 2}))
        .await;
    let (login, file) = (&sim.about["owner"], sim.state.path().join("secret"));
    let session = sim.sign_in(with_secret(login, Secret::file(file.clone())));
    assert!(
        session
            .sign_in()
            .await
            .unwrap_err()
            .detail
            .contains("cannot read")
    );

    for _ in 0..3 {
        let path = format!("servicePrincipals/{}/secrets", text(&login["clientId"]));
        let rotated = sim.control("POST", &path, json!({})).await;
        fs::write(&file, text(&rotated["clientSecret"])).unwrap();
        let granted = async || {
            sim.log("tokens")
                .await
                .iter()
                .filter(|t| t["status"] == 200)
                .count()
        };
        let before = granted().await;
        eventually(async || {
            let outcome = perform(&session, get_group(&sim.group, Freshness::NOW)).await;
            outcome.is_ok() && granted().await > before
        })
        .await;
    }
}

#[tokio::test]
async fn an_assertion_can_be_tried_for_its_code() {
    let sim = Sim::start().await;
    let app = sim.identity("app").await;
    let outcome = sim
        .session
        .try_assertion(app.tenant_id, app.client_id, "not-a-token".into());
    let failure = outcome.await.unwrap_err();
    assert!(aadsts::code_in(&failure.detail).is_some(), "{failure}");
}

#[tokio::test]
async fn a_subscription_tells_its_tenant() {
    let sim = Sim::start().await;
    let tenant_of = |subscription| sim.azure.tenant_of(subscription, &sim.endpoints);
    let tenant = tenant_of(sim.subscription.subscription().unwrap()).await;
    assert_eq!(tenant.unwrap().to_string(), text(&sim.about["tenantId"]));
    let unknown = tenant_of(SubscriptionId(uuid::Uuid::nil())).await;
    assert!(unknown.unwrap_err().detail.contains("names no tenant"));
}

#[tokio::test]
async fn wrong_settings_are_refused_at_once() {
    let setup = |options| Azure::new(options).err().unwrap();
    assert!(matches!(
        setup(Options {
            pace: f64::NAN,
            ..fast()
        }),
        SetupError::Pace(_)
    ));
    let ca_bundle = Some(b"not PEM".into());
    assert!(matches!(
        setup(Options {
            ca_bundle,
            ..fast()
        }),
        SetupError::CaBundle
    ));

    let sim = Sim::start().await;
    let mut plain = sim.endpoints.clone();
    plain.resource_manager = plain.resource_manager.replace("https", "http");
    let refused = sim
        .azure
        .session(by_secret(&sim.about["owner"]), &plain)
        .err()
        .unwrap();
    assert!(refused.detail.contains("not an https URL"));
}
