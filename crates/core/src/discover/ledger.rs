//! Takes claims off an identity's ledger where no binding is left to do it.

use super::{reader::Reader, search::failure_of};
use crate::{
    arm::IdentityId,
    azure::{Failure, FailureKind, Identity, Read, Response, Write},
    grants::{GrantKey, Ledger, LedgerKey},
    marks::{Claim, Owner},
};

/// The identity's ledger, which is empty unless its tags name an owner.
pub fn ledger_of(identity: &Identity) -> Ledger {
    let owner = Owner::from_tags(&identity.tags);
    owner
        .map(|owner| Ledger::of(&identity.tags, &owner))
        .unwrap_or_default()
}

/// Removes each grant whose last claim leaves, and then the claims. While Azure is busy with one,
/// it fails with `NotYet`, and says when to call again.
pub async fn release_ledger<F: Future<Output = Result<Response, Failure>>>(
    reader: &impl Reader,
    write: impl Fn(Write) -> F,
    id: &IdentityId,
    leaves: impl Fn(&LedgerKey, &Claim) -> bool,
) -> Result<(), Failure> {
    let Some(identity) = read_identity(reader, id).await? else {
        return Ok(());
    };
    let (mut released, mut first_failure) = (Vec::new(), None);
    for (key, claims) in ledger_of(&identity).iter() {
        if !claims.iter().any(|claim| leaves(key, claim)) {
            continue;
        }
        let mut result = Ok(());
        if claims.iter().all(|claim| leaves(key, claim)) {
            let grant = GrantKey::Ledger(key.clone()).id(identity.principal_id);
            result = write(Write::DeleteGrant(grant))
                .await
                .and_then(require_ended);
        }
        match result {
            Ok(()) => released.push(key.clone()),
            Err(failure) => first_failure = first_failure.or(Some(failure)),
        }
    }

    // The write replaces every tag, and the removals may have taken a while.
    if !released.is_empty()
        && let Some(current) = read_identity(reader, id).await?
        && let Some(owner) = Owner::from_tags(&current.tags)
        && current.principal_id == identity.principal_id
    {
        let release = |ledger: &mut Ledger| {
            released
                .iter()
                .for_each(|k| ledger.release(k, |claim| leaves(k, claim)))
        };
        let tags = Ledger::edit(&current.tags, &owner, release)
            .map_err(|full| Failure::new(FailureKind::Quota, format!("{id}: {full}")))?;
        write(Write::SetTags {
            id: id.clone(),
            tags,
        })
        .await?;
    }
    first_failure.map_or(Ok(()), Err)
}

/// Turns an operation that has not ended into a failure that says when to ask again.
pub fn require_ended(response: Response) -> Result<(), Failure> {
    match response {
        Response::Accepted(wait) | Response::Queued(wait) => Err(Failure {
            retry_after: Some(wait),
            ..Failure::new(FailureKind::NotYet, "Azure is still busy with the removal")
        }),
        _ => Ok(()),
    }
}

async fn read_identity(reader: &impl Reader, id: &IdentityId) -> Result<Option<Identity>, Failure> {
    match reader.read(&Read::Identity(id.clone())).await {
        Ok(Response::Identity(found)) => Ok(found),
        other => Err(failure_of(other)),
    }
}
