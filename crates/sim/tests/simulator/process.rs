//! A simulator process that lasts as long as one test.

use std::{fs, process::Stdio};

use reqwest::Certificate;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::client::{
    ARM_SCOPE, Answer, Arm, authorization, eventually, guid, http, located, request_token,
};

pub struct Sim {
    /// The contents of sim.json.
    pub about: Value,
    pub owner: Arm,
    pub subscription: String,
    /// An empty resource group.
    pub group: String,
    _process: Child,
    _state: TempDir,
}

impl Sim {
    /// Without latency or throttling.
    pub async fn start() -> Self {
        Self::with(json!({"latency": "none", "throttling": false})).await
    }

    pub async fn with(settings: Value) -> Self {
        let state = TempDir::new().unwrap();
        let file = |name| state.path().join(name);
        fs::write(file("settings.json"), settings.to_string()).unwrap();
        let mut process = Command::new(env!("CARGO_BIN_EXE_azbind-sim"))
            .arg("--state-dir")
            .arg(state.path())
            .arg("--settings")
            .arg(file("settings.json"))
            .env("RUST_LOG", "warn")
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        eventually("the simulator listens", async || {
            assert_eq!(process.try_wait().unwrap(), None, "the simulator ended");
            file("sim.json").exists()
        })
        .await;

        let about: Value = serde_json::from_slice(&fs::read(file("sim.json")).unwrap()).unwrap();
        let ca = Certificate::from_pem(&fs::read(file("ca.crt")).unwrap()).unwrap();
        let http = http().tls_certs_only([ca]).no_proxy().build().unwrap();
        let subscription = format!(
            "/subscriptions/{}",
            about["subscriptionId"].as_str().unwrap()
        );
        let mut sim = Self {
            owner: Arm {
                http,
                endpoint: about["url"].as_str().unwrap().into(),
                token: String::new(),
            },
            group: format!("{subscription}/resourceGroups/main"),
            subscription,
            about,
            _process: process,
            _state: state,
        };
        sim.owner = sim.sign_in(&sim.about["owner"]).await;
        sim.owner.expect("PUT", &sim.group, located(), "201").await;
        sim
    }

    pub async fn token(&self, principal: &Value, scope: &str) -> Answer {
        request_token(&self.owner.http, &self.owner.endpoint, principal, scope).await
    }

    /// A client that presents the token in `answer`.
    pub fn bearing(&self, answer: Answer) -> Arm {
        Arm {
            token: answer.is("200").text("/access_token"),
            ..self.owner.clone()
        }
    }

    pub async fn sign_in(&self, principal: &Value) -> Arm {
        self.bearing(self.token(principal, ARM_SCOPE).await)
    }

    /// A new service principal without roles, and its principal id.
    pub async fn add_principal(&self) -> (Arm, String) {
        let principal = self.add("servicePrincipals", json!({})).await;
        (
            self.sign_in(&principal.body).await,
            principal.text("/principalId"),
        )
    }

    /// A new service principal with a custom role of these actions, at the scope.
    pub async fn add_principal_allowed(&self, scope: &str, actions: &[&str]) -> Arm {
        let ((arm, principal), role) = (self.add_principal().await, guid());
        let properties = json!({"roleName": role, "assignableScopes": [self.group], "permissions": [{"actions": actions}]});
        let path = authorization(&self.group, &format!("roleDefinitions/{role}"));
        self.owner
            .send("PUT", &path, json!({"properties": properties}))
            .await
            .is("201");
        self.owner.assign(scope, &role, &principal).await;
        arm
    }

    pub async fn control(&self, method: &str, path: &str, body: Value) -> Answer {
        self.owner
            .send(
                method,
                &format!("{}/_sim/{path}", self.owner.endpoint),
                body,
            )
            .await
    }

    pub async fn add(&self, collection: &str, body: Value) -> Answer {
        self.control("POST", collection, body).await.is("201")
    }

    pub async fn read(&self, path: &str) -> Value {
        self.control("GET", path, Value::Null).await.is("200").body
    }

    pub async fn set(&self, settings: Value) {
        self.control("PATCH", "settings", settings).await.is("200");
    }
}
