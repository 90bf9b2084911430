//! Logs of the calls made so far.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CallEntry {
    pub method: String,
    pub path: String,
    pub query: String,
    /// 0 when the caller got no status line.
    pub status: u16,
    /// Empty when the call had no valid token.
    pub client_id: String,
    pub error_code: Option<String>,
    /// What Azure made of the call, before any fault. `None` if a fault kept it from arriving.
    pub real_status: Option<u16>,
    /// The request's body. Some writes name their principal nowhere else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<serde_json::Value>,
    /// The object as a successful write left it, whatever the caller was told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored: Option<serde_json::Value>,
    /// The rule that struck it.
    pub fault: Option<u64>,
    pub started_at: f64,
    pub ended_at: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenEntry {
    pub tenant_id: String,
    pub client_id: String,
    pub credential: &'static str,
    pub scope: String,
    pub status: u16,
    pub error_code: Option<String>,
    pub at: f64,
}

#[derive(Serialize)]
struct Numbered<T> {
    seq: usize,
    #[serde(flatten)]
    entry: T,
}

pub struct Journal<T>(Mutex<Vec<Arc<Numbered<T>>>>);

impl<T: Serialize> Journal<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn record(&self, entry: T) {
        let mut entries = self.0.lock();
        let seq = entries.len() + 1;
        entries.push(Arc::new(Numbered { seq, entry }));
    }

    /// The entries numbered above `seq`.
    pub fn since(&self, seq: usize) -> impl Serialize {
        self.0.lock().get(seq..).unwrap_or_default().to_vec()
    }
}
