//! The custom resources with all their fields. Every release may add more.

mod binding;
mod binding_status;
mod grants;
mod policy;
mod profile;
mod quarantine;

pub(crate) use self::profile::default_name as default_profile;
pub use self::{binding::*, binding_status::*, grants::*, policy::*, profile::*, quarantine::*};
