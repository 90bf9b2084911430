//! Credentials, calls and pacing for Azure Resource Manager.
//!
//! A process makes one [`Azure`], and from it a [`Session`] for each credential. A call passes
//! through the session's caches, the generated SDK (`api`), and the `transport`, which signs,
//! paces and judges every request.

pub mod aadsts;
mod api;
mod bridge;
mod http;
mod listing;
mod locks;
mod models;
mod pace;
mod refusal;
mod scrub;
mod session;
mod sign_in;
mod tenant;
mod transport;

use std::{collections::HashMap, sync::Arc, time::Duration};

use azbind_core::{
    arm::{IdentityId, RoleId, TenantId},
    azure::Failure,
    profile::Endpoints,
};
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::{
    locks::{Held, Locks},
    pace::{Caller, Priority},
    session::Session,
    sign_in::{Secret, SignIn},
};

/// Told of every request to Resource Manager: its operation, result and duration. Operations
/// and results come from fixed sets.
pub type Observer = Arc<dyn Fn(&'static str, &'static str, Duration) + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    /// A multiple of Azure's documented rate limits.
    pub pace: f64,
    /// PEM certificates to trust beside the system's, or those in `SSL_CERT_FILE`.
    pub ca_bundle: Option<Vec<u8>>,
    pub observer: Observer,
    /// Asked right before each write is sent.
    pub may_write: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            pace: 1.0,
            ca_bundle: None,
            observer: Arc::new(|_, _, _| {}),
            may_write: Arc::new(|| true),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    #[error("the pace is {0}; use a number from 0.001 up")]
    Pace(f64),
    #[error("the CA bundle holds no readable certificate; use PEM")]
    CaBundle,
    #[error("cannot set up HTTPS: {0}; check SSL_CERT_FILE and the CA bundle")]
    Https(String),
}

/// What all sessions of a process share: connections, rate limits and role names.
#[derive(Clone)]
pub struct Azure(Arc<Shared>);

struct Shared {
    options: Options,
    http: http::Http,
    pacer: pace::Pacer,
    roles: Mutex<HashMap<RoleName, (RoleId, Instant)>>,
    credential_writers: Locks<IdentityId>,
}

/// A tenant, and the lower-cased name of one of its roles.
type RoleName = (TenantId, String);

impl Azure {
    pub fn new(options: Options) -> Result<Self, SetupError> {
        if !(0.001..f64::INFINITY).contains(&options.pace) {
            return Err(SetupError::Pace(options.pace));
        }
        Ok(Self(Arc::new(Shared {
            http: http::Http::new(&options)?,
            pacer: pace::Pacer::new(options.pace),
            roles: Mutex::default(),
            credential_writers: Locks::default(),
            options,
        })))
    }

    /// Contacts nobody: the first call signs in.
    pub fn session(&self, sign_in: SignIn, endpoints: &Endpoints) -> Result<Session, Failure> {
        Session::new(self.0.clone(), sign_in, endpoints)
    }
}

impl Shared {
    /// A wait that follows Azure's clock.
    fn paced(&self, wait: Duration) -> Duration {
        wait.div_f64(self.options.pace)
    }
}
