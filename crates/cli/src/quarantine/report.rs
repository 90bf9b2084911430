//! How a cut and a lift have ended.

use azbind_api::{
    Reconciled,
    conditions::{kind, reason},
    v1alpha1::{Access, RemainingAccess, WorkloadIdentityBinding, WorkloadIdentityQuarantine},
};
use azbind_core::quarantine::ISSUED_TOKEN;
use serde::Serialize;

use crate::{
    cluster::full_name,
    ui::{BOLD, DIM, Health, Line},
    wait::Timeout,
};

const TIMED_OUT: &str = "TimedOut";

#[derive(Serialize)]
pub(crate) struct Cut {
    quarantine: String,
    /// No access is left that anybody could remove.
    pub succeeded: bool,
    pub reason: String,
    pub message: String,
    removed: Vec<Access>,
    remaining: Vec<RemainingAccess>,
}

impl Cut {
    pub(super) fn of(quarantine: &WorkloadIdentityQuarantine) -> Self {
        let status = quarantine.status.clone().unwrap_or_default();
        let ready = quarantine.current_condition(kind::READY);
        let silence = "the operator has not answered, and `azbind doctor` says whether it runs";
        Self {
            quarantine: quarantine.name().into(),
            succeeded: ready.is_some_and(|ready| ready.status == "True"),
            reason: ready.map_or(TIMED_OUT, |ready| &ready.reason).into(),
            message: ready.map_or(silence, |ready| &ready.message).into(),
            removed: status.removed,
            remaining: status.remaining,
        }
    }

    pub(super) fn time_out(&mut self, timeout: &Timeout) {
        (self.succeeded, self.reason) = (false, TIMED_OUT.into());
        self.message = format!(
            "not done within {timeout}, and the quarantine stays: {}",
            self.message
        );
    }

    pub fn has_timed_out(&self) -> bool {
        self.reason == TIMED_OUT
    }

    pub fn lines(&self) -> Vec<Line> {
        let health = if self.succeeded {
            Health::Ok
        } else {
            Health::Broken
        };
        let name = format!("quarantine {}", self.quarantine);
        let message = match &*self.reason {
            reason::ACCESS_REMAINS => "some access needs a person to remove it",
            _ => &self.message,
        };
        let mut lines = vec![headline(health, &name, &self.reason, message)];
        lines.push(Line::new().styled(
            BOLD,
            match self.remaining.len() {
                0 if self.succeeded => "Nothing remains.",
                0 => return lines,
                _ => "What remains:",
            },
        ));
        for one in &self.remaining {
            let health = match &*one.reason {
                ISSUED_TOKEN => Health::Warning,
                _ => Health::Broken,
            };
            lines.push(
                Line::new()
                    .plain("  ")
                    .then(&health.mark())
                    .plain(&one.access),
            );
            lines.push(Line::new().styled(DIM, format_args!("    {}", one.message)));
            let command = one.command.iter();
            lines.extend(command.map(|command| Line::new().plain(format_args!("    {command}"))));
        }
        lines
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Lifted {
    /// Each binding is ready, or waits only for its hold to end.
    pub succeeded: bool,
    pub bindings: Vec<Return>,
    other_quarantines: Vec<String>,
}

/// Where one binding has got to.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Return {
    binding: String,
    pub reason: String,
    message: String,
    client_id: Option<String>,
    principal_id: Option<String>,
}

impl Lifted {
    pub(super) fn new(bindings: Vec<Return>, other_quarantines: Vec<String>) -> Self {
        let is_broken = bindings.iter().any(|one| one.health() == Health::Broken);
        Self {
            succeeded: !is_broken && other_quarantines.is_empty(),
            bindings,
            other_quarantines,
        }
    }

    pub fn lines(&self) -> Vec<Line> {
        let others = self.other_quarantines.iter().map(|name| {
            let text =
                format!("quarantine {name} still applies; `kubectl delete wiq {name}` lifts it");
            Health::Broken.mark().plain(text)
        });
        self.bindings
            .iter()
            .map(Return::line)
            .chain(others)
            .collect()
    }
}

impl Return {
    pub(super) fn of(binding: &WorkloadIdentityBinding, has_ended: bool) -> Self {
        let (ready, status) = (binding.condition(kind::READY), binding.status.as_ref());
        let reason = ready
            .filter(|_| has_ended)
            .map_or(TIMED_OUT, |ready| &ready.reason);
        Self {
            binding: full_name(binding),
            reason: reason.into(),
            message: ready.map(|ready| ready.message.clone()).unwrap_or_default(),
            client_id: status.and_then(|status| status.client_id.clone()),
            principal_id: status.and_then(|status| status.principal_id.clone()),
        }
    }

    fn health(&self) -> Health {
        match &*self.reason {
            reason::SUCCEEDED => Health::Ok,
            reason::QUARANTINED | reason::SUSPENDED => Health::Pending,
            _ => Health::Broken,
        }
    }

    fn line(&self) -> Line {
        let message = match (self.health(), &self.client_id) {
            (Health::Ok, Some(id)) => &format!("ready, with client id {id}"),
            _ => &self.message,
        };
        headline(self.health(), &self.binding, &self.reason, message)
    }
}

fn headline(health: Health, name: &str, reason: &str, message: &str) -> Line {
    let line = health.mark().styled(BOLD, format_args!("{name}  "));
    match health {
        Health::Ok => line.plain(message),
        _ => (line.styled(health.style(), format_args!("{reason}: "))).plain(message),
    }
}
