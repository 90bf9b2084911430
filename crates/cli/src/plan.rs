//! `azbind plan`: what the operator would do if the manifests were applied. It writes nothing.

mod changes;
mod scene;

use azbind_api::{
    WorkloadIdentityBinding,
    conditions::{kind, reason},
};
use azbind_core::preview::World;
use serde::Serialize;

use self::{
    changes::{Change, Verb},
    scene::Scene,
};
use crate::{
    args::Global,
    cluster::{Cluster, full_name},
    exit::{BadInput, Exit, Outcome},
    input::Files,
    ui::{self, BAD, BOLD, DIM, Health, Line, Progress, count},
    validate::{Manifests, Problem, Schemas},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    files: Files,

    /// Show what deleting the bindings in the files would do
    #[arg(long)]
    delete: bool,

    /// End with 4 if anything would change
    #[arg(long)]
    exit_code: bool,
}

#[derive(Serialize)]
struct Report {
    bindings: Vec<Forecast>,
}

#[derive(Serialize)]
struct Forecast {
    binding: String,
    /// What applying does to the binding itself.
    manifest: scene::Edit,
    changes: Vec<Change>,
    /// What would keep the binding from becoming ready.
    blocked: Option<Blocked>,
}

#[derive(Serialize)]
struct Blocked {
    reason: String,
    message: String,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let documents = args.files.read()?;
    let cluster = Cluster::connect(global).await?;
    let schemas = Schemas::load();
    let manifests = Manifests::new(&documents, &schemas, &cluster.namespace);
    refuse(&manifests.problems)?;

    let progress = Progress::start("Reading the cluster");
    let mut scene = Scene::read(&cluster).await?;
    let mut world = World::default();
    let subjects = if args.delete {
        scene.delete(&manifests).await?
    } else {
        refuse(&scene.forbidden_edits(&manifests, &schemas))?;
        scene::declare_outputs(&mut world, &documents, &cluster.namespace);
        scene.apply(&manifests).await?
    };
    let mut bindings = Vec::new();
    for (number, (binding, edit)) in (1..).zip(&subjects) {
        progress.set(format_args!(
            "Planning {} ({number} of {})",
            full_name(binding),
            subjects.len()
        ));
        let (after, writes) = scene.preview(&mut world, binding).await?;
        let forecast = Forecast {
            binding: full_name(binding),
            manifest: *edit,
            changes: changes::describe(&mut scene, &world, &after, &writes).await?,
            blocked: blocked(&after),
        };
        let is_news = !forecast.changes.is_empty() || forecast.blocked.is_some();
        if is_news || *edit != scene::Edit::Absent {
            bindings.push(forecast);
        }
    }
    drop(progress);

    let report = Report { bindings };
    ui::show(global.output, &report, lines)?;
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
    match problems.iter().filter(|problem| problem.is_error()).count() {
        0 => Ok(()),
        errors => Err(BadInput(format!(
            "the API server would refuse these manifests: {}",
            count(errors, "error")
        ))),
    }
}

fn blocked(binding: &WorkloadIdentityBinding) -> Option<Blocked> {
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
    fn changes(&self) -> impl Iterator<Item = &Change> {
        self.bindings.iter().flat_map(|forecast| &forecast.changes)
    }
}

fn lines(report: &Report) -> Vec<Line> {
    let mut lines = Vec::new();
    for forecast in &report.bindings {
        let title = Line::new().styled(BOLD, &forecast.binding);
        lines.push(title.styled(DIM, format_args!("  {}", forecast.manifest)));
        lines.extend(changes::lines(&forecast.changes));
        if let Some(Blocked { reason, message }) = &forecast.blocked {
            let head = Line::new().plain("  ").then(&Health::Broken.mark());
            lines.push(head.styled(BAD, format_args!("{reason}: ")).plain(message));
        } else if forecast.changes.is_empty() {
            lines.push(Line::new().styled(DIM, "  nothing to do"));
        }
        lines.push(Line::new());
    }
    let tally = Verb::ALL.into_iter().filter_map(|verb| {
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
    let tally = if tally.is_empty() {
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
