//! `azbind bootstrap`: the operator's own identity and rights, and the chart's values for them.

mod condition;
mod setup;

use std::collections::BTreeMap;

use anyhow::Context as _;
use azbind_api::profile::Cloud as CloudName;
use azbind_core::{
    arm::{Context, IdentityId, ParseError, RoleRef, Scope, SubscriptionId},
    azure::Credential,
    issuer,
    marks::{Account, digest},
    profile::Endpoints,
};
use serde_json::{Value, json};

use self::setup::Setup;
use crate::{
    args::Global,
    cloud::{self, Cloud},
    cluster::Cluster,
    exit::{BadInput, Exit, Outcome},
    roles::{ACCESS_ADMINISTRATOR, CREDENTIAL_CONTRIBUTOR, IDENTITY_CONTRIBUTOR},
    ui::{self, Format, Line},
};

/// The chart's, for both its namespace and its account.
const NAMESPACE: &str = "azbind-system";
const ACCOUNT: &str = "azbind";
const AUDIENCE: &str = "api://AzureADTokenExchange";

#[derive(clap::Args)]
#[command(after_help = "-n is the operator's namespace, azbind-system by default.")]
pub(crate) struct Args {
    /// Marks what this cluster owns in Azure
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    cluster_name: String,

    /// The subscription of the identities
    #[arg(long, env = "AZURE_SUBSCRIPTION_ID", value_name = "GUID")]
    subscription: SubscriptionId,

    /// The group in which the operator is to create identities
    #[arg(short = 'g', long, value_name = "NAME")]
    resource_group: String,

    /// A role that the operator may assign, by name or GUID. Repeat it for each
    #[arg(long = "role", value_name = "ROLE", required = true)]
    roles: Vec<RoleRef>,

    /// Where it may assign them. Repeat it for each [default: the subscription]
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,

    /// An identity for identity.existing, or a group of them. Repeat it for each
    #[arg(long = "existing-identity", value_name = "ID")]
    existing_identities: Vec<String>,

    /// The group of the operator's own identity
    #[arg(long, default_value = NAMESPACE, value_name = "NAME")]
    operator_group: String,

    /// The region of a group that has to be created [default: that of the other group]
    #[arg(short, long, value_name = "REGION")]
    location: Option<String>,

    /// The cluster's issuer, byte for byte [default: ask the cluster]
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,

    /// The Azure cloud
    #[arg(long, default_value = "AzurePublic", value_parser = cloud_name)]
    cloud: CloudName,

    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
}

fn cluster_name(text: &str) -> Result<String, &'static str> {
    let fits = text.len() <= 63
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    fits.then(|| text.into())
        .ok_or("use up to 63 letters, digits, '-', '.' and '_', starting with a letter or digit")
}

fn cloud_name(text: &str) -> Result<CloudName, serde_json::Error> {
    serde_json::from_value(text.into())
}

/// The arguments that name places in Azure, parsed.
struct Places {
    group: Scope,
    operator_group: Scope,
    identity: IdentityId,
    scopes: Vec<Scope>,
    existing: Vec<Scope>,
}

impl Places {
    fn new(args: &Args, namespace: &str) -> Result<Self, BadInput> {
        let wrong = |flag: &'static str| {
            move |cause: ParseError| BadInput(format!("{flag} is wrong: {cause}"))
        };
        let context = Context {
            subscription: args.subscription,
            namespace,
            variables: &BTreeMap::new(),
        };
        let resolve = |texts: &[String]| -> Result<Vec<_>, _> {
            texts
                .iter()
                .map(|text| Scope::resolve(text, &context))
                .collect()
        };
        let group = Scope::of_group(args.subscription, &args.resource_group)
            .map_err(wrong("--resource-group"))?;
        let operator_group = Scope::of_group(args.subscription, &args.operator_group)
            .map_err(wrong("--operator-group"))?;
        // Azure allows no dot. The hash keeps `a.b` and `a-b` apart.
        let name = match args.cluster_name.replace('.', "-") {
            name if name == args.cluster_name => format!("azbind-{name}"),
            name => format!("azbind-{name}-{}", digest([&*args.cluster_name], 6)),
        };
        let mut places = Self {
            identity: IdentityId::new(&operator_group, &name).map_err(wrong("--cluster-name"))?,
            scopes: resolve(&args.scopes).map_err(wrong("--scope"))?,
            existing: resolve(&args.existing_identities).map_err(wrong("--existing-identity"))?,
            group,
            operator_group,
        };
        if places.scopes.is_empty() {
            places
                .scopes
                .push(Scope::of_subscription(args.subscription));
        }
        let too_wide = (places.existing.iter().chain([&places.group]))
            .find(|scope| scope.contains(places.identity.scope()));
        match too_wide {
            Some(scope) => Err(BadInput(format!(
                "{scope} holds the operator's own identity, so it could add credentials to itself; \
                 choose a narrower scope, or another --operator-group"
            ))),
            None => Ok(places),
        }
    }
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let namespace = global.namespace.as_deref().unwrap_or(NAMESPACE);
    let places = Places::new(&args, namespace)?;
    let endpoints = cloud::overridden(&Endpoints::of_cloud(args.cloud))?;
    let issuer = match &args.issuer {
        Some(issuer) => issuer.clone(),
        None => (Cluster::connect(global).await?.issuer().await)
            .context("cannot learn the cluster's issuer, so pass --issuer")?,
    };
    if let Err(why) = issuer::check(&issuer, &endpoints.authority_host) {
        let message = format!(
            "the issuer {issuer} {why}, so Entra ID cannot fetch its keys; give the cluster a public one"
        );
        return Err(BadInput(message).into());
    }
    let subject = Account {
        namespace: namespace.into(),
        name: ACCOUNT.into(),
    }
    .subject();
    let credential = Credential {
        name: format!("operator-{}", digest([&*issuer, &subject], 16)),
        issuer,
        subject,
        audiences: vec![AUDIENCE.into()],
    };

    let cloud = Cloud::signed_in(&endpoints).await?;
    let setup = Setup::new(&cloud, args.subscription, args.dry_run);
    // Everything that can be refused as input is settled before the first write.
    let limit =
        condition::limited_to(&condition::role_ids(&cloud, &args.roles, &places.scopes).await?);
    let location = setup
        .groups(
            [&places.operator_group, &places.group],
            args.location.as_deref(),
        )
        .await?;
    let identity = setup.identity(&places.identity, location).await?;
    setup.credential(&places.identity, credential).await?;
    let mut grants = vec![(IDENTITY_CONTRIBUTOR, &places.group, None)];
    grants.extend(
        places
            .scopes
            .iter()
            .map(|scope| (ACCESS_ADMINISTRATOR, scope, Some(&*limit))),
    );
    grants.extend(
        places
            .existing
            .iter()
            .map(|scope| (CREDENTIAL_CONTRIBUTOR, scope, None)),
    );
    setup.roles(identity.as_ref(), &grants).await?;

    let mut values = json!({"profile": profile(&args, &endpoints), "credential": {"clientId": "(known once created)"}});
    if let Some(identity) = identity {
        values["credential"] = json!({"clientId": identity.client_id.to_string(), "tenantId": identity.tenant_id.to_string()});
    }
    ui::note(&Line::new());
    ui::note(&Line::new().plain(if args.dry_run {
        "Nothing was written. The chart's values would be:"
    } else {
        "New roles can take ten minutes to work. The chart's values, for `helm install -f`:"
    }));
    ui::data(global.output.unwrap_or(Format::Yaml), &values)?;
    Ok(Exit::Success)
}

fn profile(args: &Args, endpoints: &Endpoints) -> Value {
    let mut profile = json!({
        "clusterName": args.cluster_name,
        "subscriptionId": args.subscription.to_string(),
        "resourceGroup": args.resource_group,
    });
    if args.cloud != CloudName::default() {
        profile["cloud"] = json!(args.cloud);
    }
    if *endpoints != Endpoints::of_cloud(args.cloud) {
        profile["endpoints"] = json!({"authorityHost": endpoints.authority_host, "resourceManager": endpoints.resource_manager});
    }
    profile
}
