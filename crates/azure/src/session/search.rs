//! Searches for an owner's marks. Every binding that searches a place shares one reading of it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use azbind_core::{
    arm::{IdentityId, Scope},
    azure::{Assignment, Concern, Credential, Failure, FailureKind, Freshness},
    marks::{Owner, is_azbind_credential},
};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Session,
    lookups::{Question, if_fresh},
    or_empty,
};
use crate::api::Api;

const AT_ONCE: usize = 4;
/// By then the identity has left every policy, or another reading has replaced this one.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(24 * 3600);

/// azbind's credentials on each identity, with the time of asking. An entry is `None` while
/// Azure is being asked. A write removes it, so that a reply which it overtook is not kept.
pub(super) type Readings = Mutex<HashMap<IdentityId, Option<(Arc<[Credential]>, Instant)>>>;

impl Session {
    /// A subscription's listing answers for all its scopes, if it is seen to reach down to them.
    pub(super) async fn find_claims(
        &self,
        api: Api<'_>,
        scopes: &[Scope],
        owner: &Owner,
        freshness: Freshness,
    ) -> Result<Vec<Assignment>, Failure> {
        let concern = Concern::Binding {
            owner: owner.clone(),
            principals: Vec::new(),
        };
        let mut found = Vec::new();
        let mut list = async |scope: &Scope| {
            match self.assignments(api, scope, &concern, freshness).await {
                Ok(listed) => found.extend(listed),
                Err(failure) if failure.kind.is_transient() => return Err(failure),
                Err(_) => {}
            }
            Ok(self.0.assignments.reaches_down(scope))
        };
        for neighbours in scopes.chunk_by(|a, b| a.subscription() == b.subscription()) {
            let subscription = neighbours.iter().find_map(Scope::subscription);
            if let Some(whole) = subscription.map(Scope::of_subscription)
                && list(&whole).await?
            {
                continue;
            }
            for scope in neighbours {
                list(scope).await?;
            }
        }
        Ok(found)
    }

    /// Azure lists credentials only by identity.
    pub(super) async fn find_credentials(
        &self,
        api: Api<'_>,
        among: &[IdentityId],
        owner: &Owner,
        freshness: Freshness,
    ) -> Result<Vec<(IdentityId, Credential)>, Failure> {
        let called = Instant::now();
        (self.0.readings.lock()).retain(|_, reading| {
            (reading.as_ref()).is_none_or(|&(_, sent)| called - sent < FORGOTTEN_AFTER)
        });
        let search = |id: IdentityId| async move {
            let reading = self.reading(api, &id, called, freshness).await?;
            let made = reading.iter().filter(|c| owner.made_credential(&c.name));
            Ok(Vec::from_iter(made.map(|c| (id.clone(), c.clone()))))
        };
        let searches = stream::iter(among.to_vec()).map(search);
        searches.buffered(AT_ONCE).try_concat().await
    }

    async fn reading(
        &self,
        api: Api<'_>,
        id: &IdentityId,
        called: Instant,
        freshness: Freshness,
    ) -> Result<Arc<[Credential]>, Failure> {
        let readings = &self.0.readings;
        let known = || if_fresh(readings.lock().get(id)?.as_ref(), called, freshness);
        let _turn = match self.recall(Question::Credentials(id.clone()), known).await {
            Ok(reading) => return Ok(reading),
            Err(turn) => turn,
        };
        readings.lock().insert(id.clone(), None);
        let sent = Instant::now();
        let listed = match or_empty(api.list_credentials(id).await) {
            // azbind could not have written where it may not even read.
            Err(failure) if failure.kind == FailureKind::Forbidden => Vec::new(),
            // One in another tenant, say, must not end the search of the rest.
            Err(failure) if !failure.kind.is_transient() => return Ok(Arc::default()),
            listed => listed?,
        };
        let ours = listed.into_iter().filter(|c| is_azbind_credential(&c.name));
        let reading: Arc<[_]> = ours.collect();
        if let Some(awaited) = readings.lock().get_mut(id) {
            *awaited = Some((reading.clone(), sent));
        }
        Ok(reading)
    }
}
