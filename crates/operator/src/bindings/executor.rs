//! Performs the steps of one pass, and reports each in the log, the metrics and Events.

use std::{error::Error, fmt::Display};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_azure::{Caller, Priority, Session};
use azbind_core::{
    arm::IdentityId,
    azure::{self, Failure, FailureKind, Response},
    reconcile::{Event, Input, Outcome, Read, Step, Write},
};
use kube::{Resource, runtime::events::EventType};
use tracing::{debug, info, warn};

use super::{authorization::require_own_client_ids, cluster, reconciler::is_settled};
use crate::context::Context;

/// The calls are boxed, so that thousands of waiting passes do not each hold room for the largest.
pub(super) async fn perform(cx: &Context, input: &Input, step: &Step) -> Outcome {
    let binding = &input.binding;
    let outcome = match step {
        Step::Read(Read::Azure { profile, read }) => {
            let result = Box::pin(read_azure(cx, input, profile, read)).await;
            log(read, false, &result);
            Outcome::Azure(result)
        }
        Step::Write(Write::Azure { profile, write }, _) => {
            let result = Box::pin(write_azure(cx, input, profile, write)).await;
            match result {
                Ok(Response::Queued(_)) => debug!("waiting to {write}"),
                Ok(Response::Accepted(_)) => info!("begun: {write}"),
                _ => log(write, true, &result),
            }
            Outcome::Azure(result)
        }
        Step::Read(Read::Cluster(read)) => {
            let result = Box::pin(cluster::read(cx, binding, read)).await;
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
    cx: &Context,
    input: &Input,
    profile: &str,
    read: &azure::Read,
) -> Result<Response, Failure> {
    let to_trust = match read {
        azure::Read::Identity(id) => Some(id),
        _ => None,
    };
    let priority = if is_settled(&input.binding) {
        Priority::Background
    } else {
        Priority::Change
    };
    let session = session(cx, input, profile, to_trust).await?;
    session.read(read, &caller(input, priority)).await
}

async fn write_azure(
    cx: &Context,
    input: &Input,
    profile: &str,
    write: &azure::Write,
) -> Result<Response, Failure> {
    let to_trust = match write {
        azure::Write::PutCredential { identity, .. } => Some(identity),
        _ => None,
    };
    let session = session(cx, input, profile, to_trust).await?;
    session.write(write, &caller(input, Priority::Change)).await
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

fn caller(input: &Input, priority: Priority) -> Caller {
    Caller {
        tenant: input.binding.namespace().into(),
        priority,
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

/// Publishes an Event without waiting for it.
pub(super) fn emit(
    cx: &Context,
    binding: &WorkloadIdentityBinding,
    kind: EventType,
    reason: &str,
    note: &str,
) {
    let (events, mut about) = (cx.events.clone(), binding.object_ref(&()));
    about.resource_version = None;
    let (reason, note) = (reason.to_owned(), note.to_owned());
    tokio::spawn(async move { events.publish(&about, kind, &reason, &note).await });
}
