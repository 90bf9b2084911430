use std::{fmt, sync::Arc};

use azbind_api::{WorkloadIdentityBinding, binding::BindingStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::{
    cluster::{Answer, Fields, Object, ObjectKind, OutputKey, Read, Version, Write},
    usage::Usage,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum OutputKind {
    ServiceAccount,
    ConfigMap,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub kind: OutputKind,
    pub name: String,
}

impl ObjectKey {
    pub fn of_output(kind: OutputKind, object: &ObjectMeta, binding: &str) -> Option<Self> {
        Self::of(OutputKey::of_output(kind.current(), object, binding)?)
    }

    pub fn manager(&self, binding: &str) -> String {
        self.current().manager(binding)
    }

    pub(super) fn of(OutputKey { kind, name }: OutputKey) -> Option<Self> {
        let kinds = [OutputKind::ServiceAccount, OutputKind::ConfigMap];
        let kind = kinds.into_iter().find(|old| old.current() == kind)?;
        Some(Self { kind, name })
    }

    fn current(&self) -> OutputKey {
        let (kind, name) = (self.kind.current(), self.name.clone());
        OutputKey { kind, name }
    }
}

impl OutputKind {
    fn current(self) -> ObjectKind {
        match self {
            Self::ServiceAccount => ObjectKind::ServiceAccount,
            Self::ConfigMap => ObjectKind::ConfigMap,
        }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.current().fmt(f)
    }
}

/// A read or a write.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Get(ObjectKey),
    ListOutputs,
    ListNeighbours,
    ListBindings,
    GetUsage,
    GetDefinition,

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
    ProtectProfile(String),
    FreezeProfile(String),
}

#[derive(Clone, Debug)]
pub enum Reply {
    Done,
    Object(Option<Object>),
    Outputs(Vec<ObjectKey>),
    Bindings(Vec<Arc<WorkloadIdentityBinding>>),
    Usage(Usage),
    Uninstalling(bool),
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        let current =
            |binding| Arc::new(WorkloadIdentityBinding::into(Arc::unwrap_or_clone(binding)));
        match reply {
            Reply::Done => Self::Done,
            Reply::Object(object) => Self::Object(object),
            Reply::Outputs(keys) => Self::Outputs(keys.iter().map(ObjectKey::current).collect()),
            Reply::Bindings(listed) => Self::Bindings(listed.into_iter().map(current).collect()),
            Reply::Usage(usage) => Self::Usage(usage),
            Reply::Uninstalling(is_so) => Self::Uninstalling(is_so),
        }
    }
}

impl Call {
    pub fn is_write(&self) -> bool {
        self.clone().into_read().is_err()
    }

    /// The read that this is, or else the write.
    #[rustfmt::skip]
    pub(super) fn into_read(self) -> Result<Read, Write> {
        match self {
            Self::Get(key) => Ok(Read::Object(key.current())),
            Self::ListOutputs => Ok(Read::Outputs),
            Self::ListNeighbours => Ok(Read::NamespaceBindings),
            Self::ListBindings => Ok(Read::AllBindings),
            Self::GetUsage => Ok(Read::Usage),
            Self::GetDefinition => Ok(Read::Definition),
            Self::Apply { key, fields, version } => Err(Write::Apply { key: key.current(), fields, version }),
            Self::Delete { key, version } => Err(Write::Delete { key: key.current(), version }),
            Self::WriteStatus(status) => Err(Write::Status(Box::new((*status).into()))),
            Self::AddFinalizer => Err(Write::AddFinalizer),
            Self::RemoveFinalizer => Err(Write::RemoveFinalizer),
            Self::ProtectProfile(name) => Err(Write::ProtectProfile(name)),
            Self::FreezeProfile(name) => Err(Write::FreezeProfile(name)),
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.clone().into_read() {
            Ok(read) => read.fmt(f),
            Err(write) => write.fmt(f),
        }
    }
}

#[rustfmt::skip]
impl Call {
    pub(super) fn of_read(read: Read) -> Option<Self> {
        Some(match read {
            Read::Object(key) => Self::Get(ObjectKey::of(key)?),
            Read::Outputs => Self::ListOutputs,
            Read::NamespaceBindings => Self::ListNeighbours,
            Read::AllBindings => Self::ListBindings,
            Read::Usage => Self::GetUsage,
            Read::Definition => Self::GetDefinition,
        })
    }

    pub(super) fn of_write(write: Write) -> Option<Self> {
        Some(match write {
            Write::Apply { key, fields, version } => Self::Apply { key: ObjectKey::of(key)?, fields, version },
            Write::Delete { key, version } => Self::Delete { key: ObjectKey::of(key)?, version },
            Write::Status(status) => Self::WriteStatus(Box::new((*status).into())),
            Write::AddFinalizer => Self::AddFinalizer,
            Write::RemoveFinalizer => Self::RemoveFinalizer,
            Write::ProtectProfile(name) => Self::ProtectProfile(name),
            Write::FreezeProfile(name) => Self::FreezeProfile(name),
        })
    }
}
