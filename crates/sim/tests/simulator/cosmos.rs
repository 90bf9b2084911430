//! The data-plane roles of Cosmos DB, and its long-running operations.

use serde_json::{Value, json};

use crate::{
    both_ways::both_ways,
    client::{Answer, Arm, NONE, eventually, guid, with},
    process::Sim,
};

const READER: &str = "00000000-0000-0000-0000-000000000001";
const CONTRIBUTOR: &str = "00000000-0000-0000-0000-000000000002";
const BAD: &str = "400 BadRequest";
const DENIED: &str = "403 AuthorizationFailed";
const STATUS_URL: &str = "azure-asyncoperation";

struct Account<'a> {
    sim: &'a Sim,
    id: String,
    /// The principal id of an identity.
    app: String,
}

impl<'a> Account<'a> {
    /// Its operations do not end before `finish` is called.
    async fn new(sim: &'a Sim) -> Self {
        sim.set(json!({"clockSpeed": 0.0001})).await;
        let name = guid();
        let id = format!(
            "{}/providers/Microsoft.DocumentDB/databaseAccounts/{name}",
            sim.group
        );
        sim.add("resources", json!({"id": id})).await;
        let (_, app) = sim.owner.add_identity(&sim.group, &name).await;
        Self { sim, id, app }
    }

    /// Its writes are answered at once.
    async fn synchronous(sim: &'a Sim) -> Self {
        sim.set(json!({"operationSeconds": 0})).await;
        Self::new(sim).await
    }

    fn new_assignment(&self) -> String {
        format!("{}/sqlRoleAssignments/{}", self.id, guid())
    }

    fn role(&self, guid: &str) -> String {
        format!("{}/sqlRoleDefinitions/{guid}", self.id)
    }

    fn grant(&self, role: &str, below: &str) -> Value {
        let scope = format!("{}{below}", self.id);
        json!({"properties": {"roleDefinitionId": self.role(role), "scope": scope, "principalId": self.app}})
    }

    async fn assign(&self, body: Value) -> Answer {
        self.sim
            .owner
            .send("PUT", &self.new_assignment(), body)
            .await
    }

    async fn define(&self, guid: &str, name: &str, below: &str) -> Answer {
        let properties = json!({
            "roleName": name,
            "assignableScopes": [format!("{}{below}", self.id)],
            "permissions": [{"dataActions": ["Microsoft.DocumentDB/databaseAccounts/readMetadata"]}],
        });
        self.sim
            .owner
            .send("PUT", &self.role(guid), json!({"properties": properties}))
            .await
    }

    async fn list(&self, collection: &str) -> Vec<Value> {
        self.sim
            .owner
            .list(&format!("{}/{collection}", self.id))
            .await
    }

    /// Lets the operation end, and gives its last status.
    async fn finish(&self, accepted: &Answer) -> Answer {
        self.sim.set(json!({"clockSpeed": 1000})).await;
        let owner = &self.sim.owner;
        eventually("the operation ends", async || {
            !poll(owner, accepted, STATUS_URL)
                .await
                .text("/status")
                .ends_with("queued")
        })
        .await;
        self.sim.set(json!({"clockSpeed": 0.0001})).await;
        poll(owner, accepted, STATUS_URL).await
    }
}

async fn poll(arm: &Arm, accepted: &Answer, header: &str) -> Answer {
    arm.get(accepted.header(header).unwrap()).await
}

#[tokio::test]
async fn a_change_shows_only_when_its_operation_has_ended() {
    let sim = Sim::start().await;
    let (account, arm) = (Account::new(&sim).await, &sim.owner);
    let (path, grant) = (
        account.new_assignment(),
        account.grant(READER, "/dbs/Orders"),
    );

    let put = arm
        .send("PUT", &path, grant.clone())
        .await
        .is("202")
        .says("Enqueued");
    poll(arm, &put, STATUS_URL).await.is("200").says("Enqueued");
    poll(arm, &put, "location").await.is("202");
    arm.get(&path).await.is("404 NotFound");
    assert_eq!(sim.read("state").await["cosmosAssignments"], json!([]));

    account.finish(&put).await.says("Succeeded");
    let stored = arm.get(&path).await.is("200").body;
    assert_eq!(stored["properties"], grant["properties"]);
    assert_eq!(poll(arm, &put, "location").await.body, stored);
    assert_eq!(
        sim.read("state").await["cosmosAssignments"],
        json!([stored])
    );

    let delete = arm.send("DELETE", &path, NONE).await.is("202");
    assert_eq!(account.list("sqlRoleAssignments").await, [stored]);
    account.finish(&delete).await.says("Succeeded");
    arm.get(&path).await.is("404 NotFound");
    arm.send("DELETE", &path, NONE).await.is("204");
}

#[tokio::test]
async fn an_account_takes_one_write_at_a_time_and_delays_no_other() {
    let sim = Sim::start().await;
    let (busy, other) = (Account::new(&sim).await, Account::new(&sim).await);
    let first = busy.assign(busy.grant(READER, "")).await.is("202");

    busy.assign(busy.grant(CONTRIBUTOR, ""))
        .await
        .is("412 PreconditionFailed");
    busy.define(&guid(), "Peek", "")
        .await
        .is("412 PreconditionFailed");
    other.assign(other.grant(READER, "")).await.is("202");

    busy.finish(&first).await;
    busy.assign(busy.grant(CONTRIBUTOR, "")).await.is("202");
}

#[tokio::test]
async fn a_polling_url_must_come_back_byte_for_byte() {
    let sim = Sim::start().await;
    let account = Account::new(&sim).await;
    let put = account.assign(account.grant(READER, "")).await.is("202");
    let url = put.header(STATUS_URL).unwrap();
    assert!(url.len() > 3000);
    sim.owner.get(url).await.is("200");
    sim.owner
        .get(&url.replace("%20", "+"))
        .await
        .is("400 InvalidAsyncOperationUrl");
}

#[tokio::test]
async fn only_the_role_of_an_assignment_can_change() {
    let sim = Sim::start().await;
    let (account, arm) = (Account::synchronous(&sim).await, &sim.owner);
    let path = account.new_assignment();
    let put = async |body| arm.send("PUT", &path, body).await;
    put(account.grant(READER, "")).await.is("200");

    put(account.grant(CONTRIBUTOR, ""))
        .await
        .is("200")
        .says(CONTRIBUTOR);
    put(account.grant(READER, "/dbs/orders"))
        .await
        .is(BAD)
        .says("scope");
    put(with(account.grant(READER, ""), "principalId", guid()))
        .await
        .is(BAD)
        .says(&account.app);
    account.assign(account.grant(READER, "")).await.is("200");
    assert_eq!(account.list("sqlRoleAssignments").await.len(), 2);
}

#[tokio::test]
async fn bad_assignments_and_roles_are_refused_at_once() {
    let sim = Sim::start().await;
    let (account, custom) = (Account::synchronous(&sim).await, guid());
    for below in [
        "/sqlDatabases/orders",
        "/dbs/",
        "/dbs/orders/colls",
        "-other",
    ] {
        account
            .assign(account.grant(READER, below))
            .await
            .is(BAD)
            .says("/dbs/NAME");
    }
    account
        .assign(account.grant(&guid(), ""))
        .await
        .is(BAD)
        .says("has no role");

    account
        .define(&custom, "Peek", "/dbs/orders")
        .await
        .is("200");
    account
        .assign(account.grant(&custom, ""))
        .await
        .is(BAD)
        .says("assignable scopes");
    account
        .assign(account.grant(&custom, "/dbs/orders/colls/open"))
        .await
        .is("200");
    account
        .define(&guid(), "Peek", "")
        .await
        .is(BAD)
        .says("already");
    account
        .define(READER, "Mine", "")
        .await
        .is(BAD)
        .says("built-in");

    sim.set(json!({"quotas": {"assignmentsPerCosmosAccount": 1, "rolesPerCosmosAccount": 1}}))
        .await;
    account
        .assign(account.grant(READER, ""))
        .await
        .is(BAD)
        .says("at most 1 role assignments");
    account
        .define(&guid(), "Poke", "")
        .await
        .is(BAD)
        .says("at most 1 custom roles");
}

#[tokio::test]
async fn an_assignment_outlives_its_principal_but_not_its_account() {
    let sim = Sim::start().await;
    let account = Account::synchronous(&sim).await;
    let (identity, principal) = sim.owner.add_identity(&sim.group, "gone").await;
    account
        .assign(with(account.grant(READER, ""), "principalId", principal))
        .await
        .is("200");

    sim.owner.send("DELETE", &identity, NONE).await.is("200");
    assert_eq!(account.list("sqlRoleAssignments").await.len(), 1);
    sim.owner.send("DELETE", &account.id, NONE).await.is("200");
    assert_eq!(sim.read("state").await["cosmosAssignments"], json!([]));
    account
        .assign(account.grant(READER, ""))
        .await
        .is("404 ResourceNotFound");
}

#[tokio::test]
async fn of_the_narrow_built_in_roles_only_account_contributor_can_assign() {
    let sim = Sim::start().await;
    let account = Account::synchronous(&sim).await;
    for (role, outcome) in [
        ("5bd9cd88-fe45-4216-938b-f97437e15450", "200"),
        // Cosmos DB Operator, and Role Based Access Control Administrator.
        ("230815da-be43-4aae-9cb4-875f7bd000aa", DENIED),
        ("f58310d9-a9f6-439a-9e8d-f62e7b41a168", DENIED),
    ] {
        let (arm, principal) = sim.add_principal().await;
        sim.owner.assign(&account.id, role, &principal).await;
        arm.send("PUT", &account.new_assignment(), account.grant(READER, ""))
            .await
            .is(outcome);
    }
}

#[tokio::test]
async fn operations_answer_both_ways() {
    both_ways(async |sim, probes| {
        let account = Account::new(sim).await;
        let actions = ["Microsoft.DocumentDB/databaseAccounts/sqlRoleAssignments/write"];
        let writer = sim.add_principal_allowed(&account.id, &actions).await;
        let path = account.new_assignment();

        let put = writer.send("PUT", &path, account.grant(READER, "")).await.is("202");
        probes.check(put.header("retry-after").is_some(), "false", "true");
        probes.check(put.header("location").unwrap().contains("&h="), "true", "false");
        probes.check(poll(&writer, &put, STATUS_URL).await.outcome(), DENIED, "200");
        // A poll that is refused says nothing about the write.
        poll(&writer, &put, "location").await.is(DENIED);
        account.finish(&put).await.says("Succeeded");

        sim.set(json!({"lag": {"principal": 86000}, "unconfirmed": {"unknownPrincipalAccepted": false}})).await;
        let (_, new) = sim.owner.add_identity(&sim.group, "new").await;
        let mut refusal = account.assign(with(account.grant(READER, ""), "principalId", &*new)).await;
        probes.check(refusal.outcome(), "202", BAD);
        if refusal.status == 202 {
            refusal = account.finish(&refusal).await.says("Failed");
        }
        refusal.says(&new);
        assert_eq!(account.list("sqlRoleAssignments").await.len(), 1);
    })
    .await;
}

#[tokio::test]
async fn assignments_and_roles_answer_both_ways() {
    both_ways(async |sim, probes| {
        let (account, custom) = (Account::synchronous(sim).await, guid());
        account
            .define(&custom, "Peek", "/dbs/Orders")
            .await
            .is("200");
        let roles = account.list("sqlRoleDefinitions").await;
        let types = Vec::from_iter(roles.iter().map(|role| &role["properties"]["type"]));
        probes.check(
            json!(types),
            r#"["BuiltInRole","BuiltInRole","CustomRole"]"#,
            "[1]",
        );

        let assign = async |body| account.assign(body).await.outcome();
        probes.check(
            assign(account.grant(&custom, "/dbs/orders")).await,
            BAD,
            "200",
        );
        probes.check(
            assign(account.grant(&guid(), "")).await,
            BAD,
            "404 NotFound",
        );
        probes.check(
            assign(with(account.grant(READER, ""), "principalId", guid())).await,
            BAD,
            "200",
        );
        account.assign(account.grant(READER, "")).await.is("200");
        probes.check(assign(account.grant(READER, "")).await, "200", BAD);
    })
    .await;
}
