//! `azbind doctor`: checks each link between a pod and its Azure token. It writes nothing.
//!
//! A check is a function that returns [`Checked`], and one line in the section that it belongs
//! to. Within a section they stand in the order of the chain, so the first to fail is the cause.

mod admission;
mod azure;
mod finding;
mod installation;
mod node_metadata;
mod pods;
mod recreate_loop;
mod reported;

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::{WorkloadIdentityBinding, conditions::kind};
use azbind_core::profile::Profile;
use serde::Serialize;

pub(crate) use self::finding::{Checked, Finding, Section};
use self::{admission::Injection, azure::Sight, finding::Verdict};
use crate::{
    args::Global,
    cluster::{Cluster, NotInstalled, Selection, full_name},
    exit::{Exit, Outcome},
    ui::{self, BOLD, Health, Line, Progress, count},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
}

#[derive(Serialize)]
struct Report {
    healthy: bool,
    sections: Vec<Section>,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let cluster = Cluster::connect(global).await?;
    let progress = Progress::start("Checking the cluster");
    let mut section = Section::about("cluster");
    let bindings = match cluster.bindings(&args.selection).await {
        Err(error) if error.is::<NotInstalled>() => {
            let missing = Finding::broken(
                "azbind's CRDs are not installed",
                "install the chart azbind-crds",
            );
            section.add("operator", Ok(vec![missing]));
            drop(progress);
            return conclude(global, vec![section]);
        }
        bindings => bindings?,
    };
    section.add("operator", installation::operator(&cluster).await);
    section.add("azwi", installation::webhook(&cluster).await);
    section.add("guard", installation::guard(&cluster).await);
    let namespace = (!args.selection.all_namespaces).then_some(&*cluster.namespace);
    section.add(
        "node metadata",
        node_metadata::check(&cluster, namespace).await,
    );
    let mut sections = vec![section];

    let mut names: BTreeSet<_> = bindings
        .iter()
        .map(|binding| &*binding.spec.profile)
        .collect();
    if names.is_empty() {
        names.insert("default");
    }
    let mut profiles = BTreeMap::new();
    for name in names {
        progress.set(format_args!("Checking profile {name}"));
        let profile = cluster.profile(name).await.ok();
        sections.push(check_profile(&cluster, name, profile.as_ref()).await);
        let sight = Sight::of(profile.as_ref().filter(|_| !bindings.is_empty())).await;
        profiles.insert(name, (profile, sight));
    }
    let since = tokio::time::Instant::now();
    for binding in &bindings {
        progress.set(format_args!("Checking {}", full_name(binding)));
        if let Some((profile, sight)) = profiles.get(&*binding.spec.profile) {
            let binding = reported::once_observed(&cluster, binding, since).await;
            sections.push(check_binding(&cluster, &binding, profile.as_ref(), sight).await);
        }
    }
    drop(progress);
    conclude(global, sections)
}

/// Prints the findings. One that is broken fails the command.
pub(crate) fn conclude(global: &Global, sections: Vec<Section>) -> Outcome {
    let healthy = sections.iter().all(|s| s.count(Verdict::Broken) == 0);
    ui::show(global.output, &Report { healthy, sections }, lines)?;
    Ok(Exit::problem_if(!healthy))
}

async fn check_profile(cluster: &Cluster, name: &str, profile: Option<&Profile>) -> Section {
    let mut section = Section::about(format!("profile {name}"));
    section.add("profile", installation::profile(cluster, name).await);
    if let Some(profile) = profile {
        section.add("issuer", installation::issuer(cluster, profile).await);
        section.add("issuer keys", crate::issuer::check(cluster, profile).await);
    }
    section
}

async fn check_binding(
    cluster: &Cluster,
    binding: &WorkloadIdentityBinding,
    profile: Option<&Profile>,
    sight: &Sight,
) -> Section {
    let mut section = Section::about(format!("binding {}", full_name(binding)));
    section.add("operator", Ok(reported::attention(binding)));
    section.add("policy", Ok(reported::part(binding, kind::AUTHORIZED)));
    section.add("identity", sight.identity(binding).await);
    section.add("credential", sight.credentials(binding).await);
    section.add("roles", sight.roles(binding).await);
    section.add("annotation", pods::annotations(cluster, binding).await);
    let pods = pods::read(cluster, binding).await;
    let injected = match &pods {
        Ok(pods) if pods::need_no_webhook(binding, pods) => Injection::NotTried,
        _ => admission::probe(cluster, binding).await,
    };
    section.add("azwi", admission::judge(binding, profile, &injected));
    section.add("pod label", pods::labels(binding, &pods));
    section.add("containers", pods::containers(binding, &pods));
    section.add(
        "recreate loop",
        recreate_loop::check(cluster, binding).await,
    );
    section.add(
        "token",
        admission::exchange(cluster, binding, profile, &injected).await,
    );
    section
}

fn lines(report: &Report) -> Vec<Line> {
    let mut lines = Vec::new();
    for section in &report.sections {
        lines.extend(section.lines());
        lines.push(Line::new());
    }
    let total = |verdict| {
        report
            .sections
            .iter()
            .map(|s| s.count(verdict))
            .sum::<usize>()
    };
    let (warnings, skipped) = (total(Verdict::Warning), total(Verdict::Skipped));
    let mut verdict = match report.sections.iter().find_map(Section::first_broken) {
        Some(link) => Health::Broken
            .mark()
            .styled(BOLD, format_args!("The first broken link is {link}.")),
        None if warnings > 0 => Health::Warning.mark().styled(BOLD, "Nothing is broken."),
        None => Health::Ok.mark().styled(BOLD, "Nothing is broken."),
    };
    if warnings > 0 {
        verdict = verdict.plain(format_args!(" {}.", count(warnings, "warning")));
    }
    if skipped > 0 {
        verdict = verdict.plain(format_args!(
            " {} could not be made.",
            count(skipped, "check")
        ));
    }
    lines.push(verdict);
    lines
}
