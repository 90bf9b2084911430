//! Fault injection: rules that tests install, and the calls that those rules have parked.

mod fault;
mod registry;
mod rule;

pub use self::{
    fault::Fault,
    registry::Faults,
    rule::{Rule, Service},
};
