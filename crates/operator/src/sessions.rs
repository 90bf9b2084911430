//! From a profile to a signed-in Azure session.

mod credential;
mod issuer;

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    sync::{Arc, OnceLock},
};

use anyhow::Context as _;
use azbind_api::v1alpha1::AzureProfile;
use azbind_azure::{Azure, Held, Locks, Options, Session};
use azbind_core::{
    arm::{ClientId, IdentityId},
    azure::{Failure, FailureKind},
    azure_profile::{Endpoints, GraphEndpoint, Profile, ProfileError},
};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, watch};

use self::credential::Credential;
pub(crate) use self::{credential::AzureArgs, issuer::ClusterIssuer};
use crate::{cache::Watched, leader::Leadership, metrics::Metrics};

pub(crate) struct Sessions {
    pub issuer: ClusterIssuer,
    azure: Azure,
    args: AzureArgs,
    secrets: Api<Secret>,
    profiles: Watched<AzureProfile>,
    open: Mutex<HashMap<Key, Arc<OnceCell<Session>>>>,
    identities: Locks<IdentityId>,
    /// As whom the node signs azbind in when no client id is configured.
    node_client_id: OnceLock<ClientId>,
}

/// Profiles that agree in this share a token and listings.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    credential: Credential,
    endpoints: Endpoints,
    graph: Option<GraphEndpoint>,
    subscription: String,
}

impl Sessions {
    /// `secrets` are those of the operator's namespace.
    pub fn new(
        args: AzureArgs,
        pace: f64,
        clock_speed: f64,
        secrets: Api<Secret>,
        profiles: Watched<AzureProfile>,
        metrics: Metrics,
        leadership: Leadership,
    ) -> anyhow::Result<Self> {
        let ca_bundle = args.ca_bundle.as_ref().map(|path| {
            fs::read(path).with_context(|| format!("cannot read --ca-bundle {}", path.display()))
        });
        let options = Options {
            pace,
            ca_bundle: ca_bundle.transpose()?,
            observer: Arc::new(move |call, result, time| metrics.azure_call(call, result, time)),
            may_write: Arc::new(move || leadership.is_held()),
        };
        Ok(Self {
            issuer: ClusterIssuer::default(),
            azure: Azure::with_clock_speed(options, clock_speed)?,
            args,
            secrets,
            profiles,
            open: Mutex::default(),
            identities: Locks::default(),
            node_client_id: OnceLock::new(),
        })
    }

    pub fn profile(&self, object: &AzureProfile) -> Result<Profile, ProfileError> {
        Profile::new(object, self.issuer.get().as_deref())
    }

    /// How many outages have ended.
    pub fn recoveries(&self) -> watch::Receiver<u64> {
        self.azure.recoveries()
    }

    pub async fn session(&self, profile: &Profile) -> Result<Session, Failure> {
        self.open_session(self.key(&profile.spec)?, profile).await
    }

    async fn open_session(&self, key: Key, profile: &Profile) -> Result<Session, Failure> {
        let open = || async {
            let tenant = self
                .azure
                .tenant_of(profile.subscription, &profile.endpoints);
            let sign_in = key.credential.sign_in(&self.secrets, tenant).await?;
            (self.azure).session_with_graph(sign_in, &profile.endpoints, profile.graph.as_ref())
        };
        self.cell(&key).get_or_try_init(open).await.cloned()
    }

    /// The identities as which azbind acts. No binding may be trusted with one of them.
    pub fn own_client_ids(&self) -> BTreeSet<ClientId> {
        let mut ids = BTreeSet::from_iter(self.args.client_id);
        ids.extend(self.node_client_id.get());
        ids.extend(
            self.keys_in_use()
                .filter_map(|key| key.credential.client_id()),
        );
        ids.extend((self.open.lock().values()).filter_map(|cell| cell.get()?.client_id()));
        ids
    }

    /// Completes [`Self::own_client_ids`]. Only a managed identity can lack a configured client
    /// id, and a node has one such identity, so any profile's endpoints serve to ask for it.
    pub async fn resolve_own_client_ids(&self, profile: &Profile) -> Result<(), Failure> {
        let credential = Credential::Node(None);
        if self.node_client_id.get().is_some() || !self.credentials().any(|c| c == credential) {
            return Ok(());
        }
        let key = Key {
            credential,
            ..self.key(&profile.spec)?
        };
        let session = self.open_session(key, profile).await?;
        session.sign_in().await?;
        let unnamed = || Failure::new(FailureKind::SignIn, "the node's token names no client");
        self.node_client_id
            .set(session.client_id().ok_or_else(unnamed)?)
            .ok();
        Ok(())
    }

    /// Whether the operator or any profile signs in through the instance metadata service.
    pub fn uses_node_identity(&self) -> bool {
        (self.credentials()).any(|credential| matches!(credential, Credential::Node(_)))
    }

    /// The operator's own, and those of the profiles.
    fn credentials(&self) -> impl Iterator<Item = Credential> {
        let own = Credential::new(None, &self.args).ok();
        self.keys_in_use().map(|key| key.credential).chain(own)
    }

    /// Keeps binding passes and the sweep from changing one identity's grants at once.
    pub async fn lock(&self, identities: impl IntoIterator<Item = IdentityId>) -> Held {
        self.identities.lock(identities).await
    }

    fn key(&self, spec: &azbind_api::v1alpha1::ProfileSpec) -> Result<Key, Failure> {
        Ok(Key {
            credential: Credential::new(spec.credential.as_ref(), &self.args)?,
            endpoints: Endpoints::new(spec),
            graph: GraphEndpoint::new(spec),
            subscription: spec.subscription_id.to_ascii_lowercase(),
        })
    }

    fn keys_in_use(&self) -> impl Iterator<Item = Key> {
        let profiles = self.profiles.all().into_iter();
        profiles.filter_map(|profile| self.key(&profile.spec).ok())
    }

    fn cell(&self, key: &Key) -> Arc<OnceCell<Session>> {
        let mut open = self.open.lock();
        if !open.contains_key(key) {
            let in_use: Vec<_> = self.keys_in_use().collect();
            open.retain(|key, _| in_use.contains(key));
        }
        open.entry(key.clone()).or_default().clone()
    }
}
