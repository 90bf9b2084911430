//! The vocabulary between the planner and whatever talks to Kubernetes, all about one binding.

mod object;

use std::{fmt, sync::Arc};

use azbind_api::{WorkloadIdentityBinding, binding::BindingStatus};

pub use self::object::{Field, Fields, Manager, Object, ObjectKey, OutputKind, Version};
use crate::usage::Usage;

/// One thing to ask of the cluster. Writes that name no reply get [`Reply::Done`].
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// [`Reply::Object`].
    Get(ObjectKey),
    /// [`Reply::Outputs`]: the objects on which the binding has an [`ObjectKey::manager`].
    ListOutputs,
    /// [`Reply::Bindings`] of the binding's namespace, in the order in which they arrived.
    ListNeighbours,
    /// [`Reply::Bindings`] of every namespace.
    ListBindings,
    /// [`Reply::Usage`].
    GetUsage,
    /// [`Reply::Uninstalling`].
    GetDefinition,

    /// [`Reply::Object`]. A forced server-side apply as [`ObjectKey::manager`], which must fail
    /// unless the object is at `version`, or absent where that is `None`.
    Apply {
        key: ObjectKey,
        fields: Fields,
        version: Option<Version>,
    },
    Delete {
        key: ObjectKey,
        version: Version,
    },
    WriteStatus(Box<BindingStatus>),
    AddFinalizer,
    RemoveFinalizer,
    /// Adds the finalizer to this profile.
    ProtectProfile(String),
    /// Sets `status.frozen` on this profile.
    FreezeProfile(String),
}

#[derive(Clone, Debug)]
pub enum Reply {
    Done,
    Object(Option<Object>),
    Outputs(Vec<ObjectKey>),
    Bindings(Vec<Arc<WorkloadIdentityBinding>>),
    Usage(Usage),
    /// Whether the bindings' CRD is being deleted.
    Uninstalling(bool),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("it changed meanwhile")]
    Changed,
    #[error("{0}")]
    Other(String),
}

impl Call {
    pub fn is_write(&self) -> bool {
        !matches!(
            self,
            Self::Get(_)
                | Self::ListOutputs
                | Self::ListNeighbours
                | Self::ListBindings
                | Self::GetUsage
                | Self::GetDefinition
        )
    }
}

/// Completes "cannot ...".
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Get(key) => write!(f, "read {key}"),
            Self::ListOutputs => f.write_str("list ServiceAccounts and ConfigMaps"),
            Self::ListNeighbours | Self::ListBindings => f.write_str("list bindings"),
            Self::GetUsage => f.write_str("list pods"),
            Self::GetDefinition => f.write_str("read the CRD"),
            Self::Apply {
                key, version: None, ..
            } => write!(f, "create {key}"),
            Self::Apply { key, fields, .. } if fields.is_empty() => write!(f, "release {key}"),
            Self::Apply { key, .. } => write!(f, "update {key}"),
            Self::Delete { key, .. } => write!(f, "delete {key}"),
            Self::WriteStatus(_) => f.write_str("write status"),
            Self::AddFinalizer => f.write_str("add the finalizer"),
            Self::RemoveFinalizer => f.write_str("remove the finalizer"),
            Self::ProtectProfile(name) => write!(f, "add the finalizer to AzureProfile {name}"),
            Self::FreezeProfile(name) => write!(f, "freeze AzureProfile {name}"),
        }
    }
}
