//! What the policy evaluator can be told without a cluster or Azure.

use azbind_core::{
    arm::{RoleId, RoleRef, Scope},
    azure::TargetId,
    grants::Catalog,
    policy::{Facts, IdentityUser},
};

use crate::roles;

pub(super) struct OfflineFacts {
    /// The bindings of the namespace that come earlier in the files.
    pub earlier_bindings: usize,
}

/// The role is not a well-known one, so only Azure knows which name goes with which GUID.
#[derive(Debug, PartialEq)]
pub(super) struct UnknownRole;

impl Catalog for OfflineFacts {
    type Unknown = UnknownRole;

    fn role_id(&self, role: &RoleRef, _: &Scope) -> Result<Option<RoleId>, UnknownRole> {
        roles::id_of(role).map(Some).ok_or(UnknownRole)
    }

    fn is_same_role(&self, a: &RoleRef, b: &RoleRef, _: &Scope) -> Result<bool, UnknownRole> {
        is_same_role(a, b)
    }

    fn role_of(&self, _: &TargetId, _: &str) -> Result<Option<RoleId>, UnknownRole> {
        Err(UnknownRole)
    }
}

impl Facts for OfflineFacts {
    fn older_bindings(&self) -> Result<usize, UnknownRole> {
        Ok(self.earlier_bindings)
    }

    /// That shows only in Azure, so `azbind plan` reports it and `azbind validate` does not.
    fn identity_user(&self) -> Result<Option<IdentityUser>, UnknownRole> {
        Ok(None)
    }
}

pub(super) fn is_same_role(a: &RoleRef, b: &RoleRef) -> Result<bool, UnknownRole> {
    match (a, b) {
        (RoleRef::Name(a), RoleRef::Name(b)) => Ok(a.eq_ignore_ascii_case(b)),
        (RoleRef::Id(a), RoleRef::Id(b)) => Ok(a == b),
        (RoleRef::Id(id), name) | (name, RoleRef::Id(id)) => {
            let by_name = roles::id_of(name).map(|known| known == *id);
            let by_id = roles::name_of(*id).map(|_| false);
            by_name.or(by_id).ok_or(UnknownRole)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_and_a_guid_can_be_compared_if_either_is_well_known() {
        let reader = "acdd72a7-3385-48ef-bd42-f606fba81ae7";
        let custom = "00000000-0000-4000-8000-000000000001";
        for (a, b, expected) in [
            ("Orders Writer", "orders writer", Ok(true)),
            ("Orders Writer", "Orders Reader", Ok(false)),
            (reader, custom, Ok(false)),
            ("reader", reader, Ok(true)),
            ("Reader", custom, Ok(false)),
            ("Orders Writer", reader, Ok(false)),
            ("Orders Writer", custom, Err(UnknownRole)),
        ] {
            let (a, b) = (a.parse().unwrap(), b.parse().unwrap());
            assert_eq!(is_same_role(&a, &b), expected, "{a} and {b}");
            assert_eq!(is_same_role(&b, &a), expected, "{b} and {a}");
        }
    }
}
