//! Carries out a plan's writes.

use anyhow::{Context as _, anyhow};
use azbind_core::{
    azure::{self, FailureKind, Identity, Response, RoleAssignment},
    grants::{Held, LedgerGrant},
    marks::{Claims, assignment_id},
};
use backon::{ConstantBuilder, Retryable};

use super::plan::{Step, Write};
use crate::{
    cloud::{Cloud, USER, failed_with},
    ui::{self, Progress},
};

const DESCRIPTION: &str = "For the azbind operator; made by azbind bootstrap";

const UNREPLICATED: [FailureKind; 2] = [FailureKind::NotYet, FailureKind::RoleMissing];
/// A new identity or role takes a while to replicate. The session waits several seconds within each try.
const RETRIES: ConstantBuilder = ConstantBuilder::new().with_max_times(11);

/// Reports each step as it is done, and returns the operator's identity.
pub(super) async fn apply(
    cloud: &Cloud,
    steps: &[Step],
    mut identity: Option<Identity>,
) -> anyhow::Result<Option<Identity>> {
    for step in steps {
        if let Some((verb, write)) = &step.change {
            let _progress = Progress::start(format_args!("Writing {}", step.object));
            let response = (|| perform(cloud, write, identity.as_ref()))
                .retry(RETRIES)
                .when(|error| UNREPLICATED.iter().any(|&kind| failed_with(error, kind)))
                .await
                .with_context(|| format!("cannot {verb} {}", step.object))?;
            if let Response::Created(written) | Response::Identity(Some(written)) = response {
                identity = Some(written);
            }
        }
        ui::note(&step.done());
    }
    Ok(identity)
}

async fn perform(
    cloud: &Cloud,
    write: &Write,
    identity: Option<&Identity>,
) -> anyhow::Result<Response> {
    let session = &cloud.session;
    let principal = || {
        identity
            .map(|found| found.principal_id)
            .context("the identity does not exist")
    };
    let done = |()| Response::Done;
    let outcome = match write {
        Write::Definition(role) => {
            let name = role.name();
            (session
                .define_role(role.subscription, role.id(), &name, role.actions())
                .await)
                .map(done)
        }
        Write::Permission(key) => {
            let held = Held::Ledger(LedgerGrant::new(principal()?, key.clone()));
            match session.write(&azure::Write::PutGrant(held), &USER).await {
                Err(failure) if failure.kind == FailureKind::Duplicate => Ok(Response::Done),
                result => result,
            }
        }
        Write::Owner(owned) => session.add_owner(*owned, principal()?).await.map(done),
        Write::Identity(write) => session.write(write, &USER).await,
        Write::Group { id, location, tags } => {
            let created = session.create_tagged_group(id, location, tags).await;
            created.map(done)
        }
        Write::Assignment {
            role,
            scope,
            condition,
            replaces,
        } => {
            let principal = principal()?;
            let assignment = RoleAssignment {
                id: (replaces.clone()).unwrap_or_else(|| assignment_id(scope, *role, principal)),
                role: *role,
                principal,
                condition: condition.clone(),
                claims: Claims::default(),
                created_at: None,
            };
            let assigned = session.put_assignment(&assignment, DESCRIPTION).await;
            assigned.map(done)
        }
    };
    outcome.map_err(|failure| match (failure.kind, write) {
        (FailureKind::DenyAssignment | FailureKind::DisallowedByAzure, _) => {
            anyhow!("{failure}; {}", failure.kind.remedy())
        }
        (FailureKind::Forbidden, Write::Permission(_)) => {
            anyhow!("{failure}; this is admin consent, so ask a Privileged Role Administrator to run bootstrap")
        }
        (FailureKind::Forbidden, Write::Owner(_)) => {
            anyhow!("{failure}; ask one of its owners to run bootstrap")
        }
        (
            FailureKind::Rejected,
            Write::Group { .. } | Write::Identity(azure::Write::CreateIdentity { .. }),
        ) => {
            anyhow!(
                "{failure}; if an Azure Policy demands tags or a region, pass --tag or --location"
            )
        }
        _ => failure.into(),
    })
}
