//! `azbind reconcile`: forces a check against Azure, and waits for its result.

use anyhow::Context as _;
use azbind_api::{
    conditions::{is_under_way, kind, reason},
    keys,
    v1alpha1::WorkloadIdentityBinding,
};
use kube::api::Patch;
use serde::Serialize;
use serde_json::json;

use crate::{
    args::Global,
    cluster::{Cluster, full_name, patch_params},
    exit::{Exit, Outcome},
    ui::{self, BOLD, Health, Progress},
    wait::Timeout,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The binding
    name: String,

    #[command(flatten)]
    timeout: Timeout,
}

#[derive(Serialize)]
struct Report {
    binding: String,
    succeeded: bool,
    reason: String,
    message: String,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let cluster = Cluster::connect(global).await?;
    let name = full_name(&cluster.binding(&args.name).await?);
    let api = cluster.within::<WorkloadIdentityBinding>(&cluster.namespace);
    let request = json!({"metadata": {"annotations": {keys::RECONCILE: jiff::Timestamp::now()}}});
    let patched = api
        .patch(&args.name, &patch_params(), &Patch::Merge(request))
        .await;
    let mut binding = patched.with_context(|| format!("cannot annotate {name}"))?;

    let progress = Progress::start(format_args!("Waiting for the operator to check {name}"));
    let is_done = |binding: &WorkloadIdentityBinding| {
        let ready = binding.condition(kind::READY);
        let ready = ready.filter(|_| binding.requested_reconcile().is_none());
        ready
            .inspect(|ready| progress.set(&ready.message))
            .is_some_and(|ready| !is_under_way(ready))
    };
    args.timeout.wait(api, &mut binding, is_done).await?;
    drop(progress);

    let failed = [kind::READY, kind::SYNCED].map(|kind| binding.condition(kind));
    let failed = failed.into_iter().flatten().find(|c| c.status != "True");
    let failed = binding.condition(kind::RECONCILE_LIMITED).or(failed);
    let (reason, message) = match failed {
        Some(limited) if limited.reason == reason::RATE_LIMITED => {
            (limited.reason.clone(), limited.message.clone())
        }
        _ if binding.requested_reconcile().is_some() => {
            let waited = &args.timeout;
            let hint = format!("`azbind doctor {}` says whether it runs", args.name);
            (
                "TimedOut".into(),
                format!("the operator has not answered within {waited}; {hint}"),
            )
        }
        Some(failed) => (failed.reason.clone(), failed.message.clone()),
        None => (
            reason::SUCCEEDED.to_owned(),
            "checked against Azure, and ready".into(),
        ),
    };
    let report = Report {
        binding: name,
        succeeded: reason == reason::SUCCEEDED,
        reason,
        message,
    };
    ui::show(global.output, &report, |report| {
        let (health, reason) = match report.succeeded {
            true => (Health::Ok, String::new()),
            false => (Health::Broken, format!("{}: ", report.reason)),
        };
        let head = health
            .mark()
            .styled(BOLD, format_args!("{}  ", report.binding));
        vec![head.styled(health.style(), reason).plain(&report.message)]
    })?;
    Ok(Exit::problem_if(!report.succeeded))
}
