//! Azure's ids, parsed once so that users' text cannot change the shape of a URL.

mod condition;
mod error;
mod guid;
mod ids;
mod path;
mod pattern;
mod resource;
mod role;
mod scope;
mod variables;

#[doc(hidden)]
pub use self::{
    condition::Condition,
    guid::{AppId, GroupId},
    resource::{CosmosAccountId, VaultId},
    variables::Variables,
};
pub use self::{
    error::ParseError,
    guid::{ClientId, PrincipalId, RoleId, SubscriptionId, TenantId},
    ids::{AssignmentId, IdentityId},
    path::Context,
    pattern::ScopePattern,
    role::RoleRef,
    scope::Scope,
};
pub(crate) use self::{
    pattern::matches,
    variables::{is_name, substitute},
};
