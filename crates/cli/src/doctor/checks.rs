//! From what was observed to findings, with no I/O.
//!
//! A check is a function that returns [`Checked`](crate::findings::Checked), and one line in its
//! section. Within a section they stand in the order of the chain, so the first to fail is the cause.

mod accounts;
mod admission;
mod azure;
mod conditions;
mod csi;
mod installation;
mod node_metadata;
mod pods;
mod recreate_loop;
mod restart;
mod sign_in;

use azbind_api::conditions::kind;
use jiff::Timestamp;

use super::observed::{Observed, ObservedBinding, ObservedProfile};
use crate::{
    cluster::full_name,
    findings::{Finding, Report, Section, Verdict},
};

pub(super) fn without_crds() -> Report {
    let mut section = Section::about("cluster");
    let missing = Finding::broken(
        "azbind's CRDs are not installed",
        "install the chart azbind-crds",
    );
    section.add("operator", Ok(vec![missing]));
    Report::new(vec![section])
}

pub(super) fn diagnose(observed: &Observed) -> Report {
    let found = &observed.installation;
    let operator = installation::operator(&found.operator);
    let operator_runs = operator.verdict == Verdict::Ok;
    let mut cluster = Section::about("cluster");
    cluster.add("operator", Ok(vec![operator]));
    cluster.add("azwi", installation::webhook(&found.webhooks));
    cluster.add("guard", installation::guard(&found.admission_policies));
    cluster.add("node metadata", node_metadata::check(&found.node_metadata));

    let mut sections = vec![cluster];
    sections.extend(observed.profiles.iter().map(profile));
    sections.extend(observed.bindings.iter().map(|b| binding(b, observed.now)));
    let mut report = Report::new(sections);
    report.caveat = (!operator_runs).then_some("doctor cannot tell whether the operator runs");
    report
}

fn profile(observed: &ObservedProfile) -> Section {
    let mut section = Section::about(format!("profile {}", observed.name));
    section.add("profile", installation::profile(observed));
    section.add("issuer", Ok(Vec::from_iter(installation::issuer(observed))));
    section.add("issuer keys", observed.issuer_keys.clone());
    section
}

fn binding(observed: &ObservedBinding, now: Timestamp) -> Section {
    let binding = &observed.binding;
    let mut section = Section::about(format!("binding {}", full_name(binding)));
    if let Some(quarantine) = conditions::quarantine(binding) {
        section.add("quarantine", Ok(vec![quarantine]));
        return section;
    }
    section.add(
        "operator",
        Ok(Vec::from_iter(conditions::reconciled(binding))),
    );
    section.add("policy", Ok(conditions::part(binding, kind::AUTHORIZED)));
    section.add("identity", Ok(azure::identity(observed)));
    section.add("credential", Ok(azure::credentials(observed)));
    section.add("roles", Ok(azure::roles(observed)));
    section.add("templates", Ok(conditions::templates(binding)));
    section.add(
        "unmanaged",
        Ok(Vec::from_iter(conditions::unmanaged_grants(binding))),
    );
    section.add("annotation", accounts::annotations(observed));
    section.add("azwi", Ok(Vec::from_iter(admission::injection(observed))));
    section.add("pod label", pods::labels(observed));
    section.add("containers", Ok(pods::client_ids(observed)));
    section.add("containers", Ok(sign_in::check(observed)));
    section.add("volumes", Ok(csi::check(observed)));
    section.add("recreate loop", recreate_loop::check(observed, now));
    section.add("token", admission::exchanges(observed));
    section
}
