//! What can be changed in the cluster.

use std::fmt;

use azbind_api::v1alpha1::BindingStatus;

use super::{
    key::OutputKey,
    object::{Fields, Version},
};

/// A call that changes something. It gets `Answer::Done` unless it says otherwise.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// `Answer::Object`. A forced server-side apply as [`OutputKey::manager`], which must fail
    /// unless the object is at `version`, or absent where that is `None`.
    Apply {
        key: OutputKey,
        fields: Fields,
        version: Option<Version>,
    },
    Delete {
        key: OutputKey,
        version: Version,
    },
    Status(Box<BindingStatus>),
    AddFinalizer,
    RemoveFinalizer,
    /// Adds the finalizer to this profile.
    ProtectProfile(String),
    /// Sets `status.frozen` on this profile.
    FreezeProfile(String),
}

/// Completes "cannot ...".
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Apply {
                key, version: None, ..
            } => write!(f, "create {key}"),
            Self::Apply { key, fields, .. } if fields.is_empty() => write!(f, "release {key}"),
            Self::Apply { key, .. } => write!(f, "update {key}"),
            Self::Delete { key, .. } => write!(f, "delete {key}"),
            Self::Status(_) => f.write_str("write status"),
            Self::AddFinalizer => f.write_str("add the finalizer"),
            Self::RemoveFinalizer => f.write_str("remove the finalizer"),
            Self::ProtectProfile(name) => write!(f, "add the finalizer to AzureProfile {name}"),
            Self::FreezeProfile(name) => write!(f, "freeze AzureProfile {name}"),
        }
    }
}
