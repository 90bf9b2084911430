//! The ABAC condition by which Azure itself limits what the operator may assign.

use std::collections::BTreeSet;

use azbind_core::arm::RoleId;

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
