//! A binding's spec, parsed against its profile into the desired state.

mod desired;
mod error;
mod outputs;
#[cfg(test)]
mod tests;

pub use self::error::SpecError;
pub(crate) use self::outputs::{Output, client_id_field, outputs};
#[doc(hidden)]
pub use self::{
    desired::{Desired, Ownership},
    outputs::wanted_outputs,
};
#[expect(deprecated, reason = "keeps the released path")]
pub use crate::compat::request::{Request, RoleRequest};
