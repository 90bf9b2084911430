//! The access policies of key vaults.

use serde_json::{Value, json};

use crate::{
    both_ways::both_ways,
    client::{Answer, Arm, NONE, guid, located},
    process::Sim,
};

const BAD: &str = "400 BadRequest";

struct Vault<'a> {
    sim: &'a Sim,
    id: String,
}

impl<'a> Vault<'a> {
    async fn new(sim: &'a Sim, properties: Value) -> Self {
        let id = format!(
            "{}/providers/Microsoft.KeyVault/vaults/{}",
            sim.group,
            guid()
        );
        sim.add("resources", json!({"id": id, "properties": properties}))
            .await;
        Self { sim, id }
    }

    fn entry(&self, principal: &str, secrets: &[&str]) -> Value {
        json!({"tenantId": self.sim.about["tenantId"], "objectId": principal, "permissions": {"secrets": secrets}})
    }

    async fn send(&self, arm: &Arm, operation: &str, entries: &[Value]) -> Answer {
        let path = format!("{}/accessPolicies/{operation}", self.id);
        arm.send(
            "PUT",
            &path,
            json!({"properties": {"accessPolicies": entries}}),
        )
        .await
    }

    async fn update(&self, operation: &str, principal: &str, secrets: &[&str]) -> Answer {
        self.send(
            &self.sim.owner,
            operation,
            &[self.entry(principal, secrets)],
        )
        .await
    }

    async fn entries(&self) -> Value {
        self.sim.owner.get(&self.id).await.is("200").body["properties"]["accessPolicies"].take()
    }
}

#[tokio::test]
async fn an_entry_is_merged_replaced_and_removed_without_touching_others() {
    let sim = Sim::start().await;
    let (vault, app, other) = (Vault::new(&sim, json!({})).await, guid(), guid());
    let holds = async |secrets: &[&str]| {
        assert_eq!(
            vault.entries().await,
            json!([vault.entry(&other, &["all"]), vault.entry(&app, secrets)])
        );
    };
    vault.update("add", &other, &["all"]).await.is("200");
    vault.update("add", &app, &["Get", "list"]).await.is("200");

    let merged = vault.update("add", &app, &["get", "set"]).await.is("200");
    assert_eq!(merged.text("/id"), format!("{}/accessPolicies/", vault.id));
    assert_eq!(
        merged.body["properties"]["accessPolicies"],
        json!([vault.entry(&app, &["Get", "list", "set"])])
    );

    vault
        .update("remove", &app, &["get", "set"])
        .await
        .is("200");
    holds(&["Get", "list"]).await;
    vault.update("replace", &app, &["list"]).await.is("200");
    holds(&["list"]).await;
    vault.update("remove", &app, &["list"]).await.is("200");
    assert_eq!(
        vault.entries().await,
        json!([vault.entry(&other, &["all"])])
    );
}

#[tokio::test]
async fn a_put_of_the_vault_replaces_every_entry_and_keeps_its_model() {
    let sim = Sim::start().await;
    let vault = Vault::new(&sim, json!({"enableRbacAuthorization": false})).await;
    vault.update("add", &guid(), &["get"]).await.is("200");

    let rewritten = sim.owner.send("PUT", &vault.id, located()).await.is("200");
    assert_eq!(
        rewritten.body["properties"]["enableRbacAuthorization"],
        false
    );
    assert_eq!(vault.entries().await, json!([]));

    let new = sim
        .owner
        .send("PUT", &format!("{}-new", vault.id), located())
        .await
        .is("201");
    assert_eq!(new.body["properties"]["enableRbacAuthorization"], true);
}

#[tokio::test]
async fn bad_requests_are_refused_and_change_nothing() {
    let sim = Sim::start().await;
    let (vault, app, owner) = (Vault::new(&sim, json!({})).await, guid(), &sim.owner);
    vault
        .update("add", &app, &["get", "sign"])
        .await
        .is(BAD)
        .says("'sign' is not a permission on secrets");
    vault
        .update("add", "app", &["get"])
        .await
        .is(BAD)
        .says("objectId");
    let mut foreign = vault.entry(&app, &["get"]);
    foreign["tenantId"] = guid().into();
    vault
        .send(owner, "add", &[foreign])
        .await
        .is(BAD)
        .says("tenantId");
    let many = |count| Vec::from_iter((0..count).map(|_| vault.entry(&guid(), &["get"])));
    vault
        .send(owner, "add", &many(17))
        .await
        .is(BAD)
        .says("at most 16");
    sim.set(json!({"quotas": {"policiesPerVault": 2}})).await;
    vault
        .send(owner, "add", &many(3))
        .await
        .is(BAD)
        .says("at most 2");
    assert_eq!(vault.entries().await, json!([]));

    let add = format!("{}/accessPolicies/add", vault.id);
    owner.get(&add).await.is("405 MethodNotAllowed");
    let retiring = format!("{}{add}?api-version=2024-11-01", owner.endpoint);
    owner
        .send("PUT", &retiring, NONE)
        .await
        .is("400 NoRegisteredProviderFound");
}

#[tokio::test]
async fn reads_lag_and_writes_exclude_each_other() {
    let sim = Sim::start().await;
    let (vault, app) = (Vault::new(&sim, json!({})).await, guid());
    sim.set(json!({"lag": {"read": 3600}})).await;
    vault.update("add", &app, &["get"]).await.is("200");
    assert_eq!(vault.entries().await, json!([]));

    // Whichever write arrives first now lasts for hours.
    sim.set(json!({"latency": "recorded", "clockSpeed": 0.0001}))
        .await;
    let second = tokio::select! {
        answer = vault.update("add", &app, &["list"]) => answer,
        answer = sim.owner.send("PUT", &vault.id, located()) => answer,
    };
    second.is("409 ConflictError");
}

#[tokio::test]
async fn vaults_answer_both_ways() {
    both_ways(async |sim, probes| {
        let vault = Vault::new(sim, json!({})).await;
        let (_, app) = sim.owner.add_identity(&sim.group, "app").await;
        let (_, other) = sim.owner.add_identity(&sim.group, "other").await;
        let count = |entries: &Value| entries.as_array().unwrap().len();
        probes.check(
            vault.update("remove", &app, &["get"]).await.outcome(),
            "200",
            "404 NotFound",
        );

        vault.update("add", &other, &["get"]).await.is("200");
        let added = vault.update("add", &app, &["get", "list"]).await.is("200");
        probes.check(count(&added.body["properties"]["accessPolicies"]), "1", "2");
        vault.update("remove", &app, &["get"]).await.is("200");
        probes.check(count(&vault.entries().await), "2", "1");
        probes.check(
            vault.update("add", &guid(), &["get"]).await.outcome(),
            "200",
            "400 ValidationFailed",
        );

        let with_rbac = Vault::new(sim, json!({"enableRbacAuthorization": true})).await;
        probes.check(
            with_rbac.update("add", &app, &["get"]).await.outcome(),
            "200",
            "400 ValidationFailed",
        );

        let entry = [vault.entry(&app, &["get"])];
        let narrow = sim
            .add_principal_allowed(
                &vault.id,
                &["Microsoft.KeyVault/vaults/accessPolicies/write"],
            )
            .await;
        probes.check(
            vault.send(&narrow, "add", &entry).await.outcome(),
            "200",
            "403 AuthorizationFailed",
        );
        let reader = sim.add_principal_allowed(&vault.id, &["*/read"]).await;
        vault
            .send(&reader, "add", &entry)
            .await
            .is("403 AuthorizationFailed");
    })
    .await;
}
