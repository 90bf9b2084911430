//! `azbind pod-spec`: what the webhook would inject, for a pod to declare up front.

use std::path::PathBuf;

use anyhow::Context as _;
use azbind_api::v1alpha1::{AccountSpec, AzureProfile, WorkloadIdentityBinding};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    args::Global,
    cluster::{self, Cluster},
    exit::{BadInput, Exit, Outcome, describe},
    input::Files,
    ui::{self, Format},
};

const VOLUME: &str = "azbind-token";
/// Apart from the webhook's paths, so that a pod that is labelled all the same still starts.
const FOLDER: &str = "/var/run/secrets/azbind";
const FILE: &str = "token";
const FROM_CONFIG_MAP: [&str; 3] = ["AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_AUTHORITY_HOST"];
const DEFAULT_AUDIENCE: &str = "api://AzureADTokenExchange";
const DEFAULT_EXPIRATION_SECONDS: u16 = 3600;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A binding with spec.configMap
    name: String,

    /// Read the binding from a manifest, a folder or - instead of the cluster
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Which of the binding's accounts the pod runs as [default: the first in its namespace]
    #[arg(long, value_name = "NAME")]
    service_account: Option<String>,

    /// The token's audience [default: the profile's; with -f, api://AzureADTokenExchange]
    #[arg(long)]
    audience: Option<String>,
}

/// The first two belong to the pod, and the others to each container that calls Azure.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Fragment {
    service_account_name: String,
    volumes: Value,
    volume_mounts: Value,
    env: Vec<Value>,
}

pub(crate) async fn run(global: &Global, args: Args) -> Outcome {
    let (binding, audience) = if args.paths.is_empty() {
        let cluster = Cluster::connect(global).await?;
        let binding = cluster.binding(&args.name).await?;
        let audience = match args.audience {
            Some(audience) => audience,
            None => audience_of(&cluster, &binding.spec.profile).await,
        };
        (binding, audience)
    } else {
        let binding = from_files(args.paths, &args.name, global.namespace.as_deref())?;
        (binding, args.audience.unwrap_or(DEFAULT_AUDIENCE.into()))
    };
    let config_map = binding.spec.config_map.as_ref().ok_or_else(|| {
        BadInput(format!(
            "binding {0} publishes no ConfigMap for the pod to read; add \
             `configMap: {{name: {0}-azure}}` to its spec",
            args.name
        ))
    })?;
    let account = account(&binding, args.service_account.as_deref())?;
    let fragment = fragment(&account, &config_map.name, &audience);
    if global.output.is_none() {
        ui::verbatim(
            "# serviceAccountName and volumes go in the pod; volumeMounts and env in each container.\n\
             # Leave out the label azure.workload.identity/use.\n",
        )?;
    }
    ui::data(global.output.unwrap_or(Format::Yaml), &fragment)?;
    Ok(Exit::Success)
}

/// Most users may not read profiles, and few profiles set an audience.
async fn audience_of(cluster: &Cluster, profile: &str) -> String {
    let found = cluster::get::<AzureProfile>(&cluster.all(), profile).await;
    match found
        .and_then(|found| found.with_context(|| format!("there is no AzureProfile {profile}")))
    {
        Ok(profile) => profile.spec.audience,
        Err(error) => {
            let cause = describe(&error);
            ui::warning(format_args!(
                "{cause}; pass --audience unless it is {DEFAULT_AUDIENCE}"
            ));
            DEFAULT_AUDIENCE.into()
        }
    }
}

fn from_files(
    paths: Vec<PathBuf>,
    name: &str,
    namespace: Option<&str>,
) -> Result<WorkloadIdentityBinding, BadInput> {
    let mut documents = Files {
        paths,
        recursive: false,
    }
    .read()?;
    documents.retain(|document| {
        document.is::<WorkloadIdentityBinding>()
            && document.name() == name
            && document
                .namespace()
                .zip(namespace)
                .is_none_or(|(a, b)| a == b)
    });
    match documents.as_slice() {
        [document] => document.parse(),
        [] => Err(BadInput(format!("the files hold no binding {name:?}"))),
        _ => Err(BadInput(format!(
            "the files hold several bindings {name:?}; choose one with -n"
        ))),
    }
}

/// A pod reads ConfigMaps only in its own namespace.
fn account(
    binding: &WorkloadIdentityBinding,
    wanted: Option<&str>,
) -> Result<AccountSpec, BadInput> {
    let accounts = binding.accounts();
    let found = accounts.iter().find(|account| {
        account
            .namespace
            .as_deref()
            .is_none_or(|ns| ns == binding.namespace())
            && wanted.is_none_or(|name| name == account.name)
    });
    found.cloned().ok_or_else(|| {
        BadInput(format!(
            "binding {} trusts no account {}in its own namespace; add one to spec.serviceAccounts",
            binding.name(),
            wanted.map(|name| format!("{name:?} ")).unwrap_or_default(),
        ))
    })
}

/// Every default is spelled out: an owner that compares its pod with its spec would take one that
/// the API server filled in for a difference.
fn fragment(account: &AccountSpec, config_map: &str, audience: &str) -> Fragment {
    let seconds = account.token_expiration_seconds;
    let token = json!({
        "audience": audience,
        "expirationSeconds": seconds.unwrap_or(DEFAULT_EXPIRATION_SECONDS.into()),
        "path": FILE,
    });
    let projected = json!({"defaultMode": 0o644, "sources": [{"serviceAccountToken": token}]});
    let ids = FROM_CONFIG_MAP.map(|key| {
        json!({"name": key, "valueFrom": {"configMapKeyRef": {"name": config_map, "key": key}}})
    });
    let file = json!({"name": "AZURE_FEDERATED_TOKEN_FILE", "value": format!("{FOLDER}/{FILE}")});
    Fragment {
        service_account_name: account.name.clone(),
        volumes: json!([{"name": VOLUME, "projected": projected}]),
        volume_mounts: json!([{"name": VOLUME, "mountPath": FOLDER, "readOnly": true}]),
        env: ids.into_iter().chain([file]).collect(),
    }
}
