//! Entra's errors, whose form differs from ARM's.

use jiff::Timestamp;
use serde_json::json;

use crate::{wire::Reply, world::new_guid};

pub struct EntraError {
    status: u16,
    error: &'static str,
    code: u32,
    message: String,
}

impl EntraError {
    pub fn new(status: u16, error: &'static str, code: u32, message: impl Into<String>) -> Self {
        Self {
            status,
            error,
            code,
            message: message.into(),
        }
    }

    pub fn request(code: u32, message: impl Into<String>) -> Self {
        Self::new(400, "invalid_request", code, message)
    }

    pub fn client(code: u32, message: impl Into<String>) -> Self {
        Self::new(401, "invalid_client", code, message)
    }
}

impl From<EntraError> for Reply {
    fn from(
        EntraError {
            status,
            error,
            code,
            message,
        }: EntraError,
    ) -> Self {
        let (trace, correlation) = (new_guid(), new_guid());
        let time = Timestamp::now().strftime("%Y-%m-%d %H:%M:%SZ").to_string();
        let body = json!({
            "error": error,
            "error_description": format!("AADSTS{code}: {message} Trace ID: {trace} Correlation ID: {correlation} Timestamp: {time}"),
            "error_codes": [code],
            "timestamp": time,
            "trace_id": trace,
            "correlation_id": correlation,
        });
        Self {
            error_code: Some(format!("AADSTS{code}")),
            ..Self::json(status, &body)
        }
    }
}
