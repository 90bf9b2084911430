//! Azure's ids, parsed once so that users' text cannot change the shape of a URL.

mod condition;
mod error;
mod guid;
mod ids;
mod path;
mod pattern;
mod role;
mod scope;

#[doc(hidden)]
pub use self::condition::Condition;
pub use self::{
    error::ParseError,
    guid::{ClientId, PrincipalId, RoleId, SubscriptionId, TenantId},
    ids::{AssignmentId, IdentityId},
    path::Context,
    pattern::ScopePattern,
    role::RoleRef,
    scope::Scope,
};
