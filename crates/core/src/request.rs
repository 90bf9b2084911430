//! A binding's spec, parsed against its profile, templates and namespace into the desired state.

mod config_data;
mod desired;
mod error;
mod outputs;
mod references;
#[cfg(test)]
mod tests;

pub use self::error::SpecError;
pub(crate) use self::outputs::{Output, outputs};
#[doc(hidden)]
pub use self::{
    desired::{Desired, Ownership, Unexpanded},
    outputs::wanted_outputs,
    references::References,
};
#[expect(deprecated, reason = "keeps the released path")]
pub use crate::compat::request::{Request, RoleRequest};
