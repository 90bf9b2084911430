//! `onPolicyViolation: Revoke`.
//!
//! It judges what the binding holds in Azure and ignores the spec, `suspend` included, so that
//! no edit by a tenant can keep a role that the administrator has taken away.

use azbind_api::{conditions::kind, profile::OnPolicyViolation};

use super::{
    holding::{Holding, insert},
    observe::Need,
    obstacle::{Progress, all},
    planner::Planner,
};
use crate::{azure::Grant, marks::Account, profile::Profile};

fn revokes(profile: &Profile) -> bool {
    profile.spec.on_policy_violation == OnPolicyViolation::Revoke
}

impl Planner<'_> {
    pub fn enforce_policy(&mut self) {
        // A restored binding that is denied has no records, but may hold roles all the same.
        if let Ok(profile) = self.profile(&self.binding.spec.profile)
            && revokes(profile)
            && !self.findings.holds(kind::AUTHORIZED)
            && self.plan.steps.is_empty()
        {
            let recovered = self.recover_records(profile);
            self.findings.aside(recovered);
        }
        for holding in self.recorded_holdings().into_iter().flatten() {
            if revokes(holding.profile) {
                let enforced = self.enforce(&holding);
                self.findings.aside(enforced);
            }
        }
    }

    fn enforce(&mut self, holding: &Holding) -> Progress {
        let profile = holding.profile;
        let Some(identity) = self.identity(holding, Need::Remembered)? else {
            return Ok(());
        };
        if self.known.newborn != Some(identity.principal_id) {
            self.survey(holding, Some(identity.principal_id), [])?;
        }
        let allowance = self.allowance(profile);
        // The record's word for it is not enough: whatever is not the binding's own needs allowing.
        let judged = Holding {
            existing: holding.existing || !self.owns(holding, identity)?,
            ..holding.clone()
        };
        let may_have_identity =
            allowance.applies() && self.judge_identity(&judged, &allowance)?.is_none();

        let mut grants: Vec<_> = self
            .recorded_grants(holding)
            .into_iter()
            .map(|(grant, _)| grant)
            .collect();
        for assignment in self.known_assignments() {
            if assignment.principal == identity.principal_id
                && assignment.claims.contains(&holding.claim)
            {
                insert(&mut grants, assignment.grant());
            }
        }
        let mut overdue_grants: Vec<Grant> = Vec::new();
        for grant in grants {
            let allowed = may_have_identity
                && self.allows_role(profile, &allowance, grant.role, &grant.scope)?;
            if !allowed && self.is_overdue(holding, format!("{} at {}", grant.role, grant.scope)) {
                overdue_grants.push(grant);
            }
        }

        let mut accounts = self.recorded_accounts(holding);
        for credential in self.credentials(holding, Need::Remembered)? {
            let account =
                Account::from_subject(&credential.subject).filter(|_| holding.made(credential));
            account
                .into_iter()
                .for_each(|account| insert(&mut accounts, account));
        }
        accounts.retain(|account| {
            !(may_have_identity && allowance.allows_account(account))
                && self.is_overdue(holding, account.to_string())
        });

        if overdue_grants.is_empty() && accounts.is_empty() {
            return Ok(());
        }
        all([
            self.revoke_except(holding, Some(identity), |grant| {
                !overdue_grants.contains(grant)
            }),
            self.distrust(holding, |account| !accounts.contains(account)),
        ])
    }

    fn is_overdue(&mut self, holding: &Holding, violation: String) -> bool {
        self.has_lasted(
            format!("{} holds {violation}", holding.id.name()),
            self.at.patience.revoke,
        )
    }
}
