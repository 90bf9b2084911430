//! The plan, as data and as text.

use std::{collections::BTreeMap, time::Duration};

use azbind_api::{
    conditions::{kind, reason},
    v1alpha1::WorkloadIdentityBinding,
};
use azbind_core::preview::Overlay;
use serde::Serialize;
use strum::VariantArray;

use super::state::{ClusterState, Edit};
use crate::{
    grant_names::kind_width,
    ui::{BAD, BOLD, DIM, GOOD, Health, Line, WARN, count},
};

#[derive(Serialize)]
pub(super) struct Report {
    pub bindings: Vec<BindingPlan>,
}

#[derive(Serialize)]
pub(super) struct BindingPlan {
    pub binding: String,
    /// What applying does to the binding itself.
    pub manifest: Edit,
    pub changes: Vec<Change>,
    /// What would keep the binding from becoming ready.
    pub blocked: Option<Blocked>,
}

#[derive(Serialize)]
pub(super) struct Blocked {
    pub reason: String,
    pub message: String,
}

pub(super) const UNKNOWN: &str = "(known after apply)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub(super) enum Verb {
    Create,
    Update,
    Delete,
    Restart,
    /// Only marks are added: it stays as it is, and becomes azbind's.
    Adopt,
    #[strum(serialize = "hand back")]
    HandBack,
    /// Something goes out of date or stays unmanaged, and azbind will do nothing about it.
    Leave,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Change {
    pub action: Verb,
    pub kind: &'static str,
    /// An ARM id, or a name in the binding's namespace.
    pub id: String,
    pub summary: String,
    /// The values that are set. `None` is one that is removed.
    pub values: BTreeMap<String, Option<String>>,
    pub after_seconds: u64,
    /// The WorkloadAccessTemplate that a grant comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// It is made to an identity that is being replaced.
    #[serde(skip)]
    pub on_old_identity: bool,
}

impl Change {
    pub fn new(
        action: Verb,
        kind: &'static str,
        id: impl ToString,
        summary: impl ToString,
    ) -> Self {
        Self {
            action,
            kind,
            id: id.to_string(),
            summary: summary.to_string(),
            values: BTreeMap::new(),
            after_seconds: 0,
            template: None,
            on_old_identity: false,
        }
    }

    pub fn by_template(mut self, template: Option<&str>) -> Self {
        if let Some(name) = template {
            self.summary = format!("{}, from template {name}", self.summary);
            self.template = Some(name.into());
        }
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        Self {
            after_seconds: delay.saturating_add(Duration::from_millis(500)).as_secs(),
            ..self
        }
    }

    pub fn with<'a>(
        mut self,
        values: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Self {
        let shown = |value: &str| {
            if Overlay::is_placeholder(value) {
                UNKNOWN
            } else {
                value
            }
            .to_owned()
        };
        (self.values).extend(
            values
                .into_iter()
                .map(|(key, value)| (key.into(), value.map(shown))),
        );
        self
    }
}

/// What keeps a previewed binding from being ready, or a deletion from finishing.
pub(super) fn blocked(binding: &WorkloadIdentityBinding, state: &ClusterState) -> Option<Blocked> {
    not_ready(binding).or_else(|| {
        let profile = state.deleted_profile(binding)?;
        Some(Blocked {
            reason: reason::IN_USE.into(),
            message: format!(
                "the deletion of AzureProfile {profile} waits for this binding, which keeps \
                 working; delete it too, or move it to another profile"
            ),
        })
    })
}

fn not_ready(binding: &WorkloadIdentityBinding) -> Option<Blocked> {
    let finalizers = binding.metadata.finalizers.as_deref().unwrap_or_default();
    if binding.is_deleting()
        && !finalizers
            .iter()
            .any(|name| name == azbind_api::keys::FINALIZER)
    {
        return None;
    }
    // A failed read leaves a ready binding ready, but it leaves the plan incomplete.
    let mut conditions = [kind::READY, kind::SYNCED]
        .into_iter()
        .filter_map(|kind| binding.condition(kind));
    let failed = conditions
        .find(|c| c.status != "True" && (binding.is_deleting() || c.reason != reason::SUSPENDED))?;
    let as_user = match failed.reason.as_str() {
        reason::AZURE_FORBIDDEN => " (plan reads Azure as you, so it is you who lack this right)",
        _ => "",
    };
    Some(Blocked {
        reason: failed.reason.clone(),
        message: format!("{}{as_user}", failed.message),
    })
}

impl Report {
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.bindings.iter().flat_map(|plan| &plan.changes)
    }
}

pub(super) fn lines(report: &Report) -> Vec<Line> {
    let mut lines = Vec::new();
    for plan in &report.bindings {
        let title = Line::new().styled(BOLD, &plan.binding);
        lines.push(title.styled(DIM, format_args!("  {}", plan.manifest)));
        lines.extend(change_lines(&plan.changes));
        if let Some(Blocked { reason, message }) = &plan.blocked {
            let head = Line::new().plain("  ").then(&Health::Broken.mark());
            lines.push(head.styled(BAD, format_args!("{reason}: ")).plain(message));
        } else if plan.changes.is_empty() {
            lines.push(Line::new().styled(DIM, "  nothing to do"));
        }
        lines.push(Line::new());
    }
    let tally = Verb::VARIANTS.iter().copied().filter_map(|verb| {
        let number = report
            .changes()
            .filter(|change| change.action == verb)
            .count();
        (number > 0 && verb != Verb::Leave).then(|| format!("{number} to {verb}"))
    });
    let blocked = report
        .bindings
        .iter()
        .filter(|b| b.blocked.is_some())
        .count();
    let blocked = (blocked > 0).then(|| format!("{} blocked", count(blocked, "binding")));
    let tally: Vec<_> = tally.chain(blocked).collect();
    let left = report
        .changes()
        .filter(|change| change.action == Verb::Leave)
        .count();
    let tally = if tally.is_empty() && left > 0 {
        format!("{left} left for you")
    } else if tally.is_empty() {
        "no changes".into()
    } else {
        tally.join(", ")
    };
    lines.push(
        Line::new()
            .styled(BOLD, "Plan: ")
            .plain(tally)
            .plain(". Nothing was written."),
    );
    lines
}

fn change_lines(changes: &[Change]) -> Vec<Line> {
    let mut lines = Vec::new();
    let width = kind_width(changes.iter().map(|change| change.kind));
    let (indent, mut reached) = (width + 7, 0);
    for change in changes {
        if change.after_seconds > reached {
            let wait =
                humantime::format_duration(Duration::from_secs(change.after_seconds - reached));
            reached = change.after_seconds;
            let later = changes
                .iter()
                .filter(|later| later.after_seconds == reached);
            let retires = later
                .into_iter()
                .any(|c| c.action == Verb::Delete && c.on_old_identity);
            let once = if retires {
                ", once no pod needs the old identity"
            } else {
                ""
            };
            lines.push(Line::new().styled(DIM, format_args!("  {wait} later{once}:")));
        }
        let (sign, style) = match change.action {
            Verb::Create => ("+", GOOD),
            Verb::Update => ("~", WARN),
            Verb::Delete => ("-", BAD),
            Verb::Restart => ("↻", WARN),
            Verb::Adopt => ("←", GOOD),
            Verb::HandBack => ("→", WARN),
            Verb::Leave => ("!", WARN),
        };
        let head = Line::new().styled(style, format_args!("  {sign} {:<width$} ", change.kind));
        lines.push(head.plain(&change.summary));
        for (key, value) in &change.values {
            let value = value.as_deref().unwrap_or("(removed)");
            let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
            lines.push(Line::new().styled(DIM, format_args!("{:indent$}{key}: {value}", "")));
        }
    }
    lines
}
