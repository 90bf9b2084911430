//! Removes the marks of retired issuers, and records that in `status.sweptIssuers`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use azbind_api::v1alpha1::AzureProfile;
use azbind_azure::{Priority, Session, SessionReader};
use azbind_core::{
    adoption::Adoption,
    azure::{Failure, FailureKind, Identity, Response, Write},
    azure_profile::Profile,
    discover::{self, Gap, Listing, RetiredIssuers},
    grants::Held,
    marks::Claim,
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
    begun: Mutex<HashMap<String, (RetiredIssuers, Instant)>>,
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

/// One search of everything in reach. A failure in one place does not spare the others.
struct Pass<'a> {
    cx: &'a Context,
    profile: &'a Profile,
    retired: &'a RetiredIssuers,
    session: Session,
    reader: SessionReader,
    first_failure: Option<Failure>,
}

impl<'a> Pass<'a> {
    async fn run(
        profile: &'a Profile,
        retired: &'a RetiredIssuers,
        cx: &'a Context,
    ) -> Result<(), Failure> {
        let session = cx.sessions.session(profile).await?;
        session.sign_in().await?;
        let mut pass = Self {
            cx,
            profile,
            retired,
            reader: SessionReader::new(session.clone(), caller(Priority::Background)),
            session,
            first_failure: None,
        };
        pass.sweep().await;
        pass.first_failure.map_or(Ok(()), Err)
    }

    async fn sweep(&mut self) {
        let policies = self.cx.cache.policies.all();
        let scopes = discover::named_scopes(self.profile, policies.iter().map(|p| &p.spec));
        let identities = discover::identities(&self.reader, &scopes).await;
        let grants = discover::grants(&self.reader, &scopes).await;
        for gap in identities.gaps.into_iter().chain(grants.gaps) {
            self.record_gap(gap);
        }
        for held in &grants.items {
            self.release(held, &identities.items).await;
        }
        for identity in &identities.items {
            let earlier = self.first_failure.take();
            self.release_ledger(identity).await;
            self.delete_credentials(identity).await;
            // What has failed to go is found again only by these marks.
            if self.first_failure.is_none() {
                self.release_adoption(identity).await;
            }
            self.first_failure = earlier.or(self.first_failure.take());
            // Only a list by principal is documented to reach below its scope.
            let own =
                discover::grants_of(&self.reader, identity.principal_id, &grants.listed).await;
            for gap in own.gaps {
                self.record_failure(gap.into());
            }
            for held in &own.items {
                self.release(held, &identities.items).await;
            }
        }
    }

    async fn release(&mut self, listed: &Held, identities: &[Identity]) {
        let retired = self.retired;
        if !listed
            .claims()
            .iter()
            .any(|claim| retired.made_claim(claim))
        {
            return;
        }
        // There is none to lock if it has been deleted, or lies out of sight.
        let identity = (identities.iter()).find(|found| found.principal_id == listed.principal());
        let id = identity.map(|found| found.id.clone());
        let _lock = self.cx.sessions.lock(id).await;
        match discover::plan_release(&self.reader, &listed.id(), |c| retired.made_claim(c)).await {
            Ok(Some(write)) => self.write(write).await,
            Ok(None) => {}
            Err(failure) => self.record_failure(failure),
        }
    }

    async fn delete_credentials(&mut self, identity: &Identity) {
        let mut credentials = match discover::credentials(&self.reader, &identity.id).await {
            Ok(credentials) => credentials,
            Err(gap) => return self.record_gap(gap),
        };
        let adoption = Adoption::of(&identity.tags);
        credentials.retain(|credential| self.retired.made_credential(credential, &adoption));
        for credential in credentials {
            let _lock = self.cx.sessions.lock([identity.id.clone()]).await;
            let write = Write::DeleteCredential {
                identity: identity.id.clone(),
                name: credential.name,
            };
            self.write(write).await;
        }
    }

    async fn release_ledger(&mut self, identity: &Identity) {
        let leaves = |claim: &Claim| self.retired.made_claim(claim);
        let ledger = discover::ledger_of(identity);
        if !ledger.iter().any(|(_, claims)| claims.iter().any(leaves)) {
            return;
        }
        let _lock = self.cx.sessions.lock([identity.id.clone()]).await;
        let write = |write| self.try_write(write);
        if let Err(failure) =
            discover::release_ledger(&self.reader, write, &identity.id, |_, claim| leaves(claim))
                .await
        {
            self.record_failure(failure);
        }
    }

    async fn release_adoption(&mut self, identity: &Identity) {
        let leaves = |claim: &Claim| self.retired.made_claim(claim);
        if !Adoption::of(&identity.tags).claims().iter().any(leaves) {
            return;
        }
        let _lock = self.cx.sessions.lock([identity.id.clone()]).await;
        let write = |write| self.try_write(write);
        let released = discover::release_adoption(&self.reader, write, &identity.id, leaves);
        if let Err(failure) = released.await {
            self.record_failure(failure);
        }
    }

    async fn write(&mut self, write: Write) {
        if let Err(failure) = self.try_write(write).await {
            self.record_failure(failure);
        }
    }

    async fn try_write(&self, write: Write) -> Result<Response, Failure> {
        // A pass can take minutes, and a wrong entry in the list must be stoppable.
        self.cx.cache.profiles.current().await;
        let current = self.cx.cache.profiles.named(&self.profile.name);
        let current = current.and_then(|object| self.cx.sessions.profile(&object).ok());
        if current.is_none_or(|now| sweep_of(&now, self.cx) != *self.retired) {
            return Err(Failure::new(FailureKind::NotYet, "the profile has changed"));
        }
        let result = self
            .session
            .write(&write, &caller(Priority::Background))
            .await;
        let response = result.map_err(|failure| Failure {
            detail: format!("cannot {write}: {failure}"),
            ..failure
        })?;
        info!(call = %write, "removed a retired issuer's mark");
        Ok(response)
    }

    /// Where azbind may not look it cannot have written, except in the profile's own group.
    fn record_gap(&mut self, gap: Gap) {
        if !gap.is_forbidden() || gap.listing == Listing::Identities(self.profile.group.clone()) {
            self.record_failure(gap.into());
        }
    }

    fn record_failure(&mut self, failure: Failure) {
        self.first_failure.get_or_insert(failure);
    }
}
