//! A ServiceAccount or ConfigMap, reduced to its values and who manages each.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::Value;

use crate::marks::digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OutputKind {
    ServiceAccount,
    ConfigMap,
}

/// An object in the binding's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub kind: OutputKind,
    pub name: String,
}

impl ObjectKey {
    /// The object's key, if the binding has applied something to it.
    pub fn of_output(kind: OutputKind, object: &ObjectMeta, binding: &str) -> Option<Self> {
        let name = object.name.clone()?;
        let key = Self { kind, name };
        let own = Some(key.manager(binding));
        let mut entries = object.managed_fields.iter().flatten();
        entries.any(|entry| entry.manager == own).then_some(key)
    }

    /// One field manager for each binding and purpose, so that one apply never undoes another.
    pub fn manager(&self, binding: &str) -> String {
        // Managers may have 128 characters, and bindings 253.
        const LONGEST_NAME: usize = 100;
        let purpose = match self.kind {
            OutputKind::ServiceAccount => "account",
            OutputKind::ConfigMap => "configmap",
        };
        if binding.len() <= LONGEST_NAME {
            return format!("azbind/{purpose}/{binding}");
        }
        let start = &binding[..binding.floor_char_boundary(LONGEST_NAME - 20)];
        format!("azbind/{purpose}/{start}/{}", digest([binding], 16))
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Annotation(String),
    Label(String),
    Data(String),
}

pub type Fields = BTreeMap<Field, String>;

impl Field {
    pub fn annotation(key: &str) -> Self {
        Self::Annotation(key.into())
    }

    pub fn key(&self) -> &str {
        let (Self::Annotation(key) | Self::Label(key) | Self::Data(key)) = self;
        key
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Version {
    pub uid: String,
    pub resource_version: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Object {
    pub version: Version,
    pub deleting: bool,
    pub values: Fields,
    pub managers: Vec<Manager>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manager {
    pub name: String,
    /// It uses server-side apply.
    pub applies: bool,
    pub fields: BTreeSet<Field>,
}

impl Object {
    pub fn new(meta: ObjectMeta, data: Option<BTreeMap<String, String>>) -> Self {
        let fields = |map: Option<BTreeMap<_, _>>, field: fn(String) -> Field| {
            map.into_iter()
                .flatten()
                .map(move |(key, value)| (field(key), value))
        };
        Self {
            version: Version {
                uid: meta.uid.unwrap_or_default(),
                resource_version: meta.resource_version.unwrap_or_default(),
            },
            deleting: meta.deletion_timestamp.is_some(),
            values: fields(meta.annotations, Field::Annotation)
                .chain(fields(meta.labels, Field::Label))
                .chain(fields(data, Field::Data))
                .collect(),
            managers: meta
                .managed_fields
                .into_iter()
                .flatten()
                .map(Manager::new)
                .collect(),
        }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.values.get(&Field::annotation(key)).map(String::as_str)
    }

    pub fn manager(&self, name: &str) -> Option<&Manager> {
        self.managers
            .iter()
            .find(|manager| manager.applies && manager.name == name)
    }
}

impl Manager {
    fn new(entry: ManagedFieldsEntry) -> Self {
        let tree = entry.fields_v1.map(|fields| fields.0).unwrap_or_default();
        let owned = |path: &str, field: fn(String) -> Field| {
            let keys = tree
                .pointer(path)
                .and_then(Value::as_object)
                .into_iter()
                .flatten();
            keys.filter_map(move |(key, _)| Some(field(key.strip_prefix("f:")?.into())))
        };
        Self {
            name: entry.manager.unwrap_or_default(),
            applies: entry.operation.as_deref() == Some("Apply"),
            fields: owned("/f:metadata/f:annotations", Field::Annotation)
                .chain(owned("/f:metadata/f:labels", Field::Label))
                .chain(owned("/f:data", Field::Data))
                .collect(),
        }
    }

    pub fn is_binding(&self) -> bool {
        self.name.starts_with("azbind/")
    }

    /// Whether it declares the object, and so would put its values back. The alternative is a
    /// one-off edit, which is drift.
    pub fn is_declarative(&self) -> bool {
        const CLIENT_SIDE: [&str; 6] = [
            "argocd",
            "helm",
            "kubectl-client-side-apply",
            "kustomize",
            "terraform",
            "hashicorp",
        ];
        let name = self.name.to_ascii_lowercase();
        self.applies || CLIENT_SIDE.iter().any(|tool| name.starts_with(tool))
    }
}
