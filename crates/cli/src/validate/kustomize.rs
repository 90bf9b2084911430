//! What the kustomizations among the files do to the other files.
//!
//! Nothing is built. It is enough to know which files are patches, which fields they change, and
//! which namespace a file ends up in.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::field::FieldPath;
use crate::input::{Document, canonical};

#[derive(Default)]
pub(super) struct Kustomizations {
    /// For each file or folder, the kustomizations that list it.
    listed_by: HashMap<PathBuf, Vec<Kustomization>>,
    /// Of Components and of Flux, which patch files that they do not list.
    global_patches: Vec<Patch>,
    patch_files: HashSet<PathBuf>,
}

#[derive(Clone)]
struct Kustomization {
    folder: PathBuf,
    namespace: Option<String>,
    patches: Arc<[Patch]>,
}

/// A change to some fields of the objects with a kind and a name. Either may be open.
#[derive(Clone, Debug)]
pub(super) struct Patch {
    /// Of the kustomization.
    pub file: Arc<str>,
    pub fields: Vec<FieldPath>,
    /// `None` for a replacement or for labels.
    pub body: Option<Arc<Value>>,
    kind: Option<String>,
    name: Option<String>,
}

/// What becomes of one document.
#[derive(Default)]
pub(super) struct Usage {
    /// The folders of the kustomizations that include it, directly or not.
    pub included_by: BTreeSet<PathBuf>,
    /// One for each outermost kustomization. `None` leaves the document's own.
    pub namespaces: BTreeSet<Option<String>>,
    pub patches: Vec<Patch>,
}

impl Kustomizations {
    pub fn new(documents: &[Document]) -> Self {
        let mut files = HashMap::<_, Vec<_>>::new();
        for document in documents {
            files
                .entry(path_of(document))
                .or_default()
                .push(&document.value);
        }
        let mut all = Self::default();
        for document in documents {
            if document
                .api_version()
                .starts_with("kustomize.toolkit.fluxcd.io/")
            {
                let patches = all.read_patches(document, &document.value["spec"], &files);
                all.global_patches.extend(patches);
            } else if is_kustomization(document) {
                let patches = all.read_patches(document, &document.value, &files);
                all.add(document, patches);
            }
        }
        all
    }

    fn add(&mut self, document: &Document, patches: Vec<Patch>) {
        if document.kind() == "Component" {
            self.global_patches.extend(patches.iter().cloned());
        }
        let kustomization = Kustomization {
            folder: beside(document, ""),
            namespace: document.text("/namespace").map(Into::into),
            patches: patches.into(),
        };
        let entries = ["resources", "bases", "components"].map(|key| list(&document.value[key]));
        let entries = entries.into_iter().flatten().filter_map(Value::as_str);
        for entry in entries.chain(patch_entries(&document.value).filter_map(patch_text)) {
            let parents = self.listed_by.entry(beside(document, entry)).or_default();
            parents.push(kustomization.clone());
        }
    }

    fn read_patches(
        &mut self,
        document: &Document,
        spec: &Value,
        files: &HashMap<PathBuf, Vec<&Value>>,
    ) -> Vec<Patch> {
        let patch = |kind: &Value, name: &Value, fields| Patch {
            file: document.file.clone(),
            fields,
            body: None,
            kind: kind.as_str().map(Into::into),
            name: name.as_str().map(Into::into),
        };
        let mut patches = Vec::new();
        for entry in patch_entries(spec) {
            let Some(text) = patch_text(entry) else {
                continue;
            };
            let (path, inline) = (beside(document, text), parse_inline(text));
            let bodies = files.get(&path).cloned();
            self.patch_files.extend(bodies.is_some().then_some(path));
            for body in bodies.unwrap_or_else(|| inline.iter().collect()) {
                let (kind, name) = match entry.get("target") {
                    Some(target) => (&target["kind"], &target["name"]),
                    None => (&body["kind"], &body["metadata"]["name"]),
                };
                patches.push(Patch {
                    body: Some(body.clone().into()),
                    ..patch(kind, name, changed_fields(body))
                });
            }
        }
        for target in list(&spec["replacements"])
            .iter()
            .flat_map(|r| list(&r["targets"]))
        {
            let fields = list(&target["fieldPaths"]).iter().filter_map(Value::as_str);
            let select = &target["select"];
            patches.push(patch(
                &select["kind"],
                &select["name"],
                fields.map(FieldPath::new).collect(),
            ));
        }
        let labels = list(&spec["labels"]).iter().map(|entry| &entry["pairs"]);
        for labels in labels
            .chain([&spec["commonLabels"]])
            .filter_map(Value::as_object)
        {
            let fields = labels.keys().flat_map(|key| {
                ["", "spec.template", "spec.jobTemplate.spec.template"]
                    .map(|at| FieldPath::new(&format!("{at}.metadata.labels.{key}")))
            });
            patches.push(patch(&Value::Null, &Value::Null, fields.collect()));
        }
        patches
    }

    /// Whether the document is a patch, and so only a part of an object.
    pub fn is_patch(&self, document: &Document) -> bool {
        !self.patch_files.is_empty() && self.patch_files.contains(&path_of(document))
    }

    pub fn usage(&self, document: &Document) -> Usage {
        let mut usage = Usage::default();
        let mut patches: Vec<_> = self.global_patches.iter().collect();
        let mut pending = vec![(path_of(document), None)];
        let mut seen = HashSet::new();
        while let Some((path, namespace)) = pending.pop() {
            let Some(parents) = self.listed_by.get(&path) else {
                usage.namespaces.insert(namespace);
                continue;
            };
            for parent in parents {
                if usage.included_by.insert(parent.folder.clone()) {
                    patches.extend(parent.patches.iter());
                }
                let next = (
                    parent.folder.clone(),
                    parent.namespace.clone().or(namespace.clone()),
                );
                if seen.insert(next.clone()) {
                    pending.push(next);
                }
            }
        }
        // Kustomizations that include each other have no outermost one.
        if usage.namespaces.is_empty() {
            usage.namespaces.insert(None);
        }
        patches.retain(|patch| patch.may_select(document));
        usage.patches = patches.into_iter().cloned().collect();
        usage
    }
}

impl Patch {
    /// A target's name is a regular expression, and may include a lower layer's `namePrefix`.
    fn may_select(&self, document: &Document) -> bool {
        let may_match =
            |name: &str| name.contains(document.name()) || name.contains(['*', '+', '[', '?']);
        self.kind
            .as_ref()
            .is_none_or(|kind| kind.contains(document.kind()))
            && self.name.as_deref().is_none_or(may_match)
    }
}

fn is_kustomization(document: &Document) -> bool {
    let stem = Path::new(&*document.file).file_stem();
    stem.is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"))
}

fn patch_entries(spec: &Value) -> impl Iterator<Item = &Value> {
    let keys = ["patches", "patchesStrategicMerge", "patchesJson6902"];
    keys.into_iter().flat_map(|key| list(&spec[key]))
}

/// A file's name, or the patch itself.
fn patch_text(entry: &Value) -> Option<&str> {
    let texts = [entry, &entry["path"], &entry["patch"]];
    texts.into_iter().find_map(Value::as_str)
}

/// The objects or operations of an inline patch. A file's name has none.
fn parse_inline(text: &str) -> Vec<Value> {
    match serde_saphyr::from_str(text) {
        Ok(Value::Array(operations)) => operations,
        Ok(object @ Value::Object(_)) => vec![object],
        _ => Vec::new(),
    }
}

/// Of one operation of a JSON patch, or of a merge patch, which replaces lists whole.
fn changed_fields(body: &Value) -> Vec<FieldPath> {
    fn leaves(value: &Value, field: &str) -> Vec<FieldPath> {
        match value.as_object() {
            Some(fields) => (fields.iter())
                .flat_map(|(key, value)| leaves(value, &format!("{field}.{key}")))
                .collect(),
            None => vec![FieldPath::new(field)],
        }
    }
    if let Some(pointer) = body["path"].as_str() {
        return vec![FieldPath::from_pointer(pointer)];
    }
    let parts = [
        ("metadata.labels", body["metadata"].get("labels")),
        ("metadata.annotations", body["metadata"].get("annotations")),
        ("spec", body.get("spec")),
    ];
    let present = parts
        .into_iter()
        .filter_map(|(field, value)| Some(leaves(value?, field)));
    present.flatten().collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn path_of(document: &Document) -> PathBuf {
    canonical(Path::new(&*document.file))
}

fn beside(document: &Document, entry: &str) -> PathBuf {
    canonical(&path_of(document).with_file_name(entry))
}
