//! The connection to Kubernetes, and the reads that several commands share.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc, time::Duration};

use anyhow::{Context as _, anyhow};
use azbind_api::v1alpha1::{AzureProfile, WorkloadAccessTemplate, WorkloadIdentityBinding};
use azbind_core::{
    azure_profile::Profile,
    cluster::{Object, OutputKey},
};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Config, Resource,
    api::{ListParams, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::de::DeserializeOwned;

use crate::{args::Global, exit::BadInput};

const PAGE: u32 = 500;

/// A kind that can be read.
pub(crate) trait Kind:
    Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug
{
}

impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug> Kind for K {}

/// One binding, those of a namespace, or all.
#[derive(clap::Args)]
pub(crate) struct Selection {
    /// A binding [default: all in the namespace]
    pub name: Option<String>,

    /// Take the bindings of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    pub all_namespaces: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the cluster does not know {0}; install azbind's CRDs")]
pub(crate) struct NotInstalled(String);

#[derive(Clone)]
pub(crate) struct Cluster {
    pub client: Client,
    /// From `-n`, or else from the context.
    pub namespace: String,
}

impl Cluster {
    /// Contacts nobody: it only reads the kubeconfig.
    pub async fn connect(global: &Global) -> anyhow::Result<Self> {
        let options = KubeConfigOptions {
            context: global.context.clone(),
            ..KubeConfigOptions::default()
        };
        let config: anyhow::Result<Config> = async {
            Ok(match (&global.kubeconfig, &global.context) {
                (Some(path), _) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
                }
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => match Config::from_kubeconfig(&options).await {
                    Ok(config) => config,
                    Err(error) => Config::incluster().map_err(|_| error)?,
                },
            })
        }
        .await;
        let mut config = config.map_err(|error| {
            BadInput(format!(
                "no cluster is configured ({error}); set KUBECONFIG, or check --kubeconfig and --context"
            ))
        })?;
        config.connect_timeout = Some(Duration::from_secs(10));
        // Longer than a watch, which the server ends within five minutes.
        config.read_timeout = Some(Duration::from_secs(310));
        // Fifteen retries would look like a hang.
        config.default_retry = false;
        let namespace = (global.namespace.clone()).unwrap_or(config.default_namespace.clone());
        if namespace.is_empty()
            || namespace.contains(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        {
            return Err(BadInput(format!("{namespace:?} is not the name of a namespace")).into());
        }
        let client = Client::try_from(config).context("cannot use the kubeconfig")?;
        Ok(Self { client, namespace })
    }

    /// A cluster-scoped kind, or a kind across all namespaces.
    pub fn all<K: Kind>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    pub fn within<K: Kind<Scope = NamespaceResourceScope>>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// The current namespace, unless `-A` was given.
    pub fn scoped<K: Kind<Scope = NamespaceResourceScope>>(&self, everywhere: bool) -> Api<K> {
        if everywhere {
            self.all()
        } else {
            self.within(&self.namespace)
        }
    }

    pub async fn binding(&self, name: &str) -> anyhow::Result<WorkloadIdentityBinding> {
        let namespace = &self.namespace;
        if let Some(binding) = get(&self.within(namespace), name).await? {
            return Ok(binding);
        }
        let others = list::<WorkloadIdentityBinding>(&self.within(namespace)).await?;
        let hint = match crate::ui::nearest(name, others.iter().map(|other| other.name())) {
            Some(near) => format!("did you mean {near}?"),
            None => "`azbind status -A` lists all of them".into(),
        };
        Err(BadInput(format!(
            "namespace {namespace} has no binding {name:?}; {hint}"
        ))
        .into())
    }

    pub async fn bindings(&self, of: &Selection) -> anyhow::Result<Vec<WorkloadIdentityBinding>> {
        match &of.name {
            Some(name) => Ok(vec![self.binding(name).await?]),
            None => list(&self.scoped(of.all_namespaces)).await,
        }
    }

    pub async fn profile(&self, name: &str) -> anyhow::Result<Profile> {
        let object = get::<AzureProfile>(&self.all(), name).await?;
        let object = object.ok_or_else(|| anyhow!("there is no AzureProfile {name:?}"))?;
        self.parse_profile(&object).await
    }

    /// Empty for a user who may not list them, and before their CRD is installed.
    pub async fn templates(&self) -> anyhow::Result<BTreeMap<String, Arc<WorkloadAccessTemplate>>> {
        let templates: Vec<WorkloadAccessTemplate> = match list(&self.all()).await {
            Err(error) if is_forbidden(&error) => {
                crate::ui::warning(
                    "you may not list WorkloadAccessTemplates, so all seem to be missing",
                );
                Vec::new()
            }
            Err(error) if error.is::<NotInstalled>() => Vec::new(),
            listed => listed?,
        };
        Ok((templates.into_iter().map(|t| (t.name().into(), t.into()))).collect())
    }

    /// An object that a binding could publish to. Without its CRD it is simply absent.
    pub async fn output(&self, namespace: &str, key: &OutputKey) -> anyhow::Result<Option<Object>> {
        let api = Api::namespaced_with(self.client.clone(), namespace, &key.kind.resource());
        match api.get(&key.name).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            found => Ok(Some(Object::of(
                key.kind,
                found.with_context(|| format!("cannot read {key}"))?,
            ))),
        }
    }

    /// Most users may not ask the API server for its issuer, so the operator's reading stands in.
    pub async fn parse_profile(&self, object: &AzureProfile) -> anyhow::Result<Profile> {
        let reported = || object.status.as_ref()?.issuer.clone();
        let issuer = self.issuer().await.ok().or_else(reported);
        let name = object.metadata.name.as_deref().unwrap_or_default();
        Profile::new(object, issuer.as_deref()).with_context(|| format!("AzureProfile {name}"))
    }

    /// The issuer of ServiceAccount tokens, as the API server tells it.
    pub async fn issuer(&self) -> anyhow::Result<String> {
        #[derive(serde::Deserialize)]
        struct Discovery {
            issuer: String,
        }
        let text = self.raw("/.well-known/openid-configuration").await?;
        Ok(serde_json::from_str::<Discovery>(&text)?.issuer)
    }

    /// As `kubectl get --raw`.
    pub async fn raw(&self, path: &str) -> anyhow::Result<String> {
        let request = http::Request::get(path).body(Vec::new())?;
        let text = self.client.request_text(request).await;
        text.with_context(|| format!("cannot read {path} from the API server"))
    }
}

pub(crate) async fn get<K: Kind>(api: &Api<K>, name: &str) -> anyhow::Result<Option<K>> {
    if name.contains(|c: char| !c.is_ascii_alphanumeric() && !"-.:_".contains(c)) {
        return Err(BadInput(format!("{name:?} is not the name of a {}", K::kind(&()))).into());
    }
    let found = api.get_opt(name).await;
    found.with_context(|| format!("cannot read {} {name}", K::kind(&())))
}

pub(crate) async fn list<K: Kind>(api: &Api<K>) -> anyhow::Result<Vec<K>> {
    list_where(api, ListParams::default()).await
}

pub(crate) async fn list_where<K: Kind>(api: &Api<K>, by: ListParams) -> anyhow::Result<Vec<K>> {
    let plural = K::plural(&());
    let mut params = by.limit(PAGE);
    let mut items = Vec::new();
    loop {
        let page = match api.list(&params).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                return Err(NotInstalled(plural.into()).into());
            }
            page => page.with_context(|| format!("cannot list {plural}"))?,
        };
        items.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(items);
        }
    }
}

/// Whether the user lacks the right, as opposed to anything being wrong.
pub(crate) fn is_forbidden(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 403)
}

pub(crate) fn patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some("azbind-cli".into()),
        ..PatchParams::default()
    }
}

/// `namespace/name`.
pub(crate) fn full_name(binding: &WorkloadIdentityBinding) -> String {
    format!("{}/{}", binding.namespace(), binding.name())
}
