//! What tenants ask for and administrators allow, in a vocabulary small enough to collide.

use std::collections::BTreeSet;

use azbind_api::v1alpha1::{
    AccountMode, AzureProfile, BindingSpec, DeletionPolicy, WorkloadIdentityPolicy,
};
use serde_json::{Value, from_value, json};

use crate::access::Access;

pub const HOME: &str = "/subscriptions/00000000-0000-0000-0000-00000000000a";
const HUB: &str = "/subscriptions/00000000-0000-0000-0000-00000000000b";
/// Only policy names this one.
pub const SPARE: &str = "/subscriptions/00000000-0000-0000-0000-00000000000c";
pub const IDENTITIES: &str = "providers/Microsoft.ManagedIdentity/userAssignedIdentities";
pub const AUDIENCE: &str = "api://AzureADTokenExchange";
pub const ROLE_NAMES: [(&str, u128); 3] = [
    ("Reader", 0xA),
    ("DNS Zone Contributor", 0xB),
    ("Auditor", 0xC),
];

/// Two clusters with one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClusterId {
    Blue,
    Green,
}

impl ClusterId {
    pub fn issuer(self) -> &'static str {
        ["https://blue.example/", "https://green.example/"][self as usize]
    }
}

/// `App` and `Next` share a namespace, and `Other` has the name of `App` in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BindingName {
    App,
    Next,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BindingKey(pub ClusterId, pub BindingName);

impl BindingKey {
    pub fn all() -> impl Iterator<Item = Self> {
        let names = [BindingName::App, BindingName::Next, BindingName::Other];
        let clusters = [ClusterId::Blue, ClusterId::Green].into_iter();
        clusters.flat_map(move |cluster_id| names.map(|name| Self(cluster_id, name)))
    }

    pub fn namespace(self) -> &'static str {
        ["team", "team", "other"][self.1 as usize]
    }

    pub fn name(self) -> &'static str {
        ["app", "next", "app"][self.1 as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    ReadDns,
    WriteZone,
    /// In another subscription.
    ReadHub,
    /// At the scope of `ReadDns`.
    AuditDns,
}

impl Role {
    pub const ALL: [Self; 4] = [
        Self::ReadDns,
        Self::WriteZone,
        Self::ReadHub,
        Self::AuditDns,
    ];

    pub fn definition(self) -> (&'static str, u128) {
        ROLE_NAMES[[0, 1, 0, 2][self as usize]]
    }

    pub fn scope(self) -> String {
        match self {
            Self::ReadDns | Self::AuditDns => format!("{HOME}/resourceGroups/dns"),
            Self::WriteZone => {
                format!("{HOME}/resourceGroups/dns/providers/Microsoft.Network/dnszones/a.example")
            }
            Self::ReadHub => format!("{HUB}/resourceGroups/hub"),
        }
    }
}

/// An ABAC condition. The first two differ only inside their quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Lower,
    Upper,
    /// No spec asks for this one.
    Edited,
}

impl Condition {
    /// As a spec has it, and as Azure may return it.
    pub fn layouts(self) -> [&'static str; 2] {
        match self {
            Self::Lower => [
                "(!(ActionMatches{'read'})) OR (@Resource[name] StringEquals 'a b')",
                "(\r\n !(ActionMatches{'read'})\r\n)\r\nor\r\n(\r\n @Resource[name] stringequals 'a b'\r\n)",
            ],
            Self::Upper => [
                "(!(ActionMatches{'read'})) OR (@Resource[name] StringEquals 'A b')",
                "( ! ( ActionMatches{'read'} ) ) Or ( @Resource[name]  StringEquals  'A b' )",
            ],
            Self::Edited => ["@Resource[name] StringEquals 'edited'"; 2],
        }
    }

    pub fn parse(text: &str) -> Self {
        let mut all = [Self::Lower, Self::Upper, Self::Edited].into_iter();
        all.find(|condition| condition.layouts().contains(&text))
            .expect("nobody wrote this condition")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Account {
    Web,
    Worker,
    /// In another namespace.
    Keda,
}

impl Account {
    pub fn name(self) -> &'static str {
        ["web", "worker", "operator"][self as usize]
    }

    pub fn subject(self, owner: BindingKey) -> String {
        let namespace = if self == Self::Keda {
            "keda"
        } else {
            owner.namespace()
        };
        format!("system:serviceaccount:{namespace}:{}", self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdentityChoice {
    Derived,
    Named(u8),
    /// Somebody else's, with room for three more credentials.
    Shared,
    /// Terraform's, and whether to adopt it.
    Legacy(bool),
}

pub fn legacy_identity() -> String {
    format!("{HOME}/resourceGroups/platform/{IDENTITIES}/legacy")
}

pub fn shared_identity() -> String {
    format!("{HOME}/resourceGroups/platform/{IDENTITIES}/shared")
}

/// A binding's spec.
#[derive(Clone, Debug)]
pub struct Spec {
    /// Also the name of the profile's resource group.
    pub profile: &'static str,
    pub identity: IdentityChoice,
    pub tag: Option<&'static str>,
    /// Each with its condition.
    pub roles: Vec<(Role, Option<Condition>)>,
    pub access: BTreeSet<Access>,
    /// One more entry names a role that does not exist, at the scope of `ReadDns`.
    pub typo: bool,
    pub accounts: Vec<(Account, AccountMode)>,
    pub config_map: Option<&'static str>,
    pub deletion: DeletionPolicy,
    pub suspend: bool,
}

impl Spec {
    pub fn new(owner: BindingKey) -> Self {
        let account = if owner.1 == BindingName::Next {
            Account::Worker
        } else {
            Account::Web
        };
        Self {
            profile: "default",
            identity: IdentityChoice::Derived,
            tag: None,
            roles: vec![(Role::ReadDns, None)],
            access: BTreeSet::new(),
            typo: false,
            accounts: vec![(account, AccountMode::Manage)],
            config_map: None,
            deletion: DeletionPolicy::Delete,
            suspend: false,
        }
    }

    /// Whether it asks for the identity with this id, whatever hash azbind has appended.
    pub fn names(&self, owner: BindingKey, id: &str) -> bool {
        let (group, namespace, name) = (self.profile, owner.namespace(), owner.name());
        let stem = match self.identity {
            IdentityChoice::Shared => return id == shared_identity(),
            IdentityChoice::Legacy(_) => return id == legacy_identity(),
            IdentityChoice::Named(n) => format!("named{n}-{namespace}-{name}-"),
            IdentityChoice::Derived => format!("prod-{namespace}-{name}-"),
        };
        id.starts_with(&format!(
            "{HOME}/resourceGroups/{group}/{IDENTITIES}/{stem}"
        ))
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.roles.iter().any(|&(wanted, _)| wanted == role)
    }

    /// An identity that is somebody else's can have no ledger.
    pub fn is_invalid(&self) -> bool {
        let borrows =
            [IdentityChoice::Shared, IdentityChoice::Legacy(false)].contains(&self.identity);
        borrows && !self.access.is_empty()
    }

    pub fn is_existing(&self) -> bool {
        matches!(
            self.identity,
            IdentityChoice::Shared | IdentityChoice::Legacy(_)
        )
    }

    pub fn adopts(&self) -> bool {
        self.identity == IdentityChoice::Legacy(true)
    }

    /// Whether the misspelt entry could be meant for this role.
    pub fn may_misspell(&self, role: Role) -> bool {
        self.typo && role.scope() == Role::ReadDns.scope()
    }

    pub fn trusts(&self, owner: BindingKey, subject: &str) -> bool {
        (self.accounts.iter()).any(|(account, _)| account.subject(owner) == subject)
    }

    /// The accounts and the ConfigMap that are to show the client id.
    pub fn outputs(&self) -> impl Iterator<Item = &'static str> {
        let annotated = self
            .accounts
            .iter()
            .filter(|(_, mode)| *mode != AccountMode::FederateOnly);
        annotated
            .map(|(account, _)| account.name())
            .chain(self.config_map)
    }

    pub fn to_api(&self, owner: BindingKey) -> BindingSpec {
        let tags = self.tag.map_or(json!({}), |value| json!({"team": value}));
        let stem = |n| format!("named{n}-{}-{}", owner.namespace(), owner.name());
        let identity = match self.identity {
            IdentityChoice::Derived => json!({"tags": tags}),
            IdentityChoice::Named(n) => json!({"name": stem(n), "tags": tags}),
            IdentityChoice::Shared => json!({"existing": {"id": shared_identity()}}),
            IdentityChoice::Legacy(adopt) => {
                json!({"existing": {"id": legacy_identity(), "adopt": adopt}})
            }
        };
        let roles = self.roles.iter().map(|(role, condition)| {
            let condition = condition.map(|condition| condition.layouts()[0]);
            json!({"role": role.definition().0, "scope": role.scope(), "condition": condition})
        });
        let typo = self
            .typo
            .then(|| json!({"role": "Raeder", "scope": Role::ReadDns.scope()}));
        let accounts = self.accounts.iter().map(|&(account, mode)| {
            let namespace = (account == Account::Keda).then_some("keda");
            json!({"name": account.name(), "namespace": namespace, "mode": mode})
        });
        let mut spec = json!({
            "profile": self.profile,
            "identity": identity,
            "roleAssignments": roles.chain(typo).collect::<Vec<_>>(),
            "serviceAccounts": accounts.collect::<Vec<_>>(),
            "configMap": self.config_map.map(|name| json!({"name": name})),
            "deletionPolicy": self.deletion,
            "suspend": self.suspend,
        });
        for (list, entry, _) in self.access.iter().map(|access| access.manifests()) {
            push(&mut spec[list], entry);
        }
        from_value(spec).unwrap()
    }
}

/// What an administrator withholds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restriction {
    Nothing,
    OfRole(Role),
    OfAccess(Access),
    SharedIdentity,
    /// The legacy identity may only be borrowed.
    Adoption,
    ForeignAccount,
    /// The policy is deleted.
    Everything,
}

impl Restriction {
    pub fn allows(self, spec: &Spec) -> bool {
        match self {
            Self::Nothing => true,
            Self::OfRole(role) => !spec.has_role(role),
            Self::OfAccess(access) => !spec.access.contains(&access) || spec.is_invalid(),
            Self::SharedIdentity => spec.identity != IdentityChoice::Shared,
            Self::Adoption => !spec.adopts(),
            Self::ForeignAccount => spec.accounts.iter().all(|(a, _)| *a != Account::Keda),
            Self::Everything => false,
        }
    }

    pub fn allows_role(self, identity: &str, role: Role) -> bool {
        self.allows_identity(identity) && self != Self::OfRole(role)
    }

    pub fn allows_adoption(self) -> bool {
        ![Self::Adoption, Self::Everything].contains(&self)
    }

    pub fn allows_access(self, access: Access) -> bool {
        self != Self::Everything && self != Self::OfAccess(access)
    }

    pub fn allows_subject(self, identity: &str, subject: &str) -> bool {
        self.allows_identity(identity)
            && !(self == Self::ForeignAccount && subject.contains(":keda:"))
    }

    pub fn allows_identity(self, identity: &str) -> bool {
        self != Self::Everything && !(self == Self::SharedIdentity && identity == shared_identity())
    }

    pub fn policy(self) -> Option<WorkloadIdentityPolicy> {
        let unless =
            |restriction, entry: String| Vec::from_iter((self != restriction).then_some(entry));
        let grants: Vec<_> = (Role::ALL.into_iter())
            .filter(|&role| self != Self::OfRole(role))
            .map(|role| json!({"roles": [role.definition().0], "scopes": [role.scope()]}))
            .chain([
                json!({"roles": ["Reader"], "scopes": [format!("{SPARE}/resourceGroups/spare")]}),
            ])
            .collect();
        let mut spec = json!({
            "namespaces": {"names": ["team", "other"]},
            "profiles": ["default", "second"],
            "grants": grants,
            "existingIdentities": unless(Self::SharedIdentity, shared_identity()),
            "foreignServiceAccounts": unless(Self::ForeignAccount, "keda/operator".into()),
        });
        let list = if self == Self::Adoption {
            "existingIdentities"
        } else {
            "adoptableIdentities"
        };
        push(&mut spec[list], legacy_identity().into());
        for access in Access::ALL
            .into_iter()
            .filter(|&access| self.allows_access(access))
        {
            let (list, _, rule) = access.manifests();
            push(&mut spec[list], rule);
        }
        (self != Self::Everything)
            .then(|| WorkloadIdentityPolicy::new("teams", from_value(spec).unwrap()))
    }
}

fn push(list: &mut Value, item: Value) {
    *list = (list.as_array().into_iter().flatten().cloned().chain([item])).collect();
}

pub fn profile(name: &str, revokes: bool) -> AzureProfile {
    let spec = json!({
        "clusterName": "prod",
        "subscriptionId": HOME.trim_start_matches("/subscriptions/"),
        "resourceGroup": name,
        "location": "westeurope",
        "graph": {"enabled": true},
        "replacementDelay": "1m",
        "retireAfter": "2m",
        "onPolicyViolation": if revokes { "Revoke" } else { "Report" },
    });
    AzureProfile::new(name, from_value(spec).unwrap())
}
