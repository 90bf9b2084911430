//! The directory behind Microsoft Graph: service principals, groups, and what ties them together.

mod objects;
mod permission;

use std::collections::BTreeSet;

pub use self::{
    objects::{AppRole, AppRoleAssignment, Group, GroupKind, Link, Principal},
    permission::{GRAPH_APP_ID, GraphPermission},
};
use super::{
    scope::new_guid,
    table::{Moment, Row, Table, View},
};

/// Ids are in lower case, apart from those of app role assignments.
#[derive(Default)]
pub struct Directory {
    pub principals: Table<Principal>,
    pub groups: Table<Group>,
    /// By `MEMBER/GROUP`.
    pub memberships: Table<Link>,
    /// By `OBJECT/OWNER`.
    pub ownerships: Table<Link>,
    /// By `PRINCIPAL/ID`.
    pub app_role_assignments: Table<AppRoleAssignment>,
}

/// What can be a member of a group.
#[derive(Clone, Copy)]
pub enum Object<'a> {
    Principal(&'a Row<Principal>),
    Group(&'a Row<Group>),
}

/// The key of a row that ties two objects together.
pub fn link(from: &str, to: &str) -> String {
    format!("{from}/{to}")
}

impl Directory {
    /// Adds a tenant's service principal for Graph itself, and consents to everything for `admin`.
    pub fn add_graph(&mut self, tenant: &str, admin: &str) {
        let graph = Principal {
            id: new_guid(),
            tenant_id: tenant.into(),
            app_id: GRAPH_APP_ID.into(),
            display_name: "Microsoft Graph".into(),
            is_managed_identity: false,
            app_roles: GraphPermission::app_roles(),
        };
        if let Some(admin) = self.principals.get(admin) {
            for role in &graph.app_roles {
                let consent = AppRoleAssignment::new(admin, &graph, &role.id);
                (self.app_role_assignments).put(&consent.key(), consent, Moment::ORIGIN);
            }
        }
        self.principals
            .put(&graph.id.clone(), graph, Moment::ORIGIN);
    }

    pub fn object(&self, tenant: &str, id: &str, view: View) -> Option<Object<'_>> {
        let principal = self.principals.seen(id, view);
        let group = self.groups.seen(id, view);
        (principal
            .filter(|found| found.tenant_id == tenant)
            .map(Object::Principal))
        .or(group
            .filter(|found| found.tenant_id == tenant)
            .map(Object::Group))
    }

    /// The groups of which it is a direct member.
    pub fn groups_of(
        &self,
        member: &str,
        view: View,
    ) -> impl Iterator<Item = &Row<Group>> + use<'_> {
        let keys = self.memberships.below(member, view);
        keys.filter_map(move |(key, _)| self.groups.seen(key.split_once('/')?.1, view))
    }

    /// The ids of its groups, and of theirs.
    pub fn transitive_groups_of(&self, member: &str, view: View) -> BTreeSet<String> {
        let (mut found, mut unvisited) = (BTreeSet::new(), vec![member]);
        while let Some(next) = unvisited.pop() {
            for group in self.groups_of(next, view) {
                if found.insert(group.id.clone()) {
                    unvisited.push(&group.id);
                }
            }
        }
        found
    }

    /// The ids of its direct members, deleted ones included.
    pub fn members_of<'a>(&'a self, group: &'a str, view: View) -> impl Iterator<Item = &'a str> {
        let links = self
            .memberships
            .all(view)
            .filter_map(|(key, _)| key.split_once('/'));
        links.filter_map(move |(member, of)| (of == group).then_some(member))
    }

    pub fn owners_of(&self, object: &str, view: View) -> impl Iterator<Item = &str> + use<'_> {
        let keys = self.ownerships.below(object, view);
        keys.filter_map(|(key, _)| Some(key.split_once('/')?.1))
    }

    /// The values of the roles that it was assigned in an API. Those of its groups do not count.
    pub fn app_roles_of(&self, principal: &str, app_id: &str, view: View) -> Vec<String> {
        let value = |assignment: &AppRoleAssignment| {
            let api = self.principals.seen(&assignment.resource_id, view);
            let mut roles = api.filter(|api| api.app_id == app_id)?.app_roles.iter();
            Some(
                roles
                    .find(|role| role.id == assignment.app_role_id)?
                    .value
                    .clone(),
            )
        };
        let assignments = self.app_role_assignments.below(principal, view);
        assignments
            .filter_map(|(_, assignment)| value(assignment))
            .collect()
    }
}
