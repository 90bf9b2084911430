//! The custom resources with all their fields. Every release may add more.

mod binding;
mod binding_status;
mod grants;
mod guard_index;
mod outputs;
mod policy;
mod profile;
mod quarantine;
mod template;

pub(crate) use self::profile::default_name as default_profile;
pub use self::{
    binding::*, binding_status::*, grants::*, guard_index::*, outputs::*, policy::*, profile::*,
    quarantine::*, template::*,
};
