//! Removes the orphans that are not spared.

use std::collections::BTreeSet;

use azbind_core::{
    arm::IdentityId,
    azure::{Failure, FailureKind, Response, Write},
    discover::{self, Reader},
    grants::{GrantId, LedgerKey},
    marks::{Claim, is_reserved_tag},
};

use super::report::{Orphan, Spared, Target};
use crate::{exit::describe, ui::Progress};

/// An identity goes last, and only if its grants and credentials have gone.
pub(super) async fn delete(
    reader: &impl Reader,
    write: impl AsyncFn(&Write) -> anyhow::Result<()>,
    orphans: &mut [Orphan],
) {
    let progress = Progress::start("Deleting");
    let (mut failed, mut deleted) = (BTreeSet::new(), Vec::new());
    for orphan in orphans.iter_mut().filter(|orphan| orphan.spared.is_none()) {
        progress.set(format_args!("Deleting {}", orphan.summary));
        let is_last = matches!(orphan.target, Target::Identity(_) | Target::Tags(_));
        let step = if is_last && failed.contains(&orphan.principal) {
            Ok(Step::Spare(Spared::DeletionFailed))
        } else {
            next_step(reader, &orphan.target, &deleted).await
        };
        let result = match step {
            Ok(Step::Spare(reason)) => {
                orphan.spared = Some(reason);
                continue;
            }
            Ok(Step::Write(change)) => write(&change).await.map(|()| deleted.push(change)),
            Ok(Step::Release(identity, key, claim)) => {
                release(reader, &write, identity, key, claim).await
            }
            Ok(Step::AlreadyGone) => Ok(()),
            Err(failure) => Err(failure.into()),
        };
        match result {
            Ok(()) => orphan.deleted = true,
            Err(error) => {
                failed.insert(orphan.principal);
                orphan.error = Some(describe(&error));
            }
        }
    }
}

enum Step<'t> {
    Write(Write),
    Release(&'t IdentityId, &'t LedgerKey, &'t Claim),
    AlreadyGone,
    Spare(Spared),
}

/// Reads again whatever others may have added to, since the search can take minutes.
async fn next_step<'t>(
    reader: &impl Reader,
    target: &'t Target,
    done: &[Write],
) -> Result<Step<'t>, Failure> {
    let delete_credential = |identity: &IdentityId, name: &str| Write::DeleteCredential {
        identity: identity.clone(),
        name: name.into(),
    };
    let write = match target {
        Target::Claim(id, claim) => discover::plan_release(reader, id, |c| c == claim).await?,
        Target::Entry(identity, id, claim) => return Ok(Step::Release(identity, &id.key, claim)),
        Target::Leftover(id) => Some(Write::DeleteGrant(GrantId::Ledger(id.clone()))),
        Target::Credential(identity, name) => Some(delete_credential(identity, name)),
        Target::Identity(id) => {
            // The listing can still show those that have just been deleted.
            let mut left = discover::credentials(reader, id).await?;
            left.retain(|found| !done.contains(&delete_credential(id, &found.name)));
            if let Some(credential) = left.pop() {
                return Ok(Step::Spare(Spared::StillTrusts(credential)));
            }
            Some(Write::DeleteIdentity(id.clone()))
        }
        Target::Tags(id) => {
            let scope = BTreeSet::from([id.scope().clone()]);
            let current = discover::identities(reader, &scope).await.complete()?.pop();
            current.map(|identity| {
                let mut tags = identity.tags;
                tags.retain(|key, _| !is_reserved_tag(key));
                let id = identity.id;
                Write::SetTags { id, tags }
            })
        }
    };
    Ok(write.map_or(Step::AlreadyGone, Step::Write))
}

async fn release(
    reader: &impl Reader,
    write: &impl AsyncFn(&Write) -> anyhow::Result<()>,
    identity: &IdentityId,
    key: &LedgerKey,
    claim: &Claim,
) -> anyhow::Result<()> {
    let write = |change| async move {
        let failed = |error| Failure::new(FailureKind::Rejected, describe(&error));
        write(&change)
            .await
            .map(|()| Response::Done)
            .map_err(failed)
    };
    Ok(discover::release_ledger(reader, write, identity, |k, c| (k, c) == (key, claim)).await?)
}
