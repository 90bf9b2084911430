//! How a request reaches Resource Manager or Graph, and how its response is checked.

mod api;
mod connection;
mod error;
mod fence;
mod graph;
mod long_running;
mod operation;
mod outage;
mod paging;
pub(crate) mod sdk;

pub use self::fence::WriteFence;
pub(crate) use self::{
    api::Api,
    connection::Connection,
    error::{ArmError, ArmResult, expected, if_present, or_empty},
    graph::{Graph, Link},
    long_running::{OperationQueues, Submitted},
    operation::{Operation, parse_body},
};
