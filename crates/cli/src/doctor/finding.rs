//! What a check concludes.

use std::fmt::Display;

use serde::Serialize;

use crate::{
    cluster::is_forbidden,
    exit::describe,
    ui::{BAD, BOLD, DIM, GOOD, Line, WARN},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Verdict {
    Ok,
    /// The check could not be made.
    Skipped,
    Warning,
    Broken,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Finding {
    pub verdict: Verdict,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

/// A check that fails to look, as for want of a right, is reported as skipped.
pub(crate) type Checked = anyhow::Result<Vec<Finding>>;

impl Finding {
    pub fn ok(message: impl Display) -> Self {
        Self::new(Verdict::Ok, message, None)
    }

    pub fn skipped(why: impl Display) -> Self {
        Self::new(Verdict::Skipped, why, None)
    }

    pub fn warning(message: impl Display, fix: impl Display) -> Self {
        Self::new(Verdict::Warning, message, Some(fix.to_string()))
    }

    pub fn broken(message: impl Display, fix: impl Display) -> Self {
        Self::new(Verdict::Broken, message, Some(fix.to_string()))
    }

    fn new(verdict: Verdict, message: impl Display, fix: Option<String>) -> Self {
        Self {
            verdict,
            message: message.to_string(),
            fix,
        }
    }
}

#[derive(Debug, Serialize)]
struct Row {
    check: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

/// The findings about the cluster, one profile or one binding.
#[derive(Debug, Serialize)]
pub(crate) struct Section {
    subject: String,
    findings: Vec<Row>,
}

impl Section {
    pub fn about(subject: impl Display) -> Self {
        Self {
            subject: subject.to_string(),
            findings: Vec::new(),
        }
    }

    pub fn add(&mut self, check: &'static str, checked: Checked) {
        let findings = checked.unwrap_or_else(|error| {
            vec![match is_forbidden(&error) {
                true => Finding::skipped(format!("{error}: you lack the right")),
                false => Finding::skipped(describe(&error)),
            }]
        });
        (self.findings).extend(findings.into_iter().map(|finding| Row { check, finding }));
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        let rows = self.findings.iter();
        rows.filter(|row| row.finding.verdict == verdict).count()
    }

    /// The check and its subject.
    pub fn first_broken(&self) -> Option<String> {
        let mut rows = self.findings.iter();
        let row = rows.find(|row| row.finding.verdict == Verdict::Broken)?;
        Some(format!("\"{}\" of {}", row.check, self.subject))
    }

    pub fn lines(&self) -> Vec<Line> {
        let mut lines = vec![Line::new().styled(BOLD, &self.subject)];
        for Row { check, finding } in &self.findings {
            let (mark, style) = match finding.verdict {
                Verdict::Ok => ("✓", GOOD),
                Verdict::Skipped => ("-", DIM),
                Verdict::Warning => ("!", WARN),
                Verdict::Broken => ("✗", BAD),
            };
            let head = Line::new().styled(style, format_args!("  {mark} {check:<14} "));
            lines.push(head.plain(&finding.message));
            if let Some(fix) = &finding.fix {
                let head = Line::new().styled(BOLD, format_args!("{:19}fix: ", ""));
                lines.push(head.plain(fix));
            }
        }
        lines
    }
}
