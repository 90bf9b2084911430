//! Performs the steps of one pass, and reports each in the log, the metrics and Events.

use std::{
    error::Error,
    fmt::Display,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_azure::{Caller, Priority, Session, Urgency};
use azbind_core::{
    arm::IdentityId,
    azure::{self, Failure, FailureKind, Response},
    reconcile::{Event, Input, Outcome, Read, Step, Write},
};
use kube::runtime::events::EventType;
use tracing::{debug, info, warn};

use super::{
    announce::emit, authorization::require_own_client_ids, cluster, reconciler::Reconciler,
};
use crate::context::Context;

pub(super) struct Executor<'a> {
    pub reconciler: &'a Reconciler,
    urgency: Urgency,
    has_met_an_outage: AtomicBool,
}

impl<'a> Executor<'a> {
    pub fn new(reconciler: &'a Reconciler, urgency: Urgency) -> Self {
        Self {
            reconciler,
            // The pacer's first place, and its reserve, are for a quarantine's own removals.
            urgency: urgency.max(Urgency::Deletion),
            has_met_an_outage: false.into(),
        }
    }

    pub fn has_met_an_outage(&self) -> bool {
        self.has_met_an_outage.load(Relaxed)
    }

    /// The calls are boxed, so that a step does not hold room for the largest.
    pub async fn perform(&self, input: &Input, step: &Step) -> Outcome {
        let (cx, binding) = (&*self.reconciler.cx, &input.binding);
        let outcome = match step {
            Step::Read(Read::Azure { profile, read }) => {
                Outcome::Azure(Box::pin(self.read_azure(input, profile, read)).await)
            }
            Step::Write(Write::Azure { profile, write }, _) => {
                Outcome::Azure(Box::pin(self.write_azure(input, profile, write)).await)
            }
            Step::Read(Read::Cluster(read)) => {
                let result =
                    Box::pin(cluster::read(cx, &self.reconciler.outputs, binding, read)).await;
                log(read, false, &result);
                Outcome::Cluster(result)
            }
            Step::Write(Write::Cluster(write), event) => {
                let result = Box::pin(cluster::write(cx, binding, write)).await;
                log(write, event.is_some(), &result);
                Outcome::Cluster(result)
            }
        };
        if let Step::Write(_, Some(event)) = step
            && outcome.succeeded()
        {
            let is_running = matches!(outcome, Outcome::Azure(Ok(Response::Accepted(_))));
            report(cx, binding, event, is_running);
        }
        outcome
    }

    async fn read_azure(
        &self,
        input: &Input,
        profile: &str,
        read: &azure::Read,
    ) -> Result<Response, Failure> {
        let to_trust = match read {
            azure::Read::Identity(id) => Some(id),
            _ => None,
        };
        let session = session(&self.reconciler.cx, input, profile, to_trust).await;
        let session = session.inspect_err(|error| warn!(%error, "cannot {read}"))?;
        let result = self.urgency.scope(session.read(read, &caller(input))).await;
        if !self.is_outage(&session, &result) {
            log(read, false, &result);
        }
        result
    }

    async fn write_azure(
        &self,
        input: &Input,
        profile: &str,
        write: &azure::Write,
    ) -> Result<Response, Failure> {
        let to_trust = match write {
            azure::Write::PutCredential { identity, .. } => Some(identity),
            _ => None,
        };
        let session = session(&self.reconciler.cx, input, profile, to_trust).await;
        let session = session.inspect_err(|error| warn!(%error, "cannot {write}"))?;
        // What a check has found to repair is more urgent than other checks.
        let urgency = self.urgency.min(Urgency::Bulk);
        let result = urgency.scope(session.write(write, &caller(input))).await;
        match result {
            Ok(Response::Queued(_)) => debug!("waiting to {write}"),
            Ok(Response::Accepted(_)) => info!("begun: {write}"),
            _ if self.is_outage(&session, &result) => {}
            _ => log(write, true, &result),
        }
        result
    }

    fn is_outage(&self, session: &Session, result: &Result<Response, Failure>) -> bool {
        let is_outage = result
            .as_ref()
            .is_err_and(|failure| session.is_outage(failure));
        self.has_met_an_outage.fetch_or(is_outage, Relaxed);
        is_outage
    }
}

/// `to_trust` is the identity that the call may lead to being trusted.
async fn session(
    cx: &Context,
    input: &Input,
    name: &str,
    to_trust: Option<&IdentityId>,
) -> Result<Session, Failure> {
    let profile = input.profile(name).ok_or_else(|| {
        Failure::new(
            FailureKind::SignIn,
            format!("AzureProfile {name} is not usable"),
        )
    })?;
    if let Some(identity) = to_trust {
        require_own_client_ids(cx, &input.binding, profile, identity).await?;
    }
    cx.sessions.session(profile).await
}

fn caller(input: &Input) -> Caller {
    Caller {
        tenant: input.binding.namespace().into(),
        priority: Priority::Change,
    }
}

fn log<T, E: Error>(call: &impl Display, is_notable: bool, result: &Result<T, E>) {
    match result {
        Err(error) => warn!(%error, "cannot {call}"),
        Ok(_) if is_notable => info!("done: {call}"),
        Ok(_) => debug!("done: {call}"),
    }
}

fn report(cx: &Context, binding: &WorkloadIdentityBinding, event: &Event, is_running: bool) {
    let kind = match event.drift {
        Some(drift) => {
            cx.metrics.drift_repaired(drift.into());
            EventType::Warning
        }
        None => EventType::Normal,
    };
    let note = match is_running {
        true => &format!("{} (Azure has yet to finish the operation)", event.message),
        false => &event.message,
    };
    emit(cx, binding, kind, event.reason, note);
}
