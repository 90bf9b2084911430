//! One finding, and where it is.

use std::fmt::Display;

use serde::Serialize;

use crate::{
    input::{Document, Unreadable},
    ui::{BAD, BOLD, DIM, Line, WARN},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub(super) enum Severity {
    Error,
    Warning,
}

/// Something wrong with one field of one document.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Problem {
    pub(super) severity: Severity,
    pub(super) file: String,
    pub(super) line: Option<u64>,
    /// 0 for the whole file.
    pub(super) document: usize,
    kind: String,
    pub(super) name: String,
    pub(super) field: String,
    pub(super) message: String,
    /// The API server would refuse the document as it stands.
    #[serde(skip)]
    pub is_refused: bool,
}

impl Problem {
    pub(super) fn error(document: &Document, field: &str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            file: document.file.to_string(),
            line: document.line_of(field),
            document: document.number,
            kind: document.kind().into(),
            name: document.name().into(),
            field: field.into(),
            message: message.into(),
            is_refused: true,
        }
    }

    pub(super) fn warning(document: &Document, field: &str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            is_refused: false,
            ..Self::error(document, field, message)
        }
    }

    /// A file that holds nothing of azbind's, or is not meant to be YAML yet, is only skipped.
    pub(super) fn unreadable(file: &Unreadable) -> Self {
        let is_error = file.is_relevant && !file.is_template;
        let (severity, outcome) = if is_error {
            (Severity::Error, "cannot be read")
        } else {
            (Severity::Warning, "skipped")
        };
        Self {
            severity,
            file: file.file.clone(),
            line: file.line,
            document: file.document.unwrap_or_default(),
            kind: String::new(),
            name: String::new(),
            field: String::new(),
            message: format!("{outcome}: {}", file.cause),
            is_refused: is_error,
        }
    }

    /// The same as a warning, with words added that say why it may be none.
    pub(super) fn into_warning(self, suffix: impl Display) -> Self {
        Self {
            severity: Severity::Warning,
            message: format!("{}{suffix}", self.message),
            ..self
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// It starts as a compiler's does, so that editors and CI can link to the place.
    pub fn line(&self) -> Line {
        let at = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let style = if self.is_error() { BAD } else { WARN };
        let field = if self.field.is_empty() {
            String::new()
        } else {
            format!("{}: ", self.field)
        };
        let line = Line::new()
            .styled(BOLD, format_args!("{}{at}: ", self.file))
            .styled(style.bold(), format_args!("{}: ", self.severity))
            .plain(format_args!("{field}{}", self.message));
        if self.document == 0 {
            return line;
        }
        let object = format!("document {}, {} {}", self.document, self.kind, self.name);
        line.styled(
            DIM,
            format_args!(" ({})", object.trim_end_matches([',', ' '])),
        )
    }
}
