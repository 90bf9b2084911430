//! Runs the operator's planner for one binding after another, and performs its reads.

use std::collections::BTreeMap;

use azbind_api::{AzureProfile, WorkloadIdentityBinding, keys};
use azbind_core::{
    cluster::{Call, Object, ObjectKey, OutputKind, Reply},
    plan::{Action, Outcome, Patience, ProfileState, Situation},
    preview::{Preview, World, Write},
    profile::{Endpoints, Profile},
    usage::Usage,
};
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use kube::api::ListParams;

use super::state::ClusterState;
use crate::{
    cloud::Cloud,
    cluster::{Cluster, full_name, get, list, list_where},
    input::Document,
};

type Binding = WorkloadIdentityBinding;

pub(super) struct Previewer<'a> {
    cluster: &'a Cluster,
    pub state: ClusterState,
    /// The pretended writes of every binding so far.
    pub world: World,
    /// By profile.
    clouds: BTreeMap<String, Cloud>,
}

impl<'a> Previewer<'a> {
    pub fn new(cluster: &'a Cluster, state: ClusterState) -> Self {
        Self {
            cluster,
            state,
            world: World::default(),
            clouds: BTreeMap::new(),
        }
    }

    /// The binding with the status that it would end up with, and the writes on the way.
    pub async fn preview(&mut self, binding: &Binding) -> anyhow::Result<(Binding, Vec<Write>)> {
        let mut preview = Preview::new(self.situation(binding), Timestamp::now());
        loop {
            let reads = preview.reads(&mut self.world);
            if reads.is_empty() {
                let (after, writes) = preview.finish();
                self.state
                    .bindings
                    .insert(full_name(&after), after.clone().into());
                return Ok((after, writes));
            }
            for read in &reads {
                if let Action::Azure { profile, .. } = read {
                    self.sign_in(profile).await?;
                }
            }
            let outcomes =
                try_join_all(reads.iter().map(|read| self.perform(binding, read))).await?;
            for (read, outcome) in reads.into_iter().zip(outcomes) {
                preview.learn(&mut self.world, read, outcome);
            }
        }
    }

    pub fn cloud(&self, profile: &str) -> anyhow::Result<&Cloud> {
        let cloud = self.clouds.get(profile);
        cloud.ok_or_else(|| anyhow::anyhow!("not signed in for AzureProfile {profile}"))
    }

    async fn sign_in(&mut self, profile: &str) -> anyhow::Result<()> {
        if !self.clouds.contains_key(profile) {
            let cloud = Cloud::signed_in(&self.state.profile(profile)?.endpoints).await?;
            self.clouds.insert(profile.into(), cloud);
        }
        Ok(())
    }

    fn situation(&self, binding: &Binding) -> Situation {
        let state = &self.state;
        let endpoints = |profile: &AzureProfile| Endpoints::of(&profile.spec);
        let home = state.profiles.get(&binding.spec.profile).map(endpoints);
        let profile_state = |object| {
            let mut profile =
                ProfileState::new(object, Profile::new(object, state.issuer.as_deref()));
            // A search for leftovers is no reason to demand a sign-in to another cloud.
            profile.synced &= Some(endpoints(object)) == home;
            profile
        };
        let acts_as =
            |profile: &AzureProfile| profile.status.as_ref()?.client_id.as_ref()?.parse().ok();
        Situation {
            binding: binding.clone(),
            profiles: (state
                .profiles
                .iter()
                .map(|(name, object)| (name.clone(), profile_state(object))))
            .collect(),
            policies: state.policies.values().cloned().collect(),
            namespace_labels: state.labels(binding),
            own_client_ids: state.profiles.values().filter_map(acts_as).collect(),
            patience: Patience::default(),
        }
    }

    async fn outputs(&self, binding: &Binding) -> anyhow::Result<Vec<ObjectKey>> {
        let (cluster, namespace) = (&self.cluster, binding.namespace());
        let created = ListParams::default().labels(keys::OUTPUT);
        let accounts: Vec<ServiceAccount> = list(&cluster.within(namespace)).await?;
        let config_maps: Vec<ConfigMap> = list_where(&cluster.within(namespace), created).await?;
        let accounts = (accounts.iter()).map(|one| (OutputKind::ServiceAccount, &one.metadata));
        let config_maps = (config_maps.iter()).map(|one| (OutputKind::ConfigMap, &one.metadata));
        Ok((accounts.chain(config_maps))
            .filter_map(|(kind, object)| ObjectKey::of_output(kind, object, binding.name()))
            .collect())
    }

    async fn perform(&self, binding: &Binding, read: &Action) -> anyhow::Result<Outcome> {
        anyhow::ensure!(
            !read.is_write(),
            "a preview asked for a write; please report this"
        );
        let call = match read {
            Action::Azure { profile, call } => {
                return Ok(Outcome::Azure(self.cloud(profile)?.perform(call).await));
            }
            Action::Cluster(call) => call,
        };
        let namespace = binding.namespace();
        let bindings = self.state.bindings.values().cloned();
        Ok(Outcome::Cluster(Ok(match call {
            Call::Get(ObjectKey { kind, name }) => Reply::Object(match kind {
                OutputKind::ServiceAccount => (get(&self.cluster.within(namespace), name).await?)
                    .map(|found: ServiceAccount| Object::new(found.metadata, None)),
                OutputKind::ConfigMap => (get(&self.cluster.within(namespace), name).await?)
                    .map(|found: ConfigMap| Object::new(found.metadata, found.data)),
            }),
            Call::ListOutputs => Reply::Outputs(self.outputs(binding).await?),
            Call::ListNeighbours => {
                Reply::Bindings(bindings.filter(|b| b.namespace() == namespace).collect())
            }
            Call::ListBindings => Reply::Bindings(bindings.collect()),
            // The plan shows what happens once the pods have moved.
            Call::GetUsage => Reply::Usage(Usage::default()),
            Call::GetDefinition => Reply::Uninstalling(false),
            other => anyhow::bail!("a preview cannot {other}"),
        })))
    }
}

/// The accounts and ConfigMaps in the files will be there when the operator looks.
pub(super) fn declare_outputs(world: &mut World, documents: &[Document], namespace: &str) {
    for document in documents {
        let (kind, object) = if document.is::<ServiceAccount>() {
            let parsed = document.parse::<ServiceAccount>();
            (
                OutputKind::ServiceAccount,
                parsed.map(|found| Object::new(found.metadata, None)),
            )
        } else if document.is::<ConfigMap>() {
            let parsed = document.parse::<ConfigMap>();
            (
                OutputKind::ConfigMap,
                parsed.map(|found| Object::new(found.metadata, found.data)),
            )
        } else {
            continue;
        };
        let name = document.name().into();
        match object {
            Ok(object) => world.declare(
                document.namespace().unwrap_or(namespace),
                ObjectKey { kind, name },
                object.values,
            ),
            Err(error) => crate::ui::warning(error),
        }
    }
}
