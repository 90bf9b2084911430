//! The ABAC condition by which Azure itself limits what the operator may assign.

use std::collections::BTreeSet;

use azbind_core::{
    arm::{RoleId, RoleRef, Scope},
    azure::{Call, Freshness, Reply},
};

use crate::{cloud::Cloud, exit::BadInput, roles};

const ASSIGNMENTS: &str = "Microsoft.Authorization/roleAssignments";

/// Allows assigning and removing these roles only, and only for service principals.
pub(super) fn limited_to(roles: &BTreeSet<RoleId>) -> String {
    let roles: Vec<_> = roles.iter().map(RoleId::to_string).collect();
    let roles = roles.join(", ");
    // A write is judged by its request, and a delete by what is there.
    let clauses = [("write", "Request"), ("delete", "Resource")].map(|(action, source)| {
        format!(
            "((!(ActionMatches{{'{ASSIGNMENTS}/{action}'}})) OR (\
             @{source}[{ASSIGNMENTS}:RoleDefinitionId] ForAnyOfAnyValues:GuidEquals {{{roles}}} AND \
             @{source}[{ASSIGNMENTS}:PrincipalType] ForAnyOfAnyValues:StringEqualsIgnoreCase {{'ServicePrincipal'}}))"
        )
    });
    clauses.join(" AND ")
}

/// The GUIDs that a condition names.
pub(super) fn roles_in(condition: &str) -> BTreeSet<RoleId> {
    let words = condition.split(|c: char| !c.is_ascii_hexdigit() && c != '-');
    words.filter_map(|word| word.parse().ok()).collect()
}

pub(super) async fn role_ids(
    cloud: &Cloud,
    wanted: &[RoleRef],
    scopes: &[Scope],
) -> anyhow::Result<BTreeSet<RoleId>> {
    let mut ids = BTreeSet::new();
    for role in wanted {
        let mut found = roles::id_of(role);
        for scope in scopes {
            if found.is_none() {
                let (name, scope) = (role.to_string(), scope.clone());
                let call = Call::FindRole {
                    name,
                    scope,
                    freshness: Freshness::NOW,
                };
                if let Reply::Role(id) = cloud.call(call).await? {
                    found = id;
                }
            }
        }
        let id = found.ok_or_else(|| {
            BadInput(format!(
                "Azure has no role named \"{role}\"; check its spelling"
            ))
        })?;
        if roles::assigns_roles(id) {
            let message = format!(
                "with --role \"{role}\" the operator could give itself any role; leave it out"
            );
            return Err(BadInput(message).into());
        }
        ids.insert(id);
    }
    Ok(ids)
}
