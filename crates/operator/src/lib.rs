//! The azbind operator: watch, observe, carry out the plan, report.
//!
//! Every replica fills its caches and serves probes. The one that holds the lease also runs the
//! reconcilers, which are stopped by being dropped: each of their steps is safe to cut.

mod args;
mod backoff;
mod bindings;
mod cache;
mod client;
mod context;
mod events;
mod guard;
mod http;
mod leader;
mod metrics;
mod policies;
mod preflight;
mod profiles;
mod quarantines;
mod sessions;
mod statuses;
mod templates;
mod watch;
mod workloads;

use std::{io, process::ExitCode, sync::Arc};

use anyhow::{Context as _, anyhow};
use clap::Parser;
use tokio::{
    runtime,
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tracing::{error, info};
use tracing_subscriber::{fmt, prelude::*};

use crate::{
    args::{Args, LogFormat},
    cache::{Cache, Pods, Watched},
    context::Context,
    events::Events,
    leader::{Elector, Leadership},
    metrics::Metrics,
    sessions::Sessions,
};

/// The work is nearly all waiting, and each thread costs memory.
const WORKER_THREADS: usize = 2;

/// Runs the operator with the process's arguments, until SIGTERM or SIGINT.
pub fn main() -> ExitCode {
    let args = Args::parse();
    start_logging(&args);
    // This fails only if a provider is installed already.
    #[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let outcome = runtime::Builder::new_multi_thread()
        .worker_threads(WORKER_THREADS)
        .enable_all()
        .build()
        .context("cannot start threads")
        .and_then(|runtime| {
            let outcome = runtime.block_on(run(args));
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start_logging(args: &Args) {
    let output = fmt::layer().with_writer(io::stderr).with_ansi(false);
    let output = match args.log_format {
        LogFormat::Json => output
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
        LogFormat::Text => output.boxed(),
    };
    tracing_subscriber::registry()
        .with(output)
        .with(args.log_level.clone())
        .init();
}

async fn run(args: Args) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let client = client::connect().await?;
    let namespace = args.namespace.as_deref();
    let namespace = namespace.unwrap_or(client.default_namespace()).to_owned();
    info!(version = env!("CARGO_PKG_VERSION"), namespace, "starting");

    let mut elector = args
        .leader_election
        .then(|| Elector::new(client.clone(), &namespace));
    let outcome = tokio::select! {
        outcome = operate(args, client, namespace, elector.as_mut()) => outcome,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    info!("stopping");
    if let Some(elector) = elector {
        elector.release().await;
    }
    outcome
}

/// Returns only with an error.
async fn operate(
    args: Args,
    client: kube::Client,
    namespace: String,
    elector: Option<&mut Elector>,
) -> anyhow::Result<()> {
    let leadership = elector
        .as_deref()
        .map_or_else(Leadership::unopposed, Elector::leadership);
    let loaded = http::Loaded::default();
    let mut background = Tasks::default();
    let listener = http::listen(args.http_address).await?;
    background.spawn("the HTTP server", http::serve(listener, loaded.clone()));

    preflight::check(&client, args.leader_election.then_some(&namespace)).await?;

    let client = client::fenced(client, leadership.clone());
    let (cache, watches) = Cache::new(&client, &namespace);
    background.spawn("the watches", watches);
    let metrics = Metrics::default();
    let sessions = Sessions::new(
        args.azure,
        args.tuning.pace,
        args.tuning.clock_speed,
        kube::Api::namespaced(client.clone(), &namespace),
        Watched::clone(&cache.profiles),
        metrics.clone(),
        leadership.clone(),
    )?;
    background.spawn(
        "the issuer reader",
        sessions.issuer.clone().follow(client.clone()),
    );
    let (pods, pod_watches) = Pods::new(&client);
    background.spawn("the pod watches", pod_watches);
    let cx = Arc::new(Context {
        events: Events::new(client.clone()),
        metrics,
        sessions,
        tuning: args.tuning,
        client,
        cache,
        pods,
        namespace,
    });

    let work = async {
        cx.cache.loaded().await;
        cx.sessions.issuer.loaded().await;
        cx.pods.loaded().await;
        loaded.set((cx.clone(), leadership)).ok();
        info!("caches loaded");
        lead(&cx, elector).await
    };
    Err(tokio::select! {
        error = work => error,
        error = background.first_to_end() => error,
    })
}

/// A replica that loses the lease stands by again: exiting would turn an outage of the API
/// server into a crash loop whose back-off outlasts it.
async fn lead(cx: &Arc<Context>, elector: Option<&mut Elector>) -> anyhow::Error {
    let Some(elector) = elector else {
        return reconcile(cx).await;
    };
    loop {
        elector.acquire().await;
        tokio::select! {
            error = reconcile(cx) => return error,
            () = elector.hold() => {}
        }
    }
}

async fn reconcile(cx: &Arc<Context>) -> anyhow::Error {
    let mut reconcilers = Tasks::default();
    reconcilers.spawn("the quarantine reconciler", quarantines::run(cx.clone()));
    reconcilers.spawn("the binding reconciler", bindings::run(cx.clone()));
    reconcilers.spawn("the profile reconciler", profiles::run(cx.clone()));
    reconcilers.spawn("the workload reconciler", workloads::run(cx.clone()));
    reconcilers.spawn("the policy reconciler", policies::run(cx.clone()));
    reconcilers.spawn("the template reconciler", templates::run(cx.clone()));
    reconcilers.spawn("the guard's index", guard::run(cx.clone()));
    reconcilers.first_to_end().await
}

/// Tasks that should never end. Dropping this stops them.
#[derive(Default)]
struct Tasks(JoinSet<&'static str>);

impl Tasks {
    fn spawn(&mut self, name: &'static str, task: impl Future + Send + 'static) {
        self.0.spawn(async move {
            task.await;
            name
        });
    }

    async fn first_to_end(&mut self) -> anyhow::Error {
        match self.0.join_next().await {
            Some(Ok(name)) => anyhow!("{name} stopped unexpectedly"),
            Some(Err(panic)) => panic.into(),
            None => std::future::pending().await,
        }
    }
}
