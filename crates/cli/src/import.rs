//! `azbind import`: bindings and policies for accounts that got their identity without azbind.
//!
//! Whether a person, Terraform or Azure Service Operator set them up, the result is the same: a
//! client id on an account, and an identity in Azure that has it.

mod manifests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context as _;
use azbind_api::{AzureProfile, WorkloadIdentityBinding, keys::azwi};
use azbind_core::{
    arm::{ClientId, Scope, SubscriptionId},
    azure::Identity,
    marks::Account,
    profile::Profile,
    restart::PodSummary,
};
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use kube::ResourceExt;
use serde_json::json;

use self::manifests::{Adoption, Role};
use crate::{
    args::Global,
    cloud::{Cloud, relative},
    cluster::{Cluster, get, list},
    exit::{BadInput, Exit, Outcome},
    roles,
    ui::{self, Format, Line, Progress, count},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The accounts [default: every annotated one in the namespace]
    accounts: Vec<String>,

    /// Take the accounts of every namespace
    #[arg(short = 'A', long, conflicts_with = "accounts")]
    all_namespaces: bool,

    /// The AzureProfile that the bindings are to use
    #[arg(long, default_value = "default", value_name = "NAME")]
    profile: String,

    /// Also look for identities and roles in this subscription
    #[arg(long = "subscription", value_name = "GUID")]
    subscriptions: Vec<SubscriptionId>,
}

/// What the user should know. `skipped` ones fail the command.
#[derive(Default)]
struct Remarks {
    warnings: Vec<String>,
    skipped: Vec<String>,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let cluster = Cluster::connect(global).await?;
    let progress = Progress::start("Reading the cluster");
    let profile = cluster.profile(&args.profile).await?;
    let bindings: Vec<WorkloadIdentityBinding> = list(&cluster.scoped(args.all_namespaces)).await?;
    let mut remarks = Remarks::default();
    let groups = annotated(&cluster, &args, &bindings, &mut remarks).await?;

    let mut adoptions = Vec::new();
    if !groups.is_empty() {
        progress.set("Listing identities");
        let source = Source::open(&cluster, &profile, &args.subscriptions).await?;
        for ((namespace, client_id), accounts) in groups {
            progress.set(format_args!("Reading the roles of client id {client_id}"));
            adoptions.extend(
                source
                    .adopt(&namespace, client_id, accounts, &mut remarks)
                    .await?,
            );
        }
    }
    drop(progress);

    let objects = manifests::write(&adoptions, &profile, &bindings);
    match global.output {
        Some(Format::Json) => ui::data(
            Format::Json,
            &json!({"apiVersion": "v1", "kind": "List", "items": objects}),
        )?,
        _ => objects
            .iter()
            .try_for_each(|object| ui::document(Format::Yaml, object))?,
    }
    remarks.warnings.iter().for_each(ui::warning);
    remarks.skipped.iter().for_each(ui::error);
    ui::note(&Line::new().plain(match adoptions.len() {
        0 if remarks.skipped.is_empty() => "No account here has a client id and no binding.".into(),
        0 => "Nothing was imported.".into(),
        number => format!(
            "Wrote {}. Before applying, let the operator manage credentials on their identities: \
             `azbind bootstrap --existing-identity ID`.",
            count(number, "binding")
        ),
    }));
    Ok(Exit::problem_if(!remarks.skipped.is_empty()))
}

/// The accounts to import, by namespace and client id.
async fn annotated(
    cluster: &Cluster,
    args: &Args,
    bindings: &[WorkloadIdentityBinding],
    remarks: &mut Remarks,
) -> anyhow::Result<BTreeMap<(String, ClientId), Vec<ServiceAccount>>> {
    let api = cluster.scoped::<ServiceAccount>(args.all_namespaces);
    let mut accounts = if args.accounts.is_empty() {
        list(&api).await?
    } else {
        Vec::new()
    };
    for name in BTreeSet::from_iter(&args.accounts) {
        let missing = || {
            BadInput(format!(
                "namespace {} has no ServiceAccount {name}",
                cluster.namespace
            ))
        };
        accounts.push(get(&api, name).await?.ok_or_else(missing)?);
    }
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for account in accounts {
        let (namespace, name) = (account.namespace().unwrap_or_default(), account.name_any());
        let is_bound = bindings
            .iter()
            .any(|b| b.namespace() == namespace && b.annotates(&name));
        let problem = match account
            .annotations()
            .get(azwi::CLIENT_ID)
            .map(|id| id.parse())
        {
            Some(Ok(client_id)) if !is_bound => {
                groups
                    .entry((namespace, client_id))
                    .or_default()
                    .push(account);
                continue;
            }
            Some(Err(error)) if !is_bound => format!("its client id {error}"),
            _ if args.accounts.is_empty() => continue,
            None if !is_bound => format!("it has no annotation {}", azwi::CLIENT_ID),
            _ => "it has a binding already".into(),
        };
        remarks
            .skipped
            .push(format!("skipped {namespace}/{name}: {problem}"));
    }
    Ok(groups)
}

struct Source<'a> {
    cluster: &'a Cluster,
    profile: &'a Profile,
    cloud: Cloud,
    subscriptions: BTreeSet<Scope>,
    identities: Vec<Identity>,
    /// As whom the operator acts.
    own_client_ids: Vec<String>,
}

impl<'a> Source<'a> {
    async fn open(
        cluster: &'a Cluster,
        profile: &'a Profile,
        more: &[SubscriptionId],
    ) -> anyhow::Result<Self> {
        let cloud = Cloud::signed_in(&profile.endpoints).await?;
        let subscriptions = more.iter().chain([&profile.subscription]);
        let subscriptions: BTreeSet<_> =
            subscriptions.copied().map(Scope::of_subscription).collect();
        let mut identities = Vec::new();
        for subscription in &subscriptions {
            identities.extend(cloud.identities(subscription).await?);
        }
        let profiles = list::<AzureProfile>(&cluster.all()).await?.into_iter();
        Ok(Self {
            cluster,
            profile,
            cloud,
            subscriptions,
            identities,
            own_client_ids: profiles
                .filter_map(|profile| profile.status?.client_id)
                .collect(),
        })
    }

    async fn adopt(
        &self,
        namespace: &str,
        client_id: ClientId,
        accounts: Vec<ServiceAccount>,
        remarks: &mut Remarks,
    ) -> anyhow::Result<Option<Adoption>> {
        let names: Vec<_> = accounts.iter().map(ResourceExt::name_any).collect();
        let who = format!("{namespace}/{}", names.join(", "));
        let mut skip = |why: &str| {
            remarks.skipped.push(format!("skipped {who}: {why}"));
            Ok(None)
        };
        let Some(identity) = self
            .identities
            .iter()
            .find(|found| found.client_id == client_id)
        else {
            return skip(&format!(
                "no managed identity has client id {client_id}; if it lives in another subscription, \
                 pass --subscription. An app registration cannot be imported"
            ));
        };
        if self.own_client_ids.contains(&client_id.to_string()) {
            return skip("its identity is the operator's own, which no policy can allow");
        }
        let roles = self.roles(identity).await?;
        if roles.len() > manifests::MAX_ROLES || accounts.len() > manifests::MAX_ACCOUNTS {
            return skip(
                "a binding holds at most 100 roles and 20 accounts; write several by hand",
            );
        }

        let mut warn = |what: String| remarks.warnings.push(format!("{who}: {what}"));
        for role in roles.iter().filter(|role| roles::assigns_roles(role.id)) {
            warn(format!(
                "the policy will let the namespace have {} at {}; review it",
                role.name, role.scope
            ));
        }
        let credentials = self.cloud.credentials(&identity.id).await?;
        for name in &names {
            let subject = Account {
                namespace: namespace.into(),
                name: name.clone(),
            }
            .subject();
            if !credentials
                .iter()
                .any(|found| found.subject == subject && found.issuer == self.profile.issuer)
            {
                warn(format!(
                    "identity {} does not trust {name} today; applying will make it so",
                    identity.id.name()
                ));
            }
        }
        let pods = list::<Pod>(&self.cluster.within(namespace)).await?;
        let pods: Vec<_> = pods.iter().filter_map(PodSummary::of).collect();
        let mut adoption = Adoption {
            namespace: namespace.into(),
            identity: identity.clone(),
            accounts,
            roles,
            never_restart: false,
        };
        if let Some(pod) = adoption.outdated(&pods) {
            warn(format!(
                "pod {} lacks the client id, so restart.policy is Never; remove that to have it replaced",
                pod.name
            ));
            adoption.never_restart = true;
        }
        Ok(Some(adoption))
    }

    async fn roles(&self, identity: &Identity) -> anyhow::Result<Vec<Role>> {
        let mut roles = BTreeSet::new();
        for subscription in &self.subscriptions {
            let held = self
                .cloud
                .session
                .assignments_of(identity.principal_id, subscription)
                .await;
            for assignment in
                held.with_context(|| format!("cannot list the roles of {}", identity.id.name()))?
            {
                let scope = &assignment.id.scope;
                roles.insert(Role {
                    name: self.cloud.role_name(assignment.role, scope).await,
                    scope: relative(scope, self.profile.subscription).into(),
                    id: assignment.role,
                    condition: assignment.condition.clone(),
                });
            }
        }
        Ok(roles.into_iter().collect())
    }
}
