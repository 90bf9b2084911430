//! `azbind status`: each binding's chain as a tree, from the cluster alone.

mod chain;
mod report;
#[cfg(test)]
mod tests;

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::{WatchStreamExt, reflector, watcher};

use self::report::{Report, lines};
use crate::{
    args::Global,
    cluster::{Cluster, Selection, is_forbidden, list},
    exit::{Exit, Outcome},
    ui::{self, Line, Progress},
};

/// A rollout changes many pods at once, and one picture of that is enough.
const REDRAW_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,

    /// Keep running, and show every change
    #[arg(short, long)]
    watch: bool,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let cluster = Cluster::connect(global).await?;
    let progress = Progress::start("Reading the cluster");
    let bindings = cluster.bindings(&args.selection).await?;
    let pods = match list::<Pod>(&cluster.scoped(args.selection.all_namespaces)).await {
        Err(error) if is_forbidden(&error) => None,
        pods => Some(pods?),
    };
    drop(progress);
    if args.watch {
        return watch(global, &cluster, &args.selection, pods.is_some()).await;
    }
    ui::show(global.output, &Report::new(&bindings, pods.as_ref()), lines)?;
    Ok(Exit::Success)
}

async fn watch(
    global: &Global,
    cluster: &Cluster,
    selection: &Selection,
    with_pods: bool,
) -> Outcome {
    let only = watcher::Config {
        field_selector: (selection.name.as_ref()).map(|name| format!("metadata.name={name}")),
        ..watcher::Config::default()
    };
    let (bindings, writer) = reflector::store::<WorkloadIdentityBinding>();
    let api = cluster.scoped(selection.all_namespaces);
    let binding_events = watcher(api, only)
        .default_backoff()
        .reflect(writer)
        .map(|event| event.map(drop));
    let (pods, writer) = reflector::store::<Pod>();
    let api = cluster.scoped(selection.all_namespaces);
    let pod_events = watcher(api, watcher::Config::default())
        .default_backoff()
        .reflect(writer);
    let pod_events =
        pod_events
            .map(|event| event.map(drop))
            .take(if with_pods { usize::MAX } else { 0 });
    let mut batches = stream::select(binding_events, pod_events)
        .ready_chunks(10_000)
        .boxed();

    let mut shown = None;
    while let Some(batch) = batches.next().await {
        if let Some(error) = batch.into_iter().find_map(Result::err) {
            ui::warning(format_args!("{error}; trying again"));
        }
        let is_loaded = bindings.wait_until_ready().now_or_never().is_some()
            && (!with_pods || pods.wait_until_ready().now_or_never().is_some());
        if !is_loaded {
            continue;
        }
        let (bindings, pods) = (bindings.state(), pods.state());
        let pods = with_pods.then(|| pods.iter().map(AsRef::as_ref));
        let report = Report::new(bindings.iter().map(AsRef::as_ref), pods);
        if shown.as_ref() != Some(&report) {
            match global.output {
                Some(format) => ui::document(format, &report)?,
                None if io::stdout().is_terminal() => ui::redraw(&lines(&report))?,
                None => ui::print(&[lines(&report), vec![Line::new()]].concat())?,
            }
            shown = Some(report);
        }
        tokio::time::sleep(REDRAW_INTERVAL).await;
    }
    Ok(Exit::Success)
}
