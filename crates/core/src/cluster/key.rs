//! The objects to which a binding can publish.

use std::fmt;

use azbind_api::{keys::azwi, v1alpha1::PublishToKind};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{ApiResource, GroupVersionKind};

use super::object::Field;
use crate::marks::digest;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::VariantArray,
)]
pub enum ObjectKind {
    ServiceAccount,
    ConfigMap,
    SecretProviderClass,
    TriggerAuthentication,
}

impl ObjectKind {
    pub fn resource(self) -> ApiResource {
        let (group, version) = match self {
            Self::ServiceAccount | Self::ConfigMap => ("", "v1"),
            Self::SecretProviderClass => ("secrets-store.csi.x-k8s.io", "v1"),
            Self::TriggerAuthentication => ("keda.sh", "v1alpha1"),
        };
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &self.to_string()))
    }

    /// Where the map is whose keys are [`Field::Data`].
    pub fn data_path(self) -> &'static [&'static str] {
        match self {
            Self::ServiceAccount | Self::ConfigMap => &["data"],
            Self::SecretProviderClass => &["spec", "parameters"],
            Self::TriggerAuthentication => &["spec", "podIdentity"],
        }
    }

    pub fn client_id_field(self) -> Field {
        match self {
            Self::ServiceAccount => Field::annotation(azwi::CLIENT_ID),
            Self::ConfigMap => Field::Data("AZURE_CLIENT_ID".into()),
            Self::SecretProviderClass => Field::Data("clientID".into()),
            Self::TriggerAuthentication => Field::Data("identityId".into()),
        }
    }

    /// Whether it is another project's kind. Its CRD may be absent, and azbind never creates,
    /// deletes or annotates such an object.
    pub fn is_custom(self) -> bool {
        !matches!(self, Self::ServiceAccount | Self::ConfigMap)
    }
}

impl From<PublishToKind> for ObjectKind {
    fn from(kind: PublishToKind) -> Self {
        match kind {
            PublishToKind::SecretProviderClass => Self::SecretProviderClass,
            PublishToKind::TriggerAuthentication => Self::TriggerAuthentication,
        }
    }
}

/// An object in the binding's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OutputKey {
    pub kind: ObjectKind,
    pub name: String,
}

impl OutputKey {
    /// The object's key, if the binding has applied something to it.
    pub fn of_output(kind: ObjectKind, object: &ObjectMeta, binding: &str) -> Option<Self> {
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
            ObjectKind::ServiceAccount => "account",
            ObjectKind::ConfigMap => "configmap",
            ObjectKind::SecretProviderClass | ObjectKind::TriggerAuthentication => "publish",
        };
        if binding.len() <= LONGEST_NAME {
            return format!("azbind/{purpose}/{binding}");
        }
        let start = &binding[..binding.floor_char_boundary(LONGEST_NAME - 20)];
        format!("azbind/{purpose}/{start}/{}", digest([binding], 16))
    }
}

impl fmt::Display for OutputKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
