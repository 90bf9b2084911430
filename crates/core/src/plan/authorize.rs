//! Holds a request against policy. A denial is a value, and every denial is listed.

use azbind_api::{WorkloadIdentityBinding, conditions::reason};

use super::{
    holding::Holding,
    observe::Need,
    obstacle::{Obstacle, Progress, all},
    planner::Planner,
};
use crate::{
    arm::{RoleId, RoleRef, Scope},
    azure::Grant,
    cluster,
    marks::{self, Tagged},
    policy::Allowance,
    profile::Profile,
    request::{Request, RoleRequest},
};

/// What became of one entry of `spec.roleAssignments`.
#[derive(Clone, Debug)]
pub(super) enum Entry {
    Allowed {
        grant: Grant,
        condition: Option<String>,
    },
    Denied(String),
    /// It names nothing that could be granted, so the other entries may go ahead.
    Unresolved(Obstacle),
    /// It may yet turn out to be denied, so the others wait.
    Undecided(Obstacle),
}

impl Entry {
    pub fn grant(&self) -> Option<&Grant> {
        match self {
            Self::Allowed { grant, .. } => Some(grant),
            _ => None,
        }
    }
}

impl Planner<'_> {
    /// Judges every role entry, and the request as a whole.
    pub fn authorize(&mut self, target: &Holding, request: &Request) -> (Vec<Entry>, Progress) {
        let (profile, namespace) = (target.profile, self.binding.namespace());
        let allowance = self.allowance(profile);
        let entries: Vec<_> = (request.roles.iter())
            .map(|parsed| match parsed {
                Ok(role) => self.judge_role(profile, &allowance, role),
                Err(error) => Entry::Unresolved(error.clone().into()),
            })
            .collect();
        if !allowance.applies() {
            let message = format!(
                "no WorkloadIdentityPolicy lets namespace {namespace} use profile {}; \
                 a cluster administrator must add one",
                profile.name
            );
            return (
                entries,
                Err(Obstacle::suspect(reason::POLICY_DENIED, message)),
            );
        }

        let mut verdicts = vec![
            self.judge_quota(&allowance),
            self.judge_identity(target, &allowance),
        ];
        verdicts.extend(request.accounts.iter().map(|account| {
            let denial = || format!("account {account} is not in foreignServiceAccounts");
            Ok((!allowance.allows_account(account)).then(denial))
        }));
        verdicts.extend(entries.iter().map(|entry| match entry {
            Entry::Denied(denial) => Ok(Some(denial.clone())),
            Entry::Undecided(obstacle) => Err(obstacle.clone()),
            Entry::Allowed { .. } | Entry::Unresolved(_) => Ok(None),
        }));

        let mut denials: Vec<_> = verdicts.iter().flatten().flatten().cloned().collect();
        if denials.is_empty() {
            return (
                entries,
                all(verdicts.into_iter().map(|verdict| verdict.map(drop))),
            );
        }
        denials.extend_from_slice(allowance.mistakes());
        let message = format!(
            "{}. Correct the binding, or ask a cluster administrator to extend a \
             WorkloadIdentityPolicy; until then nothing is granted and no role is pruned",
            denials.join("; ")
        );
        (
            entries,
            Err(Obstacle::suspect(reason::POLICY_DENIED, message)),
        )
    }

    fn judge_role(
        &mut self,
        profile: &Profile,
        allowance: &Allowance,
        asked: &RoleRequest,
    ) -> Entry {
        let RoleRequest {
            role,
            scope,
            condition,
        } = asked;
        let denied = || Entry::Denied(format!("role {role} is not allowed at {scope}"));
        let allowed_roles = allowance.roles_at(scope);
        if allowed_roles.is_empty() {
            return denied();
        }
        let spelled_alike = allowed_roles.iter().any(|allowed| match (allowed, role) {
            (RoleRef::Name(a), RoleRef::Name(b)) => a.eq_ignore_ascii_case(b),
            _ => *allowed == role,
        });
        let id = match self.role_id(profile, role, scope) {
            Ok(Some(id)) => id,
            Ok(None) => {
                let message = format!(
                    "no role named \"{role}\" exists at {scope}; check its spelling, and that a \
                     custom role is assignable there"
                );
                return Entry::Unresolved(
                    Obstacle::stalled(reason::ROLE_NOT_FOUND, message).in_azure(),
                );
            }
            Err(obstacle) if spelled_alike && !obstacle.is_step() => {
                return Entry::Unresolved(obstacle);
            }
            Err(obstacle) => return Entry::Undecided(obstacle),
        };
        match if spelled_alike {
            Ok(true)
        } else {
            self.allows_role(profile, allowance, id, scope)
        } {
            Ok(true) => Entry::Allowed {
                grant: Grant {
                    role: id,
                    scope: scope.clone(),
                },
                condition: condition.clone(),
            },
            Ok(false) => denied(),
            Err(obstacle) => Entry::Undecided(obstacle),
        }
    }

    pub fn allows_role(
        &mut self,
        profile: &Profile,
        allowance: &Allowance,
        role: RoleId,
        scope: &Scope,
    ) -> Progress<bool> {
        let allowed = allowance.roles_at(scope).into_iter();
        let ids: Vec<_> = allowed
            .map(|allowed| self.role_id(profile, allowed, scope))
            .collect();
        if ids.contains(&Ok(Some(role))) {
            return Ok(true);
        }
        all(ids.into_iter().map(|id| id.map(drop))).map(|()| false)
    }

    /// The denial, if the holding is an existing identity that the namespace may not have.
    pub fn judge_identity(
        &mut self,
        holding: &Holding,
        allowance: &Allowance,
    ) -> Progress<Option<String>> {
        let id = &holding.id;
        if !holding.existing {
            return Ok(None);
        }
        if !allowance.covers_identity(id) {
            return Ok(Some(format!("identity {id} is not in existingIdentities")));
        }
        let Some(identity) = self.identity(holding, Need::Remembered)? else {
            return Ok(None);
        };
        if self.at.own_client_ids.contains(&identity.client_id) {
            return Ok(Some(format!(
                "identity {id} is the operator's own, which no policy can allow"
            )));
        }
        let another_bindings = identity.tags.keys().any(|key| marks::is_reserved_tag(key))
            && holding.owner().judge(&identity.tags) != Tagged::Ours;
        Ok(
            (another_bindings && !allowance.names_identity(id)).then(|| {
                format!(
                    "identity {id} was made by azbind, so existingIdentities must name it exactly"
                )
            }),
        )
    }

    /// The oldest bindings are the ones within the quota, so a newcomer displaces nobody.
    fn judge_quota(&mut self, allowance: &Allowance) -> Progress<Option<String>> {
        let Some(quota) = allowance.quota() else {
            return Ok(None);
        };
        let mut bindings = self.live_bindings(cluster::Call::ListNeighbours)?;
        // Creation times are whole seconds, and the order of arrival is lost in a restart.
        bindings.sort_by_key(|b: &&WorkloadIdentityBinding| {
            (
                b.metadata.creation_timestamp.clone(),
                b.inventory().is_empty(),
            )
        });
        let ahead = bindings
            .iter()
            .take_while(|other| !self.is_self(other))
            .count();
        Ok((ahead >= quota).then(|| {
            format!("the namespace has reached its quota, maxBindingsPerNamespace: {quota}")
        }))
    }
}
