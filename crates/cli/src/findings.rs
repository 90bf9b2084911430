//! What the checks of `doctor` and `issuer verify` conclude, and how that is printed.

use std::fmt::Display;

use serde::Serialize;

use crate::{
    cluster::is_forbidden,
    exit::{Exit, Outcome, describe},
    ui::{self, BAD, BOLD, DIM, Format, GOOD, Health, Line, WARN, count},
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

/// Why something could not be read, such as for want of a right.
#[derive(Clone, Debug)]
pub(crate) struct Unreadable(pub String);

/// A check whose input is unreadable is reported as skipped.
pub(crate) type Checked = Result<Vec<Finding>, Unreadable>;

impl From<anyhow::Error> for Unreadable {
    fn from(error: anyhow::Error) -> Self {
        Self(match is_forbidden(&error) {
            true => format!("{error}: you lack the right"),
            false => describe(&error),
        })
    }
}

impl From<&Unreadable> for Unreadable {
    fn from(why: &Unreadable) -> Self {
        why.clone()
    }
}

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
        let findings = checked.unwrap_or_else(|Unreadable(why)| vec![Finding::skipped(why)]);
        (self.findings).extend(findings.into_iter().map(|finding| Row { check, finding }));
    }

    fn count(&self, verdict: Verdict) -> usize {
        let rows = self.findings.iter();
        rows.filter(|row| row.finding.verdict == verdict).count()
    }

    /// The check and its subject.
    fn first_broken(&self) -> Option<String> {
        let mut rows = self.findings.iter();
        let row = rows.find(|row| row.finding.verdict == Verdict::Broken)?;
        Some(format!("\"{}\" of {}", row.check, self.subject))
    }

    fn lines(&self) -> Vec<Line> {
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

#[derive(Serialize)]
pub(crate) struct Report {
    healthy: bool,
    sections: Vec<Section>,
    /// What keeps a report without faults from saying that nothing is broken.
    #[serde(skip)]
    pub caveat: Option<&'static str>,
}

impl Report {
    pub fn new(sections: Vec<Section>) -> Self {
        Self {
            healthy: sections.iter().all(|s| s.count(Verdict::Broken) == 0),
            sections,
            caveat: None,
        }
    }

    /// A broken finding fails the command.
    pub fn print(&self, format: Option<Format>) -> Outcome {
        ui::show(format, self, Self::lines)?;
        Ok(Exit::problem_if(!self.healthy))
    }

    pub fn lines(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        for section in &self.sections {
            lines.extend(section.lines());
            lines.push(Line::new());
        }
        lines.push(self.summary());
        lines
    }

    fn summary(&self) -> Line {
        let total = |verdict| self.sections.iter().map(|s| s.count(verdict)).sum();
        let (warnings, skipped) = (total(Verdict::Warning), total(Verdict::Skipped));
        let broken = self.sections.iter().find_map(Section::first_broken);
        let (health, verdict) = match (broken, self.caveat) {
            (Some(link), _) => (Health::Broken, format!("The first broken link is {link}.")),
            (None, Some(caveat)) => (
                Health::Warning,
                format!("No fault was found, but {caveat}."),
            ),
            (None, None) if warnings > 0 => (Health::Warning, "Nothing is broken.".into()),
            (None, None) => (Health::Ok, "Nothing is broken.".into()),
        };
        let mut line = health.mark().styled(BOLD, verdict);
        if warnings > 0 {
            line = line.plain(format_args!(" {}.", count(warnings, "warning")));
        }
        if skipped > 0 {
            line = line.plain(format_args!(
                " {} could not be made.",
                count(skipped, "check")
            ));
        }
        line
    }
}
