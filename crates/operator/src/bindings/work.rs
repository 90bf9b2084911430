//! What the work queue deals in.

use std::{sync::Arc, time::Duration};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_azure::Urgency;
use azbind_core::arm::SubscriptionId;

/// `namespace/name`, in one shared allocation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(format!("{namespace}/{name}").into())
    }

    pub fn of(binding: &WorkloadIdentityBinding) -> Self {
        Self::new(binding.namespace(), binding.name())
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().0
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').unwrap_or_default().1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Work {
    pub urgency: Urgency,
    pub cause: Cause,
}

/// The first two may turn out to need no pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    Policy,
    ReconcileRequest,
    Other,
}

impl Work {
    pub const CHECK: Self = Self::new(Urgency::Check);

    pub const fn new(urgency: Urgency) -> Self {
        let cause = Cause::Other;
        Self { urgency, cause }
    }

    /// One pass that serves both.
    pub fn merge(self, other: Self) -> Self {
        Self {
            urgency: self.urgency.min(other.urgency),
            cause: if self.cause == other.cause {
                self.cause
            } else {
                Cause::Other
            },
        }
    }
}

/// Bindings whose passes can be held up by the same trouble. Each lane has workers of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Lane {
    Profile {
        name: String,
        /// A subscription of its grants that is not the profile's.
        elsewhere: Option<SubscriptionId>,
    },
    /// The binding or its profile does not exist.
    Nowhere,
    /// Very large, and not allowed.
    Large,
}

/// What a binding needs after a turn.
#[derive(Debug, Default)]
pub(super) struct Next {
    /// `None` if no pass ran, so that what the last one asked for stands.
    pub pass: Option<NextPass>,
    pub check_in: Option<Duration>,
    /// When the reconcile annotation may have its turn.
    pub request_in: Option<Duration>,
    pub is_gone: bool,
}

#[derive(Debug)]
pub(super) enum NextPass {
    OnChange,
    /// It goes on with what it was doing, as after the propagation delay.
    Continue(Duration),
    Retry(Duration),
    /// Once an outage is over, or else after this long.
    AfterOutage(Duration),
}

impl From<NextPass> for Next {
    fn from(pass: NextPass) -> Self {
        Self {
            pass: Some(pass),
            ..Self::default()
        }
    }
}
