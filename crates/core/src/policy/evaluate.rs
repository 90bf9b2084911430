//! The one evaluator, for the operator, `Revoke` and `azbind validate`.
//!
//! A denial is a value, and every denial is listed. Not knowing is a third answer, never a "no".

use azbind_api::v1alpha1::DeletionPolicy;

use super::{deletion::DeletionPolicies, effective::EffectivePolicy};
use crate::{
    arm::IdentityId,
    grants::{Catalog, Entry, Label, Rules, arm_role},
    marks::Account,
    request::{Desired, Ownership},
};

/// What the evaluator cannot tell from a binding and its policies alone.
pub trait Facts: Catalog {
    /// How many of the namespace's bindings are older than this one.
    fn older_bindings(&self) -> Result<usize, Self::Unknown>;

    /// Who else acts as the identity that the binding wants to borrow.
    fn identity_user(&self) -> Result<Option<IdentityUser>, Self::Unknown>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdentityUser {
    Operator,
    AnotherBinding,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict<U> {
    Allowed,
    Denied(Denial),
    Unknown(U),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("no WorkloadIdentityPolicy lets namespace {namespace} use profile {profile}")]
    NoPolicy { namespace: String, profile: String },
    #[error("the namespace has reached its quota, maxBindingsPerNamespace: {0}")]
    Quota(usize),
    #[error("identity {0} is not in existingIdentities")]
    Identity(IdentityId),
    #[error("identity {0} is not in adoptableIdentities")]
    Adoption(IdentityId),
    #[error("identity {0} is the operator's own, which no policy can allow")]
    OperatorsIdentity(IdentityId),
    #[error("identity {0} was made by azbind, so existingIdentities must name it exactly")]
    AnotherBindingsIdentity(IdentityId),
    #[error("account {0} is not in foreignServiceAccounts")]
    Account(Account),
    #[error("{} is not allowed {}", .0.what(), .0.place())]
    Grant(Label),
    #[error("{} is allowed {} only with the condition {condition}", .grant.what(), .grant.place())]
    Condition { grant: Label, condition: String },
    #[error("deletionPolicy {chosen:?} is not in deletionPolicies, so choose {allowed}")]
    Deletion {
        chosen: DeletionPolicy,
        allowed: DeletionPolicies,
    },
}

/// A verdict on each part of a binding's spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Evaluation<U> {
    /// On the namespace's right to this binding: that a policy applies, and the quota.
    pub binding: Verdict<U>,
    pub identity: Verdict<U>,
    pub deletion_policy: Verdict<U>,
    /// One for each of [`Desired::accounts`].
    pub accounts: Vec<Verdict<U>>,
    /// One for each of [`Desired::grants`]. An entry that does not parse asks for nothing, and so
    /// is allowed.
    pub grants: Vec<Verdict<U>>,
}

impl EffectivePolicy {
    pub fn evaluate<F: Facts>(&self, desired: &Desired, facts: &F) -> Evaluation<F::Unknown> {
        let (accounts, grants) = (desired.accounts.iter(), desired.grants.iter());
        Evaluation {
            binding: self.evaluate_binding(facts),
            identity: self.evaluate_identity(&desired.identity, desired.ownership, facts),
            deletion_policy: self.evaluate_deletion(desired.deletion_policy),
            accounts: accounts.map(|a| self.evaluate_account(a)).collect(),
            grants: grants
                .map(|grant| grant.parsed.as_ref())
                .map(|parsed| {
                    parsed.map_or(Verdict::Allowed, |entry| self.evaluate_grant(entry, facts))
                })
                .collect(),
        }
    }

    /// The oldest bindings are the ones within the quota, so a newcomer displaces nobody.
    fn evaluate_binding<F: Facts>(&self, facts: &F) -> Verdict<F::Unknown> {
        match self.quota() {
            _ if !self.applies() => self.no_policy(),
            None => Verdict::Allowed,
            Some(quota) => {
                let has_room = facts.older_bindings().map(|older| older < quota);
                Verdict::of(has_room, || Denial::Quota(quota))
            }
        }
    }

    pub fn evaluate_identity<F: Facts>(
        &self,
        id: &IdentityId,
        ownership: Ownership,
        facts: &F,
    ) -> Verdict<F::Unknown> {
        if !self.applies() {
            return self.no_policy();
        }
        if ownership == Ownership::Created {
            return Verdict::Allowed;
        }
        let adopts = ownership == Ownership::Adopted;
        if adopts && !self.allows_adoption(id) {
            return Verdict::Denied(Denial::Adoption(id.clone()));
        }
        if !self.covers_identity(id) {
            return Verdict::Denied(Denial::Identity(id.clone()));
        }
        match facts.identity_user() {
            Ok(Some(IdentityUser::Operator)) => {
                Verdict::Denied(Denial::OperatorsIdentity(id.clone()))
            }
            // No policy can make it adoptable, and the adoption itself says whose it is.
            Ok(Some(IdentityUser::AnotherBinding)) if !adopts && !self.names_identity(id) => {
                Verdict::Denied(Denial::AnotherBindingsIdentity(id.clone()))
            }
            Ok(_) => Verdict::Allowed,
            Err(unknown) => Verdict::Unknown(unknown),
        }
    }

    pub fn evaluate_account<U>(&self, account: &Account) -> Verdict<U> {
        let is_allowed = self.allows_account(account);
        Verdict::of(Ok(is_allowed), || Denial::Account(account.clone()))
    }

    pub fn evaluate_grant<C: Catalog>(&self, entry: &Entry, catalog: &C) -> Verdict<C::Unknown> {
        let (mut expanded, mut conditional) = (Rules::default(), Vec::new());
        for template in self.templates() {
            expanded.extend(template.rules_for(entry));
            conditional.extend(template.conditional_rules_for(entry));
        }
        let is_allowed = match expanded.allow(entry, catalog) {
            Ok(true) => Ok(true),
            unsure => (self.rules().allow(entry, catalog))
                .and_then(|by_rule| if by_rule { Ok(true) } else { unsure }),
        };
        let required = match (&is_allowed, entry.as_role()) {
            (Ok(false), Some(role)) => {
                conditional.extend_from_slice(&self.rules().arm_roles);
                arm_role::required_condition(&conditional, role, catalog)
            }
            _ => Ok(None),
        };
        match required.map(|condition| condition?.0.clone()) {
            Ok(None) => Verdict::of(is_allowed, || Denial::Grant(entry.label())),
            Ok(Some(condition)) => Verdict::Denied(Denial::Condition {
                grant: entry.label(),
                condition,
            }),
            Err(unknown) => Verdict::Unknown(unknown),
        }
    }

    fn evaluate_deletion<U>(&self, chosen: DeletionPolicy) -> Verdict<U> {
        let allowed = &self.deletion_policies;
        Verdict::of(Ok(allowed.allow(chosen)), || Denial::Deletion {
            chosen,
            allowed: allowed.clone(),
        })
    }

    fn no_policy<U>(&self) -> Verdict<U> {
        Verdict::Denied(Denial::NoPolicy {
            namespace: self.namespace.clone(),
            profile: self.profile.clone(),
        })
    }
}

impl<U> Verdict<U> {
    fn of(is_allowed: Result<bool, U>, denial: impl FnOnce() -> Denial) -> Self {
        match is_allowed {
            Ok(true) => Self::Allowed,
            Ok(false) => Self::Denied(denial()),
            Err(unknown) => Self::Unknown(unknown),
        }
    }

    pub fn is_allowed(self) -> Result<bool, U> {
        match self {
            Self::Allowed => Ok(true),
            Self::Denied(_) => Ok(false),
            Self::Unknown(unknown) => Err(unknown),
        }
    }
}
