//! What a kind of grant has to supply.

use std::fmt;

use azbind_api::{binding::BindingSpec, policy::PolicySpec};

use crate::{
    arm::{Context, PrincipalId, RoleId, RoleRef, Scope, ScopePattern, SubscriptionId},
    marks::Claims,
    request::SpecError,
};

/// One kind of access, such as an ARM role.
///
/// A grant goes through three forms: an `Entry` as the spec has it, a `Grant` once its names are
/// looked up, and a `Held` once a principal has it in Azure.
pub trait GrantKind {
    const NAMES: Names;

    /// An entry of a binding's spec.
    type Entry;
    /// An entry of a policy's spec.
    type Rule;
    /// A key with its terms, such as a condition. Two are equal if they mean the same to Azure.
    type Grant: Eq;
    /// What is granted. A principal holds each key at most once.
    type Key: Ord;
    /// Where Azure stores one principal's grant.
    type Id: Ord;
    /// A grant as Azure shows it.
    type Held;
    /// Somewhere that grants can be listed.
    type Place: Ord;

    /// Parses a binding's entries. A typo in one does not hide the others.
    fn entries(spec: &BindingSpec, context: &Context<'_>) -> Vec<SpecEntry<Self::Entry>>;

    /// Parses a policy's rules. `patterns` leaves out, and reports, those that do not parse.
    fn rules(
        spec: &PolicySpec,
        patterns: impl FnMut(&[String]) -> Vec<ScopePattern>,
    ) -> Vec<Self::Rule>;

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
    ) -> Result<Result<Self::Grant, NotFound>, C::Unknown>;

    /// An entry that asks for the key, so that policy can judge what is already held.
    fn entry_for(key: &Self::Key) -> Self::Entry;

    /// Where azbind stores the principal's grant. It is derived, so it can be found without status.
    fn id(key: &Self::Key, principal: PrincipalId) -> Self::Id;

    /// The grant as azbind writes it. The claims are what proves its ownership later.
    fn held(grant: &Self::Grant, principal: PrincipalId, claims: Claims) -> Self::Held;

    /// Where a binding with these entries may have grants. A place comes before those within it,
    /// which are listed only if azbind may not list the outer one.
    fn places(
        rules: &[Self::Rule],
        entries: &[&Self::Entry],
        home: SubscriptionId,
    ) -> Vec<Self::Place>;

    /// The narrow places that the rules name, to search when status has been lost.
    fn named_places(rules: &[Self::Rule]) -> Vec<Self::Place>;
}

/// What a kind is called in messages and metrics.
#[derive(Clone, Copy, Debug)]
pub struct Names {
    /// What is granted, as in "role Reader".
    pub noun: &'static str,
    /// What Azure stores, as in "role assignment".
    pub resource: &'static str,
    /// The built-in roles that azbind needs to read these grants, and to write them.
    pub reader_role: &'static str,
    pub writer_role: &'static str,
    /// The values of the metrics' `operation` label.
    pub get: &'static str,
    pub list: &'static str,
    pub put: &'static str,
    pub delete: &'static str,
}

/// Knows what names stand for. The operator asks Azure, and `azbind validate` has a short list.
pub trait Catalog {
    /// Why there is no answer.
    type Unknown;

    /// `None` when no role has this name.
    fn role_id(&self, role: &RoleRef, scope: &Scope) -> Result<Option<RoleId>, Self::Unknown>;

    /// Whether two different spellings name one role.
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

    /// Which of two missing answers to report.
    fn worse(first: Self::Unknown, _second: Self::Unknown) -> Self::Unknown {
        first
    }
}

/// An entry names something that Azure does not have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotFound {
    pub cause: String,
    pub remedy: &'static str,
}

/// An entry of a binding's spec, with where it came from.
#[derive(Clone, Debug)]
pub struct SpecEntry<E> {
    /// Such as `spec.roleAssignments[2]`.
    pub field: String,
    /// As the spec spells it.
    pub label: Label,
    pub parsed: Result<E, SpecError>,
}

impl<E> SpecEntry<E> {
    pub(super) fn map<T>(self, wrap: impl FnOnce(E) -> T) -> SpecEntry<T> {
        SpecEntry {
            field: self.field,
            label: self.label,
            parsed: self.parsed.map(wrap),
        }
    }
}

/// How a grant is named to people: "role Reader at /subscriptions/...".
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub noun: &'static str,
    pub name: String,
    pub target: String,
}

impl Label {
    pub fn eq_ignore_case(&self, other: &Self) -> bool {
        self.noun == other.noun
            && self.name.eq_ignore_ascii_case(&other.name)
            && self.target.eq_ignore_ascii_case(&other.target)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} at {}", self.noun, self.name, self.target)
    }
}
