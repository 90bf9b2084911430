//! Microsoft Graph, and a client for it.

mod app_roles;
mod groups;
mod transport;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use crate::{
    client::{Answer, Arm, NONE},
    process::Sim,
};

const SCOPE: &str = "https://graph.microsoft.com/.default";
const GRAPH_APP_ID: &str = "00000003-0000-0000-c000-000000000000";
const DENIED: &str = "403 Authorization_RequestDenied";
const NOT_FOUND: &str = "404 Request_ResourceNotFound";
const BAD: &str = "400 Request_BadRequest";

/// A service principal that has signed in to Graph.
struct Graph {
    client: Arm,
    id: String,
    login: Value,
}

impl Graph {
    async fn sign_in(sim: &Sim, login: Value) -> Self {
        Self {
            client: sim.bearing(sim.token(&login, SCOPE).await),
            id: login["principalId"].as_str().unwrap().into(),
            login,
        }
    }

    async fn admin(sim: &Sim) -> Self {
        Self::sign_in(sim, sim.about["owner"].clone()).await
    }

    /// A new one, with consent to these permissions.
    async fn with(sim: &Sim, permissions: &[&str]) -> Self {
        let (admin, login) = (
            Self::admin(sim).await,
            sim.add("servicePrincipals", json!({})).await,
        );
        let graph = admin.api(GRAPH_APP_ID).await;
        for permission in permissions {
            admin
                .assign(&login.text("/principalId"), &graph, permission)
                .await
                .is("201");
        }
        Self::sign_in(sim, login.body).await
    }

    fn url(&self, path: &str) -> String {
        format!("{}/v1.0/{path}", self.client.endpoint)
    }

    async fn send(&self, method: &str, path: &str, body: Value) -> Answer {
        self.client.send(method, &self.url(path), body).await
    }

    async fn get(&self, path: &str) -> Answer {
        self.send("GET", path, NONE).await
    }

    /// The ids on the first page of a list.
    async fn ids(&self, path: &str) -> Vec<String> {
        ids(&self.get(path).await.is("200"))
    }

    async fn add_member(&self, group: &str, member: &str) -> Answer {
        self.send(
            "POST",
            &format!("groups/{group}/members/$ref"),
            reference(member),
        )
        .await
    }

    async fn remove_member(&self, group: &str, member: &str) -> Answer {
        self.send(
            "DELETE",
            &format!("groups/{group}/members/{member}/$ref"),
            NONE,
        )
        .await
    }

    async fn groups_of(&self, principal: &str) -> Vec<String> {
        self.ids(&format!("servicePrincipals/{principal}/memberOf"))
            .await
    }

    /// The service principal of an application.
    async fn api(&self, app_id: &str) -> Value {
        self.get(&format!("servicePrincipals(appId='{app_id}')"))
            .await
            .is("200")
            .body
    }

    async fn assign(&self, principal: &str, api: &Value, role: &str) -> Answer {
        let mut roles = api["appRoles"].as_array().unwrap().iter();
        let role = roles
            .find(|found| found["value"] == role)
            .map_or(role, |found| found["id"].as_str().unwrap());
        let path = format!(
            "servicePrincipals/{}/appRoleAssignedTo",
            api["id"].as_str().unwrap()
        );
        let body = json!({"principalId": principal, "resourceId": api["id"], "appRoleId": role});
        self.send("POST", &path, body).await
    }

    /// The claims of a new token.
    async fn claims(&self, sim: &Sim, scope: &str) -> Value {
        let token = sim
            .token(&self.login, scope)
            .await
            .is("200")
            .text("/access_token");
        let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap());
        serde_json::from_slice(&payload.unwrap()).unwrap()
    }
}

fn ids(page: &Answer) -> Vec<String> {
    let items = page.body["value"].as_array().unwrap().iter();
    items
        .map(|item| item["id"].as_str().unwrap().into())
        .collect()
}

fn reference(id: &str) -> Value {
    json!({"@odata.id": format!("https://graph.microsoft.com/v1.0/directoryObjects/{id}")})
}

async fn add_group(sim: &Sim, kind: &str, owners: &[&str]) -> String {
    let group =
        json!({"displayName": format!("the team's {kind}"), "kind": kind, "owners": owners});
    sim.add("directoryGroups", group).await.text("/id")
}
