//! A binding's status, typed: what it has made and published.
//!
//! Status can be lost or forged, so all of this is a hint. Nothing is deleted unless a mark in
//! Azure confirms it.

mod identities;
mod model;
mod outputs;
mod status;
#[cfg(test)]
mod tests;

pub(crate) use self::{
    identities::{Record, Records, insert},
    model::{GrantStatus, Inventory, Published, Unmanaged},
    outputs::{OutputRecord, Outputs, Revision},
};
