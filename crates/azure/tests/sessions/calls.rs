//! Every call, and the class of each refusal.

use azbind_core::{
    arm::{AssignmentId, IdentityId, RoleId},
    azure::{
        Credential, FailureKind::*, Freshness, Identity, Read, Response, RoleAssignment, Tags,
        Write,
    },
    grants::Held,
};
use futures::future::join_all;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::simulator::*;

const NOW: Freshness = Freshness::NOW;

#[tokio::test]
async fn an_identity_from_creation_to_deletion() {
    let sim = Sim::start().await;
    let id = sim.id("app");
    assert_eq!(
        sim.ask(Read::Identity(id.clone())).await,
        Response::Identity(None)
    );

    let made = sim.identity("app").await;
    assert_eq!(made.tags["azbind-binding"], "app");
    assert_eq!(
        sim.ask(create(&id)).await,
        Response::Identity(Some(made.clone()))
    );

    let tags = Tags::from([("only".into(), "this".into())]);
    let set_tags = Write::SetTags {
        id: id.clone(),
        tags: tags.clone(),
    };
    let tagged = Identity { tags, ..made };
    assert_eq!(
        sim.ask(set_tags.clone()).await,
        Response::Identity(Some(tagged.clone()))
    );
    assert_eq!(
        sim.ask(Read::Identity(id.clone())).await,
        Response::Identity(Some(tagged.clone()))
    );
    for scope in [&sim.group, &sim.subscription] {
        assert_eq!(
            sim.ask(identities(scope, NOW)).await,
            Response::Identities(vec![tagged.clone()])
        );
    }

    sim.done(Write::DeleteIdentity(id.clone())).await;
    sim.done(Write::DeleteIdentity(id.clone())).await;
    assert_eq!(sim.ask(set_tags).await, Response::Identity(None));
    assert_eq!(sim.ask(Read::Identity(id)).await, Response::Identity(None));
}

#[tokio::test]
async fn credentials_are_written_one_at_a_time() {
    let sim = Sim::start().await;
    let id = sim.identity("app").await.id;
    let names = ["one", "two", "three", "four"];
    let writes = join_all(names.map(|name| sim.done(trust(&id, name))));
    assert_eq!(sim.statuses(writes).await, [201; 4]);

    let twin = Write::PutCredential {
        identity: id.clone(),
        credential: Credential {
            name: "twin".into(),
            ..credential("one")
        },
    };
    sim.fails(twin, Duplicate, "BadRequest").await;

    for name in ["two", "three", "four", "four", ".."] {
        let delete = Write::DeleteCredential {
            identity: id.clone(),
            name: name.into(),
        };
        assert!(perform(&sim.session, delete).await.is_ok() || name == "..");
    }
    assert_eq!(
        sim.ask(Read::Credentials(id)).await,
        Response::Credentials(vec![credential("one")])
    );
}

#[tokio::test]
async fn an_assignment_from_creation_to_deletion() {
    let sim = Sim::start().await;
    let principal = sim.identity("app").await.principal_id;
    let plain = assignment(&sim.group, READER, principal, "app");
    let condition = "@Resource[Microsoft.Storage/storageAccounts:name] StringEquals 'a'";
    let conditional = RoleAssignment {
        condition: Some(condition.into()),
        ..plain.clone()
    };
    let get = get_assignment(plain.id.clone());

    for wanted in [&conditional, &plain] {
        sim.done(put_assignment(wanted.clone())).await;
        assert_eq!(
            sim.ask(get.clone()).await,
            Response::Grant(Some(Held::ArmRole(wanted.clone())))
        );
    }
    let stored = sim.control("GET", "state", Value::Null).await["assignments"].take();
    let ours = stored
        .as_array()
        .unwrap()
        .iter()
        .find(|a| a["name"] == plain.id.name.to_string());
    assert_eq!(
        ours.unwrap()["properties"]["principalType"],
        "ServicePrincipal"
    );
    let listed = sim.ask(assignments_of("app", &sim.subscription, NOW)).await;
    assert_eq!(listed, listing(vec![plain.clone()]));
    let held = sim
        .session
        .list_assignments(principal, &sim.subscription)
        .await;
    let created_on = ours.unwrap()["properties"]["createdOn"].as_str().unwrap();
    let dated = RoleAssignment {
        created_at: Some(format!("{}Z", &created_on[..19]).parse().unwrap()),
        ..plain.clone()
    };
    assert_eq!(held.unwrap(), [dated]);

    let id = AssignmentId {
        name: Uuid::new_v4(),
        ..plain.id.clone()
    };
    let twin = put_assignment(RoleAssignment {
        id,
        ..plain.clone()
    });
    sim.fails(twin, Duplicate, "RoleAssignmentExists").await;

    sim.done(delete_assignment(plain.id.clone())).await;
    sim.done(delete_assignment(plain.id)).await;
    assert_eq!(sim.ask(get).await, Response::Grant(None));
}

#[tokio::test]
async fn what_is_missing_is_named_whichever_way_azure_says_it() {
    for other_way in [false, true] {
        let switches = json!({
            "otherErrorCodes": other_way, "otherErrorStatuses": other_way,
            "missingGroupIsResourceNotFound": other_way, "unknownRoleNameIsNotFound": other_way,
        });
        let sim = Sim::with(
            json!({"latency": "none", "throttling": false, "unconfirmed": switches}),
            fast(),
        )
        .await;
        let group = sim.absent_group();
        let id = IdentityId::new(&group, "app").unwrap();
        let principal = sim.identity("app").await.principal_id;
        let nowhere = assignment(&group, READER, principal, "app");
        for (read, response) in [
            (Read::Identity(id.clone()), Response::Identity(None)),
            (identities(&group, NOW), Response::Identities(vec![])),
            (
                Read::Credentials(sim.id("absent")),
                Response::Credentials(vec![]),
            ),
            (get_assignment(nowhere.id.clone()), Response::Grant(None)),
            (assignments_of("app", &group, NOW), listing(vec![])),
            (
                find_role("No Such Role", &sim.group, NOW),
                Response::Role(None),
            ),
        ] {
            assert_eq!(sim.ask(read.clone()).await, response, "{read}");
        }
        for deletion in [
            Write::DeleteIdentity(id.clone()),
            Write::DeleteCredential {
                identity: sim.id("absent"),
                name: "one".into(),
            },
            delete_assignment(nowhere.id.clone()),
        ] {
            sim.done(deletion).await;
        }
        sim.fails(get_group(&group, NOW), GroupMissing, "NotFound")
            .await;
        sim.fails(create(&id), GroupMissing, "absent").await;
        sim.fails(put_assignment(nowhere), ScopeMissing, "absent")
            .await;
        sim.fails(
            trust(&sim.id("absent"), "one"),
            NotYet,
            "ParentResourceNotFound",
        )
        .await;
        let no_role = assignment(&sim.group, RoleId(Uuid::new_v4()), principal, "app");
        sim.fails(
            put_assignment(no_role),
            RoleMissing,
            "RoleDefinitionDoesNotExist",
        )
        .await;
    }
}

#[tokio::test]
async fn refusals_that_need_a_person() {
    let sim = Sim::start().await;
    let app = sim.identity("app").await;
    let grant = put_assignment(assignment(&sim.group, CONTRIBUTOR, app.principal_id, "app"));

    let reader = sim.reader_at(&sim.group).await;
    assert_eq!(
        perform(&reader, grant.clone()).await.unwrap_err().kind,
        Forbidden
    );

    let moved = Write::CreateIdentity {
        id: app.id.clone(),
        location: "eastus".into(),
        tags: Tags::new(),
    };
    sim.fails(moved, Rejected, "InvalidResourceLocation").await;

    let quotas = json!({"assignmentsPerSubscription": 1, "directoryObjects": 1});
    sim.control("PATCH", "settings", json!({"quotas": quotas}))
        .await;
    sim.fails(grant, Quota, "RoleAssignmentLimitExceeded").await;
    sim.fails(create(&sim.id("second")), Quota, "Directory_QuotaExceeded")
        .await;

    for (status, code, kind) in [
        (409, "ScopeLocked", Locked),
        (403, "RequestDisallowedByPolicy", Rejected),
    ] {
        sim.fault(json!({"fault": "error", "status": status, "code": code}))
            .await;
        sim.fails(Write::DeleteIdentity(app.id.clone()), kind, code)
            .await;
    }
}

#[tokio::test]
async fn roles_are_found_by_name_even_where_the_scope_is_no_help() {
    let sim = Sim::start().await;
    let found = Response::Role(Some(READER));
    assert_eq!(sim.ask(find_role("rEADER", &sim.group, NOW)).await, found);
    assert_eq!(
        sim.ask(find_role("Reader", &sim.absent_group(), NOW)).await,
        found
    );

    sim.fault(
        json!({"fault": "error", "status": 403, "code": "AuthorizationFailed", "path": "/main/"}),
    )
    .await;
    assert_eq!(sim.ask(find_role("Reader", &sim.group, NOW)).await, found);
    sim.heal().await;

    let quoted = find_role("x' or roleName eq 'Owner", &sim.group, NOW);
    assert_eq!(sim.ask(quoted).await, Response::Role(None));
    assert_eq!(
        sim.session.role_name(READER, &sim.group).await,
        Ok(Some("Reader".into()))
    );
    assert_eq!(
        sim.session.role_name(RoleId(Uuid::nil()), &sim.group).await,
        Ok(None)
    );
}
