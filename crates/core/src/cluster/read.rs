//! What can be read from the cluster.

use std::{fmt, sync::Arc};

use azbind_api::v1alpha1::WorkloadIdentityBinding;

use super::{key::OutputKey, object::Object};
use crate::usage::Usage;

/// A call that changes nothing. Each variant names the [`Answer`] that it gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    /// [`Answer::Object`].
    Object(OutputKey),
    /// [`Answer::Outputs`]: the objects on which the binding has an [`OutputKey::manager`].
    Outputs,
    /// [`Answer::Bindings`] of the binding's namespace, in the order in which they arrived.
    NamespaceBindings,
    /// [`Answer::Bindings`] of every namespace.
    AllBindings,
    /// [`Answer::Usage`].
    Usage,
    /// [`Answer::Uninstalling`].
    Definition,
}

/// The API server's answer to a read or a write.
#[derive(Clone, Debug)]
pub enum Answer {
    Done,
    Object(Option<Object>),
    Outputs(Vec<OutputKey>),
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

/// Completes "cannot ...".
impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(key) => write!(f, "read {key}"),
            Self::Outputs => f.write_str("list the objects that it has published to"),
            Self::NamespaceBindings | Self::AllBindings => f.write_str("list bindings"),
            Self::Usage => f.write_str("list pods"),
            Self::Definition => f.write_str("read the CRD"),
        }
    }
}
