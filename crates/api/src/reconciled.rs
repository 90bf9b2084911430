//! What the statuses of all kinds have in common.

use kube::Resource;

use crate::conditions::{self, Condition};

/// A resource whose status the operator writes.
pub trait Reconciled: Resource {
    /// The generation that status describes. `None` without a status.
    fn observed_generation(&self) -> Option<i64>;

    /// The conditions in status, which may describe an earlier spec.
    fn conditions(&self) -> &[Condition];

    /// Whether status describes the present spec.
    fn is_observed(&self) -> bool {
        self.observed_generation() == self.meta().generation
    }

    /// The condition, if status describes the present spec.
    fn current_condition(&self, kind: &str) -> Option<&Condition> {
        conditions::find(self.conditions(), kind).filter(|_| self.is_observed())
    }
}

macro_rules! impl_reconciled {
    ($($kind:ty),*) => {$(
        impl $crate::reconciled::Reconciled for $kind {
            fn observed_generation(&self) -> Option<i64> {
                self.status.as_ref().map(|status| status.observed_generation)
            }

            fn conditions(&self) -> &[$crate::conditions::Condition] {
                self.status.as_ref().map_or(&[], |status| &status.conditions)
            }
        }
    )*};
}
pub(crate) use impl_reconciled;
