//! An object that a binding publishes to, reduced to its values and who manages each.

use std::collections::{BTreeMap, BTreeSet};

use azbind_api::keys;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use kube::core::DynamicObject;
use serde_json::Value;

use super::key::{ObjectKind, OutputKey};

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
    /// A ServiceAccount or ConfigMap.
    pub fn new(meta: ObjectMeta, data: Option<BTreeMap<String, String>>) -> Self {
        Self::reduce(ObjectKind::ConfigMap, meta, data)
    }

    #[doc(hidden)]
    pub fn of(kind: ObjectKind, object: DynamicObject) -> Self {
        let data = (kind.data_path().iter()).fold(&object.data, |at, step| &at[step]);
        let data = (data.as_object().into_iter().flatten())
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())));
        Self::reduce(kind, object.metadata, Some(data.collect()))
    }

    fn reduce(kind: ObjectKind, meta: ObjectMeta, data: Option<BTreeMap<String, String>>) -> Self {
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
                .map(|entry| Manager::new(kind, entry))
                .collect(),
        }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.values.get(&Field::annotation(key)).map(String::as_str)
    }

    pub(crate) fn is_created_by_azbind(&self, key: &OutputKey) -> bool {
        !key.kind.is_custom() && self.annotation(keys::CREATED).is_some()
    }

    pub fn manager(&self, name: &str) -> Option<&Manager> {
        self.managers
            .iter()
            .find(|manager| manager.applies && manager.name == name)
    }
}

impl Manager {
    fn new(kind: ObjectKind, entry: ManagedFieldsEntry) -> Self {
        let data = format!("/f:{}", kind.data_path().join("/f:"));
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
                .chain(owned(&data, Field::Data))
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
