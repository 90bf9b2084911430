//! What the operator would do about a binding, found out without writing anything.

mod dry_run;
mod layer;
mod overlay;

#[cfg(test)]
pub(crate) use self::overlay::apply;
#[doc(hidden)]
pub use self::{
    dry_run::{Change, DryRun},
    overlay::{Overlay, Replaced},
};
#[expect(deprecated, reason = "keeps the released path")]
pub use crate::compat::preview::{Before, Preview, World, Write};
