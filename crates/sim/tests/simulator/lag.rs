//! Replication lag, one replica at a time.

use serde_json::json;

use crate::{
    client::{NONE, READER, credential, eventually, grant, identities, new_assignment, trust},
    process::Sim,
};

#[tokio::test]
async fn each_lag_delays_only_its_own_replica() {
    let replicas = ["read", "list", "parent", "principal"];
    let sim = Sim::start().await;
    let (arm, group) = (&sim.owner, &sim.group);
    for lagging in replicas {
        sim.set(json!({"lag": {lagging: 3600}})).await;
        let (identity, principal) = arm.add_identity(group, lagging).await;
        let listed = arm
            .list(&identities(group))
            .await
            .iter()
            .any(|item| item["name"] == lagging);
        let outcomes = [
            (
                arm.get(&identity).await.outcome(),
                "200",
                "404 ResourceNotFound",
            ),
            (listed.to_string(), "true", "false"),
            (
                arm.send("PUT", &credential(&identity, "first"), trust("a"))
                    .await
                    .outcome(),
                "201",
                "404 ParentResourceNotFound",
            ),
            (
                arm.send("PUT", &new_assignment(group), grant(READER, &principal))
                    .await
                    .outcome(),
                "201",
                "400 PrincipalNotFound",
            ),
        ];
        for (replica, (got, current, stale)) in replicas.into_iter().zip(outcomes) {
            assert_eq!(
                got,
                if replica == lagging { stale } else { current },
                "{replica} while {lagging} lags"
            );
        }
        sim.set(json!({"lag": null})).await;
    }
}

#[tokio::test]
async fn grants_and_revocations_both_arrive_late() {
    let sim = Sim::start().await;
    let (arm, principal) = sim.add_principal().await;
    sim.set(json!({"lag": {"role": 3600}})).await;
    let assignment = sim.owner.assign(&sim.group, READER, &principal).await;
    arm.get(&sim.group).await.is("403 AuthorizationFailed");

    sim.set(json!({"clockSpeed": 100_000})).await;
    eventually("the grant arrives", async || {
        arm.get(&sim.group).await.status == 200
    })
    .await;
    sim.set(json!({"clockSpeed": 1})).await;
    sim.owner.send("DELETE", &assignment, NONE).await.is("200");
    arm.get(&sim.group).await.is("200");
    sim.set(json!({"lag": {"role": 0}})).await;
    arm.get(&sim.group).await.is("403 AuthorizationFailed");
}

#[tokio::test]
async fn raising_a_lag_hides_nothing_that_was_visible() {
    let sim = Sim::start().await;
    let (identity, _) = sim.owner.add_identity(&sim.group, "app").await;
    sim.set(json!({"lag": {"read": 3600}})).await;
    sim.owner.get(&identity).await.is("200");
}
