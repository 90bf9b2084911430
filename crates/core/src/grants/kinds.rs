//! The kinds of grant, as closed enums. A new kind adds a variant to each, and the compiler then
//! asks for one arm in each `match` here.

pub mod app_role;
pub mod arm_role;
pub mod cosmos_role;
pub mod group;
pub mod vault_policy;

use std::{fmt, str::FromStr};

use azbind_api::v1alpha1::{GrantLists, PolicySpec};

use self::{
    app_role::{ApiRole, AppRole, AppRoleRule},
    arm_role::{ArmRole, RoleEntry, RoleRule},
    cosmos_role::{CosmosRole, CosmosRule, DataRole},
    group::Group,
    vault_policy::{VaultPermission, VaultPolicy, VaultRule},
};
use super::{
    kind::{Catalog, GrantKind, LedgerKind, Part, Place, Problem, SpecEntry},
    label::{Kind, Label, Names, Offer},
    rule_parser::RuleParser,
};
use crate::{
    arm::{Context, GroupId, RoleId, RoleRef},
    azure::{Target, TargetId},
};

/// Evaluates the expression for whichever variant the value is, with `$kind` as that variant's
/// implementation of [`GrantKind`].
macro_rules! dispatch {
    (Entry, $($rest:tt)*) => {
        dispatch!(Entry[ArmRole Group CosmosRole VaultPolicy AppRole], $($rest)*)
    };
    (LedgerKey, $($rest:tt)*) => {
        dispatch!(LedgerKey[Group CosmosRole VaultPolicy AppRole], $($rest)*)
    };
    ($enum:ident[$($variant:ident)*], $value:expr, $kind:ident($inner:ident) => $body:expr) => {
        match $value {
            $($enum::$variant($inner) => {
                type $kind = $variant;
                $body
            })*
        }
    };
}

impl Kind {
    pub fn names(self) -> &'static Names {
        match self {
            Self::ArmRole => ArmRole::NAMES,
            Self::Group => Group::NAMES,
            Self::CosmosRole => CosmosRole::NAMES,
            Self::VaultPolicy => VaultPolicy::NAMES,
            Self::AppRole => AppRole::NAMES,
        }
    }
}

/// A grant as a binding's spec asks for it. Its names have yet to be looked up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    ArmRole(RoleEntry),
    Group(GroupId),
    CosmosRole(DataRole<RoleRef>),
    VaultPolicy(VaultPermission),
    AppRole(ApiRole<RoleRef>),
}

impl Entry {
    /// Every entry of the spec, of every kind.
    pub fn parse_all(spec: GrantLists<'_>, context: &Context<'_>) -> Vec<SpecEntry<Self>> {
        fn wrap<E>(entries: Vec<SpecEntry<E>>, variant: fn(E) -> Entry) -> Vec<SpecEntry<Entry>> {
            entries.into_iter().map(|e| e.map(variant)).collect()
        }
        [
            wrap(ArmRole::entries(spec, context), Self::ArmRole),
            wrap(Group::entries(spec, context), Self::Group),
            wrap(CosmosRole::entries(spec, context), Self::CosmosRole),
            wrap(VaultPolicy::entries(spec, context), Self::VaultPolicy),
            wrap(AppRole::entries(spec, context), Self::AppRole),
        ]
        .concat()
    }

    pub fn label(&self) -> Label {
        dispatch!(Entry, self, K(entry) => K::label(entry))
    }

    pub(crate) fn target_parts(&self) -> Vec<Part> {
        dispatch!(Entry, self, K(entry) => K::target_parts(entry))
    }

    pub fn as_role(&self) -> Option<&RoleEntry> {
        match self {
            Self::ArmRole(entry) => Some(entry),
            _ => None,
        }
    }
}

/// A grant of one of the kinds that the ledger keeps.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LedgerKey {
    Group(GroupId),
    CosmosRole(DataRole<RoleId>),
    VaultPolicy(VaultPermission),
    AppRole(ApiRole<RoleId>),
}

impl LedgerKey {
    pub fn entry(&self) -> Entry {
        match self {
            Self::Group(key) => Entry::Group(Group::entry_for(key)),
            Self::CosmosRole(key) => Entry::CosmosRole(CosmosRole::entry_for(key)),
            Self::VaultPolicy(key) => Entry::VaultPolicy(VaultPolicy::entry_for(key)),
            Self::AppRole(key) => Entry::AppRole(AppRole::entry_for(key)),
        }
    }

    pub fn label(&self) -> Label {
        self.entry().label()
    }

    /// The same access, but to the entry's target. `None` for an entry of another kind.
    pub(super) fn with_target_of(&self, entry: &Entry) -> Option<Self> {
        Some(match (self, entry) {
            (Self::Group(k), Entry::Group(e)) => Self::Group(Group::with_target_of(k, e)),
            (Self::CosmosRole(k), Entry::CosmosRole(e)) => {
                Self::CosmosRole(CosmosRole::with_target_of(k, e))
            }
            (Self::VaultPolicy(k), Entry::VaultPolicy(e)) => {
                Self::VaultPolicy(VaultPolicy::with_target_of(k, e))
            }
            (Self::AppRole(k), Entry::AppRole(e)) => Self::AppRole(AppRole::with_target_of(k, e)),
            _ => return None,
        })
    }

    pub fn place(&self) -> Place {
        dispatch!(LedgerKey, self, K(key) => K::place(key))
    }

    pub fn target(&self) -> TargetId {
        dispatch!(LedgerKey, self, K(key) => K::target(key))
    }

    /// Whether the grant would work, and is one that azbind may give.
    pub fn check(&self, target: &Target) -> Result<(), Problem> {
        dispatch!(LedgerKey, self, K(key) => K::check(key, target))
    }

    /// The key of its tag, and its item in that tag's value.
    pub(super) fn to_ledger(&self) -> (String, String) {
        let (prefix, (rest, item)) =
            dispatch!(LedgerKey, self, K(key) => (K::TAG, K::to_ledger(key)));
        (format!("{prefix}:{rest}"), item)
    }

    pub(super) fn from_ledger(tag: &str, item: &str) -> Option<Self> {
        let tag = tag.to_ascii_lowercase();
        let key = match tag.split_once(':')? {
            (Group::TAG, rest) => Self::Group(Group::from_ledger(rest, item)?),
            (CosmosRole::TAG, rest) => Self::CosmosRole(CosmosRole::from_ledger(rest, item)?),
            (VaultPolicy::TAG, rest) => Self::VaultPolicy(VaultPolicy::from_ledger(rest, item)?),
            (AppRole::TAG, rest) => Self::AppRole(AppRole::from_ledger(rest, item)?),
            _ => return None,
        };
        // Under any other spelling it could be found, but never removed.
        (key.to_ledger().0 == tag).then_some(key)
    }
}

/// `TAG` or `TAG/ITEM`, as status has it.
impl fmt::Display for LedgerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_ledger() {
            (tag, item) if item.is_empty() => f.write_str(&tag),
            (tag, item) => write!(f, "{tag}/{item}"),
        }
    }
}

impl FromStr for LedgerKey {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (tag, item) = text.split_once('/').unwrap_or((text, ""));
        Self::from_ledger(tag, item).ok_or(())
    }
}

/// The rules of some policies, by kind.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub arm_roles: Vec<RoleRule>,
    pub groups: Vec<GroupId>,
    pub cosmos_roles: Vec<CosmosRule>,
    pub vault_policies: Vec<VaultRule>,
    pub app_roles: Vec<AppRoleRule>,
}

impl Rules {
    pub fn add(&mut self, spec: &PolicySpec, parser: &mut RuleParser<'_>) {
        self.arm_roles.extend(ArmRole::rules(spec, parser));
        self.groups.extend(Group::rules(spec, parser));
        self.cosmos_roles.extend(CosmosRole::rules(spec, parser));
        self.vault_policies.extend(VaultPolicy::rules(spec, parser));
        self.app_roles.extend(AppRole::rules(spec, parser));
    }

    pub fn extend(&mut self, other: Self) {
        self.arm_roles.extend(other.arm_roles);
        self.groups.extend(other.groups);
        self.cosmos_roles.extend(other.cosmos_roles);
        self.vault_policies.extend(other.vault_policies);
        self.app_roles.extend(other.app_roles);
    }

    /// Allows the access of `shape`, a template's entry, to the target of an entry of its kind.
    pub(crate) fn add_for(&mut self, shape: &Entry, entry: &Entry) {
        use Entry as E;
        match (shape, entry) {
            (E::ArmRole(s), E::ArmRole(e)) => self.arm_roles.push(ArmRole::rule_for(s, e)),
            (E::Group(s), E::Group(e)) => self.groups.push(Group::rule_for(s, e)),
            (E::CosmosRole(s), E::CosmosRole(e)) => {
                self.cosmos_roles.push(CosmosRole::rule_for(s, e));
            }
            (E::VaultPolicy(s), E::VaultPolicy(e)) => {
                self.vault_policies.push(VaultPolicy::rule_for(s, e));
            }
            (E::AppRole(s), E::AppRole(e)) => self.app_roles.push(AppRole::rule_for(s, e)),
            _ => {}
        }
    }

    /// What the rules allow, in words.
    pub fn offers(&self) -> impl Iterator<Item = Offer> {
        (self.arm_roles.iter().map(ArmRole::offer))
            .chain(self.groups.iter().map(Group::offer))
            .chain(self.cosmos_roles.iter().map(CosmosRole::offer))
            .chain(self.vault_policies.iter().map(VaultPolicy::offer))
            .chain(self.app_roles.iter().map(AppRole::offer))
            .filter(|offer| !offer.targets.is_empty())
    }

    /// Whether any rule is about the entry's target at all.
    pub fn cover(&self, entry: &Entry) -> bool {
        fn any<K: GrantKind>(rules: &[K::Rule], entry: &K::Entry) -> bool {
            rules.iter().any(|rule| K::covers(rule, entry))
        }
        match entry {
            Entry::ArmRole(entry) => any::<ArmRole>(&self.arm_roles, entry),
            Entry::Group(entry) => any::<Group>(&self.groups, entry),
            Entry::CosmosRole(entry) => any::<CosmosRole>(&self.cosmos_roles, entry),
            Entry::VaultPolicy(entry) => any::<VaultPolicy>(&self.vault_policies, entry),
            Entry::AppRole(entry) => any::<AppRole>(&self.app_roles, entry),
        }
    }

    pub fn allow<C: Catalog>(&self, entry: &Entry, catalog: &C) -> Result<bool, C::Unknown> {
        match entry {
            Entry::ArmRole(entry) => ArmRole::allows(&self.arm_roles, entry, catalog),
            Entry::Group(entry) => Group::allows(&self.groups, entry, catalog),
            Entry::CosmosRole(entry) => CosmosRole::allows(&self.cosmos_roles, entry, catalog),
            Entry::VaultPolicy(entry) => VaultPolicy::allows(&self.vault_policies, entry, catalog),
            Entry::AppRole(entry) => AppRole::allows(&self.app_roles, entry, catalog),
        }
    }
}
