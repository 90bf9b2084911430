//! What callers share: listings, role names and locations.

use azbind_core::{
    arm::IdentityId,
    azure::{Concern, FailureKind, Freshness, Read, Response, Write},
    grants::Place,
};
use futures::future::join_all;
use serde_json::json;

use crate::simulator::*;

#[tokio::test]
async fn many_callers_cost_one_request() {
    let sim = Sim::start().await;
    for call in [
        identities as fn(&_, _) -> _,
        get_group,
        |scope, freshness| assignments_of("app", scope, freshness),
        |scope, freshness| find_role("Reader", scope, freshness),
    ] {
        let crowd = join_all((0..50).map(|_| sim.ask(call(&sim.group, AN_HOUR))));
        assert_eq!(sim.statuses(crowd).await, [200]);
        assert_eq!(
            sim.statuses(sim.ask(call(&sim.group, Freshness::NOW)))
                .await,
            [200]
        );
    }
}

#[tokio::test]
async fn a_binding_gets_only_what_concerns_it() {
    let sim = Sim::start().await;
    let [app, borrowed, other] = [
        sim.identity("app").await,
        sim.identity("borrowed").await,
        sim.identity("other").await,
    ];
    let claimed = assignment(&sim.group, CONTRIBUTOR, other.principal_id, "app");
    let held = assignment(&sim.group, READER, borrowed.principal_id, "other");
    let unrelated = assignment(&sim.group, READER, other.principal_id, "other");
    for grant in [&claimed, &held, &unrelated] {
        sim.done(put_assignment(grant.clone())).await;
    }
    let concern = Concern::Binding {
        owner: owner("app"),
        principals: vec![borrowed.principal_id],
    };
    let (scope, freshness) = (sim.subscription.clone(), AN_HOUR);

    let list = Read::Identities {
        scope: scope.clone(),
        concern: concern.clone(),
        freshness,
    };
    assert_eq!(
        sim.ask(list).await,
        Response::Identities(vec![app, borrowed])
    );
    let mut expected = vec![claimed, held];
    expected.sort_by_key(|grant| grant.id.clone());
    let list = Read::Grants {
        place: Place::ArmRole(scope),
        concern,
        freshness,
    };
    assert_eq!(sim.ask(list).await, listing(expected));
}

/// Makes a credential as binding `app` would, and returns what a search for it must find.
async fn leave_credential(sim: &Sim, identity: &IdentityId) -> Response {
    let mut credential = credential("app");
    credential.name = owner("app").credential_name(&credential.issuer, &credential.subject);
    sim.done(Write::PutCredential {
        identity: identity.clone(),
        credential: credential.clone(),
    })
    .await;
    Response::OwnedCredentials(vec![(identity.clone(), credential)])
}

#[tokio::test]
async fn a_search_reads_each_identity_once_until_we_write_to_it() {
    let sim = Sim::start().await;
    let lent = sim.identity("lent").await.id;
    let search = |binding| {
        sim.ask(Read::OwnedCredentials {
            among: vec![lent.clone(), sim.id("absent")],
            owner: owner(binding),
            freshness: AN_HOUR,
        })
    };
    let crowd = join_all((0..50).map(|_| search("app")));
    assert_eq!(sim.statuses(crowd).await.len(), 2);

    let found = leave_credential(&sim, &lent).await;
    let statuses = sim.statuses(async {
        assert_eq!(search("app").await, found);
        assert_eq!(
            search("other").await,
            Response::OwnedCredentials(Vec::new())
        );
    });
    assert_eq!(statuses.await, [200]);
}

#[tokio::test]
async fn a_search_goes_on_past_a_refusal_but_not_past_an_outage() {
    let sim = Sim::start().await;
    let closed = sim.identity("closed").await.id;
    let open = sim.identity("open").await.id;
    let found = leave_credential(&sim, &open).await;
    let search = |freshness| Read::OwnedCredentials {
        among: vec![closed.clone(), open.clone()],
        owner: owner("app"),
        freshness,
    };
    let refuse = |status: u16, code: &str| {
        sim.fault(json!({"fault": "error", "path": "/closed/", "status": status, "code": code}))
    };

    refuse(500, "InternalServerError").await;
    sim.fails(search(AN_HOUR), FailureKind::Unavailable, "500")
        .await;

    // Only the want of a right is remembered.
    for (status, code, asked_again) in [
        (400, "InvalidSubscriptionId", vec![400]),
        (403, "AuthorizationFailed", vec![]),
    ] {
        refuse(status, code).await;
        assert_eq!(sim.ask(search(Freshness::NOW)).await, found);
        assert_eq!(sim.statuses(sim.ask(search(AN_HOUR))).await, asked_again);
    }
}

#[tokio::test]
async fn a_search_for_claims_lists_a_scope_only_if_its_subscription_does_not_show_it() {
    let sim = Sim::start().await;
    let principal = sim.identity("app").await.principal_id;
    let grant = assignment(&sim.group, READER, principal, "app");
    sim.done(put_assignment(grant.clone())).await;
    for (stops, requests) in [(false, 1), (true, 2)] {
        let switches = json!({"unconfirmed": {"unfilteredListStopsAtScope": stops}});
        sim.control("PATCH", "settings", switches).await;
        let search = Read::ClaimedRoles {
            scopes: vec![sim.group.clone()],
            owner: owner("app"),
            freshness: Freshness::NOW,
        };
        let statuses = sim.statuses(async {
            let found = sim.ask(search).await;
            assert_eq!(found, listing(vec![grant.clone()]));
        });
        assert_eq!(statuses.await.len(), requests);
    }
}

#[tokio::test]
async fn cached_listings_follow_our_own_writes() {
    let sim = Sim::start().await;
    let lists = async || {
        let mut replies = Vec::new();
        for call in [
            identities(&sim.group, AN_HOUR),
            assignments_of("app", &sim.subscription, AN_HOUR),
        ] {
            replies.push(sim.ask(call).await);
        }
        replies
    };
    let empty = lists().await;
    let statuses = sim.statuses(async {
        let app = sim.identity("app").await;
        let grant = assignment(&sim.group, READER, app.principal_id, "app");
        sim.done(put_assignment(grant.clone())).await;
        let written = [
            Response::Identities(vec![app.clone()]),
            listing(vec![grant.clone()]),
        ];
        assert_eq!(lists().await, written);
        sim.done(delete_assignment(grant.id)).await;
        sim.done(Write::DeleteIdentity(app.id)).await;
        assert_eq!(lists().await, empty);
    });
    assert_eq!(statuses.await, [201, 201, 200, 200]);
}

#[tokio::test]
async fn a_listing_that_a_write_overtook_still_shows_it() {
    let sim = Sim::start().await;
    sim.fault(json!({"fault": "hold", "method": "GET"})).await;
    let (listed, made) = tokio::join!(sim.ask(identities(&sim.group, AN_HOUR)), async {
        eventually(async || !sim.log("holds").await.is_empty()).await;
        let made = sim.identity("app").await;
        sim.heal().await;
        made
    });
    assert_eq!(listed, Response::Identities(vec![made]));
}

#[tokio::test]
async fn a_write_whose_reply_was_lost_makes_the_next_listing_ask_again() {
    let sim = Sim::start().await;
    sim.ask(identities(&sim.group, AN_HOUR)).await;
    sim.fault(json!({"fault": "reset", "when": "after", "count": 1}))
        .await;
    sim.fails(
        create(&sim.id("app")),
        FailureKind::Unavailable,
        "broke off",
    )
    .await;

    let listed = sim.ask(identities(&sim.group, AN_HOUR)).await;
    assert!(matches!(listed, Response::Identities(found) if found.len() == 1));
}

#[tokio::test]
async fn forbidden_is_remembered_and_an_outage_is_not() {
    let sim = Sim::start().await;
    let reader = sim.reader_at(&sim.group).await;
    let forbidden = async {
        for _ in 0..3 {
            let outcome = perform(&reader, assignments_of("app", &sim.subscription, AN_HOUR)).await;
            assert_eq!(outcome.unwrap_err().kind, FailureKind::Forbidden);
        }
    };
    assert_eq!(sim.statuses(forbidden).await, [403]);

    sim.fault(json!({"fault": "error", "count": 1})).await;
    let list = || identities(&sim.group, AN_HOUR);
    let crowd = join_all((0..5).map(|_| sim.fails(list(), FailureKind::Unavailable, "500")));
    assert_eq!(sim.statuses(crowd).await, [500]);
    assert_eq!(sim.statuses(sim.ask(list())).await, [200]);
}

#[tokio::test]
async fn a_role_name_serves_the_tenant_until_azure_denies_the_role() {
    let sim = Sim::start().await;
    let principal = sim.identity("app").await.principal_id;
    let find = |scope| sim.statuses(sim.ask(find_role("Reader", scope, AN_HOUR)));
    assert_eq!(find(&sim.group).await, [200]);
    assert!(find(&sim.subscription).await.is_empty());

    let code = "RoleDefinitionDoesNotExist";
    sim.fault(json!({"fault": "error", "status": 400, "code": code, "count": 1}))
        .await;
    let grant = put_assignment(assignment(&sim.group, READER, principal, "app"));
    sim.fails(grant, FailureKind::RoleMissing, code).await;
    assert_eq!(find(&sim.group).await, [200]);
}

#[tokio::test]
async fn a_fresh_list_for_a_principal_reaches_below_its_scope_either_way() {
    let sim = Sim::start().await;
    let principal = sim.identity("app").await.principal_id;
    let grant = assignment(&sim.group, READER, principal, "app");
    sim.done(put_assignment(grant.clone())).await;
    for stops in [false, true] {
        let switches = json!({"unconfirmed": {"unfilteredListStopsAtScope": stops}});
        sim.control("PATCH", "settings", switches).await;
        let list = Read::Grants {
            place: Place::ArmRole(sim.subscription.clone()),
            concern: Concern::Binding {
                owner: owner("app"),
                principals: vec![principal],
            },
            freshness: Freshness::NOW,
        };
        assert_eq!(sim.ask(list).await, listing(vec![grant.clone()]));
    }
}
