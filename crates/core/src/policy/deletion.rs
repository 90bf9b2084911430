//! `deletionPolicies`. They hold for a namespace whatever the profile, since a binding that is
//! about to be deleted can name any.

use std::{collections::BTreeMap, fmt};

use azbind_api::v1alpha1::{DeletionPolicy, WorkloadIdentityPolicy};

use super::selection::selects;

/// Those that the bindings of one namespace may choose. The default allows all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeletionPolicies(Vec<DeletionPolicy>);

impl DeletionPolicies {
    pub fn of<'a>(
        policies: impl IntoIterator<Item = &'a WorkloadIdentityPolicy>,
        namespace: &str,
        labels: &BTreeMap<String, String>,
    ) -> Self {
        let mut allowed = Vec::new();
        for policy in policies {
            if !selects(&policy.spec.namespaces, namespace, labels) {
                continue;
            }
            if policy.spec.deletion_policies.is_empty() {
                return Self::default();
            }
            allowed.extend_from_slice(&policy.spec.deletion_policies);
        }
        allowed.sort_by_key(|&choice| choice as u8);
        allowed.dedup();
        Self(allowed)
    }

    pub fn allow(&self, chosen: DeletionPolicy) -> bool {
        self.0.is_empty() || self.0.contains(&chosen)
    }

    /// What stands in for a forbidden choice leaves no access, and destroys nothing.
    pub fn apply(&self, chosen: DeletionPolicy) -> DeletionPolicy {
        match self.allow(chosen) {
            true => chosen,
            false => DeletionPolicy::RetainIdentity,
        }
    }
}

impl fmt::Display for DeletionPolicies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.0.iter().map(|choice| format!("{choice:?}")));
        f.write_str(&names.join(" or "))
    }
}
