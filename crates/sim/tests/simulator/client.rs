//! A plain ARM client, and the paths and bodies that tests send with it.

use std::time::{Duration, Instant};

use reqwest::{RequestBuilder, header::HeaderMap};
use serde_json::{Value, json};

pub const OWNER: &str = "8e3af657-a8ff-443c-a75c-2fe8c4bcb635";
pub const READER: &str = "acdd72a7-3385-48ef-bd42-f606fba81ae7";
pub const ARM_SCOPE: &str = "https://management.azure.com/.default";
pub const NONE: Value = Value::Null;

/// Long enough for Azure's propagation, and for a loaded machine.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        Ok(Self {
            status,
            headers,
            body: serde_json::from_str(&text).unwrap_or(Value::String(text)),
        })
    }

    /// The status with ARM's or Entra's code, such as `404 ResourceNotFound`.
    pub fn outcome(&self) -> String {
        match (
            self.body["error"]["code"].as_str(),
            self.body["error_codes"][0].as_u64(),
        ) {
            (Some(code), _) => format!("{} {code}", self.status),
            (_, Some(code)) => format!("{} AADSTS{code}", self.status),
            _ => self.status.to_string(),
        }
    }

    #[track_caller]
    pub fn is(self, outcome: &str) -> Self {
        assert_eq!(self.outcome(), outcome, "{}", self.body);
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert!(
            self.body.to_string().contains(part),
            "no {part:?} in {}",
            self.body
        );
        self
    }

    #[track_caller]
    pub fn text(&self, pointer: &str) -> String {
        self.body
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_else(|| panic!("no {pointer} in {}", self.body))
            .into()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

pub fn http() -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
    rustls::crypto::ring::default_provider()
        .install_default()
        .ok();
    reqwest::Client::builder().timeout(PATIENCE)
}

/// `principal` holds `tenantId`, `clientId` and `clientSecret`.
pub async fn request_token(
    http: &reqwest::Client,
    authority: &str,
    principal: &Value,
    scope: &str,
) -> Answer {
    let field = |name: &str| principal[name].as_str().unwrap();
    let form = [
        ("grant_type", "client_credentials"),
        ("client_id", field("clientId")),
        ("client_secret", field("clientSecret")),
        ("scope", scope),
    ];
    Answer::to(
        http.post(format!(
            "{authority}/{}/oauth2/v2.0/token",
            field("tenantId")
        ))
        .form(&form),
    )
    .await
    .unwrap()
}

#[derive(Clone)]
pub struct Arm {
    pub http: reqwest::Client,
    pub endpoint: String,
    pub token: String,
}

impl Arm {
    /// Adds the provider's API version to a path. A full URL is sent as it is.
    pub fn request(&self, method: &str, path: &str, body: &Value) -> RequestBuilder {
        let versions = [
            ("/locks", "2020-05-01"),
            ("Microsoft.Authorization", "2022-04-01"),
            ("Microsoft.ManagedIdentity", "2023-01-31"),
            ("Microsoft.DocumentDB", "2024-11-15"),
            ("Microsoft.KeyVault", "2026-02-01"),
            ("privateDnsZones", "2024-06-01"),
            ("dnszones", "2018-05-01"),
        ];
        let version = versions
            .iter()
            .find(|(part, _)| path.contains(part))
            .map_or("2021-04-01", |(_, version)| version);
        let method = method.parse().unwrap();
        let request = if path.starts_with("https://") {
            self.http.request(method, path)
        } else {
            self.http
                .request(method, format!("{}{path}", self.endpoint))
                .query(&[("api-version", version)])
        };
        let request = request.bearer_auth(&self.token);
        if body.is_null() {
            request
        } else {
            request.json(body)
        }
    }

    pub async fn send(&self, method: &str, path: &str, body: Value) -> Answer {
        Answer::to(self.request(method, path, &body)).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Answer {
        self.send("GET", path, NONE).await
    }

    /// Asserts an outcome, after waiting out throttling and the errors that lag causes.
    pub async fn expect(&self, method: &str, path: &str, body: Value, outcome: &str) -> Answer {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let answer = self.send(method, path, body.clone()).await;
            let got = answer.outcome();
            let lagging = match method {
                "GET" => matches!(answer.status, 200 | 404),
                _ => [
                    "404 ParentResourceNotFound",
                    "404 NotFound",
                    "400 PrincipalNotFound",
                ]
                .contains(&got.as_str()),
            };
            if got == outcome || !(lagging || answer.status == 429) || Instant::now() > deadline {
                assert_eq!(got, outcome, "{method} {path}: {}", answer.body);
                return answer;
            }
            let wait = answer
                .header("retry-after")
                .map_or(0.2, |seconds| seconds.parse().unwrap());
            tokio::time::sleep(Duration::from_secs_f64(wait)).await;
        }
    }

    /// Every item of a list, through all its pages.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let mut items = Vec::new();
        let mut next = Some(path.to_owned());
        while let Some(link) = next {
            let page = self.expect("GET", &link, NONE, "200").await.body;
            items.extend(page["value"].as_array().unwrap().iter().cloned());
            next = page["nextLink"].as_str().map(String::from);
        }
        items
    }

    /// Creates an identity, and returns its path and principal id.
    pub async fn add_identity(&self, group: &str, name: &str) -> (String, String) {
        let path = identity(group, name);
        let principal = self
            .expect("PUT", &path, located(), "201")
            .await
            .text("/properties/principalId");
        (path, principal)
    }

    /// Assigns a role, and returns the assignment's path.
    pub async fn assign(&self, scope: &str, role: &str, principal: &str) -> String {
        let path = new_assignment(scope);
        self.expect("PUT", &path, grant(role, principal), "201")
            .await;
        path
    }
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub fn guid() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn identities(scope: &str) -> String {
    format!("{scope}/providers/Microsoft.ManagedIdentity/userAssignedIdentities")
}

pub fn identity(group: &str, name: &str) -> String {
    format!("{}/{name}", identities(group))
}

pub fn credential(identity: &str, name: &str) -> String {
    format!("{identity}/federatedIdentityCredentials/{name}")
}

pub fn authorization(scope: &str, rest: &str) -> String {
    format!("{scope}/providers/Microsoft.Authorization/{rest}")
}

pub fn new_assignment(scope: &str) -> String {
    authorization(scope, &format!("roleAssignments/{}", guid()))
}

pub fn located() -> Value {
    json!({"location": "westeurope"})
}

pub fn trust(subject: &str) -> Value {
    json!({"properties": {"issuer": "https://issuer.example.com/", "subject": subject, "audiences": ["api://AzureADTokenExchange"]}})
}

pub fn grant(role: &str, principal: &str) -> Value {
    let role = authorization("", &format!("roleDefinitions/{role}"));
    json!({"properties": {"roleDefinitionId": role, "principalId": principal, "principalType": "ServicePrincipal"}})
}

/// `body` with one member of its `properties` set.
pub fn with(mut body: Value, name: &str, value: impl Into<Value>) -> Value {
    body["properties"][name] = value.into();
    body
}
