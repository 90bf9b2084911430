//! The entry point, from which sessions are made.

use std::sync::Arc;

use azbind_core::{azure::Failure, profile::Endpoints};

use crate::{
    options::{Options, SetupError},
    session::Session,
    shared::Shared,
    sign_in::SignIn,
};

/// What all sessions of a process share: connections, rate limits and role names.
#[derive(Clone)]
pub struct Azure(pub(crate) Arc<Shared>);

impl Azure {
    pub fn new(options: Options) -> Result<Self, SetupError> {
        Self::with_clock_speed(options, 1.0)
    }

    /// For a simulator whose clock runs `speed` times faster: timeouts and pauses shrink to match.
    #[doc(hidden)]
    pub fn with_clock_speed(options: Options, speed: f64) -> Result<Self, SetupError> {
        Ok(Self(Arc::new(Shared::new(options, speed)?)))
    }

    /// Contacts nobody: the first call signs in.
    pub fn session(&self, sign_in: SignIn, endpoints: &Endpoints) -> Result<Session, Failure> {
        Session::new(self.0.clone(), sign_in, endpoints)
    }
}
