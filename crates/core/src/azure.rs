//! The vocabulary between the planner and whatever talks to Azure: a read or a write goes out,
//! and a response or a [`Failure`] comes back.

mod failure;
mod read;
mod resource;
mod target;
mod write;

pub use self::{
    failure::{Failure, FailureKind},
    read::{Concern, Freshness},
    resource::{Credential, Identity, ScopedRole, Tags},
};
#[doc(hidden)]
pub use self::{
    read::{Read, Response},
    resource::RoleAssignment,
    target::{AccessModel, DefinedRole, GroupType, Target, TargetId},
    write::Write,
};
#[expect(deprecated, reason = "keeps the released path")]
pub use crate::compat::azure::{Assignment, Call, Grant, Reply};
