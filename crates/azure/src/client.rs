//! The entry point, from which sessions are made.

use std::sync::Arc;

use azbind_core::{
    azure::Failure,
    azure_profile::{Endpoints, GraphEndpoint},
};
use tokio::sync::watch;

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

    /// How many outages have ended.
    #[doc(hidden)]
    pub fn recoveries(&self) -> watch::Receiver<u64> {
        self.0.recoveries.subscribe()
    }

    /// Contacts nobody: the first call signs in.
    pub fn session(&self, sign_in: SignIn, endpoints: &Endpoints) -> Result<Session, Failure> {
        self.session_with_graph(sign_in, endpoints, None)
    }

    /// Graph's token is asked for only by the first call that needs it.
    #[doc(hidden)]
    pub fn session_with_graph(
        &self,
        sign_in: SignIn,
        endpoints: &Endpoints,
        graph: Option<&GraphEndpoint>,
    ) -> Result<Session, Failure> {
        Session::new(self.0.clone(), sign_in, endpoints, graph)
    }
}
