//! Where each kind of grant has its target, in a binding and in a policy.

use azbind_api::v1alpha1::PolicySpec;
use azbind_core::{
    grants::{Entry, SpecEntry},
    request::SpecError,
};

use super::offline::is_same_role;
use crate::roles;

/// The field of the spec's entry. That of a vault's permission lies two levels below it.
pub(super) fn entry_field(grant: &SpecEntry<Entry>) -> &str {
    grant.field.split_inclusive(']').next().unwrap_or_default()
}

/// The field of an entry that has its target, and the texts by which policies may allow that.
pub(super) fn allowed_for<'p>(
    entry: &Entry,
    specs: impl Iterator<Item = &'p PolicySpec>,
) -> (&'static str, Vec<&'p String>) {
    match entry {
        Entry::ArmRole(entry) => {
            let may_be_it = |text: &String| {
                (text.parse()).is_ok_and(|listed| is_same_role(&listed, &entry.role) != Ok(false))
            };
            let rules = specs.flat_map(|spec| &spec.grants);
            let rules = rules.filter(|rule| rule.roles.iter().any(may_be_it));
            (".scope", rules.flat_map(|rule| &rule.scopes).collect())
        }
        Entry::Group(_) => (".id", specs.flat_map(|spec| &spec.groups).collect()),
        Entry::CosmosRole(_) => {
            let rules = specs.flat_map(|spec| &spec.cosmos_roles);
            let texts = rules.flat_map(|rule| {
                let databases = rule.databases.iter().flatten();
                (rule.accounts.iter()).chain(databases.filter(|name| name.contains("$(")))
            });
            (".account", texts.collect())
        }
        Entry::VaultPolicy(_) => {
            let rules = specs.flat_map(|spec| &spec.key_vault_policies);
            (".vault", rules.flat_map(|rule| &rule.vaults).collect())
        }
        Entry::AppRole(_) => {
            let rules = specs.flat_map(|spec| &spec.app_roles);
            (".api", rules.map(|rule| &rule.api).collect())
        }
    }
}

/// A well-known Azure RBAC role under `cosmosRoles`.
pub(super) fn misplaced_role(grant: &SpecEntry<Entry>) -> Option<SpecError> {
    let Ok(Entry::CosmosRole(entry)) = &grant.parsed else {
        return None;
    };
    let name = roles::name_of(roles::id_of(&entry.role)?)?;
    Some(SpecError {
        field: format!("{}.role", grant.field),
        problem: format!(
            "is the Azure RBAC role {name}, which gives no access to data; move it to \
             roleAssignments, or use a role such as Cosmos DB Built-in Data Reader"
        ),
    })
}
