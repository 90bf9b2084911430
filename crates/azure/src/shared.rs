//! What all sessions of a process share.

use std::{collections::HashMap, time::Duration};

use azbind_core::arm::{IdentityId, RoleId, TenantId};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    http::Http,
    locks::Locks,
    options::{Options, SetupError},
    pace::Pacer,
};

pub(crate) struct Shared {
    pub options: Options,
    pub http: Http,
    pub pacer: Pacer,
    pub roles: Mutex<HashMap<RoleName, (RoleId, Instant)>>,
    pub credential_writers: Locks<IdentityId>,
}

/// A tenant, and the lower-cased name of one of its roles.
type RoleName = (TenantId, String);

impl Shared {
    pub fn new(options: Options) -> Result<Self, SetupError> {
        if !(0.001..f64::INFINITY).contains(&options.pace) {
            return Err(SetupError::Pace(options.pace));
        }
        Ok(Self {
            http: Http::new(&options)?,
            pacer: Pacer::new(options.pace),
            roles: Mutex::default(),
            credential_writers: Locks::default(),
            options,
        })
    }

    /// A wait that follows Azure's clock.
    pub fn paced(&self, wait: Duration) -> Duration {
        wait.div_f64(self.options.pace)
    }
}
