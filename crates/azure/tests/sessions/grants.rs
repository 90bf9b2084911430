//! The kinds of grant that are not ARM roles: Graph, long-running operations and vaults.

use azbind_core::{
    arm::{GroupId, PrincipalId},
    azure::{Concern, FailureKind, Freshness, Read, Response, Target, TargetId, Write},
    grants::{
        GrantId, Held, LedgerGrant, LedgerKey,
        app_role::ApiRole,
        cosmos_role::{BUILT_IN, DataScope},
        vault_policy::{
            Objects::{Keys, Secrets},
            Permission,
        },
    },
};
use serde_json::{Value, json};

use crate::simulator::*;

/// A simulator with an identity.
struct Holder {
    sim: Sim,
    principal: PrincipalId,
}

impl Holder {
    /// Cosmos DB answers at once, unless the settings say otherwise.
    async fn with(settings: Value) -> Self {
        let base = json!({"latency": "none", "throttling": false, "operationSeconds": 0});
        let sim = Sim::with(base, fast()).await;
        sim.control("PATCH", "settings", settings).await;
        let principal = sim.identity("app").await.principal_id;
        Self { sim, principal }
    }

    async fn group(&self) -> LedgerKey {
        let made = (self.sim).control("POST", "directoryGroups", json!({"displayName": "users"}));
        LedgerKey::Group(text(&made.await["id"]).parse::<GroupId>().unwrap())
    }

    async fn app_role(&self) -> LedgerKey {
        let made = (self.sim).control("POST", "apis", json!({"roles": ["Read"]}));
        let api = text(&made.await["appId"]).parse().unwrap();
        let (id, freshness) = (TargetId::Api(api), Freshness::NOW);
        let Response::Target(Some(found)) = self.sim.ask(Read::Target { id, freshness }).await
        else {
            panic!("no such API");
        };
        let role = Target::role_named(&found, "Read").unwrap();
        LedgerKey::AppRole(ApiRole { api, role })
    }

    async fn resource(&self, resource_type: &str, name: &str) -> String {
        let id = format!("{}/providers/{resource_type}/{name}", self.sim.group);
        self.sim
            .control("POST", "resources", json!({"id": id}))
            .await;
        id
    }

    /// The reader's role on two databases of a new account.
    async fn cosmos_roles(&self, name: &str) -> [LedgerKey; 2] {
        let account = self.resource("Microsoft.DocumentDB/databaseAccounts", name);
        let account = account.await.parse().unwrap();
        ["Orders", "stock"].map(|database| {
            let scope = DataScope::parse(&account, &format!("{account}/dbs/{database}"));
            LedgerKey::CosmosRole(scope.unwrap().with(BUILT_IN[0].1))
        })
    }

    async fn vault_permissions(&self) -> [LedgerKey; 3] {
        let vault = self.resource("Microsoft.KeyVault/vaults", "vault").await;
        let vault = vault.parse().unwrap();
        [(Secrets, "get"), (Secrets, "list"), (Keys, "wrapKey")].map(|(objects, name)| {
            LedgerKey::VaultPolicy(Permission::new(objects, name).unwrap().at(&vault))
        })
    }

    fn put(&self, key: &LedgerKey) -> Write {
        Write::PutGrant(Held::Ledger(LedgerGrant::new(self.principal, key.clone())))
    }

    fn delete(&self, key: &LedgerKey) -> Write {
        Write::DeleteGrant(GrantId::Ledger(
            LedgerGrant::new(self.principal, key.clone()).id,
        ))
    }

    /// What the principal holds in the same place.
    async fn held_beside(&self, key: &LedgerKey) -> Vec<LedgerKey> {
        let read = Read::Grants {
            place: key.place(),
            concern: Concern::Binding {
                owner: owner("app"),
                principals: vec![self.principal],
            },
            freshness: Freshness::NOW,
        };
        let Response::Grants(held) = self.sim.ask(read).await else {
            panic!("not a listing");
        };
        let keys = held.iter().filter_map(Held::as_ledger);
        let mut keys = Vec::from_iter(keys.map(|held| held.id.key.clone()));
        keys.sort();
        keys
    }

    /// The statuses of the calls so far with this method, and this in their path.
    async fn calls(&self, method: &str, part: &str) -> Vec<u64> {
        let log = self.sim.log("requests").await.into_iter();
        log.filter(|call| call["method"] == method && text(&call["path"]).contains(part))
            .map(|call| call["status"].as_u64().unwrap())
            .collect()
    }
}

#[tokio::test]
async fn each_kind_is_given_and_taken_whichever_way_azure_behaves() {
    for flipped in [false, true] {
        let holder = Holder::with(json!({"flipUnconfirmed": flipped})).await;
        let ([cosmos, _], [vault, ..]) = (
            holder.cosmos_roles("db").await,
            holder.vault_permissions().await,
        );
        for key in [holder.group().await, holder.app_role().await, cosmos, vault] {
            holder.sim.done(holder.put(&key)).await;
            assert_eq!(holder.held_beside(&key).await, std::slice::from_ref(&key));
            holder.sim.done(holder.delete(&key)).await;
            assert_eq!(holder.held_beside(&key).await, [], "{key}");
            let again = holder.sim.ask(holder.delete(&key)).await;
            assert!(matches!(again, Response::Absent { .. }), "{key}: {again:?}");
        }
    }
}

#[tokio::test]
async fn a_grant_that_graph_has_already_is_told_from_one_that_is_not_ready() {
    for flipped in [false, true] {
        let holder = Holder::with(json!({"flipUnconfirmed": flipped})).await;
        for key in [holder.group().await, holder.app_role().await] {
            holder.sim.done(holder.put(&key)).await;
            (holder
                .sim
                .fails(holder.put(&key), FailureKind::Duplicate, ""))
            .await;
        }
        let group = holder.group().await;
        let rule = json!({"fault": "error", "service": "graph", "writesOnly": true, "status": 400, "code": "Request_BadRequest"});
        holder.sim.fault(rule).await;
        (holder
            .sim
            .fails(holder.put(&group), FailureKind::NotYet, ""))
        .await;
    }
}

#[tokio::test]
async fn a_repeated_write_does_not_take_its_own_grant_for_somebody_elses() {
    let holder = Holder::with(json!({})).await;
    for key in [holder.group().await, holder.app_role().await] {
        let rule = json!({"fault": "throttle", "service": "graph", "method": "POST", "when": "after", "count": 1, "retryAfter": 0.01});
        holder.sim.fault(rule).await;
        (holder
            .sim
            .fails(holder.put(&key), FailureKind::Unavailable, "exist"))
        .await;
    }
}

#[tokio::test]
async fn graph_is_paged_and_its_retry_after_may_be_fractional() {
    let holder = Holder::with(json!({"pageSize": 2})).await;
    let mut groups = Vec::new();
    for _ in 0..5 {
        let group = holder.group().await;
        holder.sim.done(holder.put(&group)).await;
        groups.push(group);
    }
    groups.sort();
    assert_eq!(holder.held_beside(&groups[0]).await, groups);
    assert_eq!(holder.calls("GET", "memberOf").await, [200; 3]);

    let rule = json!({"fault": "throttle", "service": "graph", "retryAfter": 90.5});
    holder.sim.fault(rule).await;
    let throttled = (holder.sim).fails(holder.delete(&groups[0]), FailureKind::Throttled, "");
    let wait = throttled.await.retry_after.unwrap();
    assert_eq!(wait.as_millis(), 90_500);
}

#[tokio::test]
async fn with_graph_off_no_token_for_it_is_asked_for() {
    let holder = Holder::with(json!({})).await;
    let session = holder.sim.sign_in(by_secret(&holder.sim.about["owner"]));
    let refused = perform(&session, holder.put(&holder.group().await)).await;
    assert!(refused.unwrap_err().detail.contains("spec.graph.enabled"));
    let tokens = holder.sim.log("tokens").await;
    assert!(!tokens.is_empty());
    assert!(tokens.iter().all(|t| !text(&t["scope"]).contains("graph")));
}

#[tokio::test]
async fn a_busy_cosmos_account_queues_its_own_writes_and_no_others() {
    let holder = Holder::with(json!({"operationSeconds": 3600})).await;
    let [first, second] = holder.cosmos_roles("slow").await;
    let [elsewhere, _] = holder.cosmos_roles("other").await;
    let put = async |key| holder.sim.ask(holder.put(key)).await;

    assert!(matches!(put(&first).await, Response::Accepted(_)));
    assert!(matches!(put(&second).await, Response::Queued(_)));
    assert!(matches!(put(&elsewhere).await, Response::Accepted(_)));
    assert_eq!(holder.calls("PUT", "slow/").await, [202]);

    // After a restart, only Azure knows of the operation.
    let restarted = holder.sim.sign_in(by_secret(&holder.sim.about["owner"]));
    let response = perform(&restarted, holder.put(&second)).await;
    assert!(matches!(response, Ok(Response::Queued(_))), "{response:?}");
    assert_eq!(holder.calls("PUT", "slow/").await, [202, 412]);
}

#[tokio::test]
async fn an_operation_is_polled_at_its_signed_url_and_the_next_follows() {
    // The first URL lies outside the account, where an operator may have no rights.
    for (refused, polled) in [
        ("none", "operationsStatus"),
        ("operationsStatus", "operationResults"),
    ] {
        let holder = Holder::with(json!({"operationSeconds": 0.2})).await;
        let rule = json!({"fault": "error", "path": refused, "status": 403, "code": "AuthorizationFailed"});
        holder.sim.fault(rule).await;
        let keys = holder.cosmos_roles("db").await;
        eventually(async || {
            let held = holder.held_beside(&keys[0]).await;
            for key in keys.iter().filter(|key| !held.contains(key)) {
                holder.sim.ask(holder.put(key)).await;
            }
            held == keys
        })
        .await;
        let polls = holder.calls("GET", polled).await;
        assert!(polls.contains(&200) && !polls.contains(&400), "{polls:?}");
        let puts = holder.calls("PUT", "sqlRoleAssignments").await;
        assert!(!puts.contains(&412), "{puts:?}");
    }
}

#[tokio::test]
async fn a_failed_operation_gives_its_cause_and_not_its_url() {
    let mut holder = Holder::with(json!({"operationSeconds": 0.1})).await;
    holder.principal = PrincipalId(uuid::Uuid::max());
    let [key, _] = holder.cosmos_roles("db").await;
    let mut failure = None;
    eventually(async || {
        failure = perform(&holder.sim.session, holder.put(&key)).await.err();
        failure.is_some()
    })
    .await;
    let failure = failure.unwrap();
    assert_eq!(failure.kind, FailureKind::NotYet, "{failure}");
    assert!(failure.detail.contains(&holder.principal.to_string()));
    assert!(!format!("{failure:?}").contains("operationsStatus"));
}

#[tokio::test]
async fn a_vault_takes_a_rounds_permissions_in_one_write_and_keeps_the_rest_on_removal() {
    for flipped in [false, true] {
        let holder = Holder::with(json!({"flipUnconfirmed": flipped})).await;
        let [get, list, wrap] = holder.vault_permissions().await;
        let put = |key| holder.sim.done(holder.put(key));
        tokio::join!(put(&get), put(&list), put(&wrap));
        assert_eq!(holder.calls("PUT", "accessPolicies").await, [200]);

        holder.sim.done(holder.delete(&list)).await;
        assert_eq!(holder.held_beside(&get).await, [get, wrap]);
    }
}
