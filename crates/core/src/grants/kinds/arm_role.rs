//! Azure RBAC role assignments. Their claims are stored in the assignment's description.

use std::collections::BTreeSet;

use azbind_api::{
    binding::{BindingSpec, RoleAssignmentSpec},
    policy::PolicySpec,
};

use crate::{
    arm::{
        AssignmentId, Condition, Context, PrincipalId, RoleRef, Scope, ScopePattern, SubscriptionId,
    },
    azure::{Assignment, ScopedRole},
    grants::kind::{Catalog, GrantKind, Label, Names, NotFound, SpecEntry},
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
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoleGrant {
    pub key: ScopedRole,
    pub condition: Condition,
}

impl GrantKind for ArmRole {
    const NAMES: Names = Names {
        noun: "role",
        resource: "role assignment",
        reader_role: "Role Based Access Control Administrator",
        writer_role: "Role Based Access Control Administrator, whose condition must list this role",
        get: "get_assignment",
        list: "list_assignments",
        put: "put_assignment",
        delete: "delete_assignment",
    };

    type Entry = RoleEntry;
    type Rule = RoleRule;
    type Grant = RoleGrant;
    type Key = ScopedRole;
    type Id = AssignmentId;
    type Held = Assignment;
    type Place = Scope;

    fn entries(spec: &BindingSpec, context: &Context<'_>) -> Vec<SpecEntry<RoleEntry>> {
        let entry = |(index, spec): (usize, &RoleAssignmentSpec)| {
            let field = format!("spec.roleAssignments[{index}]");
            let parsed = RoleEntry::parse(spec, &field, context);
            let scope = parsed.as_ref().map_or(&*spec.scope, |e| e.scope.as_str());
            SpecEntry {
                label: label(spec.role.trim(), scope),
                field,
                parsed,
            }
        };
        spec.role_assignments
            .iter()
            .enumerate()
            .map(entry)
            .collect()
    }

    fn rules(
        spec: &PolicySpec,
        mut patterns: impl FnMut(&[String]) -> Vec<ScopePattern>,
    ) -> Vec<RoleRule> {
        let rules = spec.grants.iter().map(|grant| RoleRule {
            roles: grant.roles.iter().filter_map(|r| r.parse().ok()).collect(),
            scopes: patterns(&grant.scopes),
        });
        rules.collect()
    }

    fn covers(rule: &RoleRule, entry: &RoleEntry) -> bool {
        !rule.roles.is_empty() && rule.scopes.iter().any(|p| p.covers(&entry.scope))
    }

    fn allows<C: Catalog>(
        rules: &[RoleRule],
        entry: &RoleEntry,
        catalog: &C,
    ) -> Result<bool, C::Unknown> {
        let covering = rules.iter().filter(|rule| Self::covers(rule, entry));
        let allowed = covering.flat_map(|rule| &rule.roles);
        if allowed
            .clone()
            .any(|role| is_spelled_alike(role, &entry.role))
        {
            return Ok(true);
        }
        // All are asked before any answer is used, so that the look-ups run side by side.
        let answers: Vec<_> = allowed
            .map(|role| catalog.is_same_role(&entry.role, role, &entry.scope))
            .collect();
        if answers.iter().any(|answer| matches!(answer, Ok(true))) {
            return Ok(true);
        }
        let unknown = answers.into_iter().filter_map(Result::err).reduce(C::worse);
        unknown.map_or(Ok(false), Err)
    }

    fn resolve<C: Catalog>(
        entry: &RoleEntry,
        catalog: &C,
    ) -> Result<Result<RoleGrant, NotFound>, C::Unknown> {
        let RoleEntry { role, scope, .. } = entry;
        let grant = catalog.role_id(role, scope)?.map(|role| RoleGrant {
            key: ScopedRole {
                role,
                scope: scope.clone(),
            },
            condition: entry.condition.clone(),
        });
        Ok(grant.ok_or_else(|| NotFound {
            cause: format!("no role named \"{role}\" exists at {scope}"),
            remedy: "check its spelling, and that a custom role is assignable there",
        }))
    }

    fn entry_for(key: &ScopedRole) -> RoleEntry {
        RoleEntry {
            role: RoleRef::Id(key.role),
            scope: key.scope.clone(),
            condition: Condition::default(),
        }
    }

    fn id(key: &ScopedRole, principal: PrincipalId) -> AssignmentId {
        marks::assignment_id(&key.scope, key.role, principal)
    }

    fn held(grant: &RoleGrant, principal: PrincipalId, claims: Claims) -> Assignment {
        Assignment {
            id: Self::id(&grant.key, principal),
            role: grant.key.role,
            principal,
            condition: grant.condition.0.clone(),
            claims,
        }
    }

    /// Whole subscriptions first, since one such listing serves every binding.
    fn places(rules: &[RoleRule], entries: &[&RoleEntry], home: SubscriptionId) -> Vec<Scope> {
        let scopes: BTreeSet<_> = entries.iter().map(|entry| entry.scope.clone()).collect();
        let subscriptions: BTreeSet<_> = (patterns(rules).filter_map(ScopePattern::subscription))
            .chain(scopes.iter().filter_map(Scope::subscription))
            .chain([home])
            .collect();
        let whole = subscriptions.into_iter().map(Scope::of_subscription);
        whole.chain(scopes).collect()
    }

    fn named_places(rules: &[RoleRule]) -> Vec<Scope> {
        let roots = patterns(rules).filter_map(ScopePattern::root);
        let narrow: BTreeSet<_> = roots.filter(|root| root.group_name().is_some()).collect();
        narrow.into_iter().collect()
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

impl From<&Assignment> for RoleGrant {
    fn from(assignment: &Assignment) -> Self {
        Self {
            key: assignment.grant(),
            condition: Condition(assignment.condition.clone()),
        }
    }
}

pub fn label(role: impl ToString, scope: impl ToString) -> Label {
    Label {
        noun: ArmRole::NAMES.noun,
        name: role.to_string(),
        target: scope.to_string(),
    }
}

fn patterns(rules: &[RoleRule]) -> impl Iterator<Item = &ScopePattern> {
    rules.iter().flat_map(|rule| &rule.scopes)
}

fn is_spelled_alike(a: &RoleRef, b: &RoleRef) -> bool {
    match (a, b) {
        (RoleRef::Name(a), RoleRef::Name(b)) => a.eq_ignore_ascii_case(b),
        _ => a == b,
    }
}
