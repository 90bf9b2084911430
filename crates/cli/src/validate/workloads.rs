//! Workloads whose pods would not get the identity that they seem to be meant to.

use azbind_api::{keys::azwi, v1alpha1::WorkloadIdentityBinding};
use azbind_core::restart::pod_spec;
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec, ServiceAccount};
use kube::api::ObjectMeta;
use serde::Deserialize;

use super::{
    manifests::{Manifest, Manifests},
    problem::Problem,
    source::Source,
};

/// Where the pod is in a Deployment and its like, in a CronJob, and in a Pod.
const TEMPLATES: [&str; 3] = ["/spec/template", "/spec/jobTemplate/spec/template", ""];

struct Workload<'a> {
    source: &'a Source<'a>,
    /// Of the pod in the document.
    pointer: &'static str,
    metadata: ObjectMeta,
    spec: PodSpec,
}

pub(super) fn check(sources: &[Source], manifests: &Manifests) -> Vec<Problem> {
    let workloads = sources
        .iter()
        .filter_map(Workload::of)
        .filter(Workload::is_final);
    let problems = workloads.filter_map(|workload| {
        if pod_spec::is_labelled(&workload.metadata) {
            workload.unbound_account(sources, manifests)
        } else {
            workload.missing_label(manifests)
        }
    });
    problems.collect()
}

impl<'a> Workload<'a> {
    fn of(source: &'a Source<'a>) -> Option<Self> {
        TEMPLATES.into_iter().find_map(|pointer| {
            let pod = source.document.value.pointer(pointer)?;
            pod["spec"]["containers"].as_array()?;
            let PodTemplateSpec { metadata, spec } = PodTemplateSpec::deserialize(pod).ok()?;
            Some(Self {
                source,
                pointer,
                metadata: metadata.unwrap_or_default(),
                spec: spec?,
            })
        })
    }

    fn field(&self, below: &str) -> String {
        let field = format!("{}.{below}", self.pointer.replace('/', "."));
        field.trim_start_matches('.').into()
    }

    /// Whether no placeholder or patch changes the pod's label or account.
    fn is_final(&self) -> bool {
        let label = format!("metadata.labels.{}", azwi::USE);
        let fields = [&label, "spec.serviceAccountName"];
        fields
            .iter()
            .all(|field| self.source.doubt(&self.field(field)).is_none())
    }

    fn missing_label(&self, manifests: &Manifests) -> Option<Problem> {
        if pod_spec::direct_sign_in(&self.metadata, &self.spec).is_some() {
            return None;
        }
        let (namespace, account) = (
            self.source.namespace_or_default(),
            pod_spec::account(&self.spec),
        );
        let mut bindings = manifests.bindings.iter().map(|manifest| &manifest.object);
        let binding = bindings.find(|b| b.namespace() == namespace && b.annotates(account))?;
        let message = format!(
            "lacks {}: \"true\", so pods on account {account} get no identity from binding {}",
            azwi::USE,
            binding.name()
        );
        Some(Problem::warning(
            self.source.document,
            &self.field("metadata.labels"),
            message,
        ))
    }

    /// Says nothing about a namespace without bindings, which may not be azbind's business.
    fn unbound_account(&self, sources: &[Source], manifests: &Manifests) -> Option<Problem> {
        let (namespace, account) = (
            self.source.namespace_or_default(),
            pod_spec::account(&self.spec),
        );
        let is_near = |other: &Source| {
            other.namespace_or_default() == namespace
                && (self.source.namespace.is_some() || other.folder() == self.source.folder())
        };
        let lists_it = |Manifest { object, .. }: &Manifest<WorkloadIdentityBinding>| {
            object.accounts().iter().any(|listed| {
                listed.name == account
                    && listed.namespace.as_deref().unwrap_or(object.namespace()) == namespace
            })
        };
        let neighbours: Vec<_> = manifests
            .bindings
            .iter()
            .filter(|b| is_near(&b.source))
            .collect();
        let mut unparsed = manifests.invalid.iter().chain(&manifests.incomplete);
        let is_unclear = unparsed.any(|s| s.document.is::<WorkloadIdentityBinding>() && is_near(s))
            || neighbours.iter().any(|binding| {
                let fields = ["metadata.name", "spec.serviceAccounts"];
                fields
                    .iter()
                    .any(|field| binding.source.doubt(field).is_some())
            });
        if neighbours.is_empty()
            || is_unclear
            || manifests.bindings.iter().any(lists_it)
            || self.sets_client_id()
            || sources
                .iter()
                .any(|other| is_near(other) && has_client_id(other, account))
        {
            return None;
        }
        let renamed = neighbours.iter().find_map(|Manifest { object, .. }| {
            let mut listed = object.spec.service_accounts.iter();
            let listed = listed.find(|listed| account.contains(&listed.name))?;
            Some(format!(
                "binding {} lists {}, and kustomize's namePrefix and nameSuffix do not reach \
                 spec.serviceAccounts, so write the final name there",
                object.name(),
                listed.name
            ))
        });
        let message = format!(
            "the pods ask for an identity on account {account}, which no binding lists; {}",
            renamed
                .as_deref()
                .unwrap_or("add it to a binding's spec.serviceAccounts")
        );
        Some(Problem::warning(
            self.source.document,
            &self.field("spec.serviceAccountName"),
            message,
        ))
    }

    fn sets_client_id(&self) -> bool {
        let mut containers = pod_spec::containers(&self.spec);
        containers.any(|container| pod_spec::env_entry(container, pod_spec::CLIENT_ID).is_some())
    }
}

/// Whether this is the account, with an identity that was set up without azbind.
fn has_client_id(source: &Source, account: &str) -> bool {
    let document = source.document;
    document.is::<ServiceAccount>()
        && document.name() == account
        && (document.value["metadata"]["annotations"][azwi::CLIENT_ID].is_string()
            || source
                .doubt(&format!("metadata.annotations.{}", azwi::CLIENT_ID))
                .is_some())
}
