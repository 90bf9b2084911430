//! What Azure holds of the things that bootstrap makes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context as _;
use azbind_azure::ResourceGroup;
use azbind_core::{
    arm::{PrincipalId, RoleId, Scope},
    azure::{Credential, Identity, RoleAssignment},
};

use super::{condition, custom_role::CustomRole, desired::Desired, directory::Directory};
use crate::cloud::Cloud;

#[derive(Default)]
pub(super) struct Observed {
    pub groups: BTreeMap<Scope, ResourceGroup>,
    pub identity: Option<Identity>,
    pub credentials: Vec<Credential>,
    pub assignments: Vec<RoleAssignment>,
    /// Those that exist, with whether each has all its actions.
    pub custom_roles: BTreeMap<CustomRole, bool>,
    pub directory: Directory,
    /// Of every role that is desired, held or named in a condition.
    pub role_names: BTreeMap<RoleId, String>,
}

impl Observed {
    pub async fn read(
        cloud: &Cloud,
        desired: &Desired,
        roles: &BTreeSet<RoleId>,
    ) -> anyhow::Result<Self> {
        let mut observed = Self::default();
        for group in [&desired.operator_group, &desired.group] {
            let found = cloud.session.group(group).await;
            if let Some(found) = found.with_context(|| format!("cannot read {group}"))? {
                observed.groups.insert(group.clone(), found);
            }
        }
        if observed.groups.contains_key(&desired.operator_group) {
            observed.identity = cloud.identity(&desired.identity).await?;
        }
        if let Some(identity) = &observed.identity {
            observed.credentials = cloud.credentials(&identity.id).await?;
            observed.assignments = assignments(cloud, desired, identity.principal_id).await?;
        }

        for &(role, _) in &desired.custom_roles {
            let scope = Scope::of_subscription(role.subscription);
            let found = cloud.session.role_definition(role.id(), &scope).await;
            if let Some(found) =
                found.with_context(|| format!("cannot read role {}", role.name()))?
            {
                let is_whole = role.actions().iter().all(|action| found.allows(action));
                observed.custom_roles.insert(role, is_whole);
            }
        }
        let operator = observed.identity.as_ref().map(|found| found.principal_id);
        observed.directory = Directory::read(cloud, &desired.owned, operator).await?;

        let mut mentioned = Vec::new();
        for scope in &desired.scopes {
            mentioned.extend(roles.iter().map(|role| (*role, scope)));
        }
        for held in &observed.assignments {
            let listed = condition::roles_in(held.condition.as_deref().unwrap_or_default());
            let roles = listed.into_iter().chain([held.role]);
            mentioned.extend(roles.map(|role| (role, &held.id.scope)));
        }
        for (role, scope) in mentioned {
            // A custom role may be visible at only one of the scopes.
            if (observed.role_names.get(&role)).is_none_or(|name| *name == role.to_string()) {
                (observed.role_names).insert(role, cloud.role_name(role, scope).await);
            }
        }
        Ok(observed)
    }
}

/// Lists whole subscriptions, so that roles left from an earlier `--scope` show too.
async fn assignments(
    cloud: &Cloud,
    desired: &Desired,
    principal: PrincipalId,
) -> anyhow::Result<Vec<RoleAssignment>> {
    let scopes = (desired.scopes.iter())
        .chain(&desired.existing_identities)
        .chain(&desired.adoptable_identities)
        .chain(desired.custom_roles.iter().map(|(_, scope)| scope))
        .chain([&desired.group]);
    let outermost = scopes.map(|scope| {
        scope
            .subscription()
            .map_or(scope.clone(), Scope::of_subscription)
    });
    let mut held = Vec::<RoleAssignment>::new();
    for scope in BTreeSet::from_iter(outermost) {
        let listed = cloud.session.list_assignments(principal, &scope).await;
        let mut listed =
            listed.with_context(|| format!("cannot list role assignments at {scope}"))?;
        // One at a management group shows in the list of each subscription below it.
        listed.retain(|found| held.iter().all(|earlier| earlier.id != found.id));
        held.append(&mut listed);
    }
    Ok(held)
}
