//! `azbind validate`: what can be known about manifests without a cluster or Azure.

mod environment;
mod field;
mod kustomize;
mod lints;
mod manifests;
mod offline;
mod patches;
mod placeholders;
mod policies;
mod problem;
mod report;
mod schema;
mod source;
mod targets;
mod templates;
#[cfg(test)]
mod tests;
mod workloads;

use std::{collections::HashSet, path::PathBuf};

use azbind_api::v1alpha1::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy};

use self::{kustomize::Kustomizations, report::Report, source::Source};
pub(crate) use self::{
    manifests::{Labels, Manifest, Manifests, name_label},
    problem::Problem,
    schema::Schemas,
};
use crate::{
    args::Global,
    exit::{Exit, Outcome},
    input::{Document, Files, Input},
    ui,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,

    /// A file or folder to leave out
    #[arg(long, value_name = "PATH", num_args = 1..)]
    exclude: Vec<PathBuf>,

    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

pub(crate) fn run(global: &Global, args: &Args) -> Outcome {
    let input = args.files.scan(&args.exclude)?;
    let report = check(&input, global.namespace.as_deref(), args.strict);
    ui::show(global.output, &report, Report::lines)?;
    Ok(exit_code(&input, &report))
}

/// `namespace` is for the objects that name none.
fn check(input: &Input, namespace: Option<&str>, strict: bool) -> Report {
    let schemas = Schemas::load();
    let kustomizations = Kustomizations::new(&input.documents);
    let (patches, objects): (Vec<_>, Vec<_>) =
        (input.documents.iter()).partition(|document| kustomizations.is_patch(document));
    let sources: Vec<_> = (objects.iter())
        .flat_map(|document| {
            Source::new(document, namespace).kustomized(kustomizations.usage(document))
        })
        .collect();
    let mut manifests = Manifests::new(sources.iter().cloned(), &schemas);

    let mut problems = std::mem::take(&mut manifests.problems);
    problems.extend(input.unreadable.iter().map(Problem::unreadable));
    for patch in patches {
        problems.extend(patches::check(patch, &kustomizations, &manifests, &schemas));
    }
    problems.extend(lints::check(&manifests));
    for binding in &manifests.bindings {
        problems.extend(policies::check(binding, &manifests));
    }
    problems.extend(workloads::check(&sources, &manifests));
    // A base that is built into several namespaces has been checked in each.
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert(problem.clone()));
    problems.sort_by(|a, b| (&a.file, a.document, a.line).cmp(&(&b.file, b.document, b.line)));

    let number_of = |is: fn(&Document) -> bool| objects.iter().filter(|d| is(d)).count();
    Report {
        valid: !problems.iter().any(|problem| problem.is_error() || strict),
        bindings: number_of(Document::is::<WorkloadIdentityBinding>),
        policies: number_of(Document::is::<WorkloadIdentityPolicy>),
        profiles: number_of(Document::is::<AzureProfile>),
        problems,
        patched: (sources.iter()).any(|s| schemas.knows(s.document) && s.is_patched("spec")),
    }
}

fn exit_code(input: &Input, report: &Report) -> Exit {
    let mut unreadable = input.unreadable.iter().map(Problem::unreadable);
    if unreadable.any(|problem| problem.is_error()) {
        Exit::BadInput
    } else {
        Exit::problem_if(!report.valid)
    }
}
