//! Leader election on a Lease.
//!
//! Every write of the lease is conditional on its resourceVersion, so a leader that wakes from a
//! pause cannot take it back. Replicas never compare their clocks: a standby counts from when it
//! saw the lease change, and the leader from before it asked to renew.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
    runtime::{WatchStreamExt, watcher::watch_object},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{info, warn};

use crate::watch::Rewatch;

pub(crate) const LEASE_NAME: &str = "azbind";

/// How long a standby waits for a leader that has gone silent.
const LEASE_SECONDS: u16 = 15;
/// How long a renewal lets the leader start writes. The rest of the lease lets them land.
const TERM: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const RETRY_EVERY: Duration = Duration::from_secs(1);
const CALL_DEADLINE: Duration = Duration::from_secs(4);

/// Whether this replica may start a write. It lapses by itself, with no task having to run.
#[derive(Clone)]
pub(crate) struct Leadership(Arc<Mutex<Standing>>);

#[derive(Clone, Copy)]
enum Standing {
    Unopposed,
    Standby,
    /// By both clocks, since the monotonic one stands still while a machine is suspended.
    Renewed(Instant, SystemTime),
}

impl Leadership {
    /// For a replica that runs without an election.
    pub fn unopposed() -> Self {
        Self(Arc::new(Mutex::new(Standing::Unopposed)))
    }

    pub fn is_held(&self) -> bool {
        match *self.0.lock() {
            Standing::Unopposed => true,
            Standing::Standby => false,
            Standing::Renewed(monotonic, wall) => {
                monotonic.elapsed().max(wall.elapsed().unwrap_or_default()) < TERM
            }
        }
    }
}

pub(crate) struct Elector {
    api: Api<Lease>,
    identity: String,
    leadership: Leadership,
    /// The version of the lease that was last seen, and since when.
    seen: Option<(Option<String>, Instant)>,
}

enum Round {
    Won,
    /// Another replica holds the lease, until then unless it renews.
    Lost(Instant),
}

impl Elector {
    pub fn new(client: Client, namespace: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "azbind".into());
        Self {
            api: Api::namespaced(client, namespace),
            identity: format!("{host}_{:08x}", fastrand::u32(..)),
            leadership: Leadership(Arc::new(Mutex::new(Standing::Standby))),
            seen: None,
        }
    }

    pub fn leadership(&self) -> Leadership {
        self.leadership.clone()
    }

    /// Returns once this replica leads.
    pub async fn acquire(&mut self) {
        info!(identity = self.identity, "standing by for the lease");
        let changes = watch_object(self.api.clone(), LEASE_NAME).backoff(Rewatch);
        let mut changes = changes.boxed();
        loop {
            match self.contend().await {
                Some(Round::Won) => return info!(identity = self.identity, "leading"),
                Some(Round::Lost(expiry)) => tokio::select! {
                    () = sleep_until(expiry) => {}
                    Some(_) = changes.next() => {}
                },
                None => sleep(RETRY_EVERY).await,
            }
        }
    }

    /// Renews the lease, and returns once this replica no longer leads.
    pub async fn hold(&mut self) {
        let mut pause = RENEW_EVERY;
        loop {
            sleep(pause).await;
            if !self.leadership.is_held() {
                break;
            }
            pause = match self.contend().await {
                Some(Round::Won) => RENEW_EVERY,
                Some(Round::Lost(_)) => break,
                None => RETRY_EVERY,
            };
        }
        *self.leadership.0.lock() = Standing::Standby;
        warn!(identity = self.identity, "lost the lease");
    }

    /// Lets a standby take over at once.
    pub async fn release(self) {
        *self.leadership.0.lock() = Standing::Standby;
        match timeout(CALL_DEADLINE, self.vacate()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => warn!(%error, "cannot release the lease; it will expire"),
            Err(_) => warn!("releasing the lease timed out; it will expire"),
        }
    }

    async fn vacate(&self) -> kube::Result<()> {
        while let Some(mut lease) = self.api.get_opt(LEASE_NAME).await? {
            if holder(&lease) != Some(&self.identity) {
                break;
            }
            lease.spec.get_or_insert_default().holder_identity = None;
            match self.write(&lease).await {
                // A renewal that was cut short has landed meanwhile.
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                result => return result,
            }
        }
        Ok(())
    }

    /// `None` if the API server gave no verdict.
    async fn contend(&mut self) -> Option<Round> {
        match timeout(CALL_DEADLINE, self.take_or_renew()).await {
            Ok(Ok(round)) => return Some(round),
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
            Ok(Err(error)) => warn!(%error, "cannot reach the lease"),
            Err(_) => warn!("reaching the lease timed out"),
        }
        None
    }

    async fn take_or_renew(&mut self) -> kube::Result<Round> {
        let renewed = Standing::Renewed(Instant::now(), SystemTime::now());
        let found = self.api.get_opt(LEASE_NAME).await?;
        // A lease that was deleted may still have a leader, who will create it again.
        let vanished = found.is_none() && self.seen.is_some() && !self.leadership.is_held();
        let mut lease = found.unwrap_or_else(|| Lease {
            metadata: ObjectMeta {
                name: Some(LEASE_NAME.into()),
                ..ObjectMeta::default()
            },
            spec: None,
        });
        let expiry = self.unchanged_since(&lease) + Duration::from_secs(LEASE_SECONDS.into());
        let ours = holder(&lease) == Some(&self.identity);
        if !ours && (vanished || holder(&lease).is_some()) && Instant::now() < expiry {
            return Ok(Round::Lost(expiry));
        }

        let now = Some(MicroTime(Timestamp::now()));
        let spec = lease.spec.get_or_insert_default();
        if !ours {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(LEASE_SECONDS.into());
        spec.renew_time = now;
        self.write(&lease).await?;
        *self.leadership.0.lock() = renewed;
        Ok(Round::Won)
    }

    fn unchanged_since(&mut self, lease: &Lease) -> Instant {
        let version = &lease.metadata.resource_version;
        self.seen.take_if(|(seen, _)| seen != version);
        let (_, since) = self.seen.get_or_insert((version.clone(), Instant::now()));
        *since
    }

    async fn write(&self, lease: &Lease) -> kube::Result<()> {
        let params = PostParams {
            field_manager: Some("azbind/leader".into()),
            ..PostParams::default()
        };
        match lease.metadata.resource_version {
            Some(_) => self.api.replace(LEASE_NAME, &params, lease).await?,
            None => self.api.create(&params, lease).await?,
        };
        Ok(())
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    let holder = lease.spec.as_ref()?.holder_identity.as_deref();
    holder.filter(|holder| !holder.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renewed(wall: SystemTime) -> Leadership {
        let standing = Standing::Renewed(Instant::now(), wall);
        Leadership(Arc::new(Mutex::new(standing)))
    }

    #[tokio::test(start_paused = true)]
    async fn leadership_lapses_without_a_renewal() {
        let leadership = renewed(SystemTime::now());
        assert!(leadership.is_held());
        tokio::time::advance(TERM).await;
        assert!(!leadership.is_held());
    }

    #[tokio::test(start_paused = true)]
    async fn leadership_lapses_while_the_machine_is_suspended() {
        assert!(!renewed(SystemTime::now() - TERM).is_held());
    }
}
