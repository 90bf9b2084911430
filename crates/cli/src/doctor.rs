//! `azbind doctor`: checks each link between a pod and its Azure token.
//!
//! A check is a function that returns [`Checked`], and one line in the section that it belongs to.

mod finding;
mod node_metadata;
mod recreate_loop;

use std::collections::BTreeSet;

use azbind_api::WorkloadIdentityBinding;
use serde::Serialize;

use self::finding::Verdict;
pub(crate) use self::finding::{Checked, Finding, Section};
use crate::{
    args::Global,
    cluster::{Cluster, Selection},
    exit::{Exit, Outcome},
    ui::{self, Line, Progress},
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
    let progress = Progress::start("Checking");
    let bindings = cluster.bindings(&args.selection).await?;
    let mut section = Section::about("cluster");
    let namespace = (!args.selection.all_namespaces).then_some(&*cluster.namespace);
    section.add(
        "node metadata",
        node_metadata::check(&cluster, namespace).await,
    );
    let mut sections = vec![section];
    for name in BTreeSet::from_iter(bindings.iter().map(|binding| &binding.spec.profile)) {
        sections.push(check_profile(&cluster, name).await);
    }
    for binding in &bindings {
        sections.push(check_binding(&cluster, binding).await);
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

async fn check_profile(cluster: &Cluster, name: &str) -> Section {
    let mut section = Section::about(format!("profile {name}"));
    let profile = cluster.profile(name).await;
    if let Ok(profile) = &profile {
        section.add("issuer keys", crate::issuer::check(cluster, profile).await);
    }
    let found: Checked = profile.map(|profile| vec![Finding::ok(profile.group)]);
    section.add("profile", found);
    section
}

async fn check_binding(cluster: &Cluster, binding: &WorkloadIdentityBinding) -> Section {
    let mut section = Section::about(format!(
        "binding {}/{}",
        binding.namespace(),
        binding.name()
    ));
    section.add(
        "recreate loop",
        recreate_loop::check(cluster, binding).await,
    );
    section
}

fn lines(report: &Report) -> Vec<Line> {
    report.sections.iter().flat_map(Section::lines).collect()
}
