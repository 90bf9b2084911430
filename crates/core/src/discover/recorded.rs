//! What a binding's status records, to hold against what a search has found.

use azbind_api::v1alpha1::WorkloadIdentityBinding;

use crate::{
    arm::{IdentityId, PrincipalId},
    grants::GrantId,
    inventory::Inventory,
    marks::Account,
};

pub struct Recorded(Inventory);

impl Recorded {
    pub fn of(binding: &WorkloadIdentityBinding) -> Self {
        Self(Inventory::of(binding))
    }

    /// Whether this is the identity that the binding's pods are to use.
    pub fn is_published(&self, id: &IdentityId) -> bool {
        self.0.published.identity.as_ref() == Some(id)
    }

    pub fn has_identity(&self, id: &IdentityId) -> bool {
        self.0.identities.get(id).is_some()
    }

    /// Also one that an identity had before it was deleted in Azure.
    pub fn has_principal(&self, principal: PrincipalId) -> bool {
        self.0.identities.iter().any(|record| {
            record.principal == Some(principal) || record.former_principals.contains(&principal)
        })
    }

    pub fn has_credential(&self, id: &IdentityId, account: &Account) -> bool {
        (self.0.identities.get(id)).is_some_and(|record| record.accounts.contains(account))
    }

    pub fn has_grant(&self, id: &GrantId) -> bool {
        self.0
            .identities
            .iter()
            .any(|record| record.key_of(id).is_some())
    }
}
