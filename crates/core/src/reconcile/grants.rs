//! The stages that give grants and take them away, for every kind of grant.

mod assign;
mod list;
mod revoke;
pub(super) mod status;

pub(super) use self::{
    assign::assign,
    list::list,
    revoke::{prune, revoke_except, withdraw},
};
