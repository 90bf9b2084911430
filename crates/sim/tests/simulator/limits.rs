//! Throttling, write conflicts, quotas and latency.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::{
    client::{
        NONE, OWNER, READER, credential, eventually, grant, identity, located, new_assignment,
        trust,
    },
    process::Sim,
};

/// Its clock all but stands still, so no budget refills during a test.
async fn throttled() -> Sim {
    Sim::with(json!({"latency": "none", "clockSpeed": 1e-5})).await
}

#[tokio::test]
async fn arm_empties_one_callers_bucket_for_one_kind_of_call() {
    let sim = throttled().await;
    for left in (0..250).rev() {
        let answer = sim.owner.get(&sim.group).await.is("200");
        assert_eq!(
            answer.header("x-ms-ratelimit-remaining-subscription-reads"),
            Some(left.to_string().as_str())
        );
    }
    let refused = sim
        .owner
        .get(&sim.group)
        .await
        .is("429 SubscriptionRequestsThrottled");
    assert!(refused.header("retry-after").is_some());

    let (other, principal) = sim.add_principal().await;
    sim.owner.assign(&sim.group, READER, &principal).await;
    other.get(&sim.group).await.is("200");
    sim.set(json!({"clockSpeed": 1000})).await;
    eventually("the bucket refills", async || {
        sim.owner.get(&sim.group).await.status == 200
    })
    .await;
}

#[tokio::test]
async fn the_identity_provider_limits_writes_per_identity_and_per_subscription() {
    let sim = throttled().await;
    let (busy, _) = sim.owner.add_identity(&sim.group, "busy").await;
    for name in ["one", "two", "three", "four"] {
        sim.owner
            .send("PUT", &credential(&busy, name), trust(name))
            .await
            .is("201");
    }
    let refused = sim
        .owner
        .send("PUT", &busy, located())
        .await
        .is("429 429")
        .says("busy");
    assert_eq!(
        refused.header("retry-after"),
        Some("2000000"),
        "20 simulated seconds, in real ones"
    );

    for n in 5..40 {
        sim.owner
            .send("PUT", &identity(&sim.group, &format!("app{n}")), located())
            .await
            .is("201");
    }
    let late = identity(&sim.group, "late");
    sim.owner.send("PUT", &late, located()).await.is("429 429");
    sim.set(json!({"clockSpeed": 1000})).await;
    sim.owner.expect("PUT", &late, located(), "201").await;
}

#[tokio::test]
async fn credential_writes_under_one_identity_cannot_overlap() {
    let sim = Sim::start().await;
    let (one, _) = sim.owner.add_identity(&sim.group, "one").await;
    let (other, _) = sim.owner.add_identity(&sim.group, "other").await;
    // Whichever write arrives first lasts for minutes, so the other must answer first.
    sim.set(json!({"latency": "recorded", "clockSpeed": 0.001}))
        .await;
    let write = async |identity, name| {
        sim.owner
            .send("PUT", &credential(identity, name), trust(name))
            .await
    };
    let first_answer = tokio::select! {
        answer = write(&one, "first") => answer,
        answer = write(&one, "second") => answer,
    };
    first_answer.is("409 ConcurrentFederatedIdentityCredentialsWritesForSingleManagedIdentity");
    sim.set(json!({"latency": "none"})).await;
    write(&other, "first").await.is("201");
}

#[tokio::test]
async fn quotas_are_enforced_and_deleted_identities_still_count() {
    let sim = Sim::start().await;
    let (path, principal) = sim.owner.add_identity(&sim.group, "app").await;
    for n in 0..20 {
        sim.owner
            .send(
                "PUT",
                &credential(&path, &format!("fic{n}")),
                trust(&n.to_string()),
            )
            .await
            .is("201");
    }
    sim.owner
        .send("PUT", &credential(&path, "extra"), trust("x"))
        .await
        .is("400 BadRequest")
        .says("limit of 20");
    sim.owner
        .send("PUT", &credential(&path, "fic0"), trust("x"))
        .await
        .is("200");

    sim.set(json!({"quotas": {"assignmentsPerSubscription": 1, "directoryObjects": 2}}))
        .await;
    let first = sim.owner.assign(&sim.group, READER, &principal).await;
    let second = new_assignment(&sim.group);
    sim.owner
        .send("PUT", &second, grant(OWNER, &principal))
        .await
        .is("400 RoleAssignmentLimitExceeded");
    sim.owner.send("DELETE", &first, NONE).await.is("200");
    sim.owner
        .send("PUT", &second, grant(OWNER, &principal))
        .await
        .is("201");

    sim.owner.send("DELETE", &path, NONE).await.is("200");
    sim.owner
        .send("PUT", &path, located())
        .await
        .is("400 BadRequest")
        .says("Directory_QuotaExceeded");
}

#[tokio::test]
async fn calls_take_their_recorded_time_by_default() {
    let sim = Sim::with(json!({"clockSpeed": 10})).await;
    let start = Instant::now();
    sim.owner.add_identity(&sim.group, "app").await;
    assert!(start.elapsed() >= Duration::from_millis(200));
}
