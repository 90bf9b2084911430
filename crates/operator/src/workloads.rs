//! The workload side: wake what the guard refused, and restart what is out of date.

mod index;
mod pods;

pub(crate) use self::pods::Pods;
