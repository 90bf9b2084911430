//! What all sessions of a process share.

use std::{collections::HashMap, time::Duration};

use azbind_core::arm::{IdentityId, RoleId, TenantId};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    cache::Cached,
    http::Http,
    locks::Locks,
    options::{Options, SetupError},
    pace::Pacer,
};

pub(crate) struct Shared {
    pub options: Options,
    /// How many times faster than real time Azure's clock runs. Only a simulator's is not 1.
    clock_speed: f64,
    pub http: Http,
    pub pacer: Pacer,
    pub roles: Mutex<HashMap<RoleName, Cached<RoleId>>>,
    pub credential_writers: Locks<IdentityId>,
    /// Counts the outages that have ended.
    pub recoveries: watch::Sender<u64>,
}

/// A tenant, and the lower-cased name of one of its roles.
type RoleName = (TenantId, String);

impl Shared {
    pub fn new(options: Options, clock_speed: f64) -> Result<Self, SetupError> {
        if !(0.001..f64::INFINITY).contains(&options.pace) {
            return Err(SetupError::Pace(options.pace));
        }
        Ok(Self {
            http: Http::new(&options, clock_speed)?,
            clock_speed,
            pacer: Pacer::new(options.pace),
            roles: Mutex::default(),
            credential_writers: Locks::default(),
            recoveries: watch::Sender::default(),
            options,
        })
    }

    /// A wait that follows Azure's clock.
    pub fn paced(&self, wait: Duration) -> Duration {
        wait.div_f64(self.clock_speed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_follow_the_clock_and_not_the_pace() {
        let wait = Duration::from_secs(10);
        for (pace, clock_speed, seconds) in [(5.0, 1.0, 10), (0.5, 1.0, 10), (1.0, 5.0, 2)] {
            let options = Options {
                pace,
                ..Options::default()
            };
            let shared = Shared::new(options, clock_speed).unwrap();
            assert_eq!(shared.paced(wait), Duration::from_secs(seconds));
        }
    }
}
