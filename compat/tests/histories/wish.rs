//! What tenants ask for and administrators allow, in a vocabulary small enough to collide.

use azbind_api::{
    AzureProfile, WorkloadIdentityPolicy,
    binding::{AccountMode, BindingSpec, DeletionPolicy},
};
use serde_json::{from_value, json};

pub const HOME: &str = "/subscriptions/00000000-0000-0000-0000-00000000000a";
const HUB: &str = "/subscriptions/00000000-0000-0000-0000-00000000000b";
pub const IDENTITIES: &str = "providers/Microsoft.ManagedIdentity/userAssignedIdentities";
pub const AUDIENCE: &str = "api://AzureADTokenExchange";
pub const ROLE_NAMES: [(&str, u128); 2] = [("Reader", 0xA), ("DNS Zone Contributor", 0xB)];

/// Two clusters with one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Blue,
    Green,
}

impl Side {
    pub fn issuer(self) -> &'static str {
        ["https://blue.example/", "https://green.example/"][self as usize]
    }
}

/// `App` and `Next` share a namespace, and `Other` has the name of `App` in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    App,
    Next,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Who(pub Side, pub Slot);

impl Who {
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
}

impl Role {
    pub const ALL: [Self; 3] = [Self::ReadDns, Self::WriteZone, Self::ReadHub];

    pub fn definition(self) -> (&'static str, u128) {
        ROLE_NAMES[usize::from(self == Self::WriteZone)]
    }

    pub fn scope(self) -> String {
        match self {
            Self::ReadDns => format!("{HOME}/resourceGroups/dns"),
            Self::WriteZone => {
                format!("{HOME}/resourceGroups/dns/providers/Microsoft.Network/dnszones/a.example")
            }
            Self::ReadHub => format!("{HUB}/resourceGroups/hub"),
        }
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

    pub fn subject(self, who: Who) -> String {
        let namespace = if self == Self::Keda {
            "keda"
        } else {
            who.namespace()
        };
        format!("system:serviceaccount:{namespace}:{}", self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Derived,
    Named,
    /// Somebody else's, with room for three more credentials.
    Shared,
}

pub fn shared_identity() -> String {
    format!("{HOME}/resourceGroups/platform/{IDENTITIES}/shared")
}

/// A binding's spec.
#[derive(Clone, Debug)]
pub struct Wish {
    /// Also the name of the profile's resource group.
    pub profile: &'static str,
    pub identity: Choice,
    pub tag: Option<&'static str>,
    /// Each with its condition.
    pub roles: Vec<(Role, Option<&'static str>)>,
    /// One more entry names a role that does not exist.
    pub typo: bool,
    pub accounts: Vec<(Account, AccountMode)>,
    pub config_map: Option<&'static str>,
    pub deletion: DeletionPolicy,
    pub suspend: bool,
}

impl Wish {
    pub fn new(who: Who) -> Self {
        let account = if who.1 == Slot::Next {
            Account::Worker
        } else {
            Account::Web
        };
        Self {
            profile: "default",
            identity: Choice::Derived,
            tag: None,
            roles: vec![(Role::ReadDns, None)],
            typo: false,
            accounts: vec![(account, AccountMode::Manage)],
            config_map: None,
            deletion: DeletionPolicy::Delete,
            suspend: false,
        }
    }

    /// Whether it asks for the identity with this id, whatever hash azbind has appended.
    pub fn names(&self, who: Who, id: &str) -> bool {
        let (group, namespace, name) = (self.profile, who.namespace(), who.name());
        let stem = match self.identity {
            Choice::Shared => return id == shared_identity(),
            Choice::Named => format!("named-{namespace}-{name}-"),
            Choice::Derived => format!("prod-{namespace}-{name}-"),
        };
        id.starts_with(&format!(
            "{HOME}/resourceGroups/{group}/{IDENTITIES}/{stem}"
        ))
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.roles.iter().any(|&(wanted, _)| wanted == role)
    }

    pub fn trusts(&self, who: Who, subject: &str) -> bool {
        (self.accounts.iter()).any(|(account, _)| account.subject(who) == subject)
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

    pub fn spec(&self, who: Who) -> BindingSpec {
        let tags = self.tag.map_or(json!({}), |value| json!({"team": value}));
        let stem = format!("named-{}-{}", who.namespace(), who.name());
        let identity = match self.identity {
            Choice::Derived => json!({"tags": tags}),
            Choice::Named => json!({"name": stem, "tags": tags}),
            Choice::Shared => json!({"existing": {"id": shared_identity()}}),
        };
        let roles = self.roles.iter().map(|(role, condition)| {
            json!({"role": role.definition().0, "scope": role.scope(), "condition": condition})
        });
        let typo = self
            .typo
            .then(|| json!({"role": "Raeder", "scope": Role::ReadDns.scope()}));
        let accounts = self.accounts.iter().map(|&(account, mode)| {
            let namespace = (account == Account::Keda).then_some("keda");
            json!({"name": account.name(), "namespace": namespace, "mode": mode})
        });
        from_value(json!({
            "profile": self.profile,
            "identity": identity,
            "roleAssignments": roles.chain(typo).collect::<Vec<_>>(),
            "serviceAccounts": accounts.collect::<Vec<_>>(),
            "configMap": self.config_map.map(|name| json!({"name": name})),
            "deletionPolicy": self.deletion,
            "suspend": self.suspend,
        }))
        .unwrap()
    }
}

/// What an administrator withholds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ban {
    Nothing,
    OfRole(Role),
    SharedIdentity,
    ForeignAccount,
    /// The policy is deleted.
    Everything,
}

impl Ban {
    pub fn allows(self, wish: &Wish) -> bool {
        match self {
            Self::Nothing => true,
            Self::OfRole(role) => !wish.has_role(role),
            Self::SharedIdentity => wish.identity != Choice::Shared,
            Self::ForeignAccount => wish.accounts.iter().all(|(a, _)| *a != Account::Keda),
            Self::Everything => false,
        }
    }

    pub fn allows_role(self, identity: &str, role: Role) -> bool {
        self.allows_identity(identity) && self != Self::OfRole(role)
    }

    pub fn allows_subject(self, identity: &str, subject: &str) -> bool {
        self.allows_identity(identity)
            && !(self == Self::ForeignAccount && subject.contains(":keda:"))
    }

    pub fn allows_identity(self, identity: &str) -> bool {
        self != Self::Everything && !(self == Self::SharedIdentity && identity == shared_identity())
    }

    pub fn policy(self) -> Option<WorkloadIdentityPolicy> {
        let unless = |ban, entry: String| Vec::from_iter((self != ban).then_some(entry));
        let grants: Vec<_> = (Role::ALL.into_iter())
            .filter(|&role| self != Self::OfRole(role))
            .map(|role| json!({"roles": [role.definition().0], "scopes": [role.scope()]}))
            .collect();
        let spec = json!({
            "namespaces": {"names": ["team", "other"]},
            "profiles": ["default", "second"],
            "grants": grants,
            "existingIdentities": unless(Self::SharedIdentity, shared_identity()),
            "foreignServiceAccounts": unless(Self::ForeignAccount, "keda/operator".into()),
        });
        (self != Self::Everything)
            .then(|| WorkloadIdentityPolicy::new("teams", from_value(spec).unwrap()))
    }
}

pub fn profile(name: &str, revokes: bool) -> AzureProfile {
    let spec = json!({
        "clusterName": "prod",
        "subscriptionId": HOME.trim_start_matches("/subscriptions/"),
        "resourceGroup": name,
        "location": "westeurope",
        "replacementDelay": "1m",
        "retireAfter": "2m",
        "onPolicyViolation": if revokes { "Revoke" } else { "Report" },
    });
    AzureProfile::new(name, from_value(spec).unwrap())
}
