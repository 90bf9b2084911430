//! The cluster as it would be with the manifests applied, and the reads of a preview.

use std::{collections::BTreeMap, fmt, sync::Arc};

use azbind_api::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy, keys};
use azbind_core::{
    cluster::{Call, Object, ObjectKey, OutputKind, Reply},
    plan::{Action, Outcome, Patience, ProfileState, Situation},
    policy::selects,
    preview::{Preview, World, Write},
    profile::{Endpoints, Profile},
    usage::Usage,
};
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{ConfigMap, Namespace, Pod, ServiceAccount},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;
use serde_json::json;

use crate::{
    cloud::Cloud,
    cluster::{Cluster, full_name, get, is_forbidden, list, list_where},
    input::Document,
    validate::{Manifests, Problem, Schemas},
};

type Binding = WorkloadIdentityBinding;
type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Edit {
    New,
    Changed,
    Unchanged,
    Deleted,
    /// It is not in the files, but its policy, profile or namespace is.
    Absent,
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::New => "new",
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
            Self::Deleted => "deleted",
            Self::Absent => "not in the files, but affected by them",
        })
    }
}

pub(super) struct Scene<'a> {
    cluster: &'a Cluster,
    issuer: Option<String>,
    profiles: BTreeMap<String, AzureProfile>,
    policies: BTreeMap<String, Arc<WorkloadIdentityPolicy>>,
    namespaces: BTreeMap<String, Labels>,
    /// By `namespace/name`.
    bindings: BTreeMap<String, Arc<Binding>>,
    /// By profile.
    clouds: BTreeMap<String, Cloud>,
    pods: BTreeMap<String, Vec<Pod>>,
}

impl<'a> Scene<'a> {
    pub async fn read(cluster: &'a Cluster) -> anyhow::Result<Self> {
        let profiles: Vec<AzureProfile> = list(&cluster.all()).await?;
        let policies: Vec<WorkloadIdentityPolicy> = list(&cluster.all()).await?;
        let namespaces: Vec<Namespace> = list(&cluster.all()).await?;
        let reported = || {
            profiles
                .iter()
                .find_map(|p| p.status.as_ref()?.issuer.clone())
        };
        Ok(Self {
            cluster,
            issuer: cluster.issuer().await.ok().or_else(reported),
            profiles: profiles.into_iter().map(|p| (p.name_any(), p)).collect(),
            policies: policies
                .into_iter()
                .map(|p| (p.name_any(), p.into()))
                .collect(),
            namespaces: (namespaces
                .iter()
                .map(|n| (n.name_any(), n.labels().clone())))
            .collect(),
            bindings: BTreeMap::new(),
            clouds: BTreeMap::new(),
            pods: BTreeMap::new(),
        })
    }

    /// Changes to frozen fields.
    pub fn forbidden_edits(&self, manifests: &Manifests, schemas: &Schemas) -> Vec<Problem> {
        let edits = manifests.profiles.iter().filter_map(|(document, new)| {
            let old = json!(self.profiles.get(&new.name_any())?);
            Some(schemas.broken_rules(document, Some(&old)))
        });
        edits.flatten().collect()
    }

    /// Returns the bindings to plan: those of the files, then those that the rest affects.
    pub async fn apply(
        &mut self,
        manifests: &Manifests<'_>,
    ) -> anyhow::Result<Vec<(Binding, Edit)>> {
        self.read_bindings(manifests).await?;
        let (mut profiles, mut selections, mut namespaces) = (Vec::new(), Vec::new(), Vec::new());
        for (name, labels) in &manifests.namespaces {
            let known = self.namespaces.entry(name.clone()).or_default();
            if labels
                .iter()
                .any(|(key, value)| known.get(key) != Some(value))
            {
                known.extend(labels.clone());
                namespaces.push(name.as_str());
            }
        }
        for (_, new) in &manifests.profiles {
            let known = self.profiles.get(&new.name_any());
            if known.is_none_or(|old| old.spec != new.spec) {
                let mut profile = known.unwrap_or(new).clone();
                profile.spec = new.spec.clone();
                self.profiles.insert(new.name_any(), profile);
                profiles.push(new.name_any());
            }
        }
        for (_, new) in &manifests.policies {
            let old = self.policies.insert(new.name_any(), new.clone().into());
            if old.as_ref().is_none_or(|old| old.spec != new.spec) {
                selections.push(new.spec.namespaces.clone());
                selections.extend(old.map(|old| old.spec.namespaces.clone()));
            }
        }

        let mut subjects = Vec::new();
        for (_, new) in &manifests.bindings {
            let namespace = new.namespace();
            (self.namespaces.entry(namespace.into()))
                .or_insert_with(|| manifests.labels(namespace));
            let (binding, edit) = edited(self.bindings.get(&full_name(new)), new);
            self.bindings.insert(full_name(new), binding.clone().into());
            subjects.push((binding, edit));
        }
        let named: Vec<_> = subjects
            .iter()
            .map(|(binding, _)| full_name(binding))
            .collect();
        for (_, binding) in self
            .bindings
            .iter()
            .filter(|(name, _)| !named.contains(name))
        {
            let (namespace, labels) = (binding.namespace(), self.labels(binding));
            if namespaces.contains(&namespace)
                || profiles.iter().any(|profile| binding.uses_profile(profile))
                || selections
                    .iter()
                    .any(|selection| selects(selection, namespace, &labels))
            {
                subjects.push((Binding::clone(binding), Edit::Absent));
            }
        }
        Ok(subjects)
    }

    pub async fn delete(
        &mut self,
        manifests: &Manifests<'_>,
    ) -> anyhow::Result<Vec<(Binding, Edit)>> {
        self.read_bindings(manifests).await?;
        let mut subjects = Vec::new();
        for (_, named) in &manifests.bindings {
            if let Some(binding) = self.bindings.get_mut(&full_name(named)).map(Arc::make_mut) {
                (binding.metadata.deletion_timestamp).get_or_insert(Time(Timestamp::now()));
                subjects.push((binding.clone(), Edit::Deleted));
            }
        }
        Ok(subjects)
    }

    /// All of them, or for somebody who may not see those, the ones beside the manifests'.
    async fn read_bindings(&mut self, manifests: &Manifests<'_>) -> anyhow::Result<()> {
        let bindings: Vec<Binding> = match list(&self.cluster.all()).await {
            Err(error) if is_forbidden(&error) => {
                let namespaces = manifests.bindings.iter().map(|(_, b)| b.namespace());
                let mut bindings = Vec::new();
                for namespace in std::collections::BTreeSet::from_iter(namespaces) {
                    bindings.extend(list(&self.cluster.within(namespace)).await?);
                }
                bindings
            }
            all => all?,
        };
        self.bindings = (bindings.into_iter().map(|b| (full_name(&b), b.into()))).collect();
        Ok(())
    }

    pub async fn preview(
        &mut self,
        world: &mut World,
        binding: &Binding,
    ) -> anyhow::Result<(Binding, Vec<Write>)> {
        let mut preview = Preview::new(self.situation(binding), Timestamp::now());
        loop {
            let reads = preview.reads(world);
            if reads.is_empty() {
                let (after, writes) = preview.finish();
                self.bindings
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
                preview.learn(world, read, outcome);
            }
        }
    }

    pub fn profile(&self, name: &str) -> anyhow::Result<Profile> {
        let object = self.profiles.get(name);
        let object = object.ok_or_else(|| anyhow::anyhow!("there is no AzureProfile {name}"))?;
        Ok(Profile::new(object, self.issuer.as_deref())?)
    }

    pub fn cloud(&self, profile: &str) -> anyhow::Result<&Cloud> {
        let cloud = self.clouds.get(profile);
        cloud.ok_or_else(|| anyhow::anyhow!("not signed in for AzureProfile {profile}"))
    }

    pub async fn pods(&mut self, namespace: &str) -> anyhow::Result<&[Pod]> {
        if !self.pods.contains_key(namespace) {
            let pods = list(&self.cluster.within(namespace)).await?;
            self.pods.insert(namespace.into(), pods);
        }
        Ok(self.pods.get(namespace).map_or(&[], Vec::as_slice))
    }

    async fn sign_in(&mut self, profile: &str) -> anyhow::Result<()> {
        if !self.clouds.contains_key(profile) {
            let cloud = Cloud::signed_in(&self.profile(profile)?.endpoints).await?;
            self.clouds.insert(profile.into(), cloud);
        }
        Ok(())
    }

    fn labels(&self, binding: &Binding) -> Labels {
        self.namespaces
            .get(binding.namespace())
            .cloned()
            .unwrap_or_default()
    }

    fn situation(&self, binding: &Binding) -> Situation {
        let endpoints = |profile: &AzureProfile| Endpoints::of(&profile.spec);
        let home = self.profiles.get(&binding.spec.profile).map(endpoints);
        let state = |object| {
            let mut state = ProfileState::new(object, Profile::new(object, self.issuer.as_deref()));
            // A search for leftovers is no reason to demand a sign-in to another cloud.
            state.synced &= Some(endpoints(object)) == home;
            state
        };
        let acts_as =
            |profile: &AzureProfile| profile.status.as_ref()?.client_id.as_ref()?.parse().ok();
        Situation {
            binding: binding.clone(),
            profiles: (self
                .profiles
                .iter()
                .map(|(name, object)| (name.clone(), state(object))))
            .collect(),
            policies: self.policies.values().cloned().collect(),
            namespace_labels: self.labels(binding),
            own_client_ids: self.profiles.values().filter_map(acts_as).collect(),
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
        let bindings = self.bindings.values().cloned();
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

/// The binding as the API server would hold it after the apply.
fn edited(old: Option<&Arc<Binding>>, new: &Binding) -> (Binding, Edit) {
    let Some(old) = old else {
        let mut binding = Binding::new(new.name(), new.spec.clone());
        binding.metadata.namespace = Some(new.namespace().into());
        binding.metadata.generation = Some(1);
        binding.metadata.creation_timestamp = Some(Time(Timestamp::now()));
        return (binding, Edit::New);
    };
    let mut binding = Binding::clone(old);
    if binding.spec == new.spec {
        return (binding, Edit::Unchanged);
    }
    binding.spec = new.spec.clone();
    binding.metadata.generation = binding.metadata.generation.map(|generation| generation + 1);
    (binding, Edit::Changed)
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
