//! Granting roles, and the per-role status.

use azbind_api::{
    binding::{RoleAssignmentStatus, RoleState},
    conditions::reason,
};

use super::{
    Notice,
    authorize::Entry,
    holding::Holding,
    observe::{Need, assignments_at, keep_steps},
    obstacle::{Obstacle, Progress, Severity, all},
    planner::Planner,
};
use crate::{
    arm::{AssignmentId, Scope},
    azure::{Assignment, Call, FailureKind, Freshness, Grant, Identity},
    marks::{self, Claims},
    request::Request,
};

impl<'a> Planner<'a> {
    pub fn ensure_roles(
        &mut self,
        target: &Holding,
        identity: &Identity,
        request: &Request,
        entries: &[Entry],
    ) -> Progress<String> {
        if self.known.newborn != Some(identity.principal_id) {
            // Reads of each assignment can stand in for a listing that fails.
            let surveyed = self.survey(target, Some(identity.principal_id), request.scopes());
            surveyed.clone().or_else(keep_steps)?;
            self.findings.aside(surveyed);
        }

        let mut statuses = Vec::new();
        let mut results = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let mut status = self.blank_status(request, index);
            let result = match entry {
                Entry::Allowed { grant, condition } => {
                    let mut spellings = conditions_of(entries, grant);
                    if spellings.next().is_some_and(|(first, _)| first != index) {
                        continue;
                    }
                    if spellings.any(|(_, other)| !same_condition(other, condition)) {
                        Err(conflict(
                            &status,
                            "is listed twice with different conditions; keep one",
                        ))
                    } else {
                        self.grant(target, identity, grant, condition, &mut status)
                    }
                }
                Entry::Denied(denial) => Err(Obstacle::suspect(reason::POLICY_DENIED, denial)),
                Entry::Unresolved(obstacle) | Entry::Undecided(obstacle) => {
                    let message = format!("{}; until then no role is pruned", obstacle.message);
                    Err(Obstacle {
                        message,
                        ..obstacle.clone()
                    })
                }
            };
            if let Err(obstacle) = &result {
                status.state = match obstacle.severity {
                    _ if obstacle.reason == reason::ROLE_CONFLICT => RoleState::Conflict,
                    Severity::Passing => RoleState::Pending,
                    Severity::Suspect | Severity::Stalled => RoleState::Failed,
                };
                status.message = (!obstacle.is_step()).then(|| obstacle.message.clone());
                self.findings.retry_after(obstacle);
            }
            statuses.push(status);
            results.push(result);
        }
        let summary = format!("{} role(s) assigned", statuses.len());
        self.status.role_assignments = statuses;
        all(results).map(|()| summary)
    }

    fn grant(
        &mut self,
        target: &Holding,
        identity: &Identity,
        grant: &Grant,
        condition: &Option<String>,
        status: &mut RoleAssignmentStatus,
    ) -> Progress {
        let (profile, principal) = (target.profile, identity.principal_id);
        let id = marks::assignment_id(&grant.scope, grant.role, principal);

        let is_equivalent =
            |a: &&Assignment| a.id != id && a.principal == principal && a.grant() == *grant;
        if !self.known_assignments().any(|a| is_equivalent(&a)) {
            // A subscription's listing may stop at its own scope.
            for last_seen in self.foreign_assignments_before(&grant.scope) {
                self.assignment(profile, &last_seen, Need::Remembered)?;
            }
        }
        if let Some(listed) = self.known_assignments().find(is_equivalent)
            && self.known.assignments.last(&id).is_none()
        {
            // A conflict must not outlive the assignment because a listing still shows it.
            let need = if same_condition(&listed.condition, condition) {
                Need::Remembered
            } else {
                Need::Fresh
            };
            if let Some(theirs) = self.assignment(profile, &listed.id, need)? {
                (status.state, status.id) = (RoleState::External, Some(theirs.id.to_string()));
                if same_condition(&theirs.condition, condition) {
                    return Ok(());
                }
                let remedy = "is already assigned by somebody else with a different condition; \
                              match that condition, or delete their assignment";
                return Err(conflict(status, remedy));
            }
        }

        let is_newborn = self.created_in_this_pass(|created| created.principal_id == principal);
        let ours = if is_newborn {
            self.known.assignments.last(&id)
        } else {
            self.assignment(profile, &id, Need::Remembered)?
        };
        if let Some(ours) = ours
            .filter(|a| a.claims.contains(&target.claim) && same_condition(&a.condition, condition))
        {
            self.record_grant(target, grant, true);
            (status.state, status.id) = (RoleState::Assigned, Some(id.to_string()));
            status.message = also_held(&ours.claims.without(|claim| *claim == target.claim));
            return Ok(());
        }
        if !is_newborn {
            all([
                self.identity(target, Need::Fresh).map(drop),
                self.assignment(profile, &id, Need::Fresh).map(drop),
            ])?;
        }

        let others = ours
            .map(|a| a.claims.without(|claim| *claim == target.claim))
            .unwrap_or_default();
        let takes_effect = ours.is_none_or(|a| !same_condition(&a.condition, condition));
        if let Some(other) = others.iter().next().filter(|_| takes_effect) {
            let remedy =
                format!("is also held by {other} with a different condition; make them agree");
            return Err(conflict(status, &remedy));
        }
        let claims = others.with(target.claim.clone());
        if !claims.fits_in_a_description() {
            return Err(conflict(
                status,
                "is shared by more bindings than Azure can record; use another identity",
            ));
        }

        self.record_grant(target, grant, false);
        if takes_effect {
            self.record_mut(target).complete_since = None;
        }
        let notice = self.granted(status, &id.to_string(), ours.is_some());
        let wanted = Assignment {
            id,
            role: grant.role,
            principal,
            condition: condition.clone(),
            claims,
        };
        let written = self.write(profile, Call::PutAssignment(wanted), Some(notice));
        if written
            .as_ref()
            .is_err_and(|o| o.azure_failure() == Some(FailureKind::Duplicate))
        {
            self.ask(
                profile,
                assignments_at(target, Some(principal), &grant.scope, Freshness::NOW),
            )?;
        }
        // A call knows the role only by its GUID.
        written.map_err(|obstacle| Obstacle {
            message: (obstacle.message).replacen(&grant.role.to_string(), &status.role, 1),
            ..obstacle
        })
    }

    fn granted(&self, status: &RoleAssignmentStatus, id: &str, edited: bool) -> Notice {
        let RoleAssignmentStatus { role, scope, .. } = status;
        let was_assigned = self
            .role_statuses_before()
            .any(|before| before.state == RoleState::Assigned && before.id.as_deref() == Some(id));
        if was_assigned && (self.binding.is_observed() || !edited) {
            let found = if edited { "changed" } else { "deleted" };
            Notice::repair(
                "assignment",
                format!("role {role} at {scope} was {found} in Azure"),
            )
        } else {
            Notice::new("RoleAssigned", format!("assigned role {role} at {scope}"))
        }
    }

    /// While the binding is denied, Azure is not consulted: each role keeps the state it had.
    pub fn report_frozen_roles(&mut self, target: &Holding, request: &Request, entries: &[Entry]) {
        let statuses = entries.iter().enumerate().map(|(index, entry)| {
            let blank = self.blank_status(request, index);
            let before = self.role_statuses_before().find(|before| {
                before.role.eq_ignore_ascii_case(&blank.role)
                    && before.scope.eq_ignore_ascii_case(&blank.scope)
            });
            let id = before
                .and_then(|before| before.id.clone())
                .filter(|id| self.still_holds(target, id));
            match entry {
                Entry::Denied(denial) if id.is_some() => {
                    let message = Some(format!("{denial}, but is still assigned"));
                    RoleAssignmentStatus {
                        state: RoleState::Denied,
                        id,
                        message,
                        ..blank
                    }
                }
                Entry::Denied(denial) => RoleAssignmentStatus {
                    state: RoleState::Denied,
                    message: Some(denial.clone()),
                    ..blank
                },
                _ if id.is_some() => RoleAssignmentStatus {
                    state: RoleState::Assigned,
                    id,
                    ..blank
                },
                _ => before
                    .filter(|b| b.state == RoleState::External)
                    .cloned()
                    .unwrap_or(blank),
            }
        });
        self.status.role_assignments = statuses.collect();
        self.report_dropped_roles(target);
    }

    /// Keeps a role that has left the spec in status for as long as it is in Azure.
    pub fn report_dropped_roles(&mut self, target: &Holding) {
        for before in self.role_statuses_before() {
            let listed = self.status.role_assignments.iter().any(|status| {
                (status.id.is_some() && status.id == before.id)
                    || (&status.role, &status.scope) == (&before.role, &before.scope)
            });
            if !listed
                && before
                    .id
                    .as_ref()
                    .is_some_and(|id| self.still_holds(target, id))
            {
                let message = Some(
                    "has left the spec, but is not revoked yet; the conditions say why".into(),
                );
                let dropped = RoleAssignmentStatus {
                    state: RoleState::Dropped,
                    message,
                    ..before.clone()
                };
                self.status.role_assignments.push(dropped);
            }
        }
    }

    fn still_holds(&self, holding: &Holding, id: &str) -> bool {
        let (Ok(id), Some(principal)) = (id.parse(), self.recorded_principal(holding)) else {
            return false;
        };
        let mut grants = self.recorded_grants(holding).into_iter();
        grants.any(|(grant, _)| marks::assignment_id(&grant.scope, grant.role, principal) == id)
    }

    pub fn role_statuses_before(&self) -> impl Iterator<Item = &'a RoleAssignmentStatus> + use<'a> {
        self.binding
            .status
            .iter()
            .flat_map(|status| &status.role_assignments)
    }

    fn foreign_assignments_before(&self, scope: &Scope) -> Vec<AssignmentId> {
        self.role_statuses_before()
            .filter(|before| matches!(before.state, RoleState::External | RoleState::Conflict))
            .filter_map(|before| before.id.as_ref()?.parse::<AssignmentId>().ok())
            .filter(|id| id.scope == *scope)
            .collect()
    }

    fn blank_status(&self, request: &Request, index: usize) -> RoleAssignmentStatus {
        let (spec, parsed) = (
            &self.binding.spec.role_assignments[index],
            &request.roles[index],
        );
        RoleAssignmentStatus {
            role: spec.role.trim().into(),
            scope: parsed
                .as_ref()
                .map_or(spec.scope.clone(), |role| role.scope.to_string()),
            state: RoleState::Pending,
            id: None,
            message: None,
        }
    }
}

/// The entries that spell this grant, by index.
fn conditions_of<'e>(
    entries: &'e [Entry],
    wanted: &'e Grant,
) -> impl Iterator<Item = (usize, &'e Option<String>)> {
    entries
        .iter()
        .enumerate()
        .filter_map(move |(index, entry)| match entry {
            Entry::Allowed { grant, condition } if grant == wanted => Some((index, condition)),
            _ => None,
        })
}

/// Layout does not count, but white space inside a quoted value does.
fn same_condition(a: &Option<String>, b: &Option<String>) -> bool {
    fn words(condition: &Option<String>) -> impl Iterator<Item = Vec<&str>> {
        let parts = condition
            .as_deref()
            .unwrap_or_default()
            .split('\'')
            .enumerate();
        parts.map(|(i, part)| {
            if i % 2 == 1 {
                vec![part]
            } else {
                part.split_whitespace().collect()
            }
        })
    }
    words(a).eq(words(b))
}

fn conflict(status: &RoleAssignmentStatus, problem: &str) -> Obstacle {
    let message = format!("role {} at {} {problem}", status.role, status.scope);
    Obstacle::stalled(reason::ROLE_CONFLICT, message).in_azure()
}

pub(super) fn also_held(others: &Claims) -> Option<String> {
    let names: Vec<_> = others.iter().map(ToString::to_string).collect();
    (!names.is_empty()).then(|| format!("also held by {}", names.join(", ")))
}
