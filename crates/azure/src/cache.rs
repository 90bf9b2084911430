//! Lets many callers share one response from Azure, if it is fresh enough for each.

mod listings;
mod lookup;
mod memo;

pub(crate) use self::{
    listings::{Entry, Listings},
    lookup::{Cached, Lookup, SingleFlight},
    memo::Memo,
};
