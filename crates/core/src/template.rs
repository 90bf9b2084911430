//! Access templates.
//!
//! A binding needs a template forwards: from values to grants. Policy needs it backwards, since
//! `Revoke` judges what is held and ignores the spec: are there allowed values that give this grant?

mod matching;
mod parameter;
mod parsed;
mod report;
#[cfg(test)]
mod tests;

pub use self::{
    parameter::Parameter,
    parsed::{Template, TemplateError},
    report::{check, status},
};
