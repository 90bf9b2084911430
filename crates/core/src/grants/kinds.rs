//! The kinds of grant, as closed enums. A new kind adds a variant to each, and the compiler then
//! asks for one arm in each `match` here.

pub mod arm_role;

use std::fmt;

use azbind_api::{binding::BindingSpec, policy::PolicySpec};
use strum::VariantArray;

use self::arm_role::{ArmRole, RoleEntry, RoleGrant, RoleRule};
use super::kind::{Catalog, GrantKind, Label, Names, NotFound, SpecEntry};
use crate::{
    arm::{AssignmentId, Context, PrincipalId, Scope, ScopePattern, SubscriptionId},
    azure::{Assignment, ScopedRole},
    marks::Claims,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Kind {
    ArmRole,
}

impl Kind {
    pub fn names(self) -> Names {
        match self {
            Self::ArmRole => ArmRole::NAMES,
        }
    }
}

/// A grant as a binding's spec asks for it. Its names have yet to be looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    ArmRole(RoleEntry),
}

impl Entry {
    /// Every entry of the spec, of every kind.
    pub fn parse_all(spec: &BindingSpec, context: &Context<'_>) -> Vec<SpecEntry<Self>> {
        let roles = ArmRole::entries(spec, context).into_iter();
        roles.map(|entry| entry.map(Self::ArmRole)).collect()
    }

    pub fn label(&self) -> Label {
        match self {
            Self::ArmRole(entry) => arm_role::label(&entry.role, &entry.scope),
        }
    }

    pub fn resolve<C: Catalog>(&self, catalog: &C) -> Result<Result<Grant, NotFound>, C::Unknown> {
        Ok(match self {
            Self::ArmRole(entry) => ArmRole::resolve(entry, catalog)?.map(Grant::ArmRole),
        })
    }

    pub fn as_role(&self) -> Option<&RoleEntry> {
        match self {
            Self::ArmRole(entry) => Some(entry),
        }
    }
}

/// What is granted, and on which terms. Two are equal if they mean the same to Azure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grant {
    ArmRole(RoleGrant),
}

impl Grant {
    pub fn key(&self) -> GrantKey {
        match self {
            Self::ArmRole(grant) => GrantKey::ArmRole(grant.key.clone()),
        }
    }

    pub fn held_by(&self, principal: PrincipalId, claims: Claims) -> Held {
        match self {
            Self::ArmRole(grant) => Held::ArmRole(ArmRole::held(grant, principal, claims)),
        }
    }
}

/// What is granted, whatever the terms. A principal holds each key at most once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GrantKey {
    ArmRole(ScopedRole),
}

impl GrantKey {
    pub fn id(&self, principal: PrincipalId) -> GrantId {
        match self {
            Self::ArmRole(key) => GrantId::ArmRole(ArmRole::id(key, principal)),
        }
    }

    pub fn entry(&self) -> Entry {
        match self {
            Self::ArmRole(key) => Entry::ArmRole(ArmRole::entry_for(key)),
        }
    }

    pub fn label(&self) -> Label {
        self.entry().label()
    }

    pub fn has_target_of(&self, entry: &Entry) -> bool {
        self.with_target_of(entry) == *self
    }

    /// The same access, but to the entry's target.
    pub fn with_target_of(&self, entry: &Entry) -> Self {
        match (self, entry) {
            (Self::ArmRole(key), Entry::ArmRole(entry)) => Self::ArmRole(ScopedRole {
                role: key.role,
                scope: entry.scope.clone(),
            }),
        }
    }
}

/// Where Azure stores one principal's grant.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GrantId {
    ArmRole(AssignmentId),
}

impl GrantId {
    pub fn place(&self) -> Place {
        match self {
            Self::ArmRole(id) => Place::ArmRole(id.scope.clone()),
        }
    }

    /// For a message, where the whole id would be too long.
    pub fn describe(&self) -> String {
        match self {
            Self::ArmRole(id) => format!("role assignment {} at {}", id.name, id.scope),
        }
    }
}

impl fmt::Display for GrantId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ArmRole(id) => id.fmt(f),
        }
    }
}

/// A grant that a principal holds in Azure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Held {
    ArmRole(Assignment),
}

impl Held {
    pub fn id(&self) -> GrantId {
        match self {
            Self::ArmRole(held) => GrantId::ArmRole(held.id.clone()),
        }
    }

    pub fn key(&self) -> GrantKey {
        match self {
            Self::ArmRole(held) => GrantKey::ArmRole(held.grant()),
        }
    }

    pub fn grant(&self) -> Grant {
        match self {
            Self::ArmRole(held) => Grant::ArmRole(held.into()),
        }
    }

    pub fn principal(&self) -> PrincipalId {
        match self {
            Self::ArmRole(held) => held.principal,
        }
    }

    /// The bindings that need the grant. With none, it is somebody else's.
    pub fn claims(&self) -> &Claims {
        match self {
            Self::ArmRole(held) => &held.claims,
        }
    }

    pub fn with_claims(&self, claims: Claims) -> Self {
        match self {
            Self::ArmRole(held) => Self::ArmRole(Assignment {
                claims,
                ..held.clone()
            }),
        }
    }
}

/// Somewhere that grants of one kind can be listed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    ArmRole(Scope),
}

impl Place {
    /// Where to list the grants of every kind that lie within the scope.
    pub fn all_within(scope: &Scope) -> Vec<Self> {
        let place = |kind: &Kind| match kind {
            Kind::ArmRole => Self::ArmRole(scope.clone()),
        };
        Kind::VARIANTS.iter().map(place).collect()
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::ArmRole(_) => Kind::ArmRole,
        }
    }

    /// Whether a listing of this place shows what a listing of the other would.
    pub fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::ArmRole(outer), Self::ArmRole(inner)) => outer.contains(inner),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ArmRole(scope) => write!(f, "role assignments at {scope}"),
        }
    }
}

/// The rules of some policies, by kind.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub arm_roles: Vec<RoleRule>,
}

impl Rules {
    pub fn add(&mut self, spec: &PolicySpec, patterns: impl FnMut(&[String]) -> Vec<ScopePattern>) {
        self.arm_roles.extend(ArmRole::rules(spec, patterns));
    }

    /// Whether any rule is about the entry's target at all.
    pub fn cover(&self, entry: &Entry) -> bool {
        match entry {
            Entry::ArmRole(entry) => self.arm_roles.iter().any(|r| ArmRole::covers(r, entry)),
        }
    }

    pub fn allow<C: Catalog>(&self, entry: &Entry, catalog: &C) -> Result<bool, C::Unknown> {
        match entry {
            Entry::ArmRole(entry) => ArmRole::allows(&self.arm_roles, entry, catalog),
        }
    }

    /// Where a binding with these entries may have grants, each place before those within it.
    pub fn places(&self, entries: &[Entry], home: SubscriptionId) -> Vec<Place> {
        let roles: Vec<_> = entries.iter().filter_map(Entry::as_role).collect();
        let scopes = ArmRole::places(&self.arm_roles, &roles, home);
        scopes.into_iter().map(Place::ArmRole).collect()
    }

    /// The narrow places that the rules name.
    pub fn named_places(&self, kind: Kind) -> Vec<Place> {
        match kind {
            Kind::ArmRole => {
                let scopes = ArmRole::named_places(&self.arm_roles);
                scopes.into_iter().map(Place::ArmRole).collect()
            }
        }
    }
}
