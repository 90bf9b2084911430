//! `azbind allowed` as text.

use super::report::{Allowed, GrantOffer, Report, TemplateOffer};
use crate::ui::{BOLD, DIM, Health, Line};

pub(super) fn lines(report: &Report) -> Vec<Line> {
    let namespace = &report.namespace;
    if report.profiles.is_empty() {
        return vec![Line::new().plain(format_args!(
            "No WorkloadIdentityPolicy lets namespace {namespace} use an AzureProfile. Ask a \
             cluster administrator for one."
        ))];
    }
    let blocks = report.profiles.iter().flat_map(|allowed| {
        let title = format!("Namespace {namespace}, with profile {}", allowed.profile);
        let summary = [vec![Line::new().styled(BOLD, title)], rules(allowed)].concat();
        [summary]
            .into_iter()
            .chain(allowed.templates.iter().map(template))
    });
    Vec::from_iter(blocks).join(&Line::new())
}

fn rules(allowed: &Allowed) -> Vec<Line> {
    let by_policy = |offer: &GrantOffer| {
        grant(offer).styled(DIM, format_args!("  by policy {}", offer.allowed_by))
    };
    let identity = |id: &String| match allowed.adoptable_identities.contains(id) {
        true => item(format_args!("identity {id}, to borrow or adopt")),
        false => item(format_args!("identity {id}, to borrow")),
    };
    let quota = (allowed.max_bindings).map(|most| item(format_args!("at most {most} bindings")));
    ([item("an identity of its own for each binding")].into_iter())
        .chain(allowed.existing_identities.iter().map(identity))
        .chain(allowed.grants.iter().map(by_policy))
        .chain(quota)
        .collect()
}

fn template(offer: &TemplateOffer) -> Vec<Line> {
    let title = Line::new().styled(BOLD, format_args!("Template {}", offer.name));
    let mut lines = vec![title.styled(DIM, format_args!("  by policy {}", offer.allowed_by))];
    lines.extend(offer.description.iter().map(item));
    let problem = |text| item("").then(&Health::Warning.mark()).plain(text);
    lines.extend(offer.problem.iter().map(problem));
    lines.extend(offer.grants.iter().map(grant));
    for parameter in offer.parameters.iter().filter(|p| !p.allowed.is_empty()) {
        let default = (parameter.default.as_ref()).map(|value| format!("; by default {value}"));
        let description = (parameter.description.as_ref()).map(|text| format!("  {text}"));
        let (name, allowed) = (&parameter.name, parameter.allowed.join(" or "));
        let line = item(format_args!(
            "$({name}) is {allowed}{}",
            default.unwrap_or_default()
        ));
        lines.push(line.styled(DIM, description.unwrap_or_default()));
    }
    if let Some(Ok(yaml)) = offer.example.as_ref().map(serde_saphyr::to_string) {
        lines.push(item("For example:"));
        lines.extend(yaml.lines().map(|line| item(format_args!("  {line}"))));
    }
    lines
}

fn grant(offer: &GrantOffer) -> Line {
    match &offer.condition {
        Some(condition) => item(format_args!("{}, if {condition}", offer.summary)),
        None => item(&offer.summary),
    }
}

fn item(text: impl std::fmt::Display) -> Line {
    Line::new().plain(format_args!("  {text}"))
}
