//! The report as a Mermaid flowchart, from workloads to what they reach.

use std::collections::BTreeMap;

use super::report::Report;
use crate::cloud::relative_text;

pub(super) fn write(report: &Report) -> String {
    let mut chart = Chart::default();
    for access in &report.identities {
        let id = &access.identity;
        let identity = chart.node(id, &format!("identity {}", id.name()));
        for account in &access.accounts {
            let node = chart.node(&account.name, &format!("account {}", account.name));
            for workload in &account.workloads {
                let workload = chart.node(format!("{} {workload}", account.name), workload);
                chart.lines.push(format!("{workload} --> {node}"));
            }
            chart.lines.push(format!("{node} --> {identity}"));
        }
        for grant in &access.grants {
            let target = relative_text(&grant.target, id.subscription());
            let target = chart.node(grant.target.to_lowercase(), target);
            let role = grant.role.as_ref().unwrap_or(&grant.kind);
            let through = if grant.through_group.is_some() {
                " through a group"
            } else {
                ""
            };
            let label = as_text(&format!("{} {role}{through}", grant.state()));
            let arrow = if grant.managed { "-->" } else { "-.->" };
            chart
                .lines
                .push(format!("{identity} {arrow}|\"{label}\"| {target}"));
        }
    }
    for place in &report.unsearched {
        chart.node(place, &format!("NOT SEARCHED {place}"));
    }
    let lines = chart.lines.iter().map(|line| format!("  {line}\n"));
    format!("flowchart LR\n{}", String::from_iter(lines))
}

#[derive(Default)]
struct Chart {
    nodes: BTreeMap<String, String>,
    lines: Vec<String>,
}

impl Chart {
    /// Declares the node once. Its id is a number, so that no name becomes syntax.
    fn node(&mut self, key: impl ToString, label: &str) -> String {
        let next = format!("n{}", self.nodes.len());
        let declare = || {
            self.lines.push(format!("{next}[\"{}\"]", as_text(label)));
            next
        };
        self.nodes
            .entry(key.to_string())
            .or_insert_with(declare)
            .clone()
    }
}

/// Even within quotes, Mermaid reads HTML, Markdown, icons and directives.
fn as_text(label: &str) -> String {
    let encode = |c: char| match c.is_alphanumeric() || " -./".contains(c) {
        true => c.to_string(),
        false => format!("#{};", u32::from(c)),
    };
    label.chars().map(encode).collect()
}
