//! A document, and what may happen to it on its way to the cluster.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{
    field::FieldPath,
    kustomize::{Patch, Usage},
    placeholders::{self, Placeholder, Tool},
    problem::Problem,
    schema::Schemas,
};
use crate::input::Document;

#[derive(Clone)]
pub(crate) struct Source<'a> {
    pub document: &'a Document,
    /// From a kustomization, the document or `-n`.
    pub namespace: Option<String>,
    placeholders: Vec<Placeholder>,
    patches: Vec<Patch>,
    included_by: BTreeSet<PathBuf>,
}

impl<'a> Source<'a> {
    /// The document as `kubectl apply -f` takes it.
    pub(super) fn new(document: &'a Document, default_namespace: Option<&str>) -> Self {
        Self {
            document,
            namespace: document.namespace().or(default_namespace).map(Into::into),
            placeholders: placeholders::find(document),
            patches: Vec::new(),
            included_by: BTreeSet::new(),
        }
    }

    /// The document in each namespace that kustomizations put it in.
    pub(super) fn kustomized(self, usage: Usage) -> impl Iterator<Item = Self> {
        usage.namespaces.into_iter().map(move |namespace| Self {
            namespace: namespace.or(self.namespace.clone()),
            patches: usage.patches.clone(),
            included_by: usage.included_by.clone(),
            ..self.clone()
        })
    }

    pub(super) fn namespace_or_default(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    pub(super) fn folder(&self) -> Option<&Path> {
        Path::new(&*self.document.file).parent()
    }

    /// Whether both are in kustomizations, and no build holds the two together.
    pub(super) fn is_built_apart_from(&self, other: &Self) -> bool {
        !self.included_by.is_empty()
            && !other.included_by.is_empty()
            && self.included_by.is_disjoint(&other.included_by)
    }

    pub(super) fn has_placeholder(&self, field: &str) -> bool {
        let field = FieldPath::new(field);
        let is_there = |found: &Placeholder| FieldPath::new(&found.field).overlaps(&field);
        let is_namespace_open = field.overlaps(&FieldPath::new("metadata.namespace"))
            && self.namespace_or_default().contains("${");
        is_namespace_open || self.placeholders.iter().any(is_there)
    }

    /// Why the cluster may get another value for the field than the file has.
    pub(super) fn doubt(&self, field: &str) -> Option<String> {
        let (kind, name) = (self.document.kind(), self.document.name());
        if self.has_placeholder(field) {
            return Some(format!(
                "{kind} {name} is not in its final form, so render or decrypt it first"
            ));
        }
        let field = FieldPath::new(field);
        self.patched(|patched| patched.overlaps(&field))
    }

    pub(super) fn is_patched_by(&self, patch: &Document) -> bool {
        let is_it = |known: &Patch| known.body.as_deref() == Some(&patch.value);
        self.patches.iter().any(is_it)
    }

    pub(super) fn is_patched(&self, field: &str) -> bool {
        let field = FieldPath::new(field);
        self.patched(|patched| patched.overlaps(&field)).is_some()
    }

    fn patched(&self, matches: impl Fn(&FieldPath) -> bool) -> Option<String> {
        let patch = (self.patches.iter()).find(|patch| patch.fields.iter().any(&matches))?;
        Some(format!(
            "{} patches {} {}, so validate the output of kustomize build",
            patch.file,
            self.document.kind(),
            self.document.name()
        ))
    }

    /// What the API server would object to, less what is still to be filled in or patched.
    pub(super) fn check(&self, schemas: &Schemas) -> Vec<Problem> {
        self.qualify(schemas.check(self.document), schemas)
    }

    /// The same for a patch, which need not be complete.
    pub(super) fn check_patch(&self, schemas: &Schemas) -> Vec<Problem> {
        self.qualify(schemas.check_patch(self.document), schemas)
    }

    fn qualify(&self, mut problems: Vec<Problem>, schemas: &Schemas) -> Vec<Problem> {
        if !schemas.knows(self.document) {
            return problems;
        }
        let mut notes: Vec<Problem> = Vec::new();
        let mut said_sops = false;
        for placeholder in &self.placeholders {
            let field = FieldPath::new(&placeholder.field);
            let before = problems.len();
            problems.retain(|problem| !field.contains(&FieldPath::new(&problem.field)));
            let is_sops = placeholder.tool == Tool::Sops;
            if !(is_sops && said_sops) {
                let mut note =
                    Problem::warning(self.document, &placeholder.field, placeholder.message());
                note.is_refused = problems.len() < before;
                notes.push(note);
            }
            said_sops |= is_sops;
        }
        let problems = problems.into_iter().map(|problem| {
            let field = FieldPath::new(&problem.field);
            match self.patched(|patched| patched.contains(&field)) {
                Some(doubt) => problem.into_warning(format_args!("; but {doubt}")),
                None => problem,
            }
        });
        problems.chain(notes).collect()
    }
}
