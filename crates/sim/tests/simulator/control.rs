//! The control API's own behaviour.

use serde_json::json;

use crate::{
    client::{READER, credential, identities, identity, located, trust},
    process::Sim,
};

#[tokio::test]
async fn state_and_log_show_what_was_done_without_lag() {
    let sim = Sim::start().await;
    sim.set(json!({"lag": {"read": 3600, "list": 3600}})).await;
    let (identity, _) = sim.owner.add_identity(&sim.group, "app").await;
    let path = credential(&identity, "first");
    let created = sim.owner.send("PUT", &path, trust("a")).await.is("201");

    assert_eq!(
        sim.read("state").await["identities"][0]["credentials"],
        json!([created.body])
    );
    let log = sim.read("requests?since=2").await;
    let [entry] = log.as_array().unwrap().as_slice() else {
        panic!("{log}")
    };
    let fields = ["seq", "method", "path", "status", "clientId"].map(|name| &entry[name]);
    assert_eq!(
        json!(fields),
        json!([3, "PUT", path, 201, sim.about["owner"]["clientId"]])
    );
}

#[tokio::test]
async fn page_size_splits_lists() {
    let sim = Sim::start().await;
    for name in ["one", "two", "three"] {
        sim.owner.add_identity(&sim.group, name).await;
    }
    sim.set(json!({"pageSize": 2})).await;
    let list = identities(&sim.subscription);
    assert_eq!(
        sim.owner.get(&list).await.body["value"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(sim.owner.list(&list).await.len(), 3);
}

#[tokio::test]
async fn an_unregistered_provider_says_so_and_takes_no_resources() {
    let sim = Sim::start().await;
    let provider = format!("{}/providers/Microsoft.ManagedIdentity", sim.subscription);
    assert_eq!(
        sim.owner.get(&provider).await.text("/registrationState"),
        "Registered"
    );

    for (state, outcome) in [
        ("NotRegistered", "409 MissingSubscriptionRegistration"),
        ("Registering", "201"),
    ] {
        sim.control("PUT", &provider[1..], json!({"registrationState": state}))
            .await
            .is("200");
        assert_eq!(
            sim.owner.get(&provider).await.text("/registrationState"),
            state
        );
        sim.owner
            .send("PUT", &identity(&sim.group, "app"), located())
            .await
            .is(outcome);
    }
}

#[tokio::test]
async fn a_role_can_be_assigned_on_any_name_that_azure_allows() {
    let sim = Sim::start().await;
    let (_, principal) = sim.owner.add_identity(&sim.group, "app").await;
    let account = format!(
        "{}/providers/Microsoft.Storage/storageAccounts/site",
        sim.group
    );
    sim.add("resources", json!({"id": account})).await;
    for (name, in_url) in [
        ("$web", "$web"),
        ("$logs", "%24logs"),
        ("a b+c~(d)'é", "a%20b+c~(d)'%C3%A9"),
    ] {
        let containers = format!("{account}/blobServices/default/containers");
        let id = format!("{containers}/{name}");
        sim.add("resources", json!({"id": id})).await;
        let path = format!("{containers}/{in_url}");
        assert_eq!(sim.owner.get(&path).await.text("/id"), id);
        let assignment = sim.owner.assign(&path, READER, &principal).await;
        assert_eq!(
            sim.owner.get(&assignment).await.text("/properties/scope"),
            id
        );
    }
}

#[tokio::test]
async fn mistakes_are_named_and_change_nothing() {
    let sim = Sim::start().await;
    let settings = sim.read("settings").await;
    for (method, path, body, reason) in [
        (
            "PATCH",
            "settings",
            json!({"pageSize": 1, "clockspeed": 2}),
            "unknown field `clockspeed`",
        ),
        (
            "PATCH",
            "settings",
            json!({"clockSpeed": 0}),
            "clockSpeed must be",
        ),
        (
            "PATCH",
            "settings",
            json!({"lag": {"role": -1}}),
            "negative",
        ),
        (
            "PATCH",
            "settings",
            json!({"unconfirmed": {"typo": true}}),
            "unknown variant `typo`",
        ),
        (
            "POST",
            "faults",
            json!({"fault": "reset", "cuont": 1}),
            "unknown field `cuont`",
        ),
        (
            "POST",
            "faults",
            json!({"fault": "reset", "status": 500}),
            "unknown field `status`",
        ),
        (
            "POST",
            "faults",
            json!({"fault": "error", "status": 7}),
            "status must be",
        ),
        ("DELETE", "faults/9", json!({}), "nothing has the id 9"),
        (
            "POST",
            "subscriptions",
            json!({"managementGroup": "absent"}),
            "no management group absent",
        ),
        (
            "POST",
            "resources",
            json!({"id": "vault"}),
            "not the id of a resource",
        ),
    ] {
        sim.control(method, path, body)
            .await
            .is("400 BadControlRequest")
            .says(reason);
    }
    assert_eq!(
        (sim.read("settings").await, sim.read("faults").await),
        (settings, json!([]))
    );
}
