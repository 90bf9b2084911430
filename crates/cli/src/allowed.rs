//! `azbind allowed`: what a namespace may ask for.

mod report;
#[cfg(test)]
mod tests;
mod text;

use azbind_api::v1alpha1::{AzureProfile, WorkloadIdentityPolicy};
use azbind_core::{azure_profile::Profile, request::References};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;

use self::report::Report;
use crate::{
    args::Global,
    cluster::{Cluster, get, is_forbidden, list},
    exit::{BadInput, Exit, Outcome},
    ui,
};

pub(crate) async fn run(global: &Global) -> Outcome {
    let cluster = Cluster::connect(global).await?;
    let report =
        read(&cluster).await.map_err(|error| {
            match is_forbidden(&error) {
        true => error.context(
            "this needs the ClusterRole azbind-policy-reader; ask a cluster administrator to set \
             policyReader in the chart's values",
        ),
        false => error,
    }
        })?;
    ui::show(global.output, &report, text::lines)?;
    Ok(Exit::Success)
}

async fn read(cluster: &Cluster) -> anyhow::Result<Report> {
    let name = &cluster.namespace;
    let policies: Vec<WorkloadIdentityPolicy> = list(&cluster.all()).await?;
    let profiles: Vec<AzureProfile> = list(&cluster.all()).await?;
    let namespace = get::<Namespace>(&cluster.all(), name).await?;
    let namespace =
        namespace.ok_or_else(|| BadInput(format!("there is no namespace {name}; check -n")))?;
    let references = References {
        templates: cluster.templates().await?,
        ..References::of_namespace(name, namespace.labels().clone())
    };
    // What is allowed does not depend on the issuer.
    let profiles = profiles.iter().flat_map(|p| Profile::new(p, Some("")));
    Ok(Report::new(name, &policies, profiles, &references))
}
