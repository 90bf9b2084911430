//! Answers the policy evaluator from Azure and the cluster.
//!
//! Azure renames roles and keeps their GUIDs. So where a name in Git finds nothing, status says
//! which role it stood for. Status can be forged, so that counts only for a role that Azure shows
//! the identity to hold: it can keep access, and never gain any.

use std::{cell::RefCell, time::Duration};

use azbind_api::v1alpha1::{RoleState, WorkloadIdentityBinding};

use super::context::Context;
use crate::{
    arm::{PrincipalId, RoleId, RoleRef, Scope},
    azure::{Freshness, ScopedRole, TargetId},
    blocked::{Blocked, Progress},
    bound::BoundIdentity,
    grants::{Catalog, GrantId, GrantKey, Held, arm_role},
    inventory::GrantStatus,
    marks::{self, Tagged},
    policy::{Facts, IdentityUser},
};

pub(super) struct Lookup<'a> {
    pub cx: &'a Context<'a>,
    pub bound: &'a BoundIdentity<'a>,
    /// The principal that status has for the identity.
    recorded: Option<PrincipalId>,
    /// The roles that were matched by a name which Azure no longer has.
    renamed: RefCell<Vec<(GrantKey, String)>>,
}

impl<'a> Lookup<'a> {
    pub fn new(
        cx: &'a Context<'a>,
        bound: &'a BoundIdentity<'a>,
        recorded: Option<PrincipalId>,
    ) -> Self {
        Self {
            cx,
            bound,
            recorded,
            renamed: RefCell::default(),
        }
    }

    pub fn rename_warning(&self, key: &GrantKey) -> Option<String> {
        let renamed = self.renamed.borrow();
        let (_, name) = renamed.iter().find(|(renamed, _)| renamed == key)?;
        Some(format!(
            "Azure has no role named {name:?}, so that is taken for the former name of role {}; \
             correct it in the binding and its policy, or the role cannot be assigned again",
            key.label().name
        ))
    }

    /// The role that the identity was given under this name.
    fn role_formerly_named(&self, name: &str, scope: &Scope) -> Progress<Option<RoleId>> {
        let Some(id) = self.status_of(name, scope).and_then(|s| s.id.as_ref()) else {
            return Ok(None);
        };
        let held = self.held_role(id)?.filter(|held| held.scope == *scope);
        Ok(held.map(|held| self.note_rename(held, name)))
    }

    /// Whether a name in a policy, which Azure does not have, may be this role's former name.
    fn may_have_been_named(&self, role: ScopedRole, name: &str) -> Progress<bool> {
        let Some(principal) = self.principal()? else {
            return Ok(false);
        };
        let (key, record) = (
            GrantKey::ArmRole(role.clone()),
            self.cx.previous_record(self.bound),
        );
        let own_id = record.and_then(|record| record.id_of(&key));
        let own_id = own_id.unwrap_or_else(|| key.id(principal));
        let is_by_guid = |status: &GrantStatus| {
            status.label.name.parse().ok() == Some(RoleRef::Id(role.role))
                && status
                    .label
                    .target
                    .eq_ignore_ascii_case(role.scope.as_str())
        };
        let mut statuses = self.cx.previous.grants.iter();
        let id = match statuses.find(|s| s.id.as_ref() == Some(&own_id) || is_by_guid(s)) {
            Some(status) if status.state == RoleState::Denied => None,
            Some(status) if is_by_guid(status) || status.label.name.eq_ignore_ascii_case(name) => {
                status.id.as_ref()
            }
            _ => None,
        };
        let held = id.map(|id| self.held_role(id)).transpose()?.flatten();
        let held = held.filter(|held| *held == role);
        Ok(held.map(|held| self.note_rename(held, name)).is_some())
    }

    fn status_of(&self, name: &str, scope: &Scope) -> Option<&GrantStatus> {
        let label = arm_role::label(name, scope);
        (self.cx.previous.grants.iter()).find(|status| status.label.eq_ignore_case(&label))
    }

    /// The assignment's role, if Azure shows it as this identity's.
    fn held_role(&self, id: &GrantId) -> Progress<Option<ScopedRole>> {
        let principal = self.principal()?;
        Ok(
            match self.cx.observer.grant(self.bound.profile, id, true)? {
                Some(Held::ArmRole(held)) if Some(held.principal) == principal => {
                    Some(held.grant())
                }
                _ => None,
            },
        )
    }

    fn principal(&self) -> Progress<Option<PrincipalId>> {
        let identity = self.cx.observer.identity(self.bound, self.recorded)?;
        Ok(identity.map(|identity| identity.principal_id))
    }

    fn note_rename(&self, held: ScopedRole, name: &str) -> RoleId {
        let role = held.role;
        (self.renamed.borrow_mut()).push((GrantKey::ArmRole(held), name.into()));
        role
    }
}

impl Catalog for Lookup<'_> {
    type Unknown = Blocked;

    fn role_id(&self, role: &RoleRef, scope: &Scope) -> Progress<Option<RoleId>> {
        match role {
            RoleRef::Id(id) => Ok(Some(*id)),
            RoleRef::Name(name) => {
                match self.cx.observer.role_id(self.bound.profile, name, scope)? {
                    None => self.role_formerly_named(name, scope),
                    found => Ok(found),
                }
            }
        }
    }

    fn is_same_role(&self, asked: &RoleRef, allowed: &RoleRef, scope: &Scope) -> Progress<bool> {
        let Some(role) = self.role_id(asked, scope)? else {
            return Ok(false);
        };
        match (self.role_id(allowed, scope)?, allowed) {
            (None, RoleRef::Name(name)) if !self.cx.previous.grants.is_empty() => {
                let scope = scope.clone();
                self.may_have_been_named(ScopedRole { role, scope }, name)
            }
            (found, _) => Ok(found == Some(role)),
        }
    }

    /// A forced check does not read these again, since the check before any write does.
    fn role_of(&self, id: &TargetId, name: &str) -> Progress<Option<RoleId>> {
        const STABLE: Freshness = Freshness(Duration::from_hours(24));
        let (observer, profile) = (&self.cx.observer, self.bound.profile);
        if let Some(role) = (observer.target(profile, id, STABLE)?).and_then(|t| t.role_named(name))
        {
            return Ok(Some(role));
        }
        let found = observer.target(profile, id, observer.freshness(self.cx.input.grace.lag))?;
        Ok(found
            .ok_or_else(|| Blocked::target_missing(id))?
            .role_named(name))
    }

    fn worse(first: Blocked, second: Blocked) -> Blocked {
        first.worse(second)
    }
}

impl Facts for Lookup<'_> {
    fn older_bindings(&self) -> Progress<usize> {
        let mut bindings = self.cx.observer.namespace_bindings()?;
        // Creation times are whole seconds, and the order of arrival is lost in a restart.
        bindings.sort_by_key(|binding: &&WorkloadIdentityBinding| {
            let created = binding.metadata.creation_timestamp.clone();
            (created, binding.inventory().is_empty())
        });
        let older = bindings.iter().take_while(|b| !self.cx.is_this_binding(b));
        Ok(older.count())
    }

    fn identity_user(&self) -> Progress<Option<IdentityUser>> {
        let Some(identity) = self.cx.observer.identity(self.bound, self.recorded)? else {
            return Ok(None);
        };
        if self.cx.input.own_client_ids.contains(&identity.client_id) {
            return Ok(Some(IdentityUser::Operator));
        }
        let is_marked = identity.tags.keys().any(|key| marks::is_reserved_tag(key));
        let is_ours = self.bound.owner().judge(&identity.tags) == Tagged::Ours;
        Ok((is_marked && !is_ours).then_some(IdentityUser::AnotherBinding))
    }
}
