//! Finds what azbind has made by its marks in Azure, with no help from status.
//!
//! Every search goes from wide to narrow, as `walk` describes. The planner searches for one
//! binding through its observer (`binding`). The issuer sweep, `azbind orphans` and
//! `azbind import` search for many at once (`search`), through a [`Reader`] that does the I/O.

mod binding;
mod ledger;
mod reader;
mod recorded;
mod retired;
mod scopes;
mod search;
#[cfg(test)]
mod tests;
mod walk;

pub(crate) use self::{
    binding::{borrowable_identities, list_adopted_identities, list_claimed_grants, list_grants},
    search::{read_grant, read_identity},
};
pub use self::{
    ledger::{ledger_of, release_adoption, release_ledger, require_ended},
    reader::{Gap, Listing, Reader},
    recorded::Recorded,
    retired::RetiredIssuers,
    scopes::{named_scopes, root_group, tenant_scopes},
    search::{Found, credentials, grants, grants_of, identities, plan_release, resource_grants},
};
