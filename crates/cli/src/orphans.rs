//! `azbind orphans`: what this cluster name owns in Azure, with no binding behind it.

mod classify;
mod delete;
mod leftovers;
mod observed;
mod report;
#[cfg(test)]
mod tests;

use std::io::{self, IsTerminal};

use azbind_api::v1alpha1::WorkloadIdentityPolicy;
use azbind_core::{azure::Write, azure_profile::Profile, discover};

use self::{
    observed::{InAzure, InCluster},
    report::{Report, Spared},
};
use crate::{
    args::Global,
    cloud::Cloud,
    cluster::{Cluster, list},
    exit::{BadInput, Exit, Outcome},
    grant_names::GrantNames,
    ui::{self, Line, Progress, count},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The AzureProfile that gives the cluster name, and where to look
    #[arg(long, default_value = "default", value_name = "NAME")]
    profile: String,

    /// Delete what is not spared, after asking
    #[arg(long)]
    delete: bool,

    /// Do not ask
    #[arg(short, long, requires = "delete")]
    yes: bool,

    /// Let identities go even if some places cannot be searched; any roles there are left behind
    #[arg(long)]
    allow_partial_search: bool,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let asks = args.delete && !args.yes;
    if asks && (!io::stdin().is_terminal() || global.output.is_some()) {
        return Err(BadInput(
            "--delete asks first, which needs a terminal and no -o; add --yes".into(),
        )
        .into());
    }
    let cluster = Cluster::connect(global).await?;
    let profile = cluster.profile(&args.profile).await?;
    let cloud = Cloud::of_profile(&profile).await?;
    let search = || find(&cluster, &cloud, &profile, args.allow_partial_search);
    let mut report = search().await?;
    if args.delete && report.deletable().next().is_some() {
        if asks {
            ui::print(&report.lines())?;
            report.warnings().iter().for_each(ui::warning);
            if !confirm(&report)? {
                ui::note(&Line::new().plain("Nothing was deleted."));
                return Ok(Exit::Problem);
            }
            // A binding may have come while the question stood.
            let confirmed = std::mem::replace(&mut report, search().await?);
            for orphan in &mut report.orphans {
                if !confirmed.deletable().any(|old| old.target == orphan.target) {
                    orphan.spared.get_or_insert(Spared::NotConfirmed);
                }
            }
        }
        let write = async |write: &Write| cloud.delete(write).await;
        delete::delete(&cloud.reader(), write, &mut report.orphans).await;
    }
    ui::show(global.output, &report, Report::lines)?;
    report.warnings().iter().for_each(ui::warning);
    Ok(report.exit(args.delete))
}

async fn find(
    cluster: &Cluster,
    cloud: &Cloud,
    profile: &Profile,
    allow_partial_search: bool,
) -> anyhow::Result<Report> {
    let progress = Progress::start("Listing identities and role assignments");
    let policies = list::<WorkloadIdentityPolicy>(&cluster.all()).await?;
    let named = discover::named_scopes(profile, policies.iter().map(|policy| &policy.spec));
    let cluster_name = &profile.spec.cluster_name;
    let tenant = cloud.session.tenant().await?;
    let azure = InAzure::search(&cloud.reader(), tenant, profile, named, &progress).await?;
    let mut names = GrantNames::new(profile.subscription);
    for key in azure.keys_claimed_by(cluster_name) {
        names.look_up(cloud, &key).await;
    }

    // After Azure, so that whatever was found there has its binding in the cluster's lists.
    progress.set("Reading the cluster");
    let in_cluster = InCluster::read(cluster, profile).await?;
    Ok(classify::report(
        profile,
        &azure,
        &in_cluster,
        &names,
        allow_partial_search,
    ))
}

fn confirm(report: &Report) -> io::Result<bool> {
    let cluster = &report.cluster_name;
    let question = format!(
        "To delete {} for good, type the cluster's name, {cluster}:",
        count(report.deletable().count(), "orphan")
    );
    ui::confirm(question, cluster)
}
