//! Taking roles away. Only a claim in Azure proves that an assignment is the binding's.

use azbind_api::binding::{RoleAssignmentStatus, RoleState};

use super::{
    Notice,
    authorize::Entry,
    holding::{Holding, insert, parse_grant},
    observe::Need,
    obstacle::{Progress, all, unless_refused},
    planner::Planner,
    roles::also_held,
};
use crate::{
    arm::{AssignmentId, PrincipalId},
    azure::{Assignment, Call, Grant, Identity},
    marks::{self, Claim},
};

/// The grants of the spec, or `None` while a typo could make a working role look dropped.
pub(super) fn all_grants(entries: &[Entry]) -> Option<Vec<&Grant>> {
    entries.iter().map(Entry::grant).collect()
}

impl Planner<'_> {
    /// Revokes what has left the spec, and what an identity that was deleted in Azure left behind.
    pub fn prune_roles(
        &mut self,
        target: &Holding,
        identity: &Identity,
        entries: &[Entry],
    ) -> Progress {
        let Some(wanted) = all_grants(entries) else {
            return Ok(());
        };
        let former = self.revoke_former(target);
        let pruned = self.revoke(target, identity.principal_id, |grant| {
            wanted.contains(&grant)
        });
        if former.is_ok() {
            self.forget_revoked(target, |grant| wanted.contains(&grant), &pruned);
        }
        self.findings.aside(former);
        self.report_foreign_claims(target, identity, &wanted);
        all(pruned.into_iter().map(|(_, result)| result))
    }

    /// Revokes every role of the holding that is not to be kept, and updates its record.
    pub fn revoke_except(
        &mut self,
        holding: &Holding,
        identity: Option<&Identity>,
        keep: impl Fn(&Grant) -> bool,
    ) -> Progress {
        let mut principals: Vec<_> = identity.map(|i| i.principal_id).into_iter().collect();
        self.recorded_principal(holding)
            .into_iter()
            .for_each(|p| insert(&mut principals, p));
        let former = self.revoke_former(holding);
        let results: Vec<_> = principals
            .into_iter()
            .flat_map(|p| self.revoke(holding, p, &keep))
            .collect();
        if former.is_ok() {
            self.forget_revoked(holding, keep, &results);
        }
        all(results
            .into_iter()
            .map(|(_, result)| result)
            .chain([former]))
    }

    fn revoke_former(&mut self, holding: &Holding) -> Progress {
        all(self
            .former_principals(holding)
            .into_iter()
            .map(|principal| {
                all(self
                    .revoke(holding, principal, |_| false)
                    .into_iter()
                    .map(|(_, result)| result))?;
                self.amend_record(holding, |r| {
                    r.former_principal_ids
                        .retain(|p| *p != principal.to_string())
                });
                Ok(())
            }))
    }

    /// Finds the principal's grants in the record, since listings lag, and in listings, since
    /// status can be lost.
    fn revoke(
        &mut self,
        holding: &Holding,
        principal: PrincipalId,
        keep: impl Fn(&Grant) -> bool,
    ) -> Vec<(Grant, Progress)> {
        let recorded = self.recorded_grants(holding);
        let mut grants: Vec<_> = recorded.iter().map(|(grant, _)| grant.clone()).collect();
        let mut seen = Vec::new();
        for assignment in self.known_assignments() {
            if assignment.principal == principal
                && assignment.claims.iter().any(|c| self.gives_up(holding, c))
            {
                insert(&mut grants, assignment.grant());
                seen.push(assignment.grant());
            }
        }
        grants.retain(|grant| !keep(grant));
        let revoke = |grant: Grant| {
            let hint = recorded.iter().find(|(recorded, _)| *recorded == grant);
            let result = self.withdraw(holding, &grant, principal, hint.is_some());
            // An attempt at a scope where azbind has no rights must not block for ever.
            let only_attempted =
                hint.is_some_and(|&(_, confirmed)| !confirmed) && !seen.contains(&grant);
            (
                grant,
                if only_attempted {
                    unless_refused(result)
                } else {
                    result
                },
            )
        };
        grants.into_iter().map(revoke).collect()
    }

    fn forget_revoked(
        &mut self,
        holding: &Holding,
        keep: impl Fn(&Grant) -> bool,
        results: &[(Grant, Progress)],
    ) {
        let is_done = |grant: &Grant| {
            let mut attempts = results.iter().filter(|(revoked, _)| revoked == grant);
            !keep(grant) && attempts.all(|(_, result)| result.is_ok())
        };
        self.amend_record(holding, |r| {
            r.grants
                .retain(|g| parse_grant(g).is_some_and(|g| !is_done(&g)))
        });
    }

    /// A binding takes its claims from clusters that are gone with it.
    fn gives_up(&self, holding: &Holding, claim: &Claim) -> bool {
        *claim == holding.claim
            || (claim.owner == *holding.owner()
                && holding.profile.retired_issuers().any(|i| claim.is_from(i)))
    }

    /// Removes the binding's claim. The last claim out deletes the assignment.
    pub fn withdraw(
        &mut self,
        holding: &Holding,
        grant: &Grant,
        principal: PrincipalId,
        recorded: bool,
    ) -> Progress {
        let profile = holding.profile;
        let id = marks::assignment_id(&grant.scope, grant.role, principal);
        let delete = Call::DeleteAssignment(id.clone());
        let Some(found) = self.assignment(profile, &id, Need::Fresh)? else {
            if !recorded {
                return Ok(());
            }
            // The read may lag behind a write from before a crash. A lock refuses the delete
            // whether or not there is anything to delete.
            return match self.write(profile, delete, None) {
                Err(obstacle) if obstacle.is_refusal() => self.outwait_lag(&id),
                deleted => deleted,
            };
        };

        let remaining = found.claims.without(|claim| self.gives_up(holding, claim));
        // Wiping the description must not make a role permanent. The GUID is still azbind's.
        let wiped = recorded && found.claims.is_empty() && self.has_mark_on(holding, principal)?;
        if remaining == found.claims && !wiped {
            return if recorded {
                self.outwait_lag(&id)
            } else {
                Ok(())
            };
        }
        let text = id.to_string();
        let named = self
            .role_statuses_before()
            .find(|status| status.id.as_ref() == Some(&text));
        let role = named.map_or(grant.role.to_string(), |status| status.role.clone());
        let (call, outcome) = match also_held(&remaining) {
            None => (delete, String::new()),
            Some(others) => {
                let rest = Assignment {
                    claims: remaining,
                    ..found.clone()
                };
                (
                    Call::PutAssignment(rest),
                    format!(", which stays since it is {others}"),
                )
            }
        };
        let message = format!("gave up role {role} at {}{outcome}", grant.scope);
        self.write(profile, call, Some(Notice::new("RoleRevoked", message)))
    }

    /// A recorded claim that a read does not show may have been added a moment ago.
    fn outwait_lag(&mut self, id: &AssignmentId) -> Progress {
        let withdrawn = (self.known.azure_history())
            .any(|(call, _)| matches!(call, Call::PutAssignment(put) if put.id == *id));
        if withdrawn {
            return Ok(());
        }
        self.outwait(format!("role assignment {id} is given up"))
    }

    /// Whether Azure shows that the binding has a part in the identity with this principal.
    fn has_mark_on(&mut self, holding: &Holding, principal: PrincipalId) -> Progress<bool> {
        let identity = self.identity(holding, Need::Remembered)?;
        Ok(
            identity.is_some_and(|identity| identity.principal_id == principal)
                && self
                    .credentials(holding, Need::Remembered)?
                    .iter()
                    .any(|c| holding.made(c)),
        )
    }

    /// Names the roles that the spec lacks, but the identity keeps for another cluster.
    fn report_foreign_claims(&mut self, target: &Holding, identity: &Identity, wanted: &[&Grant]) {
        let mut held: Vec<_> = (self.known_assignments())
            .filter(|a| a.principal == identity.principal_id && !wanted.contains(&&a.grant()))
            .filter(|a| {
                !a.claims.contains(&target.claim)
                    && a.claims.iter().any(|c| c.owner == *target.owner())
            })
            .collect();
        held.sort_by_key(|assignment| &assignment.id);
        for assignment in held {
            let id = Some(assignment.id.to_string());
            let named = self.role_statuses_before().find(|status| status.id == id);
            let holders: Vec<_> = assignment.claims.iter().map(ToString::to_string).collect();
            self.status
                .role_assignments
                .retain(|status| status.id != id);
            self.status.role_assignments.push(RoleAssignmentStatus {
                role: named.map_or(assignment.role.to_string(), |status| status.role.clone()),
                scope: assignment.id.scope.to_string(),
                state: RoleState::Dropped,
                id,
                message: Some(format!(
                    "is not in this spec, but another issuer still holds it ({}); if that cluster \
                     is gone, add its issuer to the profile's retiredIssuers",
                    holders.join(", ")
                )),
            });
        }
    }
}
