//! When a client id is published, and what status says about it.

use azbind_api::{
    binding::{OutputState, OutputStatus},
    conditions::reason,
    keys,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{
    desired::{self, client_id_field},
    holding::{Holding, insert},
    observe::Need,
    obstacle::{Obstacle, Progress, all},
    output::Change,
    planner::Planner,
};
use crate::{
    azure::Identity,
    cluster::{Object, ObjectKey, OutputKind},
    request::Request,
};

const MAX_PREVIOUS_IDS: usize = 10;

impl Planner<'_> {
    /// `complete` says whether the identity has all its credentials and roles.
    pub fn publish(
        &mut self,
        target: &Holding,
        identity: &Identity,
        request: &Request,
        complete: Progress,
    ) -> Progress<String> {
        let outputs = desired::outputs(self.binding, target.profile, request, identity)?;
        let changes: Vec<_> = outputs.iter().map(|output| self.compare(output)).collect();
        self.recover_outputs()?;
        let released = self.release_outputs(&desired::output_keys(self.binding));
        if let Some(unread) = changes
            .iter()
            .filter_map(|c| c.as_ref().err())
            .find(|o| o.is_blindness())
        {
            return Err(unread.clone());
        }

        let client_id = identity.client_id.to_string();
        let is_published = self.status.client_id.as_ref() == Some(&client_id);
        let displaces = changes
            .iter()
            .flatten()
            .flatten()
            .any(|change| change.displaces);
        let nothing_waits =
            is_published && complete.is_err() && changes.iter().flatten().all(Option::is_none);
        let settled = self.settle(target, complete, is_published, displaces);
        if settled.is_ok() {
            self.status
                .previous_client_ids
                .retain(|previous| *previous != client_id);
        }

        let mut results = Vec::new();
        let mut all_written = true;
        for (output, change) in outputs.iter().zip(changes) {
            // What already works is kept in repair while something new is on its way.
            let is_live = is_published
                && self
                    .output_before(&output.key)
                    .is_some_and(|s| s.state == OutputState::Published);
            let (result, writing) = match change {
                Ok(Some(Change { call, notice, .. })) if settled.is_ok() || is_live => {
                    let result = self.cluster(call, Some(notice)).map(drop);
                    (result.clone(), result.is_err())
                }
                other => (other.map(drop), false),
            };
            all_written &= !writing;
            results.push((&output.key, result, writing));
        }
        let shown = self.shown_client_ids(results.iter().map(|(key, ..)| *key));
        if settled.is_ok() && all_written {
            self.switch_to(identity, &shown);
        }
        for (key, result, writing) in &results {
            self.report_output(key, result, *writing);
        }

        // A missing role is not the fault of accounts that are as they should be.
        let settled = if nothing_waits { Ok(()) } else { settled };
        all(results
            .into_iter()
            .map(|(_, result, _)| result)
            .chain([settled, released]))?;
        Ok(format!("client id {client_id} is published"))
    }

    /// Waits until Entra and ARM can be expected to know what was last written.
    fn settle(
        &mut self,
        target: &Holding,
        complete: Progress,
        is_published: bool,
        displaces: bool,
    ) -> Progress {
        if let Err(obstacle) = complete {
            if !obstacle.is_blindness() {
                self.record_mut(target).complete_since = None;
            }
            let message = "waiting for the identity's credentials and roles";
            return Err(Obstacle {
                cause: obstacle.cause,
                ..Obstacle::passing(reason::PROGRESSING, message)
            });
        }
        let now = self.micro_time();
        let since = self.record_mut(target).complete_since.get_or_insert(now).0;
        let spec = &target.profile.spec;
        let (delay, field) =
            if !is_published && (displaces || self.published_identity_works(target)?) {
                (spec.replacement_delay, "replacementDelay")
            } else {
                (spec.propagation_delay, "propagationDelay")
            };
        if !self.has_passed(since, delay.get()) {
            let message =
                format!("giving Azure {delay} to spread the change (the profile's {field})");
            return Err(Obstacle::passing(reason::PROPAGATING, message));
        }
        if !is_published {
            self.identity(target, Need::Fresh)?;
        }
        Ok(())
    }

    /// Whether pods have another identity of this binding to use meanwhile.
    fn published_identity_works(&mut self, target: &Holding) -> Progress<bool> {
        for holding in self.recorded_holdings().into_iter().flatten() {
            let recorded = self
                .record(&holding)
                .and_then(|record| record.client_id.clone());
            if holding.id != target.id && recorded.is_some() && recorded == self.status.client_id {
                return match self.identity(&holding, Need::Remembered) {
                    Ok(found) => {
                        Ok(found.map(|identity| identity.client_id.to_string()) == recorded)
                    }
                    Err(obstacle) if obstacle.is_step() => Err(obstacle),
                    Err(_) => Ok(true),
                };
            }
        }
        Ok(false)
    }

    /// The guard refuses previous ids, so one is listed only when no account shows it.
    fn switch_to(&mut self, identity: &Identity, shown: &[String]) {
        let status = &mut self.status;
        let client_id = identity.client_id.to_string();
        let retiring = status
            .inventory
            .iter()
            .filter(|record| record.retiring_since.is_some());
        for old in retiring
            .filter_map(|r| r.client_id.clone())
            .chain(status.client_id.take())
        {
            let is_new = self
                .binding
                .status
                .as_ref()
                .is_some_and(|s| s.client_id.as_ref() == Some(&old));
            if is_new || status.previous_client_ids.len() < MAX_PREVIOUS_IDS {
                insert(&mut status.previous_client_ids, old);
            }
        }
        status
            .previous_client_ids
            .retain(|old| *old != client_id && !shown.contains(old));
        let excess = status
            .previous_client_ids
            .len()
            .saturating_sub(MAX_PREVIOUS_IDS);
        status.previous_client_ids.drain(..excess);

        status.client_id = Some(client_id);
        status.principal_id = Some(identity.principal_id.to_string());
        status.tenant_id = Some(identity.tenant_id.to_string());
        status.identity_id = Some(identity.id.to_string());
    }

    pub fn shown_client_ids<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k ObjectKey>,
    ) -> Vec<String> {
        let shown = |key: &ObjectKey| {
            self.object(key)
                .ok()??
                .values
                .get(&client_id_field(key.kind))
                .cloned()
        };
        keys.into_iter().filter_map(shown).collect()
    }

    fn report_output(&mut self, key: &ObjectKey, result: &Progress, writing: bool) {
        let object = self.object(key).ok().flatten();
        let shown = object.and_then(|object| object.values.get(&client_id_field(key.kind)));
        let state = match result.as_ref().map_err(|obstacle| obstacle.reason) {
            Err(reason::SERVICE_ACCOUNT_NOT_FOUND) => OutputState::Missing,
            _ if !writing && shown.is_some() && shown == self.status.client_id.as_ref() => {
                OutputState::Published
            }
            Err(reason::SERVICE_ACCOUNT_CONFLICT | reason::CONFIG_MAP_CONFLICT) => {
                OutputState::Conflict
            }
            _ => OutputState::Pending,
        };
        self.record_output(key);
        let statuses = self.output_statuses(key.kind);
        for status in statuses.iter_mut().filter(|status| status.name == key.name) {
            status.state = state;
            if let Some((digest, changed_at)) = object
                .and_then(revision)
                .filter(|_| state == OutputState::Published)
            {
                (status.digest, status.changed_at) = (Some(digest), Some(changed_at));
            }
        }
    }

    pub fn record_output(&mut self, key: &ObjectKey) {
        let statuses = self.output_statuses(key.kind);
        if !statuses.iter().any(|status| status.name == key.name) {
            statuses.push(OutputStatus {
                name: key.name.clone(),
                state: OutputState::Pending,
                digest: None,
                changed_at: None,
            });
        }
    }

    /// Releases every output that status names, but for those to keep.
    pub fn release_outputs(&mut self, keep: &[ObjectKey]) -> Progress {
        let mut dropped = Vec::new();
        for kind in [OutputKind::ServiceAccount, OutputKind::ConfigMap] {
            let keys = self.output_statuses(kind).iter().map(|s| ObjectKey {
                kind,
                name: s.name.clone(),
            });
            dropped.extend(keys.filter(|key| !keep.contains(key)));
        }
        all(dropped.iter().map(|key| {
            self.release(key)?;
            self.output_statuses(key.kind)
                .retain(|status| status.name != key.name);
            Ok(())
        }))
    }

    fn output_statuses(&mut self, kind: OutputKind) -> &mut Vec<OutputStatus> {
        match kind {
            OutputKind::ServiceAccount => &mut self.status.service_accounts,
            OutputKind::ConfigMap => &mut self.status.config_maps,
        }
    }
}

fn revision(config_map: &Object) -> Option<(String, MicroTime)> {
    let changed_at: jiff::Timestamp = config_map.annotation(keys::CHANGED_AT)?.parse().ok()?;
    let changed_at = jiff::Timestamp::from_microsecond(changed_at.as_microsecond()).ok()?;
    Some((
        config_map.annotation(keys::DIGEST)?.into(),
        MicroTime(changed_at),
    ))
}
