//! Credentials, calls and pacing for Azure Resource Manager.
//!
//! A process makes one [`Azure`], and from it a [`Session`] for each credential. A call passes
//! through the session's caches, the generated SDK (`api`), and the `transport`, which signs,
//! paces and judges every request.

pub mod aadsts;
mod api;
mod bridge;
mod client;
mod fence;
mod http;
mod listing;
mod locks;
mod models;
mod options;
mod pace;
mod refusal;
mod role_definition;
mod scrub;
mod session;
mod shared;
mod sign_in;
mod tenant;
mod transport;

#[doc(hidden)]
pub use self::fence::WriteFence;
use self::shared::Shared;
pub use self::{
    client::Azure,
    locks::{Held, Locks},
    options::{Observer, Options, SetupError},
    pace::{Caller, Priority},
    session::Session,
    sign_in::{Secret, SignIn},
};
#[doc(hidden)]
pub use self::{
    models::{Registration, ResourceGroup},
    role_definition::RoleDefinition,
};
