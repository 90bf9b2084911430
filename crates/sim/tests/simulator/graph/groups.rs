//! Groups and their members.

use serde_json::json;

use super::{BAD, DENIED, Graph, NOT_FOUND, add_group, ids, reference};
use crate::{
    both_ways::both_ways,
    client::{ARM_SCOPE, NONE, guid},
    process::Sim,
};

#[tokio::test]
async fn a_member_is_added_once_and_shows_everywhere_but_in_the_list_of_members() {
    let sim = Sim::start().await;
    let (admin, group) = (
        Graph::admin(&sim).await,
        add_group(&sim, "security", &[]).await,
    );
    let (_, app) = sim.owner.add_identity(&sim.group, "app").await;

    admin.add_member(&group, &app).await.is("204");
    admin
        .add_member(&group, &app)
        .await
        .is(BAD)
        .says("already exist");
    admin.add_member(&group, &guid()).await.is(NOT_FOUND);
    admin
        .add_member("orders", &app)
        .await
        .is(BAD)
        .says("Invalid object identifier");
    assert_eq!(admin.groups_of(&app).await, [&*group]);
    assert_eq!(
        sim.read("state").await["directoryGroups"][0]["members"],
        json!([app])
    );
    let members = admin.url(&format!("groups/{group}/members"));
    assert_eq!(ids(&admin.client.get(&members).await), [""; 0]);
    assert_eq!(
        ids(&admin.client.get(&members.replace("v1.0", "beta")).await),
        [&*app]
    );

    admin.remove_member(&group, &app).await.is("204");
    admin.remove_member(&group, &app).await.is(NOT_FOUND);
    assert_eq!(admin.groups_of(&app).await, [""; 0]);
}

#[tokio::test]
async fn a_removal_without_ref_deletes_the_member_itself() {
    let sim = Sim::start().await;
    let (admin, owner, member) = (
        Graph::admin(&sim).await,
        Graph::with(&sim, &[]).await,
        Graph::with(&sim, &[]).await,
    );
    let group = add_group(&sim, "security", &[&owner.id]).await;
    owner.add_member(&group, &member.id).await.is("204");
    let path = format!("groups/{group}/members/{}", member.id);

    owner.send("DELETE", &path, NONE).await.is(DENIED);
    admin.send("DELETE", &path, NONE).await.is("204");

    admin
        .get(&format!("servicePrincipals/{}", member.id))
        .await
        .is(NOT_FOUND);
    sim.token(&member.login, ARM_SCOPE)
        .await
        .is("400 AADSTS700016");
}

#[tokio::test]
async fn only_security_groups_take_a_service_principal() {
    let sim = Sim::start().await;
    let admin = Graph::admin(&sim).await;
    for (kind, shown_by, why) in [
        ("microsoft365", r#""groupTypes":["Unified"]"#, "only users"),
        (
            "dynamic",
            r#""groupTypes":["DynamicMembership"]"#,
            "its rule",
        ),
        ("mailEnabled", r#""mailEnabled":true"#, "mail-enabled"),
        (
            "onPremises",
            r#""onPremisesSyncEnabled":true"#,
            "on premises",
        ),
    ] {
        let group = add_group(&sim, kind, &[]).await;
        admin
            .get(&format!("groups/{group}"))
            .await
            .says(shown_by)
            .says(r#""isAssignableToRole":null"#);
        admin.add_member(&group, &admin.id).await.is(BAD).says(why);
    }
    assert_eq!(
        admin
            .ids("groups?$filter=displayName eq 'the team''s dynamic'")
            .await
            .len(),
        1
    );
    admin
        .get("groups?$filter=displayName eq 'the team's dynamic'")
        .await
        .is("400 Request_UnsupportedQuery");
}

#[tokio::test]
async fn members_are_changed_by_owners_and_by_tenant_wide_permissions() {
    let sim = Sim::start().await;
    let (members, read) = ("GroupMember.ReadWrite.All", "Application.Read.All");
    let roles = "RoleManagement.ReadWrite.Directory";
    let rows: [(&str, bool, &[&str], &str); 7] = [
        ("security", false, &[], DENIED),
        ("security", false, &["Directory.Read.All"], DENIED),
        ("security", false, &[members], DENIED),
        ("security", false, &[members, read], "204"),
        ("security", true, &[], "204"),
        ("roleAssignable", true, &[members, read], DENIED),
        ("roleAssignable", false, &[members, read, roles], "204"),
    ];
    for (kind, is_owner, permissions, outcome) in rows {
        let caller = Graph::with(&sim, permissions).await;
        let group = add_group(&sim, kind, &Vec::from_iter(is_owner.then_some(&*caller.id))).await;
        let got = caller.add_member(&group, &caller.id).await.outcome();
        assert_eq!(got, outcome, "{kind}, owner: {is_owner}, {permissions:?}");
    }
}

#[tokio::test]
async fn owning_a_group_shows_neither_its_members_nor_other_groups() {
    let sim = Sim::start().await;
    let (admin, owner) = (
        Graph::admin(&sim).await,
        Graph::with(&sim, &["Application.Read.All"]).await,
    );
    let (own, other) = (
        add_group(&sim, "security", &[]).await,
        add_group(&sim, "security", &[]).await,
    );
    let owners = format!("groups/{own}/owners/$ref");
    owner
        .send("POST", &owners, reference(&owner.id))
        .await
        .is(DENIED);
    admin
        .send("POST", &owners, reference(&owner.id))
        .await
        .is("204");
    admin.add_member(&other, &admin.id).await.is("204");

    owner.get(&format!("groups/{own}")).await.is("200");
    owner.get(&format!("groups/{own}/members")).await.is(DENIED);
    owner.get(&format!("groups/{other}")).await.is(DENIED);
    let member_of = format!("servicePrincipals/{}/memberOf", admin.id);
    owner
        .get(&member_of)
        .await
        .says(&other)
        .says(r#""displayName":null"#);
    Graph::with(&sim, &[])
        .await
        .get(&member_of)
        .await
        .is(DENIED);

    admin
        .send(
            "DELETE",
            &format!("groups/{own}/owners/{}/$ref", owner.id),
            NONE,
        )
        .await
        .is("204");
    owner.add_member(&own, &admin.id).await.is(DENIED);
}

#[tokio::test]
async fn several_members_are_added_all_or_none() {
    let sim = Sim::start().await;
    let (admin, group) = (
        Graph::admin(&sim).await,
        add_group(&sim, "security", &[]).await,
    );
    let add = async |members: &[&str]| {
        let urls = Vec::from_iter(members.iter().map(|id| reference(id)["@odata.id"].take()));
        admin
            .send(
                "PATCH",
                &format!("groups/{group}"),
                json!({"members@odata.bind": urls}),
            )
            .await
    };
    add(&[&admin.id, &guid()]).await.is(NOT_FOUND);
    add(&[&*admin.id; 21]).await.is(BAD).says("at most 20");
    assert_eq!(admin.groups_of(&admin.id).await, [""; 0]);
    add(&[&admin.id]).await.is("204");
    assert_eq!(admin.groups_of(&admin.id).await, [&*group]);
}

#[tokio::test]
async fn tokens_and_check_member_groups_are_transitive() {
    let sim = Sim::start().await;
    let admin = Graph::admin(&sim).await;
    let mut groups = [
        add_group(&sim, "security", &[]).await,
        add_group(&sim, "security", &[]).await,
    ];
    groups.sort();
    admin.add_member(&groups[0], &admin.id).await.is("204");
    admin.add_member(&groups[1], &groups[0]).await.is("204");

    assert_eq!(admin.groups_of(&admin.id).await, groups[..1]);
    let check = format!("directoryObjects/{}/checkMemberGroups", admin.id);
    let checked = admin
        .send("POST", &check, json!({"groupIds": [groups[1], guid()]}))
        .await;
    assert_eq!(checked.body["value"], json!([groups[1]]));
    assert_eq!(admin.claims(&sim, ARM_SCOPE).await["groups"], json!(groups));

    sim.set(json!({"quotas": {"groupsPerToken": 1}})).await;
    let claims = admin.claims(&sim, ARM_SCOPE).await;
    assert_eq!(
        (&claims["groups"], &claims["_claim_names"]["groups"]),
        (&NONE, &json!("src1"))
    );
}

#[tokio::test]
async fn a_lagging_directory_misses_new_members_and_keeps_removed_ones() {
    let sim = Sim::start().await;
    let admin = Graph::admin(&sim).await;
    let (old, new) = (
        add_group(&sim, "security", &[]).await,
        add_group(&sim, "security", &[]).await,
    );
    admin.add_member(&old, &admin.id).await.is("204");
    sim.set(json!({"lag": {"directory": 3600}})).await;

    let (_, app) = sim.owner.add_identity(&sim.group, "app").await;
    admin.add_member(&new, &app).await.is(NOT_FOUND);
    admin.add_member(&new, &admin.id).await.is("204");
    admin
        .add_member(&new, &admin.id)
        .await
        .is(BAD)
        .says("already exist");
    admin.remove_member(&new, &admin.id).await.is(NOT_FOUND);
    admin.remove_member(&old, &admin.id).await.is("204");
    admin
        .remove_member(&old, &admin.id)
        .await
        .is(BAD)
        .says("do not exist");
    assert_eq!(admin.groups_of(&admin.id).await, [&*old]);
    assert_eq!(admin.claims(&sim, ARM_SCOPE).await["groups"], json!([old]));

    sim.set(json!({"lag": null})).await;
    assert_eq!(admin.claims(&sim, ARM_SCOPE).await["groups"], json!([new]));
}

#[tokio::test]
async fn groups_answer_both_ways() {
    both_ways(async |sim, probes| {
        let (admin, owner) = (Graph::admin(sim).await, Graph::with(sim, &[]).await);
        let tenant_wide =
            Graph::with(sim, &["GroupMember.ReadWrite.All", "Application.Read.All"]).await;
        let group = add_group(sim, "security", &[&owner.id]).await;
        probes.check(
            owner.get(&format!("groups/{group}")).await.outcome(),
            "200",
            DENIED,
        );
        probes.check(
            owner.add_member(&group, &owner.id).await.outcome(),
            "204",
            DENIED,
        );
        probes.check(
            tenant_wide.add_member(&group, &admin.id).await.outcome(),
            "204",
            DENIED,
        );
        probes.check(
            admin.get(&format!("groups/{}", guid())).await.outcome(),
            NOT_FOUND,
            "404 ResourceNotFound",
        );
        let dynamic = add_group(sim, "dynamic", &[]).await;
        probes.check(
            admin.add_member(&dynamic, &admin.id).await.outcome(),
            BAD,
            DENIED,
        );

        let (identity, gone) = sim.owner.add_identity(&sim.group, "gone").await;
        admin.add_member(&group, &gone).await.is("204");
        sim.owner.send("DELETE", &identity, NONE).await.is("200");
        let members = admin
            .url(&format!("groups/{group}/members"))
            .replace("v1.0", "beta");
        probes.check(
            ids(&admin.client.get(&members).await).contains(&gone),
            "false",
            "true",
        );

        sim.set(json!({"lag": {"directory": 3600}})).await;
        let new = add_group(sim, "security", &[]).await;
        probes.check(
            admin.add_member(&new, &admin.id).await.outcome(),
            NOT_FOUND,
            BAD,
        );
        let path = format!("groups/{new}");
        let mut reads = [admin.get(&path).await.status, admin.get(&path).await.status];
        reads.sort_unstable();
        probes.check(json!(reads), "[404,404]", "[200,404]");
    })
    .await;
}
