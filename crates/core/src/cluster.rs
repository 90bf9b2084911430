//! The vocabulary between the planner and whatever talks to Kubernetes, all about one binding.

mod object;
mod read;
mod write;

pub use self::{
    object::{Field, Fields, Manager, Object, ObjectKey, OutputKind, Version},
    read::Failure,
};
#[doc(hidden)]
pub use self::{
    read::{Answer, Read},
    write::Write,
};
#[expect(deprecated, reason = "keeps the released path")]
pub use crate::compat::cluster::{Call, Reply};
