//! What is known about Azure and the cluster, and the only code that plans reads.

mod cache;
mod facts;
mod fresh;
mod history;
mod observer;
mod timers;

pub use self::cache::{Check, Observed};
pub(crate) use self::{
    fresh::{FreshCredentials, FreshGrant, FreshIdentity, FreshObject},
    history::History,
    observer::Observer,
    timers::{Running, Timer, Timers, after},
};
