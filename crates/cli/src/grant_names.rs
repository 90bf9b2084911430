//! How grants are named to people. Azure stores only ids.

use std::collections::{BTreeMap, btree_map::Entry};

use azbind_api::v1alpha1::{GrantStatus, UnmanagedGrant};
use azbind_core::{
    arm::{RoleId, SubscriptionId},
    grants::{GrantKey, Kind, Label, LedgerKey},
    reconcile::CREDENTIAL_KIND,
};

use crate::{
    cloud::{Cloud, relative_text},
    roles,
};

pub(crate) struct GrantNames {
    /// Scopes in this subscription are written as a binding would write them.
    home: SubscriptionId,
    roles: BTreeMap<RoleId, String>,
    /// These GUIDs are unique only within an API or an account.
    defined_roles: BTreeMap<LedgerKey, String>,
}

impl GrantNames {
    pub fn new(home: SubscriptionId) -> Self {
        Self {
            home,
            roles: BTreeMap::new(),
            defined_roles: BTreeMap::new(),
        }
    }

    /// Asks Azure for the names that are not known yet.
    pub async fn look_up(&mut self, cloud: &Cloud, key: &GrantKey) {
        match key {
            GrantKey::ArmRole(key) => {
                if let Entry::Vacant(entry) = self.roles.entry(key.role) {
                    entry.insert(cloud.role_name(key.role, &key.scope).await);
                }
            }
            // A label has the role's GUID wherever the key alone does not tell its name.
            GrantKey::Ledger(key) => {
                if let Ok(role) = key.label().name.parse()
                    && let Ok(Some(target)) = cloud.target(key.target()).await
                    && let Some(found) = target.role(role)
                {
                    self.defined_roles.insert(key.clone(), found.name.clone());
                }
            }
        }
    }

    /// An id stands in for a name that is not known.
    pub fn label(&self, key: &GrantKey) -> Label {
        let known = match key {
            GrantKey::ArmRole(key) => {
                (self.roles.get(&key.role).map(String::as_str)).or(roles::name_of(key.role))
            }
            GrantKey::Ledger(key) => self.defined_roles.get(key).map(String::as_str),
        };
        let label = key.label();
        (label.names).label(
            known.unwrap_or(&label.name),
            relative_text(&label.target, self.home),
        )
    }
}

/// The `kind` in the output of `plan` and `orphans`.
pub(crate) fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::ArmRole => "role",
        Kind::Group => "group",
        Kind::CosmosRole => "cosmosRole",
        Kind::VaultPolicy => "keyVaultPolicy",
        Kind::AppRole => "appRole",
    }
}

/// The label without its noun, for a line that has the kind beside it.
pub(crate) fn summary(label: &Label) -> String {
    match label.name.as_str() {
        "" => label.target.clone(),
        name => format!("{name} {}", label.place()),
    }
}

/// An entry of `status.grants`, such as "app role Invoices.Read on API ...".
pub(crate) fn title(entry: &GrantStatus, home: Option<SubscriptionId>) -> String {
    describe(&entry.kind, entry.role.as_deref(), &entry.target, home)
}

/// The same for an entry of `status.unmanagedGrants`.
pub(crate) fn unmanaged_title(entry: &UnmanagedGrant, home: Option<SubscriptionId>) -> String {
    let role = entry.role.as_deref();
    let known = role.and_then(|role| roles::name_of(role.parse().ok()?));
    describe(&entry.kind, known.or(role), &entry.target, home)
}

/// A grant from the fields by which status names it.
pub(crate) fn describe(
    kind: &str,
    role: Option<&str>,
    target: &str,
    home: Option<SubscriptionId>,
) -> String {
    let target = home.map_or(target, |home| relative_text(target, home));
    let role = role.unwrap_or_default();
    match kind.parse::<Kind>() {
        Ok(kind) => kind.names().label(role, target).to_string(),
        Err(_) if kind == CREDENTIAL_KIND => format!("credential for {target}"),
        // A later operator wrote it.
        Err(_) => format!("{kind} {role} at {target}"),
    }
}

/// The width of a column of these kinds.
pub(crate) fn kind_width<'a>(kinds: impl Iterator<Item = &'a str>) -> usize {
    kinds.map(str::len).fold(10, usize::max)
}
