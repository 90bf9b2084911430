//! The report for a terminal.

use super::report::{Access, Grant, Report};
use crate::ui::{BOLD, DIM, GOOD, Health, Line, WARN, count};

pub(super) fn lines(report: &Report) -> Vec<Line> {
    let mut lines = Vec::from_iter(report.identities.iter().flat_map(identity));
    for (heading, style, places) in [
        ("Searched:", DIM, &report.searched),
        ("Not searched:", WARN, &report.unsearched),
    ] {
        lines.extend((!places.is_empty()).then(|| Line::new().styled(BOLD, heading)));
        lines.extend(
            places
                .iter()
                .map(|place| Line::new().styled(style, format_args!("  {place}"))),
        );
    }
    let grants = Vec::from_iter(report.identities.iter().flat_map(|access| &access.grants));
    let unmanaged = grants.iter().filter(|g| !g.managed && !g.requested).count();
    let tally = format!("{}, {unmanaged} unmanaged", count(grants.len(), "grant"));
    lines.push(match report.unsearched.is_empty() {
        true => Line::new().styled(BOLD, format_args!("{tally}.")),
        false => (Health::Warning.mark()).styled(
            BOLD,
            format_args!("{tally}. The search was partial, so there may be more."),
        ),
    });
    lines
}

fn identity(access: &Access) -> Vec<Line> {
    let row = |label: &str| Line::new().styled(DIM, format_args!("  {label:<10} "));
    let id = &access.identity;
    let client_id = access.client_id.as_deref().unwrap_or("unknown");
    let mut lines = vec![
        Line::new().styled(BOLD, &access.binding),
        (row("identity").plain(format_args!("{}/{}", id.group_name(), id.name())))
            .styled(DIM, format_args!("  client id {client_id}")),
    ];
    if let Some(name) = &access.quarantine {
        lines.push(row("quarantine").styled(WARN, format_args!("{name} has cut its access off")));
    }
    for account in &access.accounts {
        let workloads = Vec::from_iter(account.workloads.iter().map(String::as_str));
        let users = if workloads.is_empty() {
            "no pod seen".into()
        } else {
            workloads.join(", ")
        };
        lines.push(
            row("account")
                .plain(&account.name)
                .styled(DIM, format_args!("  {users}")),
        );
    }
    for grant in &access.grants {
        let style = if grant.managed { GOOD } else { WARN };
        let line = Line::new().styled(style, format_args!("  {:<10} ", grant.state()));
        lines.push(line.plain(grant.title(id)).styled(DIM, details(grant)));
    }
    lines.push(Line::new());
    lines
}

fn details(grant: &Grant) -> String {
    let managers = Vec::from_iter(grant.managed_by.iter().map(String::as_str)).join(" and ");
    let details = [
        (grant.through_group.as_ref()).map(|group| format!("through group {group}")),
        grant.condition.as_ref().map(|_| "with a condition".into()),
        grant
            .since
            .map(|time| format!("since {}", time.strftime("%F"))),
        (grant.template.as_ref()).map(|name| format!("from template {name}")),
        (grant.allowed_by.as_ref()).map(|policy| format!("allowed by {policy}")),
        (grant.managed && !grant.requested).then(|| format!("for {managers}")),
    ];
    match Vec::from_iter(details.into_iter().flatten()).join(", ") {
        details if details.is_empty() => details,
        details => format!("  {details}"),
    }
}
