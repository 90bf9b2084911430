//! The vocabulary between the planner and whatever talks to Kubernetes, all about one binding.

mod key;
mod object;
mod read;
mod write;

#[doc(hidden)]
pub use self::{
    key::{ObjectKind, OutputKey},
    read::{Answer, Read},
    write::Write,
};
pub use self::{
    object::{Field, Fields, Manager, Object, Version},
    read::Failure,
};
#[expect(deprecated, reason = "keeps the released path")]
pub use crate::compat::cluster::{Call, ObjectKey, OutputKind, Reply};
