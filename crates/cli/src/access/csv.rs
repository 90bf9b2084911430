//! The report for a spreadsheet: one row for each account and grant.

use std::collections::BTreeSet;

use csv::{QuoteStyle, WriterBuilder};

use super::report::{Access, AccountUse, Grant, Report};

const COLUMNS: [&str; 16] = [
    "binding",
    "workloads",
    "account",
    "identity",
    "clientId",
    "kind",
    "role",
    "target",
    "condition",
    "throughGroup",
    "since",
    "allowedBy",
    "managed",
    "managedBy",
    "id",
    "template",
];

pub(super) fn write(report: &Report) -> anyhow::Result<String> {
    // Where the separator is the semicolon, one without quotes would begin a cell.
    let mut writer = WriterBuilder::new()
        .quote_style(QuoteStyle::Always)
        .from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    for access in &report.identities {
        for account in each_or_none(&access.accounts) {
            for grant in each_or_none(&access.grants) {
                writer.write_record(row(access, account, grant).map(as_text))?;
            }
        }
    }
    // A warning would not travel with the file.
    for place in &report.unsearched {
        writer.write_record(COLUMNS.map(|column| match column {
            "kind" => "NotSearched".into(),
            "target" => as_text(place.clone()),
            _ => String::new(),
        }))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn each_or_none<T>(items: &[T]) -> impl Iterator<Item = Option<&T>> {
    items
        .iter()
        .map(Some)
        .chain(items.is_empty().then_some(None))
}

fn row(access: &Access, account: Option<&AccountUse>, grant: Option<&Grant>) -> [String; 16] {
    let list = |names: &BTreeSet<String>| Vec::from_iter(names.clone()).join(", ");
    [
        Some(access.binding.clone()),
        account.map(|account| list(&account.workloads)),
        account.map(|account| account.name.clone()),
        Some(access.identity.to_string()),
        access.client_id.clone(),
        grant.map(|grant| grant.kind.clone()),
        grant.and_then(|grant| grant.role.clone()),
        grant.map(|grant| grant.target.clone()),
        grant.and_then(|grant| grant.condition.clone()),
        grant.and_then(|grant| grant.through_group.clone()),
        grant.and_then(|grant| Some(grant.since?.to_string())),
        grant.and_then(|grant| grant.allowed_by.clone()),
        grant.map(|grant| grant.managed.to_string()),
        grant.map(|grant| list(&grant.managed_by)),
        grant.map(|grant| grant.id.clone()),
        grant.and_then(|grant| grant.template.clone()),
    ]
    .map(Option::unwrap_or_default)
}

/// A spreadsheet would run a cell that begins like a formula, unless an apostrophe comes first.
fn as_text(cell: String) -> String {
    let is_formula = cell
        .trim_start()
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{cell}") } else { cell }
}
