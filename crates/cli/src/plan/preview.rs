//! Runs the operator's planner for one binding after another, and performs its reads.

use std::{collections::BTreeMap, sync::Arc};

use azbind_api::{
    keys,
    v1alpha1::{AzureProfile, WorkloadIdentityBinding},
};
use azbind_core::{
    azure_profile::{Endpoints, Profile},
    cluster::{self, Answer, Object, ObjectKind, OutputKey},
    preview::{Change, DryRun, Overlay},
    reconcile::{GracePeriods, Input, Outcome, ProfileState, Read},
    request::References,
    usage::Usage,
};
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use kube::api::ListParams;
use strum::VariantArray;

use super::state::ClusterState;
use crate::{
    cloud::{Cloud, USER},
    cluster::{Cluster, full_name, list, list_where},
    input::Document,
};

type Binding = WorkloadIdentityBinding;

pub(super) struct Previewer<'a> {
    cluster: &'a Cluster,
    pub state: ClusterState,
    references: Arc<References>,
    /// The pretended writes of every binding so far.
    pub overlay: Overlay,
    /// By profile.
    clouds: BTreeMap<String, Cloud>,
}

impl<'a> Previewer<'a> {
    pub fn new(cluster: &'a Cluster, state: ClusterState) -> Self {
        Self {
            cluster,
            references: state.references().into(),
            state,
            overlay: Overlay::default(),
            clouds: BTreeMap::new(),
        }
    }

    /// The binding with the status that it would end up with, and the writes on the way.
    pub async fn preview(&mut self, binding: &Binding) -> anyhow::Result<(Binding, Vec<Change>)> {
        let mut dry_run = DryRun::new(self.input(binding), Timestamp::now());
        loop {
            let reads = dry_run.next_reads(&mut self.overlay);
            if reads.is_empty() {
                let (after, changes) = dry_run.finish();
                self.state
                    .bindings
                    .insert(full_name(&after), after.clone().into());
                return Ok((after, changes));
            }
            for read in &reads {
                if let Read::Azure { profile, .. } = read {
                    self.sign_in(profile).await?;
                }
            }
            let outcomes = try_join_all(reads.iter().map(|read| self.read(binding, read))).await?;
            for (read, outcome) in reads.into_iter().zip(outcomes) {
                dry_run.record(&mut self.overlay, read, outcome);
            }
        }
    }

    pub fn cloud(&self, profile: &str) -> anyhow::Result<&Cloud> {
        let cloud = self.clouds.get(profile);
        cloud.ok_or_else(|| anyhow::anyhow!("not signed in for AzureProfile {profile}"))
    }

    async fn sign_in(&mut self, profile: &str) -> anyhow::Result<()> {
        if !self.clouds.contains_key(profile) {
            let cloud = Cloud::of_profile(&self.state.profile(profile)?).await?;
            self.clouds.insert(profile.into(), cloud);
        }
        Ok(())
    }

    fn input(&self, binding: &Binding) -> Input {
        let state = &self.state;
        let endpoints = |profile: &AzureProfile| Endpoints::new(&profile.spec);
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
        Input {
            binding: binding.clone(),
            profiles: (state
                .profiles
                .iter()
                .map(|(name, object)| (name.clone(), profile_state(object))))
            .collect(),
            policies: state.policies.values().cloned().collect(),
            references: self.references.clone(),
            own_client_ids: state.profiles.values().filter_map(acts_as).collect(),
            quarantine: state.quarantine_of(binding),
            holds: Vec::new(),
            is_reconcile_limited: false,
            grace: GracePeriods::default(),
        }
    }

    async fn outputs(&self, binding: &Binding) -> anyhow::Result<Vec<OutputKey>> {
        let (cluster, namespace) = (&self.cluster, binding.namespace());
        let created = ListParams::default().labels(keys::OUTPUT);
        let accounts: Vec<ServiceAccount> = list(&cluster.within(namespace)).await?;
        let config_maps: Vec<ConfigMap> = list_where(&cluster.within(namespace), created).await?;
        let accounts = (accounts.iter()).map(|one| (ObjectKind::ServiceAccount, &one.metadata));
        let config_maps = (config_maps.iter()).map(|one| (ObjectKind::ConfigMap, &one.metadata));
        Ok((accounts.chain(config_maps))
            .filter_map(|(kind, object)| OutputKey::of_output(kind, object, binding.name()))
            .collect())
    }

    async fn read(&self, binding: &Binding, read: &Read) -> anyhow::Result<Outcome> {
        Ok(match read {
            Read::Azure { profile, read } => {
                Outcome::Azure(self.cloud(profile)?.session.read(read, &USER).await)
            }
            Read::Cluster(read) => Outcome::Cluster(Ok(self.read_cluster(binding, read).await?)),
        })
    }

    async fn read_cluster(
        &self,
        binding: &Binding,
        read: &cluster::Read,
    ) -> anyhow::Result<Answer> {
        use cluster::Read;
        let namespace = binding.namespace();
        let bindings = self.state.bindings.values().cloned();
        Ok(match read {
            Read::Object(key) => Answer::Object(self.cluster.output(namespace, key).await?),
            Read::Outputs => Answer::Outputs(self.outputs(binding).await?),
            Read::NamespaceBindings => {
                Answer::Bindings(bindings.filter(|b| b.namespace() == namespace).collect())
            }
            Read::AllBindings => Answer::Bindings(bindings.collect()),
            // The plan shows what happens once the pods have moved.
            Read::Usage => Answer::Usage(Usage::default()),
            Read::Definition => Answer::Uninstalling(false),
        })
    }
}

/// The objects in the files that bindings can publish to will be there when the operator looks.
pub(super) fn declare_outputs(overlay: &mut Overlay, documents: &[Document], namespace: &str) {
    for document in documents {
        let is_it = |kind: &&ObjectKind| {
            let resource = kind.resource();
            document.kind() == resource.kind && document.value["apiVersion"] == resource.api_version
        };
        let Some(&kind) = ObjectKind::VARIANTS.iter().find(is_it) else {
            continue;
        };
        let object = serde_json::from_value(document.value.clone());
        let object = object.map(|object| Object::of(kind, object));
        let name = document.name().into();
        match object {
            Ok(object) => overlay.declare(
                document.namespace().unwrap_or(namespace),
                OutputKey { kind, name },
                object.values,
            ),
            Err(error) => crate::ui::warning(format_args!("{}: {error}", document.file)),
        }
    }
}
