//! Azure RBAC role assignments. Their claims are stored in the assignment's description.

use std::collections::BTreeSet;

use azbind_api::v1alpha1::{GrantLists, PolicySpec, RoleAssignmentSpec};

use crate::{
    arm::{Condition, Context, PrincipalId, RoleRef, Scope, ScopePattern, SubscriptionId},
    azure::{RoleAssignment, ScopedRole},
    grants::{
        kind::{Catalog, GrantKind, Place, Problem, SpecEntry, includes_role},
        label::{Kind, Label, Names, Offer},
        rule_parser::RuleParser,
    },
    marks::{self, Claims},
    request::SpecError,
};

pub struct ArmRole;

/// An entry of `spec.roleAssignments`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoleEntry {
    pub role: RoleRef,
    pub scope: Scope,
    pub condition: Condition,
}

/// An entry of a policy's `spec.grants`: each of the roles, at each of the scopes.
#[derive(Clone, Debug)]
pub struct RoleRule {
    pub roles: Vec<RoleRef>,
    pub scopes: Vec<ScopePattern>,
    /// `None` allows any condition, and none.
    pub condition: Option<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoleGrant {
    pub key: ScopedRole,
    pub condition: Condition,
}

impl GrantKind for ArmRole {
    const NAMES: &'static Names = &Names {
        kind: Kind::ArmRole,
        noun: "role",
        preposition: "at",
        resource: "role assignment",
        reader_role: "Role Based Access Control Administrator",
        writer_role: "Role Based Access Control Administrator, whose condition must list this role",
        get: "get_assignment",
        list: "list_assignments",
        put: "put_assignment",
        delete: "delete_assignment",
        is_in_token: false,
    };

    type Entry = RoleEntry;
    type Rule = RoleRule;
    type Key = ScopedRole;
    type Grant = RoleGrant;

    fn entries(spec: GrantLists<'_>, context: &Context<'_>) -> Vec<SpecEntry<RoleEntry>> {
        let entries = spec
            .role_assignments
            .iter()
            .enumerate()
            .map(|(index, spec)| {
                let field = format!("spec.roleAssignments[{index}]");
                let parsed = RoleEntry::parse(spec, &field, context);
                SpecEntry::new::<Self>(field, label(spec.role.trim(), &spec.scope), parsed)
            });
        entries.collect()
    }

    fn rules(spec: &PolicySpec, parser: &mut RuleParser<'_>) -> Vec<RoleRule> {
        let rules = spec.grants.iter().enumerate().filter_map(|(index, rule)| {
            let roles = parser.roles(&format!("grants[{index}].roles"), &rule.roles);
            let scopes = parser.patterns(&format!("grants[{index}].scopes"), &rule.scopes);
            // Without its condition the rule would allow more, so it allows nothing.
            let condition = match &rule.condition {
                Some(text) => Some(parser.condition(&format!("grants[{index}].condition"), text)?),
                None => None,
            };
            Some(RoleRule {
                roles,
                scopes,
                condition,
            })
        });
        rules.collect()
    }

    fn offer(rule: &RoleRule) -> Offer {
        Offer {
            condition: rule.condition.clone().and_then(|condition| condition.0),
            ..Self::NAMES.offer(&rule.roles, &rule.scopes)
        }
    }

    fn rule_for(shape: &RoleEntry, entry: &RoleEntry) -> RoleRule {
        RoleRule {
            roles: vec![shape.role.clone()],
            scopes: vec![ScopePattern::of(&entry.scope, &[])],
            condition: shape.condition.0.is_some().then(|| entry.condition.clone()),
        }
    }

    fn covers(rule: &RoleRule, entry: &RoleEntry) -> bool {
        !rule.roles.is_empty() && rule.scopes.iter().any(|p| p.covers(&entry.scope))
    }

    fn allows<C: Catalog>(
        rules: &[RoleRule],
        entry: &RoleEntry,
        catalog: &C,
    ) -> Result<bool, C::Unknown> {
        let covering = rules.iter().filter(|rule| {
            let required = rule.condition.as_ref();
            Self::covers(rule, entry) && required.is_none_or(|c| *c == entry.condition)
        });
        includes_role::<C>(covering.flat_map(|rule| &rule.roles), &entry.role, |role| {
            catalog.is_same_role(&entry.role, role, &entry.scope)
        })
    }

    fn resolve<C: Catalog>(
        entry: &RoleEntry,
        catalog: &C,
    ) -> Result<Result<RoleGrant, Problem>, C::Unknown> {
        let RoleEntry { role, scope, .. } = entry;
        let grant = catalog.role_id(role, scope)?.map(|role| RoleGrant {
            key: ScopedRole {
                role,
                scope: scope.clone(),
            },
            condition: entry.condition.clone(),
        });
        Ok(grant.ok_or_else(|| {
            Problem::new(
                format!("no role named \"{role}\" exists at {scope}"),
                "check its spelling, and that a custom role is assignable there",
            )
        }))
    }

    fn entry_for(key: &ScopedRole) -> RoleEntry {
        RoleEntry {
            role: RoleRef::Id(key.role),
            scope: key.scope.clone(),
            condition: Condition::default(),
        }
    }

    fn with_target_of(key: &ScopedRole, entry: &RoleEntry) -> ScopedRole {
        ScopedRole {
            role: key.role,
            scope: entry.scope.clone(),
        }
    }

    fn label(entry: &RoleEntry) -> Label {
        label(&entry.role, &entry.scope)
    }
}

/// A condition with which the rules would allow the entry's role.
pub fn required_condition<'r, C: Catalog>(
    rules: &'r [RoleRule],
    entry: &RoleEntry,
    catalog: &C,
) -> Result<Option<&'r Condition>, C::Unknown> {
    for condition in rules.iter().flat_map(|rule| &rule.condition) {
        let narrowed = RoleEntry {
            condition: condition.clone(),
            ..entry.clone()
        };
        if ArmRole::allows(rules, &narrowed, catalog)? {
            return Ok(Some(condition));
        }
    }
    Ok(None)
}

/// Where a binding with these entries may have role assignments. A place comes before those within
/// it, which are listed only if azbind may not list the outer one. So whole subscriptions come
/// first: one such listing serves every binding.
pub fn places<'e>(
    rules: &[RoleRule],
    entries: impl IntoIterator<Item = &'e RoleEntry>,
    home: SubscriptionId,
) -> Vec<Place> {
    let scopes: BTreeSet<_> = entries
        .into_iter()
        .map(|entry| entry.scope.clone())
        .collect();
    let subscriptions: BTreeSet<_> = (patterns(rules).filter_map(ScopePattern::subscription))
        .chain(scopes.iter().filter_map(Scope::subscription))
        .chain([home])
        .collect();
    let whole = subscriptions.into_iter().map(Scope::of_subscription);
    whole.chain(scopes).map(Place::ArmRole).collect()
}

/// The narrow scopes that the rules name, to search when status has been lost.
pub fn named_scopes(rules: &[RoleRule]) -> Vec<Scope> {
    let roots = patterns(rules).filter_map(ScopePattern::root);
    let narrow: BTreeSet<_> = roots.filter(|root| root.group_name().is_some()).collect();
    narrow.into_iter().collect()
}

impl RoleGrant {
    /// The assignment as azbind writes it. The claims are what proves its ownership later.
    pub(in crate::grants) fn assignment(
        &self,
        principal: PrincipalId,
        claims: Claims,
    ) -> RoleAssignment {
        let ScopedRole { role, ref scope } = self.key;
        RoleAssignment {
            id: marks::assignment_id(scope, role, principal),
            role,
            principal,
            condition: self.condition.0.clone(),
            claims,
            created_at: None,
        }
    }
}

impl RoleEntry {
    fn parse(
        spec: &RoleAssignmentSpec,
        field: &str,
        context: &Context<'_>,
    ) -> Result<Self, SpecError> {
        let condition = spec.condition.as_deref().map(str::trim);
        Ok(Self {
            role: (spec.role.parse())
                .map_err(SpecError::unparsed(format!("{field}.role"), &spec.role))?,
            scope: Scope::resolve(&spec.scope, context)
                .map_err(SpecError::unparsed(format!("{field}.scope"), &spec.scope))?,
            condition: Condition(condition.filter(|text| !text.is_empty()).map(Into::into)),
        })
    }
}

impl From<&RoleAssignment> for RoleGrant {
    fn from(assignment: &RoleAssignment) -> Self {
        Self {
            key: assignment.grant(),
            condition: Condition(assignment.condition.clone()),
        }
    }
}

pub fn label(role: impl ToString, scope: impl ToString) -> Label {
    ArmRole::NAMES.label(role, scope)
}

pub fn patterns(rules: &[RoleRule]) -> impl Iterator<Item = &ScopePattern> {
    rules.iter().flat_map(|rule| &rule.scopes)
}
