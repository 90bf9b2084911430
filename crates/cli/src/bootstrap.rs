//! `azbind bootstrap`: the operator's own identity and rights, and the chart's values for them.
//!
//! It reads everything before its first write, so a mistake in the input changes nothing, and it
//! writes only what differs, so running it again is safe.
//!
//! ```text
//! Args ─▶ Desired ─▶ preflight ─▶ Observed ─▶ Plan ─▶ apply ─▶ the chart's values
//! ```

mod apply;
mod args;
mod condition;
mod custom_role;
mod desired;
mod directory;
mod observed;
mod plan;
mod preflight;
#[cfg(test)]
mod tests;
mod values;

use anyhow::Context as _;
use azbind_core::azure_profile::{Endpoints, GraphEndpoint};

pub(crate) use self::args::Args;
use self::{args::DEFAULT_NAMESPACE, desired::Desired, observed::Observed, plan::Plan};
use crate::{
    args::Global,
    cloud::{self, Cloud},
    cluster::Cluster,
    exit::{Exit, Outcome},
    issuer,
    ui::{self, Format, Line, Progress},
};

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let namespace = global.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
    let endpoints = cloud::overridden(&Endpoints::of_cloud(args.cloud))?;
    let issuer = match &args.issuer {
        Some(issuer) => issuer.clone(),
        None => (Cluster::connect(global).await?.issuer().await)
            .context("cannot learn the cluster's issuer, so pass --issuer")?,
    };
    if let Some(cause) = issuer::aks::diagnose(&issuer) {
        ui::warning(format_args!(
            "{cause}; {}, and then run bootstrap again",
            issuer::aks::REMEDY
        ));
    }
    let desired = Desired::new(&args, namespace, issuer, &endpoints)?;

    let graph = (!desired.owned.is_empty()).then(|| GraphEndpoint::of_cloud(args.cloud, None));
    let graph = graph.as_ref().map(cloud::overridden_graph).transpose()?;
    let cloud = Cloud::signed_in(&endpoints, graph.as_ref()).await?;
    preflight::check_providers(&cloud, &desired).await?;
    let progress = Progress::start("Reading Azure");
    let roles = preflight::resolve_roles(&cloud, &args.roles, &desired.scopes).await?;
    let observed = Observed::read(&cloud, &desired, &roles).await?;
    drop(progress);

    let plan = Plan::new(&desired, &roles, &observed)?;
    let identity = if args.dry_run {
        plan.steps.iter().for_each(|step| ui::note(&step.preview()));
        observed.identity
    } else {
        apply::apply(&cloud, &plan.steps, observed.identity).await?
    };
    plan.warnings.iter().for_each(ui::warning);

    ui::note(&Line::new());
    ui::note(&Line::new().plain(if args.dry_run {
        "Nothing was written. The chart's values would be:"
    } else {
        "New roles can take ten minutes to work. The chart's values, for `helm install -f`:"
    }));
    let values = values::for_chart(&args, &endpoints, graph.as_ref(), identity.as_ref());
    ui::data(global.output.unwrap_or(Format::Yaml), &values)?;
    Ok(Exit::Success)
}
