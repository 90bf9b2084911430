//! The result, as data and as text.

use serde::Serialize;

use super::problem::Problem;
use crate::ui::{DIM, Health, Line, count};

#[derive(Serialize)]
pub(super) struct Report {
    pub valid: bool,
    pub bindings: usize,
    pub policies: usize,
    pub profiles: usize,
    pub problems: Vec<Problem>,
    /// A kustomization changes the spec of one of azbind's objects.
    #[serde(skip)]
    pub patched: bool,
}

impl Report {
    pub fn lines(&self) -> Vec<Line> {
        let errors = self.problems.iter().filter(|p| p.is_error()).count();
        let warnings = self.problems.len() - errors;
        let health = match (self.valid, warnings) {
            (false, _) => Health::Broken,
            (true, 0) => Health::Ok,
            (true, _) => Health::Warning,
        };
        let mut summary = health.mark().plain(format_args!(
            "{}, {} and {}: {}, {}",
            count(self.bindings, "binding"),
            count(self.policies, "policy"),
            count(self.profiles, "profile"),
            count(errors, "error"),
            count(warnings, "warning"),
        ));
        if self.policies == 0 && self.bindings > 0 {
            summary = summary.styled(DIM, " (give the policies too, to check what they allow)");
        }
        if self.patched {
            summary = summary.styled(DIM, " (kustomize patches were not applied)");
        }
        self.problems
            .iter()
            .map(Problem::line)
            .chain([summary])
            .collect()
    }
}
