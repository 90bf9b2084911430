//! ARM's errors.

use serde_json::json;

use crate::wire::Reply;

pub type Outcome = Result<Reply, ArmError>;

pub struct ArmError {
    status: u16,
    code: String,
    message: String,
    header: Option<(&'static str, String)>,
}

impl ArmError {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self {
            status,
            code: code.into(),
            message: message.into(),
            header: None,
        }
    }

    pub fn invalid(code: &str, message: impl Into<String>) -> Self {
        Self::new(400, code, message)
    }

    pub fn with_header(self, name: &'static str, value: impl ToString) -> Self {
        Self {
            header: Some((name, value.to_string())),
            ..self
        }
    }

    /// Marks a refusal that never reached the provider.
    pub fn by_gateway(self) -> Self {
        self.with_header("x-ms-failure-cause", "gateway")
    }
}

impl From<ArmError> for Reply {
    fn from(
        ArmError {
            status,
            code,
            message,
            header,
        }: ArmError,
    ) -> Self {
        let mut reply = Self::json(
            status,
            &json!({"error": {"code": code, "message": message}}),
        );
        reply
            .headers
            .extend(header.map(|(name, value)| (name.into(), value)));
        Self {
            error_code: Some(code),
            ..reply
        }
    }
}
