//! Carries out a [`Sweep`], and records it in `status.sweptIssuers`.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use azbind_api::AzureProfile;
use azbind_azure::{Priority, Session};
use azbind_core::{
    arm::{IdentityId, PrincipalId, Scope},
    azure::{Assignment, Call, Concern, Failure, FailureKind, Freshness, Identity, Reply},
    profile::Profile,
    sweep::{self, Sweep},
};
use futures::{StreamExt, future};
use kube::{
    Resource, ResourceExt,
    runtime::{controller::Action, events::EventType},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;
use tracing::{info, instrument, warn};

use super::controller::{caller, controller, patch_status, retry, sweep_of};
use crate::context::Context;

/// Azure's lists can be this far behind, so only a pass this long after the first one counts.
const LIST_LAG: Duration = Duration::from_secs(600);
const FIRST_RETRY: Duration = Duration::from_secs(2);

struct Sweeper {
    cx: Arc<Context>,
    /// By profile: what is being swept, and since when.
    begun: Mutex<HashMap<String, (Sweep, Instant)>>,
}

pub(super) async fn run(cx: Arc<Context>) {
    let controller = controller(&cx);
    let begun = Mutex::default();
    let sweeps = controller.run(reconcile, retry, Arc::new(Sweeper { cx, begun }));
    sweeps.for_each(|_| future::ready(())).await;
}

#[instrument(name = "sweep", skip_all, fields(profile = object.name_any()))]
async fn reconcile(object: Arc<AzureProfile>, sweeper: Arc<Sweeper>) -> kube::Result<Action> {
    let Sweeper { cx, begun } = &*sweeper;
    let Ok(profile) = cx.sessions.profile(&object) else {
        return Ok(Action::await_change());
    };
    let sweep = sweep_of(&profile, cx);
    let recorded = object
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.swept_issuers);
    let mut swept = sweep.issuers().to_vec();
    swept.retain(|issuer| recorded.contains(issuer));
    if swept != recorded {
        patch_status(&object, json!({"sweptIssuers": swept}), cx).await?;
    }
    if swept == sweep.issuers() {
        begun.lock().remove(&profile.name);
        // An issuer that another profile still uses is swept once that one lets go.
        return Ok(Action::requeue(profile.resync_interval()));
    }

    let started = Instant::now();
    let since = {
        let mut begun = begun.lock();
        begun.retain(|name, (old, _)| *name != profile.name || *old == sweep);
        begun
            .entry(profile.name.clone())
            .or_insert((sweep.clone(), started))
            .1
    };
    let settled = since + LIST_LAG.div_f64(cx.tuning.clock_speed);
    let about = object.object_ref(&());
    if let Err(failure) = Pass::run(&profile, &sweep, cx).await {
        let note = format!(
            "retired issuers are not yet removed: {failure}; {}",
            failure.kind.remedy()
        );
        warn!("{note}");
        cx.events
            .publish(&about, EventType::Warning, failure.kind.reason(), &note)
            .await;
        let wait = since
            .elapsed()
            .min(profile.resync_interval())
            .max(FIRST_RETRY);
        return Ok(Action::requeue(
            wait.max(failure.retry_after.unwrap_or_default()),
        ));
    }
    if started < settled {
        return Ok(Action::requeue(settled - Instant::now()));
    }
    patch_status(&object, json!({"sweptIssuers": sweep.issuers()}), cx).await?;
    let note = format!(
        "removed the credentials and claims of {}",
        sweep.issuers().join(", ")
    );
    cx.events
        .publish(&about, EventType::Normal, "IssuersSwept", &note)
        .await;
    Ok(Action::requeue(profile.resync_interval()))
}

/// One look at everything in reach. A failure in one place does not spare the others.
struct Pass<'a> {
    cx: &'a Context,
    profile: &'a Profile,
    sweep: &'a Sweep,
    session: Session,
    failure: Option<Failure>,
}

impl<'a> Pass<'a> {
    async fn run(profile: &'a Profile, sweep: &'a Sweep, cx: &'a Context) -> Result<(), Failure> {
        let session = cx.sessions.session(profile).await?;
        session.sign_in().await?;
        let mut pass = Self {
            cx,
            profile,
            sweep,
            session,
            failure: None,
        };
        let policies = cx.cache.policies.all();
        let places = sweep::places(profile, policies.iter().map(|policy| &policy.spec));
        let identities = pass.identities(&places).await;

        let mut listable: Vec<Scope> = Vec::new();
        for scope in places {
            if listable.iter().any(|above| above.contains(&scope)) {
                continue;
            }
            let call = Call::ListAssignments {
                scope: scope.clone(),
                concern: Concern::Everything,
                freshness: Freshness::NOW,
            };
            if let Some(Reply::Assignments(found)) = pass.read(&call).await {
                for assignment in &found {
                    pass.release(assignment, identities.get(&assignment.principal))
                        .await;
                }
                listable.push(scope);
            }
        }
        for identity in identities.values() {
            pass.distrust(identity).await;
            pass.release_all(identity, &listable).await;
        }
        pass.failure.map_or(Ok(()), Err)
    }

    async fn identities(
        &mut self,
        places: impl IntoIterator<Item = &Scope>,
    ) -> BTreeMap<PrincipalId, Identity> {
        let mut identities = Vec::new();
        let mut listed: Vec<&Scope> = Vec::new();
        for scope in places {
            if listed.iter().any(|above| above.contains(scope)) {
                continue;
            }
            let call = match IdentityId::try_from(scope.clone()) {
                Ok(id) => Call::GetIdentity(id),
                Err(_) => Call::ListIdentities {
                    scope: scope.clone(),
                    concern: Concern::Everything,
                    freshness: Freshness::NOW,
                },
            };
            match self.read(&call).await {
                Some(Reply::Identity(found)) => identities.extend(found),
                Some(Reply::Identities(found)) if scope.subscription().is_some() => {
                    identities.extend(found);
                    listed.push(scope);
                }
                _ => {}
            }
        }
        identities
            .into_iter()
            .map(|found| (found.principal_id, found))
            .collect()
    }

    /// `identity` is the principal's, unless that has been deleted or lies out of sight.
    async fn release(&mut self, listed: &Assignment, identity: Option<&Identity>) {
        if self.sweep.release(listed).is_none() {
            return;
        }
        // Another cluster may have added its claim since the list was made.
        let _held = self
            .cx
            .sessions
            .lock(identity.map(|found| found.id.clone()))
            .await;
        let read = self.perform(&Call::GetAssignment(listed.id.clone())).await;
        if let Some(Reply::Assignment(Some(current))) = self.note(read)
            && let Some(write) = self.sweep.release(&current)
        {
            self.write(&write).await;
        }
    }

    /// Only a list by principal is documented to reach below its scope.
    async fn release_all(&mut self, identity: &Identity, scopes: &[Scope]) {
        for scope in scopes {
            let found = self
                .session
                .assignments_of(identity.principal_id, scope)
                .await;
            for assignment in self.note(found).unwrap_or_default() {
                self.release(&assignment, Some(identity)).await;
            }
        }
    }

    async fn distrust(&mut self, identity: &Identity) {
        let list = Call::ListCredentials(identity.id.clone());
        let Some(Reply::Credentials(credentials)) = self.read(&list).await else {
            return;
        };
        let stale = credentials
            .iter()
            .filter_map(|found| self.sweep.distrust(&identity.id, found));
        let writes: Vec<_> = stale.collect();
        for write in &writes {
            let _held = self.cx.sessions.lock([identity.id.clone()]).await;
            self.write(write).await;
        }
    }

    /// Where azbind may not look it cannot have written, except in the profile's own group.
    async fn read(&mut self, call: &Call) -> Option<Reply> {
        let is_home =
            matches!(call, Call::ListIdentities { scope, .. } if *scope == self.profile.group);
        match self.perform(call).await {
            Err(failure) if failure.kind == FailureKind::Forbidden && !is_home => None,
            outcome => self.note(outcome),
        }
    }

    async fn write(&mut self, call: &Call) {
        // A pass can take minutes, and a wrong entry in the list must be stoppable.
        self.cx.cache.profiles.current().await;
        let current = self.cx.cache.profiles.named(&self.profile.name);
        let current = current.and_then(|object| self.cx.sessions.profile(&object).ok());
        let outcome = if current.is_some_and(|now| sweep_of(&now, self.cx) == *self.sweep) {
            self.perform(call).await
        } else {
            Err(Failure::new(FailureKind::NotYet, "the profile has changed"))
        };
        if self.note(outcome).is_some() {
            info!(%call, "removed a retired issuer's mark");
        }
    }

    async fn perform(&self, call: &Call) -> Result<Reply, Failure> {
        let outcome = self
            .session
            .perform(call, &caller(Priority::Background))
            .await;
        outcome.map_err(|failure| Failure {
            detail: format!("cannot {call}: {failure}"),
            ..failure
        })
    }

    fn note<T>(&mut self, outcome: Result<T, Failure>) -> Option<T> {
        outcome
            .map_err(|failure| self.failure.get_or_insert(failure))
            .ok()
    }
}
