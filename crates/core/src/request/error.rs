use crate::arm::ParseError;

/// A field of a binding's spec that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {problem}")]
pub struct SpecError {
    pub field: String,
    pub problem: String,
}

impl SpecError {
    pub(crate) fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            problem: problem.into(),
        }
    }

    pub(crate) fn unparsed(
        field: impl Into<String>,
        text: &str,
    ) -> impl FnOnce(ParseError) -> Self {
        move |cause| Self::new(field, format!("is {text:?}, but {cause}"))
    }
}
