//! `azbind quarantine`: makes or lifts a `WorkloadIdentityQuarantine`, and follows the operator.

mod cut;
mod lift;
mod report;
mod target;

pub(crate) use self::{
    cut::cut,
    lift::lift,
    report::{Cut, Lifted},
    target::Target,
};
use crate::{
    args::Global,
    cluster::Cluster,
    exit::{Exit, Outcome},
    ui,
    wait::Timeout,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The binding
    #[arg(required_unless_present = "all")]
    name: Option<String>,

    /// Take every binding of the namespace, present and future
    #[arg(long, conflicts_with = "name")]
    all: bool,

    /// Why; the binding's owners can read it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    /// End the quarantine
    #[arg(long, conflicts_with = "reason")]
    lift: bool,

    /// Give an identity that cannot be replaced its access back at once, and so any stolen token
    #[arg(long, requires = "lift")]
    now: bool,

    #[command(flatten)]
    timeout: Timeout,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let cluster = Cluster::connect(global).await?;
    let target = Target::new(&cluster.namespace, args.name)?;
    let succeeded = if args.lift {
        let lifted = lift(&cluster, &target, args.now, &args.timeout).await?;
        ui::show(global.output, &lifted, Lifted::lines)?;
        lifted.succeeded
    } else {
        let cut = cut(&cluster, &target, args.reason, &args.timeout).await?;
        ui::show(global.output, &cut, Cut::lines)?;
        cut.succeeded
    };
    Ok(Exit::problem_if(!succeeded))
}
