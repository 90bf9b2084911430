//! `azbind import`: bindings and policies for accounts that got their identity without azbind.
//!
//! Whether a person, Terraform or Azure Service Operator set them up, the result is the same: a
//! client id on an account, and an identity in Azure that has it.

mod accounts;
mod existing;
mod former_manager;
mod manifests;
mod next_steps;
mod other_kinds;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::v1alpha1::{AzureProfile, WorkloadIdentityBinding};
use azbind_core::{
    arm::{Scope, SubscriptionId},
    azure_profile::Profile,
    discover,
    grants::{LedgerKey, Place},
    restart::PodSummary,
};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use serde_json::json;

use self::{accounts::AccountGroup, existing::Existing, former_manager::AsoObject};
use crate::{
    args::Global,
    cloud::Cloud,
    cluster::{Cluster, get, list},
    exit::{BadInput, Exit, Outcome, describe},
    grant_names::GrantNames,
    other_grants::OtherGrants,
    ui::{self, Format, Line, Progress, count},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The accounts [default: every annotated one in the namespace]
    accounts: Vec<String>,

    /// Take the accounts of every namespace
    #[arg(short = 'A', long, conflicts_with = "accounts")]
    all_namespaces: bool,

    /// Take the identities over, with their credentials and grants, and do not just borrow them
    #[arg(long)]
    adopt: bool,

    /// Print how Terraform lets go, also where nothing shows that it made an identity
    #[arg(long, requires = "adopt")]
    terraform: bool,

    /// The AzureProfile that the bindings are to use
    #[arg(long, default_value = "default", value_name = "NAME")]
    profile: String,

    /// Also look for identities and roles in this subscription
    #[arg(long = "subscription", value_name = "GUID")]
    subscriptions: Vec<SubscriptionId>,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let cluster = Cluster::connect(global).await?;
    let progress = Progress::start("Reading the cluster");
    let profile = cluster.profile(&args.profile).await?;
    let bindings: Vec<WorkloadIdentityBinding> = list(&cluster.scoped(args.all_namespaces)).await?;
    let accounts = read_accounts(&cluster, &args).await?;
    let (groups, mut skipped) = accounts::group(accounts, &bindings, !args.accounts.is_empty());
    let (mut imported, mut unsearched) = (Vec::new(), Vec::new());
    if !groups.is_empty() {
        let results;
        (results, unsearched) = read_existing(&cluster, &profile, &args, groups, &progress).await?;
        for result in results {
            match result {
                Ok(existing) => imported.push(existing),
                Err(why) => skipped.push(why),
            }
        }
    }
    let in_aso = match args.adopt {
        true => AsoObject::list(&cluster).await.unwrap_or_else(|error| {
            unsearched.push(format!(
                "{}, so Azure Service Operator may own these",
                describe(&error)
            ));
            Vec::new()
        }),
        false => Vec::new(),
    };
    drop(progress);

    let objects = manifests::write(&imported, &profile, &bindings);
    match global.output {
        Some(Format::Json) => ui::data(
            Format::Json,
            &json!({"apiVersion": "v1", "kind": "List", "items": objects}),
        )?,
        _ => objects
            .iter()
            .try_for_each(|object| ui::document(Format::Yaml, object))?,
    }
    let warnings = imported.iter().flat_map(|found| found.warnings(&profile));
    warnings.chain(unsearched).for_each(ui::warning);
    skipped.iter().for_each(ui::error);
    ui::note(&Line::new().plain(match imported.len() {
        0 if skipped.is_empty() => "No account here has a client id and no binding.".into(),
        0 => "Nothing was imported.".into(),
        number => format!("Wrote {}.", count(number, "binding")),
    }));
    for line in next_steps::lines(&imported, &profile, &in_aso, args.terraform) {
        ui::note(&Line::new().plain(line));
    }
    Ok(Exit::problem_if(!skipped.is_empty()))
}

async fn read_accounts(cluster: &Cluster, args: &Args) -> anyhow::Result<Vec<ServiceAccount>> {
    let api = cluster.scoped(args.all_namespaces);
    if args.accounts.is_empty() {
        return list(&api).await;
    }
    let mut accounts = Vec::new();
    for name in BTreeSet::from_iter(&args.accounts) {
        let namespace = &cluster.namespace;
        let missing = || {
            BadInput(format!(
                "namespace {namespace} has no ServiceAccount {name}"
            ))
        };
        accounts.push(get(&api, name).await?.ok_or_else(missing)?);
    }
    Ok(accounts)
}

/// What each group has today, or why it is skipped, and where the search could not look. A failed
/// listing of what goes into a binding ends the command: it must not be written from a part.
async fn read_existing(
    cluster: &Cluster,
    profile: &Profile,
    args: &Args,
    groups: Vec<AccountGroup>,
    progress: &Progress,
) -> anyhow::Result<(Vec<Result<Existing, String>>, Vec<String>)> {
    progress.set("Listing identities");
    let cloud = Cloud::of_profile(profile).await?;
    let reader = cloud.reader();
    let subscriptions = args.subscriptions.iter().chain([&profile.subscription]);
    let scopes = subscriptions.copied().map(Scope::of_subscription).collect();
    let identities = discover::identities(&reader, &scopes).await.complete()?;
    let places = Vec::from_iter(scopes.iter().cloned().map(Place::ArmRole));
    progress.set("Listing vaults and Cosmos DB accounts");
    let mut others = OtherGrants::search(&reader, profile.graph.is_some(), &scopes).await;
    let profiles = list::<AzureProfile>(&cluster.all()).await?.into_iter();
    let operator_ids = Vec::from_iter(profiles.filter_map(|profile| profile.status?.client_id));

    let mut names = GrantNames::new(profile.subscription);
    let mut results = Vec::<Result<Existing, String>>::new();
    for group in groups {
        let client_id = group.client_id;
        progress.set(format_args!("Reading the roles of client id {client_id}"));
        let identity = match group.find_identity(&identities, &scopes, &operator_ids) {
            Ok(identity) => identity.clone(),
            Err(why) => {
                results.push(Err(why));
                continue;
            }
        };
        let grants = discover::grants_of(&reader, identity.principal_id, &places).await;
        let mut grants = grants.complete()?;
        grants.extend(others.of(&reader, identity.principal_id).await);
        for held in &grants {
            names.look_up(&cloud, &held.key()).await;
        }
        let credentials = discover::credentials(&reader, &identity.id).await?;
        let pods = list::<Pod>(&cluster.within(&group.namespace)).await?;
        let pods = Vec::from_iter(pods.iter().filter_map(PodSummary::of));
        let mut existing = Existing::new(group, identity, credentials, grants, &names, &pods);
        if let Ok(existing) = &mut existing
            && args.adopt
        {
            let unsupported = unsupported_grants(&cloud, existing).await;
            existing.adopt(results.iter().flatten(), &unsupported);
        }
        results.push(existing);
    }
    let gaps = BTreeSet::from_iter(others.gaps.iter().map(|gap| gap.listing.to_string()));
    let describe = |listing| format!("cannot list {listing}, so the identities may have more");
    Ok((results, gaps.iter().map(describe).collect()))
}

/// Those that no binding can ask for, such as a dynamic group, each with the cause.
async fn unsupported_grants(cloud: &Cloud, existing: &Existing) -> BTreeMap<LedgerKey, String> {
    let mut unsupported = BTreeMap::new();
    for held in existing
        .grants
        .iter()
        .filter_map(|(_, held)| held.as_ledger())
    {
        let key = &held.id.key;
        if let Ok(Some(target)) = cloud.target(key.target()).await
            && let Err(problem) = key.check(&target)
        {
            unsupported.insert(key.clone(), problem.cause);
        }
    }
    unsupported
}
