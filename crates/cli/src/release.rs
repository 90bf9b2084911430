//! `azbind release`: lets go of bindings, for somebody who is leaving azbind.
//!
//! A running operator would put its finalizer straight back, so the same write suspends the
//! binding. It also sets `Orphan`, in case somebody clears that and then deletes it.

use anyhow::Context as _;
use azbind_api::{
    keys,
    v1alpha1::{AzureProfile, DeletionPolicy, WorkloadIdentityBinding},
};
use kube::{Api, ResourceExt, api::Patch};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    args::Global,
    cluster::{Cluster, Kind, full_name, get, list, patch_params},
    exit::{Exit, Outcome},
    ui::{self, DIM, Health, Line, Progress},
};

const ATTEMPTS: usize = 10;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).args(["names", "all"]))]
pub(crate) struct Args {
    /// The bindings
    names: Vec<String>,

    /// Every binding of the namespace
    #[arg(long)]
    all: bool,

    /// With --all: every binding of the cluster, and then the profiles
    #[arg(short = 'A', long, requires = "all", conflicts_with = "names")]
    all_namespaces: bool,

    /// Only say what would be released
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    dry_run: bool,
    bindings: Vec<String>,
    profiles: Vec<String>,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let cluster = Cluster::connect(global).await?;
    let mut bindings = Vec::new();
    for name in &args.names {
        bindings.push(cluster.binding(name).await?);
    }
    if args.all {
        bindings = list(&cluster.scoped(args.all_namespaces)).await?;
    }
    let mut profiles: Vec<AzureProfile> = Vec::new();
    if args.all_namespaces {
        profiles = list(&cluster.all()).await?;
    }

    if !args.dry_run {
        let progress = Progress::start("Releasing");
        let spec = json!({"spec": {"suspend": true, "deletionPolicy": DeletionPolicy::Orphan}});
        for binding in &bindings {
            progress.set(format_args!("Releasing {}", full_name(binding)));
            let api = cluster.within::<WorkloadIdentityBinding>(binding.namespace());
            (let_go(&api, binding.name(), spec.clone()).await)
                .with_context(|| format!("cannot release {}", full_name(binding)))?;
        }
        for name in profiles.iter().map(ResourceExt::name_any) {
            (let_go::<AzureProfile>(&cluster.all(), &name, json!({})).await)
                .with_context(|| format!("cannot release AzureProfile {name}"))?;
        }
    }
    let report = Report {
        dry_run: args.dry_run,
        bindings: bindings.iter().map(full_name).collect(),
        profiles: profiles.iter().map(ResourceExt::name_any).collect(),
    };
    ui::show(global.output, &report, lines)?;
    Ok(Exit::Success)
}

/// Applies the patch, and with it takes off azbind's finalizer and no other.
async fn let_go<K: Kind>(api: &Api<K>, name: &str, mut patch: Value) -> anyhow::Result<()> {
    for _ in 0..ATTEMPTS {
        let Some(object) = get(api, name).await? else {
            return Ok(());
        };
        let others: Vec<_> = object
            .finalizers()
            .iter()
            .filter(|f| *f != keys::FINALIZER)
            .collect();
        patch["metadata"] =
            json!({"resourceVersion": object.resource_version(), "finalizers": others});
        match api
            .patch(name, &patch_params(), &Patch::Merge(&patch))
            .await
        {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
            outcome => return Ok(outcome.map(drop)?),
        }
    }
    anyhow::bail!("something keeps changing it; try again")
}

fn lines(report: &Report) -> Vec<Line> {
    let done = if report.dry_run {
        "would release"
    } else {
        "released"
    };
    let bindings = report.bindings.iter().map(|name| ("binding", name));
    let all = bindings.chain(report.profiles.iter().map(|name| ("profile", name)));
    let mut lines: Vec<_> = all
        .map(|(kind, name)| {
            Health::Ok
                .mark()
                .plain(format_args!("{done} {kind} {name}"))
        })
        .collect();
    if report.bindings.is_empty() {
        lines.push(Line::new().plain("There is no binding to release."));
    } else if !report.dry_run {
        let next = "A released binding is suspended. Deleting it leaves Azure and the accounts as they are.";
        lines.push(Line::new().styled(DIM, next));
    }
    lines
}
