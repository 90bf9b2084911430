//! Replaced identities: kept while pods may need them, then dismantled.

use azbind_api::binding::DeletionPolicy;

use super::{
    authorize::Entry,
    desired,
    holding::Holding,
    knowledge::after,
    observe::Need,
    obstacle::{Obstacle, Progress, all},
    planner::Planner,
    revoke::all_grants,
};
use crate::{
    arm::Scope,
    azure::{Grant, Identity},
    request::Request,
};

impl<'a> Planner<'a> {
    /// Returns what there is to say about the identities that are still kept.
    pub fn retire_others(
        &mut self,
        target: &Holding<'a>,
        identity: &Identity,
        request: &Request,
        entries: &[Entry],
    ) -> String {
        let is_replaced = self.status.client_id == Some(identity.client_id.to_string());
        let mut notes = String::new();
        for holding in self.recorded_holdings() {
            let result = holding.and_then(|old| {
                if old.id == target.id {
                    return Ok(());
                }
                let Some(why) = self.reason_to_keep(&old, is_replaced)? else {
                    return self.dismantle(&old);
                };
                notes += &format!("; {} is kept {why}", old.id.name());
                self.trim(&old, request, entries)
            });
            self.findings.aside(result);
        }
        notes
    }

    fn reason_to_keep(
        &mut self,
        old: &Holding,
        is_replaced: bool,
    ) -> Progress<Option<&'static str>> {
        // One that was never seen in Azure was never published.
        let Some(client_id) = self.record(old).and_then(|record| record.client_id.clone()) else {
            return Ok(None);
        };
        if !is_replaced
            && self
                .record(old)
                .is_some_and(|record| record.retiring_since.is_none())
        {
            return Ok(Some("until the new one is published"));
        }
        let now = self.micro_time();
        let since = self.record_mut(old).retiring_since.get_or_insert(now).0;
        let retire_after = old.profile.spec.retire_after.get();
        if !self.has_passed(since, retire_after) {
            return Ok(Some("until the profile's retireAfter has passed"));
        }

        let outputs = desired::output_keys(self.binding);
        all(outputs.iter().map(|key| self.object(key).map(drop)))?;
        if self.shown_client_ids(&outputs).contains(&client_id) {
            return Ok(Some("while an account still shows its client id"));
        }
        let usage = self.usage()?;
        let carried = client_id
            .parse()
            .is_ok_and(|id| usage.carried.contains_key(&id));
        if carried || usage.reads_old_config || usage.starting {
            self.poll_pods(after(since, retire_after));
            return Ok(Some("until every pod has moved on and is ready"));
        }
        Ok(None)
    }

    /// Takes from a kept identity what has left the spec.
    fn trim(&mut self, old: &Holding, request: &Request, entries: &[Entry]) -> Progress {
        let identity = self.identity(old, Need::Remembered)?;
        let distrusted = match identity {
            Some(_) => self.distrust(old, |account| request.accounts.contains(account)),
            None => Ok(()),
        };
        let Some(wanted) = all_grants(entries) else {
            return distrusted;
        };

        // Under its own profile, a relative scope or a variable may mean another place.
        let context = old.profile.context(self.binding.namespace());
        let specs = self.binding.spec.role_assignments.iter();
        let as_before: Vec<_> = (wanted.iter().zip(specs))
            .filter_map(|(grant, spec)| {
                Some(Grant {
                    role: grant.role,
                    scope: Scope::resolve(&spec.scope, &context).ok()?,
                })
            })
            .collect();
        self.survey(old, identity.map(|identity| identity.principal_id), [])?;
        let keep = |grant: &Grant| wanted.contains(&grant) || as_before.contains(grant);
        all([self.revoke_except(old, identity, keep), distrusted])
    }

    /// Applies the deletion policy to one identity, and drops its record when that is done.
    pub fn dismantle(&mut self, holding: &Holding) -> Progress {
        if !self.orphans() {
            match self.identity(holding, Need::Fresh) {
                Ok(identity) => self.remove_marks(holding, identity)?,
                // azbind could not have written where it may not even read.
                Err(refused)
                    if refused.is_refusal() && self.recorded_principal(holding).is_none() => {}
                Err(obstacle) => return Err(obstacle),
            }
        }
        self.drop_record(holding);
        Ok(())
    }

    fn remove_marks(&mut self, holding: &Holding, identity: Option<&Identity>) -> Progress {
        let deletes = self.binding.deletion_policy() == DeletionPolicy::Delete && !holding.existing;
        let request = Request::new(self.binding, holding.profile);
        let scopes = request.iter().flat_map(Request::scopes);
        self.survey(
            holding,
            identity.map(|identity| identity.principal_id),
            scopes,
        )?;

        // Roles go first, since only that cuts off a token that has been issued. If a lock keeps
        // one, the credential still goes, so that no more are issued.
        let revoked = self.revoke_except(holding, identity, |_| false);
        if revoked
            .as_ref()
            .is_err_and(|obstacle: &Obstacle| !obstacle.is_refusal())
        {
            return revoked;
        }
        if let Some(identity) = identity {
            if deletes {
                self.secure_ownership(holding, identity)?;
            }
            all([
                revoked,
                self.distrust(holding, |_| false),
                self.distrust_retired_issuers(holding),
            ])?;
        } else {
            revoked?;
        }
        if deletes {
            self.delete_identity(holding, identity)?;
        }
        match identity {
            Some(identity) => self.let_go(holding, identity),
            None if deletes => Ok(()),
            None => self.outwait_unseen_identity(holding),
        }
    }
}
