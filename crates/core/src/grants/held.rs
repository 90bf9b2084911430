//! A grant from the look-up of its names on: what it is, where it is stored, and who holds it.

use std::{fmt, str::FromStr, sync::LazyLock};

use jiff::Timestamp;
use uuid::Uuid;

use super::{
    kind::{Catalog, GrantKind, Place, Problem},
    kinds::{
        Entry, LedgerKey,
        app_role::AppRole,
        arm_role::{ArmRole, RoleEntry, RoleGrant},
        cosmos_role::CosmosRole,
        group::Group,
        vault_policy::VaultPolicy,
    },
    label::{Kind, Label},
};
use crate::{
    arm::{AssignmentId, PrincipalId},
    azure::{RoleAssignment, ScopedRole},
    marks::{self, Claims},
};

/// What is granted, and on which terms. Two are equal if they mean the same to Azure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grant {
    ArmRole(RoleGrant),
    Ledger(LedgerKey),
}

impl Grant {
    /// Looks up the entry's names.
    pub fn resolve<C: Catalog>(
        entry: &Entry,
        catalog: &C,
    ) -> Result<Result<Self, Problem>, C::Unknown> {
        let key = match entry {
            Entry::ArmRole(e) => return Ok(ArmRole::resolve(e, catalog)?.map(Self::ArmRole)),
            Entry::Group(e) => Group::resolve(e, catalog)?.map(LedgerKey::Group),
            Entry::CosmosRole(e) => CosmosRole::resolve(e, catalog)?.map(LedgerKey::CosmosRole),
            Entry::VaultPolicy(e) => VaultPolicy::resolve(e, catalog)?.map(LedgerKey::VaultPolicy),
            Entry::AppRole(e) => AppRole::resolve(e, catalog)?.map(LedgerKey::AppRole),
        };
        Ok(key.map(Self::Ledger))
    }

    pub fn key(&self) -> GrantKey {
        match self {
            Self::ArmRole(grant) => GrantKey::ArmRole(grant.key.clone()),
            Self::Ledger(key) => GrantKey::Ledger(key.clone()),
        }
    }

    /// The grant as azbind writes it. Only a role assignment takes the claims along.
    pub fn held_by(&self, principal: PrincipalId, claims: Claims) -> Held {
        match self {
            Self::ArmRole(grant) => Held::ArmRole(grant.assignment(principal, claims)),
            Self::Ledger(key) => Held::Ledger(LedgerGrant::new(principal, key.clone())),
        }
    }
}

/// What is granted, whatever the terms. A principal holds each key at most once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GrantKey {
    ArmRole(ScopedRole),
    Ledger(LedgerKey),
}

impl GrantKey {
    /// Where azbind stores the principal's grant. It is derived, so it can be found without status.
    pub fn id(&self, principal: PrincipalId) -> GrantId {
        match self.clone() {
            Self::ArmRole(key) => {
                GrantId::ArmRole(marks::assignment_id(&key.scope, key.role, principal))
            }
            Self::Ledger(key) => GrantId::Ledger(LedgerId { principal, key }),
        }
    }

    pub fn entry(&self) -> Entry {
        match self {
            Self::ArmRole(key) => Entry::ArmRole(ArmRole::entry_for(key)),
            Self::Ledger(key) => key.entry(),
        }
    }

    pub fn label(&self) -> Label {
        self.entry().label()
    }

    pub fn kind(&self) -> Kind {
        self.as_ledger()
            .map_or(Kind::ArmRole, |key| key.place().kind())
    }

    pub fn as_ledger(&self) -> Option<&LedgerKey> {
        match self {
            Self::ArmRole(_) => None,
            Self::Ledger(key) => Some(key),
        }
    }

    pub fn has_target_of(&self, entry: &Entry) -> bool {
        self.with_target_of(entry).as_ref() == Some(self)
    }

    /// The same access, but to the entry's target. `None` for an entry of another kind.
    pub fn with_target_of(&self, entry: &Entry) -> Option<Self> {
        Some(match self {
            Self::ArmRole(key) => Self::ArmRole(ArmRole::with_target_of(key, entry.as_role()?)),
            Self::Ledger(key) => Self::Ledger(key.with_target_of(entry)?),
        })
    }
}

/// Where Azure stores one principal's grant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GrantId {
    ArmRole(AssignmentId),
    Ledger(LedgerId),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LedgerId {
    pub principal: PrincipalId,
    pub key: LedgerKey,
}

impl GrantId {
    pub fn place(&self) -> Place {
        match self {
            Self::ArmRole(id) => Place::ArmRole(id.scope.clone()),
            Self::Ledger(id) => id.key.place(),
        }
    }

    /// For a message, where the whole id would be too long.
    pub fn describe(&self) -> String {
        match self {
            Self::ArmRole(id) => format!("role assignment {} at {}", id.name, id.scope),
            Self::Ledger(id) => id.key.label().to_string(),
        }
    }
}

impl fmt::Display for GrantId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ArmRole(id) => id.fmt(f),
            Self::Ledger(LedgerId { principal, key }) => write!(f, "{principal}/{key}"),
        }
    }
}

impl FromStr for LedgerId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (principal, key) = text.split_once('/').ok_or(())?;
        Ok(Self {
            principal: principal.parse().map_err(drop)?,
            key: key.parse()?,
        })
    }
}

/// A grant that a principal holds in Azure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Held {
    ArmRole(RoleAssignment),
    Ledger(LedgerGrant),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LedgerGrant {
    pub id: LedgerId,
    pub maker: Maker,
    /// Azure stores it, but it gives no access, as in a vault that uses Azure RBAC.
    pub is_ignored: bool,
    /// To the second, where Azure gives it.
    pub created_at: Option<Timestamp>,
}

/// Who made a grant, as far as the grant itself shows. Only Cosmos DB's have a name that tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Maker {
    Azbind,
    Unknown,
    /// With the name that they gave it.
    SomebodyElse(Uuid),
}

impl LedgerGrant {
    pub fn new(principal: PrincipalId, key: LedgerKey) -> Self {
        Self {
            id: LedgerId { principal, key },
            maker: Maker::Unknown,
            is_ignored: false,
            created_at: None,
        }
    }
}

impl Held {
    pub fn id(&self) -> GrantId {
        match self {
            Self::ArmRole(held) => GrantId::ArmRole(held.id.clone()),
            Self::Ledger(held) => GrantId::Ledger(held.id.clone()),
        }
    }

    pub fn key(&self) -> GrantKey {
        self.grant().key()
    }

    pub fn grant(&self) -> Grant {
        match self {
            Self::ArmRole(held) => Grant::ArmRole(held.into()),
            Self::Ledger(held) => Grant::Ledger(held.id.key.clone()),
        }
    }

    /// An entry that asks for just this, terms included.
    pub fn entry(&self) -> Entry {
        match self.grant() {
            Grant::ArmRole(RoleGrant { key, condition }) => Entry::ArmRole(RoleEntry {
                condition,
                ..ArmRole::entry_for(&key)
            }),
            Grant::Ledger(key) => key.entry(),
        }
    }

    pub fn principal(&self) -> PrincipalId {
        match self {
            Self::ArmRole(held) => held.principal,
            Self::Ledger(held) => held.id.principal,
        }
    }

    pub fn created_at(&self) -> Option<Timestamp> {
        match self {
            Self::ArmRole(held) => held.created_at,
            Self::Ledger(held) => held.created_at,
        }
    }

    /// Whether it is stored under another id than the one that azbind derives.
    pub fn has_foreign_id(&self) -> bool {
        self.id() != self.key().id(self.principal())
    }

    /// The claims that the grant itself carries.
    pub fn claims(&self) -> &Claims {
        static NONE: LazyLock<Claims> = LazyLock::new(Claims::default);
        match self {
            Self::ArmRole(held) => &held.claims,
            Self::Ledger(_) => &NONE,
        }
    }

    pub fn with_claims(&self, claims: Claims) -> Self {
        match self {
            Self::ArmRole(held) => Self::ArmRole(RoleAssignment {
                claims,
                ..held.clone()
            }),
            Self::Ledger(_) => self.clone(),
        }
    }

    /// The same grant under the same id, but on the wanted terms. Terms that mean the same keep
    /// their spelling.
    pub fn with_terms(self, wanted: &Grant) -> Self {
        let is_alike = self.grant() == *wanted;
        match (self, wanted) {
            (Self::ArmRole(held), Grant::ArmRole(wanted)) if !is_alike => {
                let condition = wanted.condition.0.clone();
                Self::ArmRole(RoleAssignment { condition, ..held })
            }
            (held, _) => held,
        }
    }

    pub fn into_assignment(self) -> Option<RoleAssignment> {
        match self {
            Self::ArmRole(held) => Some(held),
            Self::Ledger(_) => None,
        }
    }

    pub fn as_ledger(&self) -> Option<&LedgerGrant> {
        match self {
            Self::ArmRole(_) => None,
            Self::Ledger(held) => Some(held),
        }
    }
}
