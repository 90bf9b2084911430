//! `azbind orphans`: what this cluster name owns in Azure, with no binding behind it.

mod judge;
mod survey;

use std::{
    collections::BTreeSet,
    io::{self, IsTerminal},
};

use azbind_core::{
    azure::{Assignment, Write},
    grants::{GrantId, Held},
};
use serde::Serialize;

use self::{
    judge::{Orphan, Thing},
    survey::Survey,
};
use crate::{
    args::Global,
    cloud::Cloud,
    cluster::Cluster,
    exit::{BadInput, Exit, Outcome, describe},
    ui::{self, BAD, BOLD, DIM, GOOD, Line, Progress, WARN, count},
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
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    cluster_name: String,
    orphans: Vec<Orphan>,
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
    let cloud = Cloud::signed_in(&profile.endpoints).await?;
    let find = async || {
        anyhow::Ok(judge::orphans(
            &Survey::take(&cluster, &cloud, &profile).await?,
        ))
    };
    let mut report = Report {
        cluster_name: profile.spec.cluster_name.clone(),
        orphans: find().await?,
    };
    let agreed: BTreeSet<_> = report.doomed().map(|orphan| orphan.id.clone()).collect();
    if args.delete && !agreed.is_empty() {
        if asks {
            ui::print(&lines(&report))?;
            if !confirm(&report.cluster_name, agreed.len())? {
                ui::note(&Line::new().plain("Nothing was deleted."));
                return Ok(Exit::Problem);
            }
            // A binding may have come while the question stood.
            report.orphans = find().await?;
            for orphan in report
                .orphans
                .iter_mut()
                .filter(|orphan| !agreed.contains(&orphan.id))
            {
                orphan
                    .spared
                    .get_or_insert_with(|| "it was not on the list that you confirmed".into());
            }
        }
        delete(&cloud, &mut report.orphans).await;
    }
    ui::show(global.output, &report, lines)?;
    let failed = report.orphans.iter().any(|orphan| orphan.error.is_some());
    Ok(if failed { Exit::Failure } else { Exit::Success })
}

impl Report {
    fn doomed(&self) -> impl Iterator<Item = &Orphan> {
        self.orphans.iter().filter(|orphan| orphan.spared.is_none())
    }
}

fn confirm(cluster: &str, number: usize) -> io::Result<bool> {
    let question = format!(
        "To delete {} for good, type the cluster's name, {cluster}:",
        count(number, "orphan")
    );
    ui::note(&Line::new().styled(BOLD, question));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim() == cluster)
}

/// They come in the order of deletion: an identity goes last, and only if the rest has gone.
async fn delete(cloud: &Cloud, orphans: &mut [Orphan]) {
    let progress = Progress::start("Deleting");
    let mut stuck = BTreeSet::new();
    for orphan in orphans.iter_mut().filter(|orphan| orphan.spared.is_none()) {
        progress.set(format_args!("Deleting {}", orphan.summary));
        if matches!(orphan.thing, Thing::Identity(_)) && stuck.contains(&orphan.principal) {
            orphan.spared = Some("one of its roles or credentials could not be deleted".into());
            continue;
        }
        match remove(cloud, &orphan.thing).await {
            Ok(()) => orphan.deleted = true,
            Err(error) => {
                stuck.insert(orphan.principal);
                orphan.error = Some(describe(&error));
            }
        }
    }
}

async fn remove(cloud: &Cloud, thing: &Thing) -> anyhow::Result<()> {
    let call = match thing {
        Thing::Identity(id) => Write::DeleteIdentity(id.clone()),
        Thing::Credential(identity, name) => Write::DeleteCredential {
            identity: identity.clone(),
            name: name.clone(),
        },
        Thing::Claim(id, claim) => {
            // There is no ETag, and a listing can lag.
            let current = cloud.assignment(id).await?;
            let Some(current) = current.filter(|current| current.claims.contains(claim)) else {
                return Ok(());
            };
            let claims = current.claims.without(|other| other == claim);
            if claims.is_empty() {
                Write::DeleteGrant(GrantId::ArmRole(current.id))
            } else {
                Write::PutGrant(Held::ArmRole(Assignment { claims, ..current }))
            }
        }
    };
    cloud.write(call).await.map(drop)
}

fn lines(report: &Report) -> Vec<Line> {
    let name = &report.cluster_name;
    if report.orphans.is_empty() {
        return vec![Line::new().plain(format_args!("Cluster {name} has no orphans."))];
    }
    let mut lines = Vec::new();
    for owner in BTreeSet::from_iter(report.orphans.iter().map(|orphan| &orphan.binding)) {
        lines.push(
            Line::new().styled(
                BOLD,
                owner
                    .as_deref()
                    .unwrap_or("(the binding's name is not recorded)"),
            ),
        );
        for orphan in report
            .orphans
            .iter()
            .filter(|orphan| orphan.binding == *owner)
        {
            let (style, state, why) = match (&orphan.error, &orphan.spared) {
                (Some(error), _) => (BAD, "failed", Some(error)),
                (_, Some(why)) => (DIM, "spared", Some(why)),
                _ if orphan.deleted => (GOOD, "deleted", None),
                _ => (WARN, "orphan", orphan.note.as_ref()),
            };
            let head = Line::new().styled(style, format_args!("  {state:<8}"));
            lines.push(head.plain(format_args!("{:<11}{}", orphan.kind, orphan.summary)));
            lines.extend(why.map(|why| Line::new().styled(DIM, format_args!("{:21}{why}", ""))));
        }
        lines.push(Line::new());
    }
    let deleted = report
        .orphans
        .iter()
        .filter(|orphan| orphan.deleted)
        .count();
    let (left, spared) = (
        report.doomed().count() - deleted,
        report.orphans.len() - report.doomed().count(),
    );
    lines.push(Line::new().plain(format_args!(
        "Cluster {name}: {left} that --delete removes, {spared} spared, {deleted} deleted."
    )));
    lines
}
