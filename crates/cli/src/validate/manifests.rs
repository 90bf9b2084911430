//! The documents that azbind acts on, parsed into their types.

use std::collections::{BTreeMap, HashMap};

use azbind_api::v1alpha1::{
    AzureProfile, WorkloadAccessTemplate, WorkloadIdentityBinding, WorkloadIdentityPolicy,
    WorkloadIdentityQuarantine,
};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::{problem::Problem, schema::Schemas, source::Source};
use crate::input::Document;

pub(crate) type Labels = BTreeMap<String, String>;

pub(crate) struct Manifest<'a, K> {
    pub source: Source<'a>,
    pub object: K,
}

/// In the order of the files. One object may be defined more than once.
#[derive(Default)]
pub(crate) struct Manifests<'a> {
    pub bindings: Vec<Manifest<'a, WorkloadIdentityBinding>>,
    pub profiles: Vec<Manifest<'a, AzureProfile>>,
    pub policies: Vec<Manifest<'a, WorkloadIdentityPolicy>>,
    pub templates: Vec<Manifest<'a, WorkloadAccessTemplate>>,
    pub quarantines: Vec<Manifest<'a, WorkloadIdentityQuarantine>>,
    pub namespaces: Vec<Manifest<'a, Labels>>,
    pub problems: Vec<Problem>,
    /// Left out for their errors.
    pub(super) invalid: Vec<Source<'a>>,
    /// Left out because a placeholder or a patch has yet to complete them.
    pub(super) incomplete: Vec<Source<'a>>,
}

/// The one label that the API server gives every namespace.
pub(crate) fn name_label(namespace: &str) -> Labels {
    [("kubernetes.io/metadata.name".into(), namespace.into())].into()
}

impl<'a> Manifests<'a> {
    /// What `kubectl apply -f` would leave: the last definition of each object.
    pub fn applied(documents: &'a [Document], schemas: &Schemas, namespace: &str) -> Self {
        let sources = documents
            .iter()
            .map(|document| Source::new(document, Some(namespace)));
        let mut all = Self::new(sources, schemas);
        keep_last(&mut all.bindings);
        keep_last(&mut all.profiles);
        keep_last(&mut all.policies);
        keep_last(&mut all.templates);
        keep_last(&mut all.quarantines);
        all
    }

    pub(super) fn new(sources: impl IntoIterator<Item = Source<'a>>, schemas: &Schemas) -> Self {
        let mut all = Self::default();
        for source in sources {
            let problems = source.check(schemas);
            if problems.iter().any(Problem::is_error) {
                all.invalid.push(source);
            } else if let Err(error) = all.add(&source, schemas) {
                if problems.is_empty() {
                    all.problems
                        .push(Problem::error(source.document, "", error.to_string()));
                    all.invalid.push(source);
                } else {
                    all.incomplete.push(source);
                }
            }
            all.problems.extend(problems);
        }
        all.problems.extend(redefinitions(&all.bindings));
        all.problems.extend(redefinitions(&all.profiles));
        all.problems.extend(redefinitions(&all.policies));
        all.problems.extend(redefinitions(&all.templates));
        all.problems.extend(redefinitions(&all.quarantines));
        all
    }

    fn add(&mut self, source: &Source<'a>, schemas: &Schemas) -> serde_json::Result<()> {
        let (document, namespace) = (source.document, source.namespace_or_default());
        self.bindings
            .extend(parse(source, schemas, Some(namespace))?);
        self.profiles.extend(parse(source, schemas, None)?);
        self.policies.extend(parse(source, schemas, None)?);
        self.templates.extend(parse(source, schemas, None)?);
        self.quarantines.extend(parse(source, schemas, None)?);
        if document.is::<Namespace>() {
            let labels = document.value["metadata"]["labels"].as_object();
            let labels = (labels.into_iter().flatten())
                .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())));
            self.namespaces.push(Manifest {
                source: source.clone(),
                object: labels.chain(name_label(document.name())).collect(),
            });
        }
        Ok(())
    }
}

/// `None` for a document of another kind.
fn parse<'a, K: Resource<DynamicType = ()> + DeserializeOwned>(
    source: &Source<'a>,
    schemas: &Schemas,
    namespace: Option<&str>,
) -> serde_json::Result<Option<Manifest<'a, K>>> {
    if !source.document.is::<K>() {
        return Ok(None);
    }
    let mut object: K = serde_json::from_value(schemas.as_stored(source.document))?;
    object.meta_mut().namespace = namespace.map(Into::into);
    let source = source.clone();
    Ok(Some(Manifest { source, object }))
}

fn key(object: &impl Resource) -> (Option<String>, String) {
    (object.namespace(), object.name_any())
}

fn keep_last<K: Resource>(manifests: &mut Vec<Manifest<'_, K>>) {
    let mut seen = std::collections::HashSet::new();
    manifests.reverse();
    manifests.retain(|manifest| seen.insert(key(&manifest.object)));
    manifests.reverse();
}

/// A warning for each definition that would replace an earlier one.
fn redefinitions<K: Resource>(manifests: &[Manifest<'_, K>]) -> Vec<Problem> {
    let mut seen = HashMap::<_, Vec<&Source>>::new();
    let mut problems = Vec::new();
    for Manifest { source, object } in manifests {
        // Without a namespace, two folders are likely to be applied to two namespaces.
        let is_placed = object.namespace().is_none() || source.namespace.is_some();
        let clashes = |other: &&&Source| {
            !std::ptr::eq(other.document, source.document)
                && !source.is_built_apart_from(other)
                && (is_placed || other.folder() == source.folder())
        };
        let earlier = seen.entry(key(object)).or_default();
        if let Some(Source { document, .. }) = earlier.iter().rfind(clashes) {
            let (file, number) = (&document.file, document.number);
            let message = format!("replaces the one in {file}, document {number}");
            problems.push(Problem::warning(source.document, "metadata.name", message));
        }
        earlier.push(source);
    }
    problems
}
