//! The profile, policies, templates and Namespace that a binding would meet in a cluster.
//!
//! A repository often defines one of them several times, once for each cluster or overlay.
//! Each definition gives an environment, in which the other objects are the nearest of their names.

use std::{cmp::Reverse, collections::BTreeMap, path::Path};

use azbind_api::v1alpha1::{
    AzureProfile, WorkloadAccessTemplate, WorkloadIdentityBinding, WorkloadIdentityPolicy,
};
use azbind_core::request::References;

use super::{
    manifests::{Labels, Manifest, Manifests, name_label},
    source::Source,
};
use crate::input::Document;

pub(super) struct Environment<'m> {
    /// The definition that sets it apart from the others, if there are others.
    pub variant: Option<&'m Document>,
    pub profile: Option<&'m Manifest<'m, AzureProfile>>,
    pub policies: Vec<&'m Manifest<'m, WorkloadIdentityPolicy>>,
    pub templates: Vec<&'m Manifest<'m, WorkloadAccessTemplate>>,
    pub namespace: Option<&'m Manifest<'m, Labels>>,
}

impl Environment<'_> {
    /// Why the namespace may have other labels than the files show.
    pub fn labels_doubt(&self) -> Option<String> {
        match self.namespace {
            Some(given) => given.source.doubt("metadata.labels"),
            None => Some("give its Namespace manifest too".into()),
        }
    }

    /// Without its Namespace, the binding has only the label that every namespace has.
    pub fn references(&self, namespace: &str) -> References {
        let labels = (self.namespace).map_or_else(|| name_label(namespace), |n| n.object.clone());
        let templates = self.templates.iter().map(|template| &template.object);
        References {
            templates: (templates.map(|t| (t.name().into(), t.clone().into()))).collect(),
            ..References::of_namespace(namespace, labels)
        }
    }
}

/// The definitions of each name.
type Definitions<'m, K> = BTreeMap<&'m str, Vec<&'m Manifest<'m, K>>>;

/// At least one, whatever the order of the files.
pub(super) fn of<'m>(
    binding: &Manifest<'m, WorkloadIdentityBinding>,
    manifests: &'m Manifests<'m>,
) -> Vec<Environment<'m>> {
    let (own, namespace) = (binding.source.document, binding.object.namespace());
    let is_named = |name: &str, source: &Source| source.document.name() == name;
    let profiles = by_name(&manifests.profiles, |s| {
        is_named(&binding.object.spec.profile, s)
    });
    let namespaces = by_name(&manifests.namespaces, |s| is_named(namespace, s));
    let policies = by_name(&manifests.policies, |s| may_select(s, namespace));
    let templates = by_name(&manifests.templates, |_| true);
    let around = |anchor: &Document, variant| Environment {
        variant,
        profile: nearest(&profiles, anchor).pop(),
        policies: nearest(&policies, anchor),
        templates: nearest(&templates, anchor),
        namespace: nearest(&namespaces, anchor).pop(),
    };

    // A cluster's folder that has a definition of the binding of its own does not get this one.
    let copies: Vec<_> = (manifests.bindings.iter())
        .filter(|other| other.object.name() == own.name() && other.object.namespace() == namespace)
        .map(|other| other.source.document)
        .collect();
    let meets = |variant: &&Document| {
        (copies.iter()).all(|copy| closeness(copy, variant) <= closeness(own, variant))
    };
    let variants = (ambiguous(&policies).chain(ambiguous(&profiles))).chain(ambiguous(&namespaces));
    let used = ambiguous(&templates).filter(|one| binding.object.spec.uses_template(one.name()));
    let mut variants: Vec<_> = variants.chain(used).filter(meets).collect();
    variants.sort_by_key(|variant| (&variant.file, variant.number));
    if variants.is_empty() {
        return vec![around(own, None)];
    }
    variants
        .into_iter()
        .map(|variant| around(variant, Some(variant)))
        .collect()
}

/// Whether a policy, which may not even parse, could apply to the namespace.
pub(super) fn may_select(policy: &Source, namespace: &str) -> bool {
    let selection = &policy.document.value["spec"]["namespaces"];
    let names = selection["names"].as_array();
    names.is_none_or(|names| names.iter().any(|name| name == namespace))
        || !selection["selector"].is_null()
        || policy.doubt("spec.namespaces").is_some()
}

/// Every definition of the names of which at least one is relevant.
fn by_name<'m, K>(
    manifests: &'m [Manifest<'m, K>],
    is_relevant: impl Fn(&Source) -> bool,
) -> Definitions<'m, K> {
    let mut all = Definitions::new();
    for manifest in manifests {
        all.entry(manifest.source.document.name())
            .or_default()
            .push(manifest);
    }
    all.retain(|_, definitions| definitions.iter().any(|one| is_relevant(&one.source)));
    all
}

fn ambiguous<'m, K>(all: &Definitions<'m, K>) -> impl Iterator<Item = &'m Document> {
    let several = all.values().filter(|definitions| definitions.len() > 1);
    several.flatten().map(|manifest| manifest.source.document)
}

fn nearest<'m, K>(all: &Definitions<'m, K>, anchor: &Document) -> Vec<&'m Manifest<'m, K>> {
    let rank = |manifest: &&'m Manifest<'m, K>| {
        let document = manifest.source.document;
        let is_anchor = std::ptr::eq(document, anchor);
        (
            is_anchor,
            closeness(document, anchor),
            Reverse(&document.file),
        )
    };
    let chosen = all
        .values()
        .map(|definitions| definitions.iter().copied().max_by_key(rank));
    chosen.flatten().collect()
}

/// How many leading parts the two paths share.
fn closeness(a: &Document, b: &Document) -> usize {
    let [a, b] = [a, b].map(|document| Path::new(&*document.file).components());
    a.zip(b).take_while(|(a, b)| a == b).count()
}
