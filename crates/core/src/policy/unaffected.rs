//! Tells, without asking anybody, that an edit of a policy changes nothing for a binding.

use std::collections::BTreeSet;

use azbind_api::v1alpha1::{RoleState, WorkloadIdentityBinding};

use super::{
    effective::EffectivePolicy,
    evaluate::{Facts, IdentityUser, Verdict},
};
use crate::{
    arm::{RoleId, RoleRef, Scope},
    azure::TargetId,
    grants::Catalog,
    request::Desired,
};

/// Whether the binding holds just what its spec asks for, and the same policies still allow that.
/// In any doubt it is false. `neighbours` counts the namespace's other bindings.
pub fn is_unaffected(
    binding: &WorkloadIdentityBinding,
    desired: &Desired,
    policy: &EffectivePolicy,
    neighbours: usize,
) -> bool {
    let Some(status) = binding.status.as_ref().filter(|_| binding.is_settled()) else {
        return false;
    };
    let roles = (status.role_assignments.iter()).map(|e| (e.state, &e.allowed_by, &e.template));
    let mut grants = roles.chain(
        status
            .grants
            .iter()
            .map(|e| (e.state, &e.allowed_by, &e.template)),
    );
    let before =
        (grants.clone()).map(|(_, policy, template)| (policy.as_deref(), template.as_deref()));
    let facts = WorstCase { neighbours };
    let after = desired.grants.iter().map(|entry| {
        let by = (entry.parsed.as_ref().ok()).and_then(|parsed| policy.allowed_by(parsed, &facts));
        let template = entry.template.as_deref().or(by.and_then(|by| by.template));
        (by.map(|by| by.policy), template)
    });
    let evaluation = policy.evaluate(desired, &facts);
    let verdicts = [
        evaluation.binding,
        evaluation.identity,
        evaluation.deletion_policy,
    ];
    let mut verdicts = verdicts
        .iter()
        .chain(&evaluation.accounts)
        .chain(&evaluation.grants);
    !binding.spec.suspend
        && status.inventory.len() == 1
        && grants.all(|(state, ..)| matches!(state, RoleState::Assigned | RoleState::External))
        && verdicts.all(|verdict| *verdict == Verdict::Allowed)
        && BTreeSet::from_iter(before) == after.collect()
}

/// Where only Azure or the other bindings could tell, it gives the answer that allows least.
struct WorstCase {
    neighbours: usize,
}

impl Catalog for WorstCase {
    type Unknown = ();

    fn role_id(&self, _: &RoleRef, _: &Scope) -> Result<Option<RoleId>, ()> {
        Ok(None)
    }

    fn role_of(&self, _: &TargetId, _: &str) -> Result<Option<RoleId>, ()> {
        Ok(None)
    }
}

impl Facts for WorstCase {
    fn older_bindings(&self) -> Result<usize, ()> {
        Ok(self.neighbours)
    }

    fn identity_user(&self) -> Result<Option<IdentityUser>, ()> {
        Ok(Some(IdentityUser::AnotherBinding))
    }
}
