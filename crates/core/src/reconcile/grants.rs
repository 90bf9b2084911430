//! The stages that give grants and take them away, for every kind of grant.

mod assign;
mod list;
mod retain;
mod revoke;
mod sharing;
pub(super) mod status;

pub(super) use self::{
    assign::assign,
    list::{list, list_known_places},
    retain::Retained,
    revoke::{prune, prune_while_denied, revoke_except, withdraw},
};
