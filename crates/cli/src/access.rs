//! `azbind access`: all that each workload can reach, as Azure shows it to the user.

mod csv;
mod mermaid;
mod report;
mod search;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::{arm::Scope, azure_profile::Profile, marks::Account, restart::PodSummary};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use self::{
    report::{Report, Workloads},
    search::{Holder, InAzure},
};
use crate::{
    args::Global,
    cloud::Cloud,
    cluster::{Cluster, Selection, is_forbidden, list},
    exit::{BadInput, Outcome},
    grant_names::GrantNames,
    ui::{self, Format, Progress},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,

    /// Only what reaches this resource, from any namespace unless NAME or -n is given
    #[arg(long, value_name = "SCOPE")]
    scope: Option<String>,
}

pub(crate) async fn run(
    global: &Global,
    Args {
        mut selection,
        scope,
    }: Args,
) -> Outcome {
    // "Who reaches this?" would get a wrong answer from the context's namespace alone.
    selection.all_namespaces |=
        scope.is_some() && selection.name.is_none() && global.namespace.is_none();
    let cluster = Cluster::connect(global).await?;
    let progress = Progress::start("Reading the cluster");
    let bindings = cluster.bindings(&selection).await?;
    let mut report = Report::new(describe(&selection, &cluster.namespace), &bindings);
    let holders = Vec::from_iter(bindings.iter().flat_map(Holder::all_of));
    let profiles = read_profiles(&cluster, &bindings).await?;
    let scope = scope
        .map(|text| parse_scope(&text, &profiles))
        .transpose()?;
    let workloads = read_workloads(&cluster, &selection, &holders, &mut report).await?;

    for (profile, holders) in by_cloud(&profiles, &holders) {
        let cloud = Cloud::of_profile(profile).await?;
        let (reader, tenant) = (cloud.reader(), cloud.session.tenant().await?);
        let azure = InAzure::search(
            &reader,
            tenant,
            profile,
            &holders,
            scope.as_ref(),
            &progress,
        )
        .await;
        progress.set("Looking up the names of roles");
        let mut names = GrantNames::new(profile.subscription);
        for key in azure.keys() {
            names.look_up(&cloud, &key).await;
        }
        report.add(&holders, &azure, &workloads, &names);
    }
    drop(progress);

    match global.output {
        Some(Format::Csv) => ui::verbatim(&csv::write(&report)?)?,
        Some(Format::Mermaid) => ui::verbatim(&mermaid::write(&report))?,
        format => ui::show(format, &report, text::lines)?,
    }
    if global.output.is_some() {
        let warn = |place| ui::warning(format_args!("not searched: {place}"));
        report.unsearched.iter().for_each(warn);
    }
    Ok(report.exit())
}

fn describe(selection: &Selection, namespace: &str) -> String {
    match &selection.name {
        Some(name) => format!("binding {namespace}/{name}"),
        None if selection.all_namespaces => "the bindings of every namespace".into(),
        None => format!("the bindings of namespace {namespace}"),
    }
}

async fn read_profiles(
    cluster: &Cluster,
    bindings: &[WorkloadIdentityBinding],
) -> anyhow::Result<Vec<Profile>> {
    let records = bindings.iter().flat_map(|binding| binding.inventory());
    let mut profiles = Vec::new();
    for name in BTreeSet::from_iter(records.map(|record| &record.profile)) {
        profiles.push(cluster.profile(name).await?);
    }
    Ok(profiles)
}

/// Takes a scope as a binding would write it, unless that could mean several.
fn parse_scope(text: &str, profiles: &[Profile]) -> Result<Scope, BadInput> {
    let resolved = profiles
        .iter()
        .map(|p| Scope::resolve(text, &p.context("")));
    let mut scopes = BTreeSet::from_iter(resolved.flatten());
    let scope = match (scopes.pop_first(), scopes.is_empty()) {
        (Some(scope), true) => scope,
        _ => text.trim().parse().map_err(|cause| {
            BadInput(format!("--scope {text:?} {cause}; pass the whole ARM id"))
        })?,
    };
    if scope.subscription().is_none() {
        let why = "--scope takes no management group; pass each of its subscriptions";
        return Err(BadInput(why.into()));
    }
    Ok(scope)
}

/// Profiles that reach Azure in the same way share one search.
fn by_cloud<'p, 'h>(
    profiles: &'p [Profile],
    holders: &[Holder<'h>],
) -> Vec<(&'p Profile, Vec<Holder<'h>>)> {
    let mut searches = Vec::<(&Profile, Vec<_>)>::new();
    for profile in profiles {
        let own = holders.iter().filter(|h| h.record.profile == profile.name);
        let is_alike = |other: &Profile| {
            (&other.endpoints, &other.graph) == (&profile.endpoints, &profile.graph)
        };
        match searches.iter_mut().find(|(other, _)| is_alike(other)) {
            Some((_, holders)) => holders.extend(own.cloned()),
            None => searches.push((profile, own.cloned().collect())),
        }
    }
    searches
}

/// Any pod of a trusted account can sign in, whatever its labels and variables say.
async fn read_workloads(
    cluster: &Cluster,
    selection: &Selection,
    holders: &[Holder<'_>],
    report: &mut Report,
) -> anyhow::Result<Workloads> {
    let accounts = holders.iter().flat_map(Holder::accounts);
    let namespaces = BTreeSet::from_iter(accounts.map(|account| account.namespace));
    let apis = match selection.all_namespaces {
        true => vec![("every namespace".into(), cluster.all::<Pod>())],
        false => Vec::from_iter(
            namespaces
                .iter()
                .map(|n| (format!("namespace {n}"), cluster.within(n))),
        ),
    };
    let mut workloads = BTreeMap::<_, BTreeSet<_>>::new();
    for (place, api) in apis {
        let pods = match list(&api).await {
            Err(error) if is_forbidden(&error) => {
                (report.unsearched).insert(format!("the pods of {place}, which you may not list"));
                continue;
            }
            pods => pods?,
        };
        for pod in &pods {
            if let Some((namespace, summary)) = pod.namespace().zip(PodSummary::of(pod)) {
                let name = summary.account.into();
                let workloads = workloads.entry(Account { namespace, name }).or_default();
                workloads.insert(summary.workload.to_string());
            }
        }
    }
    Ok(workloads)
}
