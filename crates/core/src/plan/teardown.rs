//! A deleted binding: it either finishes, or says what blocks it and how to let go.

use azbind_api::{
    WorkloadIdentityBinding,
    binding::OutputState,
    conditions::{kind, reason},
};

use super::{
    desired, has_finalizer,
    obstacle::{Obstacle, Progress, all},
    planner::Planner,
};
use crate::{
    cluster::{Call, Reply},
    request::Request,
};

impl Planner<'_> {
    pub fn tear_down(&mut self) {
        if !has_finalizer(self.binding) {
            return;
        }
        let Err(mut obstacle) = self
            .clean_up()
            .and_then(|()| self.cluster(Call::RemoveFinalizer, None))
        else {
            return;
        };
        if matches!(obstacle.reason, reason::SUSPENDED | reason::HANDING_OVER) {
            self.enforce_policy();
        }
        if obstacle.reason == reason::PROGRESSING {
            obstacle.reason = reason::DELETING;
        } else {
            obstacle.message = format!(
                "deletion is waiting: {}. To let go and leave Azure as it is, set spec.deletionPolicy: Orphan",
                obstacle.message
            );
        }
        self.findings.set(kind::READY, Err(obstacle));
    }

    fn clean_up(&mut self) -> Progress {
        if self.orphans() {
            return Ok(());
        }
        // Deleting the CRD deletes every binding. That is an uninstall, and no wish to lose access.
        if matches!(
            self.cluster(Call::GetDefinition, None)?,
            Reply::Uninstalling(true)
        ) {
            return Ok(());
        }
        if self.binding.spec.suspend {
            return Err(Obstacle::stalled(
                reason::SUSPENDED,
                "the binding is suspended; clear spec.suspend",
            ));
        }
        self.await_hand_over()?;

        let in_azure = self.leave_azure();
        if in_azure.as_ref().is_err_and(Obstacle::is_step) {
            return in_azure;
        }
        let recovered = self.recover_outputs();
        let unlisted = all(desired::output_keys(self.binding)
            .iter()
            .map(|key| self.release(key)));
        all([in_azure, recovered, unlisted, self.release_outputs(&[])])
    }

    /// Status may be lost, so the spec and the marks in Azure are followed as well.
    fn leave_azure(&mut self) -> Progress {
        let profile = self.profile(&self.binding.spec.profile).ok();
        let named = profile.and_then(|profile| {
            let request = Request::new(self.binding, profile).ok()?;
            Some(self.holding(profile, request.identity, request.existing))
        });
        if let Some(profile) = profile {
            self.recover_records(profile)?;
        }
        let mut holdings = self.recorded_holdings();
        if let Some(named) = &named {
            // The spec has the last word on whether the identity is somebody else's.
            let recorded = holdings
                .iter_mut()
                .flatten()
                .find(|holding| holding.id == named.id);
            match recorded {
                Some(holding) => holding.existing |= named.existing,
                None => holdings.push(Ok(named.clone())),
            }
        }
        all(holdings
            .into_iter()
            .map(|holding| self.dismantle(&holding?)))?;
        named.map_or(Ok(()), |named| self.revoke_strays(&named))
    }

    /// In a rename, this binding keeps working until its successor has the account and the pods.
    fn await_hand_over(&mut self) -> Progress {
        let Some(client_id) = self.status.client_id.clone() else {
            return Ok(());
        };
        let neighbours = self.live_bindings(Call::ListNeighbours)?;
        let published = self
            .status
            .service_accounts
            .iter()
            .filter(|s| s.state == OutputState::Published);
        let accounts: Vec<_> = published.map(|status| status.name.clone()).collect();
        for account in &accounts {
            let successors: Vec<_> = neighbours
                .iter()
                .filter(|b| !self.is_self(b) && b.annotates(account))
                .collect();
            let Some(first) = successors.first() else {
                continue;
            };
            let waiting = match successors
                .iter()
                .find_map(|other| published_id(other, account))
            {
                Some(theirs) if *theirs == client_id => continue,
                Some(_) => {
                    let usage = self.usage()?;
                    // Pods on an account that nobody takes over have nowhere to move.
                    let carriers = client_id.parse().ok().and_then(|id| usage.carried.get(&id));
                    if !usage.starting && !carriers.is_some_and(|on| on.contains(account)) {
                        continue;
                    }
                    "its pods have not moved yet"
                }
                None => "is not ready yet",
            };
            let since = self
                .binding
                .metadata
                .deletion_timestamp
                .as_ref()
                .map_or(self.now, |time| time.0);
            self.poll_pods(since);
            let message = format!(
                "binding {} takes over account {account}, and {waiting}",
                first.name()
            );
            return Err(Obstacle::passing(reason::HANDING_OVER, message));
        }
        Ok(())
    }
}

/// The client id that the binding has put on the account, once it also has its roles.
fn published_id<'b>(binding: &'b WorkloadIdentityBinding, account: &str) -> Option<&'b String> {
    let status = binding.status.as_ref()?;
    let shows = status
        .service_accounts
        .iter()
        .any(|s| s.name == account && s.state == OutputState::Published);
    status
        .client_id
        .as_ref()
        .filter(|_| shows && binding.holds(kind::ROLES_ASSIGNED))
}
