//! `azbind status`: each binding's chain as a tree, from the cluster alone.

mod chain;

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    time::Duration,
};

use azbind_api::WorkloadIdentityBinding;
use azbind_core::restart::PodSummary;
use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    runtime::{WatchStreamExt, reflector, watcher},
};
use serde::Serialize;

use self::chain::{Chain, Link};
use crate::{
    args::Global,
    cluster::{Cluster, Selection, is_forbidden, list},
    exit::{Exit, Outcome},
    ui::{self, BOLD, DIM, Health, Line, Progress},
};

/// A rollout changes many pods at once, and one picture of that is enough.
const CALM: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,

    /// Keep running, and show every change
    #[arg(short, long)]
    watch: bool,
}

#[derive(PartialEq, Serialize)]
struct Report {
    bindings: Vec<Chain>,
}

impl Report {
    /// `pods` is `None` for somebody who may not list them.
    fn new<'a>(
        bindings: impl IntoIterator<Item = &'a WorkloadIdentityBinding>,
        pods: Option<impl IntoIterator<Item = &'a Pod>>,
    ) -> Self {
        let pods = pods.map(|pods| {
            let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
            for pod in pods {
                by_namespace
                    .entry(pod.namespace())
                    .or_default()
                    .extend(PodSummary::of(pod));
            }
            by_namespace
        });
        let chain = |binding: &WorkloadIdentityBinding| {
            let beside = |pods: &'_ BTreeMap<_, Vec<_>>| {
                pods.get(&binding.metadata.namespace)
                    .cloned()
                    .unwrap_or_default()
            };
            Chain::of(binding, pods.as_ref().map(beside).as_deref())
        };
        let mut bindings: Vec<_> = bindings.into_iter().map(chain).collect();
        bindings.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        Self { bindings }
    }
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
        tokio::time::sleep(CALM).await;
    }
    Ok(Exit::Success)
}

fn lines(report: &Report) -> Vec<Line> {
    if report.bindings.is_empty() {
        return vec![Line::new().plain("There is no binding here. -A looks in every namespace.")];
    }
    let trees: Vec<_> = report.bindings.iter().map(tree).collect();
    trees.join(&Line::new())
}

fn tree(chain: &Chain) -> Vec<Line> {
    let title = (chain.health.mark())
        .styled(BOLD, format_args!("{}/{}  ", chain.namespace, chain.name))
        .styled(chain.health.style(), &chain.reason);
    let mut lines = vec![match chain.health {
        Health::Ok => title,
        _ => title.plain(format_args!(": {}", chain.message)),
    }];
    let mut branches = vec![
        ("identity", &chain.identities),
        ("credentials", &chain.credentials),
        ("roles", &chain.roles),
        ("accounts", &chain.accounts),
        ("config map", &chain.config_maps),
        ("workloads", &chain.workloads),
    ];
    branches.retain(|(_, links)| !links.is_empty());
    for (index, (title, links)) in branches.iter().enumerate() {
        let (fork, trunk) = twig(index, branches.len());
        lines.push(Line::new().styled(DIM, fork).plain(title));
        for (
            index,
            Link {
                name,
                health,
                detail,
            },
        ) in links.iter().enumerate()
        {
            let (fork, _) = twig(index, links.len());
            let line = Line::new()
                .styled(DIM, format_args!("{trunk}{fork}"))
                .then(&health.mark())
                .plain(name);
            let style = if *health == Health::Ok {
                DIM
            } else {
                health.style()
            };
            lines.push(if detail.is_empty() {
                line
            } else {
                line.styled(style, format_args!("  {detail}"))
            });
        }
    }
    lines
}

/// What leads to an entry, and what runs past the entries below it.
fn twig(index: usize, of: usize) -> (&'static str, &'static str) {
    if index + 1 == of {
        ("└─ ", "   ")
    } else {
        ("├─ ", "│  ")
    }
}
