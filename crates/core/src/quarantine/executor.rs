//! What a round needs from the outside.

use azbind_api::v1alpha1::Access;
use jiff::Timestamp;

use super::{hold::Hold, remaining::Remaining};
use crate::{
    azure::{Failure, Response, Write},
    discover::Reader,
};

/// Acts in Azure as one profile, and takes what the round finds as it happens.
pub trait Executor: Reader {
    fn now(&self) -> Timestamp;

    fn write(&self, write: Write) -> impl Future<Output = Result<Response, Failure>> + Send;

    /// Merges it into the stored hold of the same name. It cannot fail, since the cut must go on:
    /// the executor keeps what it could not store.
    fn hold(&self, hold: Hold) -> impl Future<Output = ()> + Send;

    fn removed(&self, access: Access);

    fn remains(&self, remaining: Remaining);
}
