//! What is known about Azure and the cluster, and the only code that plans reads.

mod cache;
mod facts;
mod fresh;
mod history;
mod observer;
mod recent_writes;
mod repairs;
mod timers;

pub use self::{
    cache::{Check, Observed},
    recent_writes::RecentWrites,
};
pub(crate) use self::{
    fresh::{FreshCredentials, FreshGrant, FreshIdentity, FreshObject},
    history::History,
    observer::Observer,
    recent_writes::Author,
    repairs::Marked,
    timers::{Running, Timer, Timers, after},
};
