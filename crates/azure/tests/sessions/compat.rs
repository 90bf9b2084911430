//! The methods that are kept for programs written against 0.1.0.

#![allow(deprecated)]

use azbind_azure::{Caller, Priority};
use azbind_core::azure::{Assignment, Call, FailureKind, Freshness, Reply};

use crate::simulator::{READER, Sim, assignment};

#[tokio::test]
async fn released_calls_get_released_replies() {
    let sim = Sim::start().await;
    let caller = Caller {
        tenant: "team".into(),
        priority: Priority::Change,
    };
    let perform = async |call| sim.session.perform(&call, &caller).await;
    let group = sim.absent_group();
    let get_group = Call::GetGroup {
        group: group.clone(),
        freshness: Freshness::NOW,
    };
    let failure = perform(get_group.clone()).await.unwrap_err();
    assert_eq!(failure.kind, FailureKind::GroupMissing);

    sim.session.create_group(&group, "eastus").await.unwrap();
    let principal = sim.identity("app").await.principal_id;
    let grant = Assignment::from(assignment(&group, READER, principal, "app"));
    for (call, reply) in [
        (get_group, Reply::Location("eastus".into())),
        (Call::PutAssignment(grant.clone()), Reply::Done),
        (
            Call::GetAssignment(grant.id.clone()),
            Reply::Assignment(Some(grant)),
        ),
    ] {
        assert_eq!(perform(call).await, Ok(reply));
    }
}
