//! Names every public item of release 0.1.0 at its released path. It only has to compile.

#![allow(unused)]

/// The pattern has no `..` or `_` unless the type was `#[non_exhaustive]`, so it fails both when a
/// field or variant goes and when one is added.
macro_rules! shape {
    ($($pattern:pat_param)|+) => {
        const _: fn() = || _ = |value| match value { $($pattern => ()),+ };
    };
}

macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: fn() = || {
            fn check<T: $($bounds)+>() {}
            check::<$type>();
        };
    };
}

/// Methods and associated constants. Generic ones cannot be named so, and are in `generic`.
macro_rules! members {
    ($type:ty: $($member:ident),+) => {
        const _: fn() = || { $(_ = <$type>::$member;)+ };
    };
}

mod traits {
    pub use std::{
        error::Error,
        fmt::{Debug, Display},
        hash::Hash,
        str::FromStr,
    };

    pub use schemars::JsonSchema;
    pub use serde::{Serialize, de::DeserializeOwned};
}

mod api;
mod azure;
mod core;
mod generic;

use azbind::main as cli;
use azbind_operator::main as operator;
