//! Credentials, calls and pacing for Azure Resource Manager and Microsoft Graph.
//!
//! A process makes one [`Azure`], and from it a [`Session`] for each credential. The session hands
//! each read or write to the module of its resource (`identities`, `federated_credentials`,
//! `grants`, `roles` or `resource_groups`), which holds that resource's requests and its cache.
//! Every request then passes through `transport`, which signs, paces and checks it.

pub mod aadsts;
mod cache;
mod client;
mod compat;
mod federated_credentials;
mod grants;
mod http;
mod identities;
mod locks;
mod options;
mod owners;
mod pace;
mod resource_groups;
mod roles;
mod scopes;
mod scrub;
mod session;
mod shared;
mod sign_in;
mod tenant;
mod transport;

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
    owners::Owned,
    pace::{RoundRobin, Urgency},
    resource_groups::{Registration, ResourceGroup},
    roles::RoleDefinition,
    session::SessionReader,
    transport::WriteFence,
};
