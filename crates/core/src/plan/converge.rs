//! The order in which a live binding is brought about.

use azbind_api::conditions::kind;

use super::{
    authorize::Entry,
    has_finalizer,
    holding::Holding,
    obstacle::{Progress, all},
    planner::Planner,
};
use crate::{cluster::Call, request::Request};

impl<'a> Planner<'a> {
    pub fn converge(&mut self) {
        if !self.binding.spec.suspend {
            match self.admit() {
                Ok((target, request, entries)) => {
                    self.findings
                        .set(kind::AUTHORIZED, Ok("allowed by policy".into()));
                    self.build(&target, &request, &entries);
                }
                Err(obstacle) => self.findings.set(kind::AUTHORIZED, Err(obstacle)),
            }
        }
        self.enforce_policy();
    }

    /// Everything that must hold before the first write to Azure.
    fn admit(&mut self) -> Progress<(Holding<'a>, Request, Vec<Entry>)> {
        if !has_finalizer(self.binding) {
            self.cluster(Call::AddFinalizer, None)?;
        }
        let profile = self.profile(&self.binding.spec.profile)?;
        if self
            .at
            .profiles
            .get(&profile.name)
            .is_some_and(|state| !state.protected)
        {
            self.cluster(Call::ProtectProfile(profile.name.clone()), None)?;
        }
        let request = Request::new(self.binding, profile)?;
        let target = self.holding(profile, request.identity.clone(), request.existing);
        let (entries, verdict) = self.authorize(&target, &request);
        if verdict
            .as_ref()
            .is_err_and(|obstacle| !obstacle.is_blindness())
        {
            self.report_frozen_roles(&target, &request, &entries);
        }
        verdict.map(|()| (target, request, entries))
    }

    fn build(&mut self, target: &Holding<'a>, request: &Request, entries: &[Entry]) {
        let identity = self.ensure_identity(target, request).and_then(|identity| {
            self.freeze(target)?;
            Ok(identity)
        });
        let identity = match identity {
            Ok(identity) => identity,
            Err(obstacle) => return self.findings.set(kind::IDENTITY_READY, Err(obstacle)),
        };

        let tagged = self.ensure_tags(target, identity, &request.tags);
        let trusted = self.ensure_credentials(target, request);
        let assigned = self.ensure_roles(target, identity, request, entries);
        let complete = all([trusted.clone().map(drop), assigned.clone().map(drop)]);
        let published = self.publish(target, identity, request, complete);
        let pruned = self.prune_roles(target, identity, entries);
        let forgotten = self.tidy_forgotten(target, identity, entries);
        self.findings.aside(forgotten);
        let retiring = self.retire_others(target, identity, request, entries);

        let summary = format!("identity {} exists{retiring}", identity.id.name());
        self.findings
            .set(kind::IDENTITY_READY, tagged.map(|()| summary));
        self.findings.set(kind::FEDERATION_READY, trusted);
        self.findings.set(
            kind::ROLES_ASSIGNED,
            all([assigned.clone().map(drop), pruned]).and(assigned),
        );
        self.findings.set(kind::SERVICE_ACCOUNT_READY, published);
        self.report_dropped_roles(target);
    }

    /// Waits until the identity exists, so that a profile with a typo can still be corrected.
    fn freeze(&mut self, target: &Holding) -> Progress {
        let name = &target.profile.name;
        if self
            .at
            .profiles
            .get(name)
            .is_some_and(|state| !state.frozen)
        {
            self.cluster(Call::FreezeProfile(name.clone()), None)?;
        }
        Ok(())
    }
}
