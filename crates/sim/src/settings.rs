//! Everything about the simulator's behaviour that a test can change.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::clock::Seconds;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Settings {
    pub clock_speed: f64,
    pub latency: Latency,
    pub lag: Lag,
    pub throttling: bool,
    /// How long a long-running operation takes.
    pub operation_seconds: Seconds,
    pub token_lifetime_seconds: Option<u32>,
    pub page_size: Option<usize>,
    pub quotas: Quotas,
    pub cloud: Cloud,
    flip_unconfirmed: bool,
    unconfirmed: BTreeMap<Switch, bool>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            clock_speed: 1.0,
            latency: Latency::Recorded,
            lag: Lag::default(),
            throttling: true,
            operation_seconds: 20.0,
            token_lifetime_seconds: None,
            page_size: None,
            quotas: Quotas::default(),
            cloud: Cloud::Public,
            flip_unconfirmed: false,
            unconfirmed: BTreeMap::new(),
        }
    }
}

impl Settings {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        Self::default().patched(serde_json::from_slice(&fs::read(path)?)?)
    }

    /// Applies a JSON merge patch, in which `null` restores a default.
    pub fn patched(&self, patch: Value) -> anyhow::Result<Self> {
        ensure!(patch.is_object(), "settings must be a JSON object");
        let mut merged = serde_json::to_value(self)?;
        merge(&mut merged, patch);
        let settings: Self = serde_json::from_value(merged)?;
        ensure!(
            (1e-6..=1e6).contains(&settings.clock_speed),
            "clockSpeed must be between 0.000001 and 1000000"
        );
        ensure!(
            settings.operation_seconds >= 0.0,
            "operationSeconds cannot be negative"
        );
        ensure!(settings.page_size != Some(0), "pageSize must be at least 1");
        ensure!(
            Replica::ALL
                .iter()
                .all(|replica| settings.lag.of(*replica) >= 0.0),
            "a lag cannot be negative"
        );
        Ok(settings)
    }

    pub fn is_on(&self, switch: Switch) -> bool {
        self.unconfirmed
            .get(&switch)
            .copied()
            .unwrap_or(self.flip_unconfirmed)
    }

    /// The likely answer to an open question about Azure, or the other one when `switch` is on.
    pub fn either<T>(&self, switch: Switch, likely: T, other: T) -> T {
        if self.is_on(switch) { other } else { likely }
    }
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    target.remove(&key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Latency {
    Recorded,
    None,
}

/// How long a write takes to reach each [`Replica`].
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Lag {
    read: Seconds,
    list: Seconds,
    parent: Seconds,
    principal: Seconds,
    credential: Seconds,
    role: Seconds,
    directory: Seconds,
}

/// A part of Azure that learns of writes late.
#[derive(Clone, Copy)]
pub enum Replica {
    /// Answers a GET of one object.
    Read,
    /// Answers lists.
    List,
    /// Finds the identity of a federated credential.
    Parent,
    /// Finds the principal of a role assignment.
    Principal,
    /// Entra's copy of federated credentials.
    Credential,
    /// Authorises calls.
    Role,
    /// Answers Graph, and fills the claims of tokens.
    Directory,
}

impl Replica {
    const ALL: [Self; 7] = [
        Self::Read,
        Self::List,
        Self::Parent,
        Self::Principal,
        Self::Credential,
        Self::Role,
        Self::Directory,
    ];
}

impl Lag {
    pub const NONE: Self = Self {
        read: 0.0,
        list: 0.0,
        parent: 0.0,
        principal: 0.0,
        credential: 0.0,
        role: 0.0,
        directory: 0.0,
    };

    pub fn of(&self, replica: Replica) -> Seconds {
        match replica {
            Replica::Read => self.read,
            Replica::List => self.list,
            Replica::Parent => self.parent,
            Replica::Principal => self.principal,
            Replica::Credential => self.credential,
            Replica::Role => self.role,
            Replica::Directory => self.directory,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Quotas {
    pub assignments_per_subscription: usize,
    pub assignments_per_management_group: usize,
    pub credentials_per_identity: usize,
    pub directory_objects: usize,
    pub app_roles_per_principal: usize,
    pub groups_per_token: usize,
    pub assignments_per_cosmos_account: usize,
    pub roles_per_cosmos_account: usize,
    pub policies_per_vault: usize,
}

impl Default for Quotas {
    fn default() -> Self {
        Self {
            assignments_per_subscription: 4000,
            assignments_per_management_group: 500,
            credentials_per_identity: 20,
            directory_objects: 50_000,
            app_roles_per_principal: 1500,
            groups_per_token: 200,
            assignments_per_cosmos_account: 2000,
            roles_per_cosmos_account: 100,
            policies_per_vault: 1024,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Cloud {
    #[serde(rename = "AzurePublic")]
    Public,
    #[serde(rename = "AzureUSGovernment")]
    UsGovernment,
    #[serde(rename = "AzureChina")]
    China,
}

impl Cloud {
    pub const ALL: [Self; 3] = [Self::Public, Self::UsGovernment, Self::China];

    /// The token audiences that this cloud's ARM accepts, without a trailing slash.
    pub fn arm_audiences(self) -> [&'static str; 2] {
        match self {
            Self::Public => [
                "https://management.core.windows.net",
                "https://management.azure.com",
            ],
            Self::UsGovernment => [
                "https://management.core.usgovcloudapi.net",
                "https://management.usgovcloudapi.net",
            ],
            Self::China => [
                "https://management.core.chinacloudapi.cn",
                "https://management.chinacloudapi.cn",
            ],
        }
    }

    /// The same for its Microsoft Graph.
    pub fn graph_audiences(self) -> &'static [&'static str] {
        match self {
            Self::Public => &["https://graph.microsoft.com"],
            Self::UsGovernment => &[
                "https://graph.microsoft.us",
                "https://dod-graph.microsoft.us",
            ],
            Self::China => &["https://microsoftgraph.chinacloudapi.cn"],
        }
    }
}

/// A behaviour of Azure that no source confirms, named for the less likely answer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Switch {
    OtherErrorCodes,
    OtherErrorStatuses,
    SmallPages,
    MissingGroupIsResourceNotFound,
    PutKeepsOmittedTags,
    IfNoneMatchHonoured,
    CredentialsSurviveRecreation,
    CredentialsHaveOwnBudget,
    ParentLagIsGraphNotFound,
    GenericFederationError,
    IssuerKeysNotCached,
    IdenticalAssignmentConflicts,
    ConflictNamesAssignment,
    ConditionsDistinguishAssignments,
    UnknownPrincipalAccepted,
    ReadOnlyLockAllowsAssignments,
    MissingScopeIsForbidden,
    UnfilteredListStopsAtScope,
    UnknownRoleNameIsNotFound,
    AbsentDeleteFailsCondition,
    AssignmentWritesThrottled,
    ShortProviderWindow,
    RateLimitHeadersOmitted,

    GraphReadsFlap,
    GraphWritesMayOverlap,
    DeletedPrincipalKeepsGrants,
    OwnerCannotReadGroup,
    OwnerNeedsApplicationRead,
    AddingMemberNeedsApplicationWrite,
    OwnedByCannotAssign,

    CosmosSendsRetryAfter,
    CosmosRefusesPrincipalAtOnce,
    CosmosRefusesDuplicates,
    CosmosNamesIgnoreCase,
    CosmosListsOnlyCustomRoles,
    OperationStatusOpenToAll,
    PollingUrlsUnsigned,

    VaultChecksPrincipal,
    VaultReplyListsEveryEntry,
    VaultRemovesWholeEntry,
    VaultRefusesAbsentEntry,
    RbacVaultRefusesPolicies,
    VaultPolicyNeedsVaultWrite,
}
