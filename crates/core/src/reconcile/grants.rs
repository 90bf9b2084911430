//! The stages that give grants and take them away, for every kind of grant.

mod assign;
mod ledger;
mod list;
mod retain;
mod revoke;
mod sharing;
pub(super) mod status;
mod wanted;

pub(super) use self::{
    assign::assign,
    ledger::claimed_keys,
    list::{list, list_known_places},
    retain::Retained,
    revoke::{hand_back, prune, prune_in_conflict, prune_while_denied, revoke_except, withdraw},
};
