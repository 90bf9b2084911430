//! Performs the calls of a round under one profile, and collects what it finds.

use azbind_api::v1alpha1::Access;
use azbind_azure::{Caller, Session, SessionReader, Urgency};
use azbind_core::{
    arm::{PrincipalId, Scope},
    azure::{Failure, Read, Response, Write},
    discover::Reader,
    grants::{Held, Kind, Place},
    quarantine::{self, Findings, Hold, Remaining},
};
use jiff::Timestamp;
use tokio::sync::watch;
use tracing::{info, warn};

use super::holds::Holds;

pub(super) struct Executor<'a> {
    session: Session,
    reader: SessionReader,
    caller: Caller,
    holds: &'a Holds,
    /// Its receivers are told of each removal.
    findings: &'a watch::Sender<Findings>,
}

impl<'a> Executor<'a> {
    pub fn new(
        session: Session,
        caller: Caller,
        holds: &'a Holds,
        findings: &'a watch::Sender<Findings>,
    ) -> Self {
        Self {
            reader: SessionReader::new(session.clone(), caller.clone()),
            session,
            caller,
            holds,
            findings,
        }
    }
}

/// Changes the findings without waking whoever follows the removals.
pub(super) fn note(findings: &watch::Sender<Findings>, change: impl FnOnce(&mut Findings)) {
    findings.send_if_modified(|findings| {
        change(findings);
        false
    });
}

impl quarantine::Executor for Executor<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn write(&self, write: Write) -> Result<Response, Failure> {
        let result = Urgency::Quarantine
            .scope(self.session.write(&write, &self.caller))
            .await;
        result.inspect_err(|error| warn!(%error, "cannot {write}"))
    }

    async fn hold(&self, hold: Hold) {
        note(self.findings, |findings| findings.holds.push(hold.clone()));
        self.holds.add(hold).await;
    }

    fn removed(&self, access: Access) {
        info!(principal = access.principal_id, "removed {access}");
        self.findings
            .send_modify(|findings| findings.removed.push(access));
    }

    fn remains(&self, remaining: Remaining) {
        note(self.findings, |findings| {
            _ = findings.remaining.insert(remaining)
        });
    }
}

impl Reader for Executor<'_> {
    async fn read(&self, read: &Read) -> Result<Response, Failure> {
        self.reader.read(read).await
    }

    async fn grants_of(&self, principal: PrincipalId, place: &Place) -> Result<Vec<Held>, Failure> {
        self.reader.grants_of(principal, place).await
    }

    async fn places(&self, kind: Kind, subscription: &Scope) -> Result<Vec<Place>, Failure> {
        self.reader.places(kind, subscription).await
    }

    async fn subscriptions(&self) -> Result<Vec<Scope>, Failure> {
        self.reader.subscriptions().await
    }

    async fn management_groups(&self) -> Result<Vec<Scope>, Failure> {
        self.reader.management_groups().await
    }
}
