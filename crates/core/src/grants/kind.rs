//! What a kind of grant has to supply.

use std::fmt;

use azbind_api::v1alpha1::{GrantLists, PolicySpec};

use super::{
    label::{Kind, Label, Names, Offer},
    rule_parser::RuleParser,
};
use crate::{
    arm::{Context, CosmosAccountId, RoleId, RoleRef, Scope, VaultId},
    azure::{Target, TargetId},
    request::SpecError,
};

/// One kind of access, such as an ARM role.
///
/// A grant goes through three forms: an `Entry` as the spec has it, a `Grant` once its names are
/// looked up, and a `Held` once a principal has it in Azure.
pub trait GrantKind {
    const NAMES: &'static Names;

    /// An entry of a binding's spec.
    type Entry;
    /// An entry of a policy's spec.
    type Rule;
    /// What is granted. A principal holds each key at most once.
    type Key: Ord;
    /// A key with its terms, such as a condition. Two are equal if they mean the same to Azure.
    type Grant: Eq;

    /// Parses a binding's or a template's entries. A typo in one does not hide the others.
    fn entries(spec: GrantLists<'_>, context: &Context<'_>) -> Vec<SpecEntry<Self::Entry>>;

    fn rules(spec: &PolicySpec, parser: &mut RuleParser<'_>) -> Vec<Self::Rule>;

    /// What a rule allows, in words.
    fn offer(rule: &Self::Rule) -> Offer;

    /// The rule that allows the access of `shape`, a template's entry, to the entry's target.
    fn rule_for(shape: &Self::Entry, entry: &Self::Entry) -> Self::Rule;

    /// The entry's target, in the parts in which a template's parameters can stand.
    fn target_parts(entry: &Self::Entry) -> Vec<Part> {
        vec![Part::any_case(Self::label(entry).target)]
    }

    /// Whether the rule is about the entry's target at all. This needs no look-up.
    fn covers(rule: &Self::Rule, entry: &Self::Entry) -> bool;

    /// Whether any of the rules allows the entry.
    fn allows<C: Catalog>(
        rules: &[Self::Rule],
        entry: &Self::Entry,
        catalog: &C,
    ) -> Result<bool, C::Unknown>;

    /// Looks up the entry's names.
    fn resolve<C: Catalog>(
        entry: &Self::Entry,
        catalog: &C,
    ) -> Result<Result<Self::Grant, Problem>, C::Unknown>;

    /// An entry that asks for the key, so that policy can judge what is already held.
    fn entry_for(key: &Self::Key) -> Self::Entry;

    /// The same access, but to the entry's target.
    fn with_target_of(key: &Self::Key, entry: &Self::Entry) -> Self::Key;

    fn label(entry: &Self::Entry) -> Label;
}

/// A kind that cannot carry claims in Azure, so that the ledger keeps them. It has no terms.
pub trait LedgerKind: GrantKind<Grant = <Self as GrantKind>::Key> {
    /// How the keys of its tags begin, up to the first colon.
    const TAG: &'static str;

    /// Where the ledger keeps the key: the rest of a tag's key, which must be in lower case, and
    /// an item of that tag's value. This is stored in Azure, and pinned by `tests/golden.rs`.
    fn to_ledger(key: &Self::Key) -> (String, String);

    fn from_ledger(tag: &str, item: &str) -> Option<Self::Key>;

    /// Where the principal's grants of this kind are listed.
    fn place(key: &Self::Key) -> Place;

    fn target(key: &Self::Key) -> TargetId;

    /// Whether the grant would work, and is one that azbind may give.
    fn check(key: &Self::Key, target: &Target) -> Result<(), Problem>;
}

/// Knows what names stand for. The operator asks Azure, and `azbind validate` has a short list.
pub trait Catalog {
    /// Why there is no answer.
    type Unknown;

    /// `None` when no Azure RBAC role has this name.
    fn role_id(&self, role: &RoleRef, scope: &Scope) -> Result<Option<RoleId>, Self::Unknown>;

    /// Whether two different spellings name one Azure RBAC role.
    fn is_same_role(
        &self,
        asked: &RoleRef,
        allowed: &RoleRef,
        scope: &Scope,
    ) -> Result<bool, Self::Unknown> {
        let Some(asked) = self.role_id(asked, scope)? else {
            return Ok(false);
        };
        Ok(self.role_id(allowed, scope)? == Some(asked))
    }

    /// `None` when the API or Cosmos DB account defines no role with this name.
    fn role_of(&self, target: &TargetId, name: &str) -> Result<Option<RoleId>, Self::Unknown>;

    /// Which of two missing answers to report.
    fn worse(first: Self::Unknown, _second: Self::Unknown) -> Self::Unknown {
        first
    }
}

/// Whether one of the `allowed` roles is the one that is asked for. `is_same` is called only if
/// the spelling does not tell.
pub(super) fn includes_role<'r, C: Catalog>(
    allowed: impl Iterator<Item = &'r RoleRef> + Clone,
    asked: &RoleRef,
    is_same: impl Fn(&RoleRef) -> Result<bool, C::Unknown>,
) -> Result<bool, C::Unknown> {
    if allowed.clone().any(|role| role.is_spelled_like(asked)) {
        return Ok(true);
    }
    // All are asked before any answer is used, so that the look-ups run side by side.
    let answers: Vec<_> = allowed.map(is_same).collect();
    if answers.iter().any(|answer| matches!(answer, Ok(true))) {
        return Ok(true);
    }
    let unknown = answers.into_iter().filter_map(Result::err).reduce(C::worse);
    unknown.map_or(Ok(false), Err)
}

/// Whether two spellings name one role of a target, within which names are unique.
pub(super) fn is_same_role<U>(
    asked: &RoleRef,
    allowed: &RoleRef,
    id_of: impl Fn(&RoleRef) -> Result<Option<RoleId>, U>,
) -> Result<bool, U> {
    match (asked, allowed) {
        (RoleRef::Id(id), other) | (other, RoleRef::Id(id)) => Ok(id_of(other)? == Some(*id)),
        (RoleRef::Name(_), RoleRef::Name(_)) => Ok(false),
    }
}

/// Why an entry cannot be granted as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub cause: String,
    pub remedy: String,
}

impl Problem {
    pub(super) fn new(cause: String, remedy: impl Into<String>) -> Self {
        let remedy = remedy.into();
        Self { cause, remedy }
    }
}

/// A piece of an entry, as Azure compares it.
#[derive(Clone, Debug)]
pub struct Part {
    pub text: String,
    pub case_counts: bool,
}

impl Part {
    pub(crate) fn any_case(text: impl ToString) -> Self {
        Self {
            text: text.to_string(),
            case_counts: false,
        }
    }

    pub(crate) fn exact(text: impl ToString) -> Self {
        Self {
            text: text.to_string(),
            case_counts: true,
        }
    }
}

/// An entry of a binding's spec, with where it came from.
#[derive(Clone, Debug)]
pub struct SpecEntry<E> {
    /// Such as `spec.roleAssignments[2]`.
    pub field: String,
    pub template: Option<String>,
    /// As the spec spells it.
    pub label: Label,
    pub parsed: Result<E, SpecError>,
}

impl<E> SpecEntry<E> {
    /// `written` is the label by the spec's own words. Its target stands only if that is all there
    /// is, and its name always.
    pub(super) fn new<K: GrantKind<Entry = E>>(
        field: String,
        written: Label,
        parsed: Result<E, SpecError>,
    ) -> Self {
        let target = (parsed.as_ref()).map_or(written.target, |entry| K::label(entry).target);
        let label = Label { target, ..written };
        Self {
            field,
            template: None,
            label,
            parsed,
        }
    }

    pub(super) fn map<T>(self, wrap: impl FnOnce(E) -> T) -> SpecEntry<T> {
        SpecEntry {
            field: self.field,
            template: self.template,
            label: self.label,
            parsed: self.parsed.map(wrap),
        }
    }
}

/// Somewhere that grants of one kind can be listed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    ArmRole(Scope),
    /// Graph lists these only for one principal at a time, as it does app roles.
    Group,
    CosmosRole(CosmosAccountId),
    VaultPolicy(VaultId),
    AppRole,
}

impl Place {
    /// Whether a listing of this place shows what a listing of the other would.
    pub fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::ArmRole(outer), Self::ArmRole(inner)) => outer.contains(inner),
            _ => self == other,
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::ArmRole(_) => Kind::ArmRole,
            Self::Group => Kind::Group,
            Self::CosmosRole(_) => Kind::CosmosRole,
            Self::VaultPolicy(_) => Kind::VaultPolicy,
            Self::AppRole => Kind::AppRole,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ArmRole(scope) => write!(f, "role assignments at {scope}"),
            Self::Group => f.write_str("the identity's groups"),
            Self::CosmosRole(account) => write!(f, "Cosmos DB role assignments at {account}"),
            Self::VaultPolicy(vault) => write!(f, "the access policies of {vault}"),
            Self::AppRole => f.write_str("the identity's app roles"),
        }
    }
}
