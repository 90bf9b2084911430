use std::{fmt, sync::Arc};

use azbind_api::{WorkloadIdentityBinding, binding::BindingStatus};

use crate::{
    cluster::{Answer, Fields, Object, ObjectKey, Read, Version, Write},
    usage::Usage,
};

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
            Reply::Outputs(keys) => Self::Outputs(keys),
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
            Self::Get(key) => Ok(Read::Object(key)),
            Self::ListOutputs => Ok(Read::Outputs),
            Self::ListNeighbours => Ok(Read::NamespaceBindings),
            Self::ListBindings => Ok(Read::AllBindings),
            Self::GetUsage => Ok(Read::Usage),
            Self::GetDefinition => Ok(Read::Definition),
            Self::Apply { key, fields, version } => Err(Write::Apply { key, fields, version }),
            Self::Delete { key, version } => Err(Write::Delete { key, version }),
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

impl From<Read> for Call {
    fn from(read: Read) -> Self {
        match read {
            Read::Object(key) => Self::Get(key),
            Read::Outputs => Self::ListOutputs,
            Read::NamespaceBindings => Self::ListNeighbours,
            Read::AllBindings => Self::ListBindings,
            Read::Usage => Self::GetUsage,
            Read::Definition => Self::GetDefinition,
        }
    }
}

#[rustfmt::skip]
impl From<Write> for Call {
    fn from(write: Write) -> Self {
        match write {
            Write::Apply { key, fields, version } => Self::Apply { key, fields, version },
            Write::Delete { key, version } => Self::Delete { key, version },
            Write::Status(status) => Self::WriteStatus(Box::new((*status).into())),
            Write::AddFinalizer => Self::AddFinalizer,
            Write::RemoveFinalizer => Self::RemoveFinalizer,
            Write::ProtectProfile(name) => Self::ProtectProfile(name),
            Write::FreezeProfile(name) => Self::FreezeProfile(name),
        }
    }
}
