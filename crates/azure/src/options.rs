//! How a process sets up its access to Azure.

use std::{sync::Arc, time::Duration};

/// Told of every request to Resource Manager: its operation, result and duration. Operations
/// and results come from fixed sets.
pub type Observer = Arc<dyn Fn(&'static str, &'static str, Duration) + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    /// A multiple of Azure's documented rate limits. It changes no timeout and no pause.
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
