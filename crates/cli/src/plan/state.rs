//! The cluster's objects, as they are and as they would be after an apply or a delete.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use azbind_api::{
    keys,
    v1alpha1::{
        AzureProfile, NamespaceSelection, WorkloadAccessTemplate, WorkloadIdentityBinding,
        WorkloadIdentityPolicy, WorkloadIdentityQuarantine,
    },
};
use azbind_core::{
    azure_profile::Profile, policy::selects, quarantine::Quarantined, request::References,
};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::Time};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, NotInstalled, full_name, is_forbidden, list},
    ui,
    validate::{Labels, Manifest, Manifests, Problem, Schemas, name_label},
};

type Binding = WorkloadIdentityBinding;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What the files do to a binding itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub(super) enum Edit {
    New,
    Changed,
    Unchanged,
    Deleted,
    /// It is not in the files, but its policy, template, profile or namespace is.
    #[strum(to_string = "not in the files, but affected by them")]
    Absent,
}

#[derive(Default)]
pub(super) struct ClusterState {
    pub issuer: Option<String>,
    pub profiles: BTreeMap<String, AzureProfile>,
    pub policies: BTreeMap<String, Arc<WorkloadIdentityPolicy>>,
    pub templates: BTreeMap<String, Arc<WorkloadAccessTemplate>>,
    pub namespaces: BTreeMap<String, Namespace>,
    /// Empty for a user who may not list them.
    pub quarantines: Vec<Arc<WorkloadIdentityQuarantine>>,
    /// By `namespace/name`.
    pub bindings: BTreeMap<String, Arc<Binding>>,
    /// The user may not list bindings everywhere, so `bindings` lacks some.
    pub is_partial: bool,
}

/// The objects other than bindings that the files change.
#[derive(Default)]
struct Changed {
    profiles: Vec<String>,
    namespaces: Vec<String>,
    templates: Vec<String>,
    /// Of each policy, before and after.
    selections: Vec<NamespaceSelection>,
}

impl ClusterState {
    pub async fn read(cluster: &Cluster, manifests: &Manifests<'_>) -> anyhow::Result<Self> {
        let profiles: Vec<AzureProfile> = list(&cluster.all()).await?;
        let policies: Vec<WorkloadIdentityPolicy> = list(&cluster.all()).await?;
        let namespaces: Vec<Namespace> = list(&cluster.all()).await?;
        let (bindings, is_partial): (Vec<Binding>, _) = match list(&cluster.all()).await {
            Err(error) if is_forbidden(&error) => {
                let named = manifests.bindings.iter().map(|b| b.object.namespace());
                let mut bindings = Vec::new();
                for namespace in BTreeSet::from_iter(named) {
                    bindings.extend(list(&cluster.within(namespace)).await?);
                }
                (bindings, true)
            }
            all => (all?, false),
        };
        let quarantines = match list(&cluster.all()).await {
            Err(error) if is_forbidden(&error) || error.is::<NotInstalled>() => Vec::new(),
            all => all?.into_iter().map(Arc::new).collect(),
        };
        let reported = || {
            profiles
                .iter()
                .find_map(|p| p.status.as_ref()?.issuer.clone())
        };
        Ok(Self {
            issuer: cluster.issuer().await.ok().or_else(reported),
            profiles: profiles.into_iter().map(|p| (p.name_any(), p)).collect(),
            policies: policies
                .into_iter()
                .map(|p| (p.name_any(), p.into()))
                .collect(),
            namespaces: namespaces.into_iter().map(|n| (n.name_any(), n)).collect(),
            bindings: bindings
                .into_iter()
                .map(|b| (full_name(&b), b.into()))
                .collect(),
            templates: cluster.templates().await?,
            quarantines,
            is_partial,
        })
    }

    /// Status stands in for a quarantine that the user cannot see, and for a hold.
    pub fn quarantine_of(&self, binding: &Binding) -> Option<Quarantined> {
        let (name, reason) = match Quarantined::of(&self.quarantines, binding) {
            Some(found) => (found.name, found.reason),
            None => (binding.quarantine()?.into(), None),
        };
        Some(Quarantined {
            name,
            reason,
            was_searched: true,
        })
    }

    /// Changes to frozen fields.
    pub fn forbidden_edits(&self, manifests: &Manifests, schemas: &Schemas) -> Vec<Problem> {
        let edits = manifests.profiles.iter().filter_map(|new| {
            let old = json!(self.profiles.get(&new.object.name_any())?);
            Some(schemas.broken_rules(new.source.document, Some(&old)))
        });
        edits.flatten().collect()
    }

    /// Returns the bindings to plan: those of the files, then those that the rest affects.
    pub fn apply(&mut self, manifests: &Manifests) -> Vec<(Binding, Edit)> {
        let mut changed = Changed::default();
        for Manifest { source, object } in &manifests.namespaces {
            let name = source.document.name();
            let namespace = self.namespaces.entry(name.into()).or_default();
            let labels = labels_after_apply(namespace, object);
            if labels != *namespace.labels() {
                *namespace.labels_mut() = labels;
                changed.namespaces.push(name.into());
            }
        }
        for Manifest { object: new, .. } in &manifests.profiles {
            let old = self.profiles.get(&new.name_any());
            if old.is_none_or(|old| old.spec != new.spec) {
                let mut profile = old.unwrap_or(new).clone();
                profile.spec = new.spec.clone();
                self.profiles.insert(new.name_any(), profile);
                changed.profiles.push(new.name_any());
            }
        }
        for Manifest { object: new, .. } in &manifests.policies {
            let old = self.policies.insert(new.name_any(), new.clone().into());
            if old.as_ref().is_none_or(|old| old.spec != new.spec) {
                changed.selections.push(new.spec.namespaces.clone());
                changed
                    .selections
                    .extend(old.map(|old| old.spec.namespaces.clone()));
            }
        }
        for Manifest { object: new, .. } in &manifests.templates {
            let old = self.templates.insert(new.name_any(), new.clone().into());
            if old.is_none_or(|old| old.spec != new.spec) {
                changed.templates.push(new.name_any());
            }
        }
        let mut planned = Vec::new();
        for Manifest { object: new, .. } in &manifests.bindings {
            let (binding, edit) = edited(self.bindings.get(&full_name(new)), new);
            self.bindings.insert(full_name(new), binding.clone().into());
            planned.push((binding, edit));
        }
        self.with_affected(planned, &changed)
    }

    /// Returns the bindings to plan: those that are deleted, then those that the rest affects.
    pub fn delete(&mut self, manifests: &Manifests) -> Vec<(Binding, Edit)> {
        let now = || Some(Time(Timestamp::now()));
        let mut changed = Changed::default();
        for Manifest { source, .. } in &manifests.namespaces {
            if let Some(namespace) = self.namespaces.get_mut(source.document.name()) {
                namespace.metadata.deletion_timestamp = now();
                changed.namespaces.push(source.document.name().into());
            }
        }
        for name in manifests.profiles.iter().map(|m| m.object.name_any()) {
            let Some(mut profile) = self.profiles.remove(&name) else {
                continue;
            };
            // The finalizer keeps it working for as long as a binding uses it.
            if profile.finalizers().iter().any(|f| f == keys::FINALIZER) {
                profile.metadata.deletion_timestamp = now();
                self.profiles.insert(name.clone(), profile);
            }
            changed.profiles.push(name);
        }
        for Manifest { object, .. } in &manifests.policies {
            let old = self.policies.remove(&object.name_any());
            changed
                .selections
                .extend(old.map(|old| old.spec.namespaces.clone()));
        }
        for name in manifests.templates.iter().map(|m| m.object.name_any()) {
            changed
                .templates
                .extend(self.templates.remove(&name).map(|_| name));
        }
        let named: BTreeSet<_> = manifests
            .bindings
            .iter()
            .map(|m| full_name(&m.object))
            .collect();
        let mut planned = Vec::new();
        for (name, binding) in &mut self.bindings {
            if named.contains(name) || changed.namespaces.iter().any(|n| n == binding.namespace()) {
                let deleted_at = &mut Arc::make_mut(binding).metadata.deletion_timestamp;
                *deleted_at = deleted_at.take().or_else(now);
                planned.push((Binding::clone(binding), Edit::Deleted));
            }
        }
        self.with_affected(planned, &changed)
    }

    fn with_affected(
        &self,
        mut planned: Vec<(Binding, Edit)>,
        changed: &Changed,
    ) -> Vec<(Binding, Edit)> {
        let Changed {
            profiles,
            namespaces,
            templates,
            selections,
        } = changed;
        if self.is_partial
            && !(profiles.is_empty()
                && namespaces.is_empty()
                && templates.is_empty()
                && selections.is_empty())
        {
            ui::warning(
                "you may not list bindings in all namespaces, so the plan may lack some that a \
                 policy, template, profile or Namespace in the files affects",
            );
        }
        let named: BTreeSet<_> = planned
            .iter()
            .map(|(binding, _)| full_name(binding))
            .collect();
        for (_, binding) in self
            .bindings
            .iter()
            .filter(|(name, _)| !named.contains(*name))
        {
            let (namespace, labels) = (binding.namespace(), self.labels(binding));
            if namespaces.iter().any(|name| name == namespace)
                || profiles.iter().any(|profile| binding.uses_profile(profile))
                || templates
                    .iter()
                    .any(|template| binding.rests_on_template(template))
                || selections
                    .iter()
                    .any(|selection| selects(selection, namespace, &labels))
                || !self.deleted_accounts(binding).is_empty()
            {
                planned.push((Binding::clone(binding), Edit::Absent));
            }
        }
        planned
    }

    /// The profile whose deletion waits for this binding.
    pub fn deleted_profile(&self, binding: &Binding) -> Option<&str> {
        let profile = self.profiles.get_key_value(&binding.spec.profile);
        let (name, _) = profile.filter(|(_, p)| p.metadata.deletion_timestamp.is_some())?;
        (!binding.is_deleting()).then_some(name)
    }

    /// The accounts of other namespaces that the binding trusts, and that go with their namespace.
    pub fn deleted_accounts(&self, binding: &Binding) -> Vec<String> {
        let accounts = binding.spec.service_accounts.iter().filter_map(|account| {
            let name = account
                .namespace
                .as_ref()
                .filter(|_| !binding.is_deleting())?;
            self.namespaces
                .get(name)?
                .metadata
                .deletion_timestamp
                .as_ref()?;
            Some(format!("{name}/{}", account.name))
        });
        accounts.collect()
    }

    pub fn profile(&self, name: &str) -> anyhow::Result<Profile> {
        let object = self.profiles.get(name);
        let object = object.ok_or_else(|| anyhow::anyhow!("there is no AzureProfile {name}"))?;
        Ok(Profile::new(object, self.issuer.as_deref())?)
    }

    pub fn references(&self) -> References {
        let bindings = self.bindings.values();
        References {
            templates: self.templates.clone(),
            labels: bindings
                .map(|b| (b.namespace().into(), self.labels(b)))
                .collect(),
        }
    }

    /// Of the binding's namespace, which may not exist yet.
    pub fn labels(&self, binding: &Binding) -> Labels {
        let namespace = self.namespaces.get(binding.namespace());
        namespace.map_or_else(|| name_label(binding.namespace()), |n| n.labels().clone())
    }
}

/// An apply removes the labels that the last one set and this one does not.
fn labels_after_apply(namespace: &Namespace, applied: &Labels) -> Labels {
    let last_applied = namespace.annotations().get(LAST_APPLIED);
    let last_applied: Value = last_applied
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let is_removed = |key: &str| {
        let field = format!("f:{key}");
        let mut owners = namespace.managed_fields().iter().filter(|entry| {
            let fields = entry.fields_v1.as_ref();
            fields.is_some_and(|fields| fields.0["f:metadata"]["f:labels"].get(&field).is_some())
        });
        let is_applied = owners.any(|entry| entry.operation.as_deref() == Some("Apply"))
            || last_applied["metadata"]["labels"].get(key).is_some();
        // Flux adds its own labels to whatever it applies.
        is_applied && !key.contains(".toolkit.fluxcd.io/")
    };
    let mut labels = namespace.labels().clone();
    labels.retain(|key, _| !is_removed(key));
    labels.extend(applied.clone());
    labels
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
