//! Graph's errors, whose form and codes differ from ARM's.

use jiff::Timestamp;
use serde_json::json;

use crate::{wire::Reply, world::new_guid};

pub type Outcome = Result<Reply, GraphError>;

pub struct GraphError {
    status: u16,
    code: String,
    message: String,
    /// In real seconds.
    retry_after: Option<f64>,
}

impl GraphError {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self {
            status,
            code: code.into(),
            message: message.into(),
            retry_after: None,
        }
    }

    /// The one code for "already there", "not replicated yet" and most other mistakes.
    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "Request_BadRequest", message)
    }

    /// Graph does not name the missing permission.
    pub fn denied() -> Self {
        let message = "Insufficient privileges to complete the operation.";
        Self::new(403, "Authorization_RequestDenied", message)
    }

    pub fn throttled(retry_after: f64) -> Self {
        Self {
            retry_after: Some(retry_after),
            ..Self::new(
                429,
                "TooManyRequests",
                "Too many requests. Please retry later.",
            )
        }
    }
}

impl From<GraphError> for Reply {
    fn from(error: GraphError) -> Self {
        let inner = json!({"date": format!("{:.0}", Timestamp::now()), "request-id": new_guid()});
        let body =
            json!({"error": {"code": error.code, "message": error.message, "innerError": inner}});
        let mut reply = Self::json(error.status, &body);
        if let Some(seconds) = error.retry_after {
            reply = reply.header("retry-after", format!("{seconds:.3}"));
        }
        Self {
            error_code: Some(error.code),
            ..reply
        }
    }
}
