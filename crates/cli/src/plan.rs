//! `azbind plan`: what the operator would do if the manifests were applied. It writes nothing.

mod adoption;
mod changes;
mod preview;
mod report;
mod restarts;
mod state;
#[cfg(test)]
mod tests;

use self::{
    preview::Previewer,
    report::{BindingPlan, Report},
    restarts::Restarts,
    state::{ClusterState, Edit},
};
use crate::{
    args::Global,
    cluster::{Cluster, full_name},
    exit::{BadInput, Exit, Outcome},
    input::Files,
    ui::{self, Progress, count},
    validate::{Manifests, Problem, Schemas},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,

    /// Show what deleting the objects in the files would do
    #[arg(long)]
    delete: bool,

    /// End with 4 if anything would change
    #[arg(long)]
    exit_code: bool,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let documents = args.files.read()?;
    let cluster = Cluster::connect(global).await?;
    let schemas = Schemas::load();
    let manifests = Manifests::applied(&documents, &schemas, &cluster.namespace);
    refuse(&manifests.problems)?;

    for quarantine in &manifests.quarantines {
        ui::warning(format_args!(
            "the plan leaves out quarantine {} of the files; `azbind access -n {}` lists what it cuts off",
            quarantine.object.name(),
            quarantine.object.spec.namespace,
        ));
    }

    let progress = Progress::start("Reading the cluster");
    let mut state = ClusterState::read(&cluster, &manifests).await?;
    let (planned, applied) = if args.delete {
        (state.delete(&manifests), &[][..])
    } else {
        refuse(&state.forbidden_edits(&manifests, &schemas))?;
        (state.apply(&manifests), &documents[..])
    };
    let mut previewer = Previewer::new(&cluster, state);
    preview::declare_outputs(&mut previewer.overlay, applied, &cluster.namespace);
    let mut restarts = Restarts::new(&cluster, applied);
    let mut bindings = Vec::new();
    for (number, (binding, edit)) in (1..).zip(&planned) {
        let name = full_name(binding);
        progress.set(format_args!(
            "Planning {name} ({number} of {})",
            planned.len()
        ));
        let (after, writes) = previewer.preview(binding).await?;
        let mut changes = changes::describe(&previewer, [binding, &after], &writes).await?;
        let published_after = changes::published_after(&writes);
        changes.extend(
            restarts
                .predict(&after, &previewer.state, published_after)
                .await?,
        );
        changes.sort_by_key(|change| change.after_seconds);
        let blocked = report::blocked(&after, &previewer.state);
        if !changes.is_empty() || blocked.is_some() || *edit != Edit::Absent {
            bindings.push(BindingPlan {
                binding: name,
                manifest: *edit,
                changes,
                blocked,
            });
        }
    }
    drop(progress);

    let report = Report { bindings };
    ui::show(global.output, &report, report::lines)?;
    Ok(if report.bindings.iter().any(|b| b.blocked.is_some()) {
        Exit::Problem
    } else if args.exit_code && report.changes().next().is_some() {
        Exit::Changes
    } else {
        Exit::Success
    })
}

fn refuse(problems: &[Problem]) -> Result<(), BadInput> {
    problems
        .iter()
        .for_each(|problem| ui::note(&problem.line()));
    match problems.iter().filter(|problem| problem.is_refused).count() {
        0 => Ok(()),
        errors => Err(BadInput(format!(
            "the API server would refuse these manifests: {}",
            count(errors, "error")
        ))),
    }
}
