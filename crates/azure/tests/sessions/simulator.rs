//! A simulator with one resource group, and a session of its Owner.

use std::{env, fs, process::Stdio, time::Duration};

use azbind_azure::{Azure, Caller, Options, Priority, Secret, Session, SignIn};
use azbind_core::{
    arm::{AssignmentId, IdentityId, PrincipalId, RoleId, Scope},
    azure::{
        Concern, Credential, Failure, FailureKind, Freshness, Identity, Read, Response,
        RoleAssignment, Tags, Write,
    },
    azure_profile::{Endpoints, GraphEndpoint},
    grants::{GrantId, Held, Place},
    marks::{Claim, Owner, assignment_id},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};
use uuid::uuid;

pub const READER: RoleId = RoleId(uuid!("acdd72a7-3385-48ef-bd42-f606fba81ae7"));
pub const CONTRIBUTOR: RoleId = RoleId(uuid!("b24988ac-6180-42a0-ab88-20f7382dd24c"));
pub const AN_HOUR: Freshness = Freshness(Duration::from_secs(3600));

/// Lets one table hold both reads and writes.
#[derive(Clone, Debug)]
pub enum Call {
    Read(Read),
    Write(Write),
}

impl From<Read> for Call {
    fn from(read: Read) -> Self {
        Self::Read(read)
    }
}

impl From<Write> for Call {
    fn from(write: Write) -> Self {
        Self::Write(write)
    }
}

pub struct Sim {
    pub about: Value,
    pub azure: Azure,
    pub endpoints: Endpoints,
    pub session: Session,
    pub subscription: Scope,
    pub group: Scope,
    pub state: TempDir,
    http: reqwest::Client,
    _process: Child,
}

impl Sim {
    /// Without latency or throttling, and with next to no pacing.
    pub async fn start() -> Self {
        Self::with(json!({"latency": "none", "throttling": false}), fast()).await
    }

    pub async fn with(settings: Value, options: Options) -> Self {
        // Cargo names only a package's own binaries; this one lies beside the folder of tests.
        let binary = env::current_exe()
            .unwrap()
            .parent()
            .unwrap()
            .with_file_name("azbind-sim");
        assert!(
            binary.exists(),
            "run `cargo build --workspace --bins` first"
        );
        let state = TempDir::new().unwrap();
        let file = |name| state.path().join(name);
        fs::write(file("settings.json"), settings.to_string()).unwrap();
        let process = Command::new(binary)
            .arg("--state-dir")
            .arg(state.path())
            .arg("--settings")
            .arg(file("settings.json"))
            .env("RUST_LOG", "warn")
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        eventually(async || file("sim.json").exists()).await;

        let about: Value = serde_json::from_slice(&fs::read(file("sim.json")).unwrap()).unwrap();
        let ca = fs::read(file("ca.crt")).unwrap();
        let root = reqwest::Certificate::from_pem(&ca).unwrap();
        let clock_speed = options.pace;
        let options = Options {
            ca_bundle: Some(ca),
            ..options
        };
        let azure = Azure::with_clock_speed(options, clock_speed).unwrap();
        let endpoints = Endpoints {
            authority_host: text(&about["url"]) + "/",
            resource_manager: text(&about["url"]),
            resource_manager_audience: "https://management.core.windows.net/".into(),
        };
        let subscription = text(&about["subscriptionId"]).parse().unwrap();
        let graph = GraphEndpoint {
            url: text(&about["url"]),
            audience: "https://graph.microsoft.com".into(),
        };
        let sim = Self {
            session: azure
                .session_with_graph(by_secret(&about["owner"]), &endpoints, Some(&graph))
                .unwrap(),
            subscription: Scope::of_subscription(subscription),
            group: Scope::of_group(subscription, "main").unwrap(),
            http: reqwest::Client::builder()
                .tls_certs_only([root])
                .no_proxy()
                .build()
                .unwrap(),
            about,
            azure,
            endpoints,
            state,
            _process: process,
        };
        sim.session
            .create_tagged_group(&sim.group, "westeurope", &Tags::new())
            .await
            .unwrap();
        sim
    }

    /// With Graph off.
    pub fn sign_in(&self, sign_in: SignIn) -> Session {
        self.azure.session(sign_in, &self.endpoints).unwrap()
    }

    /// A session of a new principal that is Reader at one scope.
    pub async fn reader_at(&self, scope: &Scope) -> Session {
        let login = self.control("POST", "servicePrincipals", json!({})).await;
        let principal = text(&login["principalId"]).parse().unwrap();
        self.done(put_assignment(assignment(
            scope, READER, principal, "reader",
        )))
        .await;
        self.sign_in(by_secret(&login))
    }

    pub async fn control(&self, method: &str, path: &str, body: Value) -> Value {
        let url = format!("{}/_sim/{path}", self.endpoints.resource_manager);
        let mut request = self.http.request(method.parse().unwrap(), url);
        if !body.is_null() {
            request = request.json(&body);
        }
        let response = request.send().await.unwrap().error_for_status().unwrap();
        response.json().await.unwrap_or_default()
    }

    /// Replaces any earlier fault.
    pub async fn fault(&self, rule: Value) {
        self.heal().await;
        self.control("POST", "faults", rule).await;
    }

    pub async fn heal(&self) {
        self.control("DELETE", "faults", Value::Null).await;
    }

    /// `requests`, `tokens` or `holds`.
    pub async fn log(&self, name: &str) -> Vec<Value> {
        serde_json::from_value(self.control("GET", name, Value::Null).await).unwrap()
    }

    /// The statuses of the ARM calls that `work` makes.
    pub async fn statuses<T>(&self, work: impl Future<Output = T>) -> Vec<u64> {
        let before = self.log("requests").await.len();
        work.await;
        let calls = self.log("requests").await.into_iter().skip(before);
        calls.map(|call| call["status"].as_u64().unwrap()).collect()
    }

    /// Grants come without their times of creation, which a test cannot foresee.
    pub async fn ask(&self, call: impl Into<Call>) -> Response {
        match perform(&self.session, call).await.unwrap() {
            Response::Grant(found) => Response::Grant(found.map(undated)),
            Response::Grants(found) => Response::Grants(found.into_iter().map(undated).collect()),
            other => other,
        }
    }

    pub async fn done(&self, call: impl Into<Call>) {
        let call = call.into();
        match (self.ask(call.clone()).await, call) {
            (Response::Grant(stored), Call::Write(Write::PutGrant(sent))) => {
                assert_eq!(stored, Some(sent));
            }
            (response, _) => assert_eq!(response, Response::Done),
        }
    }

    pub async fn fails(&self, call: impl Into<Call>, kind: FailureKind, detail: &str) -> Failure {
        let call = call.into();
        let failure = match perform(&self.session, call.clone()).await {
            Ok(reply) => panic!("{call:?} gave {reply:?}, and not {detail:?}"),
            Err(failure) => failure,
        };
        assert_eq!(failure.kind, kind, "{call:?}: {failure}");
        assert!(failure.detail.contains(detail), "{call:?}: {failure}");
        failure
    }

    pub fn id(&self, name: &str) -> IdentityId {
        IdentityId::new(&self.group, name).unwrap()
    }

    pub fn absent_group(&self) -> Scope {
        format!("{}/resourceGroups/absent", self.subscription)
            .parse()
            .unwrap()
    }

    /// Creates an identity that is tagged for the binding of the same name.
    pub async fn identity(&self, name: &str) -> Identity {
        match self.ask(create(&self.id(name))).await {
            Response::Created(identity) => identity,
            other => panic!("not created: {other:?}"),
        }
    }
}

pub fn fast() -> Options {
    Options {
        pace: 1000.0,
        ..Options::default()
    }
}

pub async fn perform(session: &Session, call: impl Into<Call>) -> Result<Response, Failure> {
    let caller = Caller {
        tenant: "team".into(),
        priority: Priority::Change,
    };
    match call.into() {
        Call::Read(read) => session.read(&read, &caller).await,
        Call::Write(write) => session.write(&write, &caller).await,
    }
}

pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(Duration::from_secs(120), wait).await.unwrap();
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

pub fn by_secret(login: &Value) -> SignIn {
    with_secret(login, Secret::fixed(text(&login["clientSecret"])))
}

pub fn with_secret(login: &Value, secret: Secret) -> SignIn {
    SignIn::ClientSecret {
        tenant: text(&login["tenantId"]).parse().unwrap(),
        client: text(&login["clientId"]).parse().unwrap(),
        secret,
    }
}

pub fn owner(binding: &str) -> Owner {
    Owner {
        cluster: "prod".into(),
        namespace: "team".into(),
        binding: binding.into(),
    }
}

pub fn create(id: &IdentityId) -> Write {
    Write::CreateIdentity {
        id: id.clone(),
        location: "westeurope".into(),
        tags: owner(id.name())
            .tags()
            .map(|(key, value)| (key.into(), value.into()))
            .into(),
    }
}

pub fn credential(name: &str) -> Credential {
    Credential {
        name: name.into(),
        issuer: "https://issuer.example.com/".into(),
        subject: format!("system:serviceaccount:team:{name}"),
        audiences: vec!["api://AzureADTokenExchange".into()],
    }
}

pub fn trust(identity: &IdentityId, name: &str) -> Write {
    Write::PutCredential {
        identity: identity.clone(),
        credential: credential(name),
    }
}

pub fn assignment(
    scope: &Scope,
    role: RoleId,
    principal: PrincipalId,
    binding: &str,
) -> RoleAssignment {
    RoleAssignment {
        id: assignment_id(scope, role, principal),
        role,
        principal,
        condition: None,
        claims: [Claim::new(owner(binding), "issuer")].into_iter().collect(),
        created_at: None,
    }
}

fn undated(mut held: Held) -> Held {
    match &mut held {
        Held::ArmRole(held) => held.created_at = None,
        Held::Ledger(held) => held.created_at = None,
    }
    held
}

pub fn get_assignment(id: AssignmentId) -> Read {
    Read::Grant(GrantId::ArmRole(id))
}

pub fn put_assignment(assignment: RoleAssignment) -> Write {
    Write::PutGrant(Held::ArmRole(assignment))
}

pub fn delete_assignment(id: AssignmentId) -> Write {
    Write::DeleteGrant(GrantId::ArmRole(id))
}

pub fn listing(assignments: Vec<RoleAssignment>) -> Response {
    Response::Grants(assignments.into_iter().map(Held::ArmRole).collect())
}

pub fn identities(scope: &Scope, freshness: Freshness) -> Read {
    Read::Identities {
        scope: scope.clone(),
        concern: Concern::Everything,
        freshness,
    }
}

pub fn assignments_of(binding: &str, scope: &Scope, freshness: Freshness) -> Read {
    Read::Grants {
        place: Place::ArmRole(scope.clone()),
        concern: Concern::Binding {
            owner: owner(binding),
            principals: Vec::new(),
        },
        freshness,
    }
}

pub fn find_role(name: &str, scope: &Scope, freshness: Freshness) -> Read {
    Read::Role {
        name: name.into(),
        scope: scope.clone(),
        freshness,
    }
}

pub fn get_group(group: &Scope, freshness: Freshness) -> Read {
    Read::Location {
        group: group.clone(),
        freshness,
    }
}
