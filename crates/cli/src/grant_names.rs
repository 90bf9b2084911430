//! How grants that were found in Azure are named to people. Azure stores only ids.

use std::collections::{BTreeMap, btree_map::Entry};

use azbind_core::{
    arm::{RoleId, SubscriptionId},
    grants::{Held, Label, arm_role},
};

use crate::{
    cloud::{Cloud, relative},
    roles,
};

pub(crate) struct GrantNames {
    /// Scopes in this subscription are written as a binding would write them.
    home: SubscriptionId,
    roles: BTreeMap<RoleId, String>,
}

impl GrantNames {
    pub fn new(home: SubscriptionId) -> Self {
        Self {
            home,
            roles: BTreeMap::new(),
        }
    }

    /// Asks Azure for the names that are not known yet.
    pub async fn look_up(&mut self, cloud: &Cloud, held: &Held) {
        match held {
            Held::ArmRole(assignment) => {
                if let Entry::Vacant(entry) = self.roles.entry(assignment.role) {
                    entry.insert(cloud.role_name(assignment.role, &assignment.id.scope).await);
                }
            }
        }
    }

    /// An id stands in for a name that is not known.
    pub fn label(&self, held: &Held) -> Label {
        match held {
            Held::ArmRole(assignment) => {
                let role = assignment.role;
                let known = (self.roles.get(&role).map(String::as_str)).or(roles::name_of(role));
                let name = known.map_or_else(|| role.to_string(), Into::into);
                arm_role::label(name, relative(&assignment.id.scope, self.home))
            }
        }
    }
}
