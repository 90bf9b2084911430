//! `azbind rotate`: a quarantine and its lifting in a row, which replaces the principal.

use std::io::{self, IsTerminal};

use azbind_api::{
    conditions::{kind, reason},
    v1alpha1::{WorkloadIdentityBinding, WorkloadIdentityQuarantine},
};
use azbind_core::reconcile::CREDENTIAL_KIND;
use serde::Serialize;

use crate::{
    args::Global,
    cluster::{Cluster, list},
    exit::{BadInput, Exit, Outcome},
    quarantine::{self, Cut, Lifted, Target},
    ui::{self, Line},
    wait::Timeout,
};

/// Tells the quarantine of an interrupted rotation from one that must not be lifted.
const REASON: &str = "azbind rotate";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The binding
    name: String,

    /// Do not ask first
    #[arg(long)]
    yes: bool,

    #[command(flatten)]
    timeout: Timeout,
}

#[derive(Serialize)]
struct Report {
    /// The binding is ready on a new principal, and nothing is left of the old one's access.
    succeeded: bool,
    cut: Cut,
    /// Absent if the cut did not end in time.
    lift: Option<Lifted>,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    if !args.yes && (!io::stdin().is_terminal() || global.output.is_some()) {
        let text = "rotate asks first, which needs a terminal and no -o; add --yes";
        return Err(BadInput(text.into()).into());
    }
    let cluster = Cluster::connect(global).await?;
    let binding = cluster.binding(&args.name).await?;
    let target = Target::new(&cluster.namespace, Some(args.name))?;
    let mut quarantines = list::<WorkloadIdentityQuarantine>(&cluster.all()).await?;
    quarantines.retain(|quarantine| target.is_in(quarantine));
    if let Some(obstacle) = obstacle(&binding, &quarantines) {
        return Err(BadInput(format!("cannot rotate {target}: {obstacle}")).into());
    }
    if !args.yes && !confirm(&binding)? {
        ui::note(&Line::new().plain("Nothing was changed."));
        return Ok(Exit::Problem);
    }

    let cut = quarantine::cut(&cluster, &target, Some(REASON.into()), &args.timeout).await?;
    let lift = match cut.has_timed_out() {
        true => None,
        false => Some(quarantine::lift(&cluster, &target, false, &args.timeout).await?),
    };
    let returned = lift.as_ref().and_then(|lift| lift.bindings.first());
    let report = Report {
        succeeded: cut.succeeded && returned.is_some_and(|one| one.reason == reason::SUCCEEDED),
        cut,
        lift,
    };
    ui::show(global.output, &report, |report| {
        let again = || vec![Line::new().plain("Run the command again to go on.")];
        let mut lines = report.lift.as_ref().map_or_else(again, Lifted::lines);
        lines.extend(report.cut.lines());
        lines
    })?;
    Ok(Exit::problem_if(!report.succeeded))
}

/// Why the outage would not be short, or would not end with a new principal.
fn obstacle(
    binding: &WorkloadIdentityBinding,
    quarantines: &[WorkloadIdentityQuarantine],
) -> Option<String> {
    let mut others = quarantines
        .iter()
        .filter(|q| q.spec.reason.as_deref() != Some(REASON));
    if let Some(other) = others.next() {
        let name = other.name();
        return Some(format!(
            "it is in quarantine {name}, and lifting that rotates it"
        ));
    }
    let status = binding.status.clone().unwrap_or_default();
    let mut unmanaged = status.unmanaged_grants.iter();
    let cause = if (binding.spec.identity.as_ref()).is_some_and(|it| it.existing.is_some()) {
        "azbind did not create its identity, so others may depend on the client id; drop \
         spec.identity.existing, or use `azbind quarantine`"
    } else if !status.other_credentials.is_empty() || unmanaged.any(|g| g.kind == CREDENTIAL_KIND) {
        "another cluster or somebody else signs in as its identity too, as `azbind status` shows; \
         remove that credential, or use `azbind quarantine`"
    } else if binding.spec.suspend || quarantines.is_empty() && !binding.holds(kind::READY) {
        "it is suspended or not ready, and so would not come back; see `azbind doctor`, or use \
         `azbind quarantine`"
    } else {
        return None;
    };
    Some(cause.into())
}

fn confirm(binding: &WorkloadIdentityBinding) -> io::Result<bool> {
    let name = binding.name();
    ui::confirm(
        format_args!(
            "Its pods lose their access until they have restarted with a new client id. To go on, \
             type the binding's name, {name}:"
        ),
        name,
    )
}
