//! Azure's ids, parsed once so that users' text cannot change the shape of a URL.

mod ids;
mod path;
mod pattern;
mod role;
mod scope;

pub use self::{
    ids::{AssignmentId, ClientId, IdentityId, PrincipalId, RoleId, SubscriptionId, TenantId},
    path::{Context, ParseError},
    pattern::ScopePattern,
    role::RoleRef,
    scope::Scope,
};
