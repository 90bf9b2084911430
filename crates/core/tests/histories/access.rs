//! The table of grants that are not ARM roles, and how their services behave.

use std::{sync::LazyLock, time::Duration};

use azbind_core::{
    arm::{PrincipalId, RoleId},
    azure::{AccessModel, DefinedRole, FailureKind, GroupType, Response, Target, TargetId},
    grants::{Held, LedgerGrant, LedgerId, LedgerKey, Maker},
};
use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::table::{Actor, Table};

const GROUP: &str = "00000000-0000-0000-0000-0000000000f1";
const API: &str = "00000000-0000-0000-0000-0000000000f2";
const DATA: &str = "00000000-0000-0000-0000-00000000000a:data";
const ACCOUNT: &str = "resourceGroups/data/providers/Microsoft.DocumentDB/databaseAccounts/shop";
const VAULT: &str = "resourceGroups/data/providers/Microsoft.KeyVault/vaults/secrets";
const CUSTOM_ROLE: u128 = 0xf3;
/// The name of somebody else's assignment in Cosmos DB.
pub const TWIN: Uuid = Uuid::max();
const OPERATION: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Membership,
    AppRole,
    ReadCosmos,
    /// A custom role, on one database.
    WriteOrders,
    GetSecrets,
    /// It shares a tag, and an entry of the vault, with `GetSecrets`.
    ListSecrets,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Graph,
    Cosmos,
    Vault,
}

impl Access {
    pub const ALL: [Self; 6] = [
        Self::Membership,
        Self::AppRole,
        Self::ReadCosmos,
        Self::WriteOrders,
        Self::GetSecrets,
        Self::ListSecrets,
    ];

    pub fn service(self) -> Service {
        [Service::Graph, Service::Cosmos, Service::Vault][self as usize / 2]
    }

    /// The list that it is in, with its entry in a binding and its rule in a policy.
    #[rustfmt::skip]
    pub fn manifests(self) -> (&'static str, Value, Value) {
        let reader = "Cosmos DB Built-in Data Reader";
        let secrets = |name| (
            "keyVaultPolicies",
            json!({"vault": VAULT, "secrets": [name]}),
            json!({"vaults": [VAULT], "secrets": [name]}),
        );
        match self {
            Self::Membership => ("groups", json!({"id": GROUP}), json!(GROUP)),
            Self::AppRole => ("appRoles", json!({"api": API, "role": "Custom"}), json!({"api": API, "roles": ["Custom"]})),
            Self::ReadCosmos => (
                "cosmosRoles",
                json!({"account": ACCOUNT, "role": reader}),
                json!({"accounts": [ACCOUNT], "roles": [reader]}),
            ),
            Self::WriteOrders => (
                "cosmosRoles",
                json!({"account": ACCOUNT, "role": "Custom", "database": "Orders"}),
                json!({"accounts": [ACCOUNT], "roles": ["Custom"], "databases": ["Orders"]}),
            ),
            Self::GetSecrets => secrets("get"),
            Self::ListSecrets => secrets("list"),
        }
    }

    /// The tag that records it, and its item there.
    pub fn entry(self) -> (String, &'static str) {
        let (reader, custom) = (Uuid::from_u128(1), Uuid::from_u128(CUSTOM_ROLE));
        match self {
            Self::Membership => (format!("azbind-group:{GROUP}"), ""),
            Self::AppRole => (format!("azbind-app-role:{API}:{custom}"), ""),
            Self::ReadCosmos => (
                format!("azbind-cosmos-role:{DATA}:shop:{reader}:6e340b9c"),
                "",
            ),
            Self::WriteOrders => (
                format!("azbind-cosmos-role:{DATA}:shop:{custom}:2fb22e52"),
                "Orders",
            ),
            Self::GetSecrets => (format!("azbind-vault:{DATA}:secrets:secrets"), "get"),
            Self::ListSecrets => (format!("azbind-vault:{DATA}:secrets:secrets"), "list"),
        }
    }

    /// As status has it.
    pub fn text(self) -> String {
        let (tag, item) = self.entry();
        format!("{tag}/{item}").trim_end_matches('/').into()
    }

    pub fn key(self) -> &'static LedgerKey {
        static KEYS: LazyLock<[LedgerKey; 6]> =
            LazyLock::new(|| Access::ALL.map(|access| access.text().parse().unwrap()));
        &KEYS[self as usize]
    }

    pub fn of(key: &LedgerKey) -> Self {
        let mut all = Self::ALL.into_iter();
        all.find(|access| access.key() == key)
            .expect("nobody asks for this grant")
    }
}

/// A principal with some access.
pub type Holding = (PrincipalId, Access);

#[derive(Default)]
pub struct Services {
    /// A change in Cosmos DB is dated when its operation ends.
    pub grants: Table<Holding>,
    cosmos_is_busy_until: Timestamp,
}

/// Cosmos DB keeps somebody else's assignment under a name of its own, beside azbind's.
pub fn key_of((principal, access): Holding, is_foreign: bool) -> String {
    let is_twin = is_foreign && access.service() == Service::Cosmos;
    format!(
        "{principal}/{access:?}{}",
        if is_twin { "/twin" } else { "" }
    )
}

pub fn holding(id: &LedgerId) -> Holding {
    (id.principal, Access::of(&id.key))
}

impl Services {
    /// As a read shows it, with azbind's before a twin.
    pub fn held(&self, holding: Holding, then: Timestamp) -> Option<Held> {
        let is_there = |is_foreign| {
            self.grants
                .get_as_of(&key_of(holding, is_foreign), then)
                .is_some()
        };
        let maker = match (holding.1.service(), is_there(false), is_there(true)) {
            (_, false, false) => return None,
            (Service::Cosmos, true, _) => Maker::Azbind,
            (Service::Cosmos, false, true) => Maker::SomebodyElse(TWIN),
            _ => Maker::Unknown,
        };
        let held = LedgerGrant::new(holding.0, holding.1.key().clone());
        Some(Held::Ledger(LedgerGrant { maker, ..held }))
    }

    pub fn put(
        &mut self,
        holding: Holding,
        by: Actor,
        now: Timestamp,
    ) -> Result<Response, FailureKind> {
        let key = key_of(holding, by.is_none());
        match holding.1.service() {
            Service::Cosmos => return Ok(self.operate(&key, Some(holding), by, now)),
            Service::Graph if self.grants.get(&key).is_some() => {
                return Err(FailureKind::Duplicate);
            }
            Service::Graph | Service::Vault => self.grants.set(&key, Some(holding), by, now),
        }
        Ok(Response::Done)
    }

    /// `then` is the moment that the replica shows which takes the call.
    pub fn delete(
        &mut self,
        holding: Holding,
        by: Actor,
        now: Timestamp,
        then: Timestamp,
        is_foreign: bool,
    ) -> Response {
        let (key, service) = (key_of(holding, is_foreign), holding.1.service());
        let is_there = self.grants.get(&key).is_some();
        let is_seen = is_there && self.grants.get_as_of(&key, then).is_some();
        match service {
            Service::Cosmos if is_seen || now < self.cosmos_is_busy_until => {
                self.operate(&key, None, by, now)
            }
            Service::Graph | Service::Cosmos if !is_seen => Response::Absent { may_lag: true },
            Service::Vault if !is_there => Response::Absent { may_lag: false },
            _ => {
                self.grants.set(&key, None, by, now);
                Response::Done
            }
        }
    }

    fn operate(
        &mut self,
        key: &str,
        value: Option<Holding>,
        by: Actor,
        now: Timestamp,
    ) -> Response {
        if now < self.cosmos_is_busy_until {
            return Response::Queued(POLL);
        }
        self.cosmos_is_busy_until = now + OPERATION;
        self.grants.set(key, value, by, now + OPERATION);
        Response::Accepted(POLL)
    }
}

pub fn target(id: &TargetId) -> Target {
    let roles = vec![DefinedRole {
        id: RoleId(Uuid::from_u128(CUSTOM_ROLE)),
        name: "Custom".into(),
        is_enabled: true,
        is_for_applications: true,
    }];
    match id {
        TargetId::Group(_) => Target::Group(GroupType::Security),
        TargetId::CosmosAccount(_) => Target::CosmosAccount(roles),
        TargetId::Vault(_) => Target::Vault(AccessModel::AccessPolicies),
        TargetId::Api(_) => Target::Api(roles),
        TargetId::ServicePrincipal(_) => Target::ServicePrincipal,
    }
}
