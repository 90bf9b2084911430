//! Facts that seldom change: a group's region and a role's GUID. Only hits are kept.

use std::time::Duration;

use azbind_core::{
    arm::{IdentityId, RoleId, Scope},
    azure::{Failure, FailureKind, Freshness},
};
use tokio::time::{Instant, timeout};

use super::Session;
use crate::{Held, api::Api, listing::is_fresh, refusal::if_present};

/// How long to wait for somebody who is asking the same. A miss helps nobody who waits.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Question {
    Location(Scope),
    Role(String),
    Credentials(IdentityId),
}

impl Session {
    pub(super) async fn location(
        &self,
        api: Api<'_>,
        group: &Scope,
        freshness: Freshness,
    ) -> Result<String, Failure> {
        let called = Instant::now();
        let known = || if_fresh(self.0.locations.lock().get(group), called, freshness);
        let _turn = match self.recall(Question::Location(group.clone()), known).await {
            Ok(location) => return Ok(location),
            Err(turn) => turn,
        };
        let sent = Instant::now();
        let outcome = api.group_location(group).await;
        let mut locations = self.0.locations.lock();
        match &outcome {
            Ok(location) => drop(locations.insert(group.clone(), (location.clone(), sent))),
            Err(refusal) if refusal.absent => drop(locations.remove(group)),
            Err(_) => {}
        }
        outcome.map_err(|refusal| refusal.missing(FailureKind::GroupMissing).failure)
    }

    pub(super) async fn role(
        &self,
        api: Api<'_>,
        name: &str,
        scope: &Scope,
        freshness: Freshness,
    ) -> Result<Option<RoleId>, Failure> {
        let called = Instant::now();
        let roles = &self.0.link.azure.roles;
        let key = (self.0.link.tokens.get().await?.tenant, name.to_lowercase());
        let known = || if_fresh(roles.lock().get(&key), called, freshness);
        let _turn = match self.recall(Question::Role(key.1.clone()), known).await {
            Ok(role) => return Ok(Some(role)),
            Err(turn) => turn,
        };
        let sent = Instant::now();
        let mut outcome = api.find_role(name, scope).await;
        // The scope may be on its way, or azbind may hold its rights only further down.
        if let Err(refusal) = &outcome
            && (refusal.absent || refusal.failure.kind == FailureKind::Forbidden)
            && let Some(subscription) = scope.subscription().map(Scope::of_subscription)
            && subscription != *scope
        {
            outcome = match api.find_role(name, &subscription).await {
                Err(above) if above.failure.kind == FailureKind::Forbidden && !refusal.absent => {
                    outcome
                }
                above => above,
            };
        }
        let role = if_present(outcome)?.flatten();
        match role {
            Some(role) => roles.lock().insert(key, (role, sent)),
            None if freshness == Freshness::NOW => roles.lock().remove(&key),
            None => None,
        };
        Ok(role)
    }

    /// The answer, if it is known or somebody else gets it; otherwise the turn to ask.
    pub(super) async fn recall<T>(
        &self,
        question: Question,
        known: impl Fn() -> Option<T>,
    ) -> Result<T, Option<Held>> {
        if let Some(answer) = known() {
            return Ok(answer);
        }
        let turn = timeout(PATIENCE, self.0.lookups.lock([question]))
            .await
            .ok();
        known().ok_or(turn)
    }
}

pub(super) fn if_fresh<T: Clone>(
    hit: Option<&(T, Instant)>,
    called: Instant,
    freshness: Freshness,
) -> Option<T> {
    let (answer, sent) = hit?;
    is_fresh(*sent, called, freshness).then(|| answer.clone())
}
