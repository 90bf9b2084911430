//! The custom resources as release 0.1.0 had them. Its structs cannot gain a field.
//!
//! Each one that has grown since is kept here, with the schema of its successor in `v1alpha1`.
//! It reads any object, and ignores the newer fields.

#![deprecated = "has only the fields of release 0.1.0"]
#![allow(deprecated)]

pub mod binding;
mod binding_parts;
pub mod policy;
pub mod profile;
