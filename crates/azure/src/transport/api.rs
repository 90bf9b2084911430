//! What the module of each resource needs in order to send its requests.

use std::time::Duration;

use azbind_core::{
    arm::{IdentityId, Scope},
    azure::{Failure, FailureKind},
};
use tokio::time::sleep;

use super::{
    connection::Connection,
    operation::{Operation, Style},
};
use crate::pace::{Caller, Class, SHORT_WAIT};

/// The waits before repeating a write that came too early.
const NOT_YET_WAITS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(5)];

/// Azure, as one read or write of one caller sees it.
#[derive(Clone, Copy)]
pub(crate) struct Api<'a> {
    pub connection: &'a Connection,
    /// `None` while Graph is off.
    pub graph: Option<&'a Connection>,
    pub caller: &'a Caller,
    /// The label in logs and metrics.
    pub name: &'static str,
}

impl Api<'_> {
    /// An operation that counts against the rate limits of the scope's subscription.
    pub fn at(self, scope: &Scope, class: Class) -> Operation {
        Operation {
            subscription: scope.subscription(),
            ..self.in_tenant(class)
        }
    }

    /// An operation outside any subscription.
    pub fn in_tenant(self, class: Class) -> Operation {
        Operation {
            connection: self.connection.clone(),
            caller: self.caller.clone(),
            name: self.name,
            class,
            subscription: None,
            identity: None,
            paging: None,
            style: Style::Resource,
        }
    }

    /// An operation that also counts against the identity's own rate limit.
    pub fn on(self, identity: &IdentityId, class: Class) -> Operation {
        Operation {
            identity: Some(identity.clone()),
            ..self.at(identity.scope(), class)
        }
    }

    /// Repeats a write whose parent or principal has not replicated, or that met another write.
    pub async fn retry_not_yet<T, F>(self, write: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        for wait in NOT_YET_WAITS {
            match write().await {
                Err(Failure {
                    kind: FailureKind::NotYet,
                    retry_after,
                    ..
                }) if retry_after <= Some(SHORT_WAIT) => {
                    sleep(retry_after.unwrap_or(self.connection.azure.paced(wait))).await;
                }
                result => return result,
            }
        }
        write().await
    }
}
