//! Takes claims off an identity's tags where no binding is left to do it.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::{
    reader::Reader,
    search::{credentials, read_grant, read_identity},
};
use crate::{
    adoption::{self, Adoption},
    arm::IdentityId,
    azure::{Failure, FailureKind, Identity, Response, Write},
    grants::{GrantId, GrantKey, Kind, Ledger, LedgerKey},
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
    let mut by_place = BTreeMap::<_, Vec<_>>::new();
    for (key, claims) in ledger_of(&identity).iter() {
        if claims.iter().any(|claim| leaves(key, claim)) {
            let is_last = claims.iter().all(|claim| leaves(key, claim));
            (by_place.entry(key.place()).or_default()).push((key.clone(), is_last));
        }
    }
    // A slow service holds up no other.
    let mut removals = Vec::new();
    for keys in by_place.into_values() {
        removals.push(remove_each(reader, &write, &identity, keys));
    }
    let (mut released, mut first_failure) = (Vec::new(), None);
    for result in join_all(removals).await.into_iter().flatten() {
        match result {
            Ok(key) => released.push(key),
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

/// Removes the grant of each key whose flag says that its last claim leaves.
async fn remove_each<F: Future<Output = Result<Response, Failure>>>(
    reader: &impl Reader,
    write: impl Fn(Write) -> F,
    identity: &Identity,
    keys: Vec<(LedgerKey, bool)>,
) -> Vec<Result<LedgerKey, Failure>> {
    let mut results = Vec::new();
    for (key, is_last) in keys {
        let mut result = Ok(());
        if is_last {
            let grant = GrantKey::Ledger(key.clone()).id(identity.principal_id);
            result = remove(reader, &write, identity, grant).await;
        }
        results.push(result.map(|()| key));
    }
    results
}

async fn remove<F: Future<Output = Result<Response, Failure>>>(
    reader: &impl Reader,
    write: impl Fn(Write) -> F,
    identity: &Identity,
    grant: GrantId,
) -> Result<(), Failure> {
    let is_adopted = !Adoption::of(&identity.tags).claims().is_empty();
    if is_adopted && grant.place().kind() == Kind::CosmosRole {
        let found = read_grant(reader, &grant).await?;
        if let Some(delete) = found.as_ref().and_then(Write::delete_adopted) {
            write(delete).await.and_then(require_ended)?;
        }
    }
    write(Write::DeleteGrant(grant))
        .await
        .and_then(require_ended)
}

/// Takes the claims that leave off an adopted identity, and with the last of them every mark.
/// Their grants and credentials must have been removed, since those are found by the marks.
pub async fn release_adoption<F: Future<Output = Result<Response, Failure>>>(
    reader: &impl Reader,
    write: impl Fn(Write) -> F,
    id: &IdentityId,
    leaves: impl Fn(&Claim) -> bool,
) -> Result<(), Failure> {
    let present = credentials(reader, id).await?;
    let identity = read_identity(reader, id).await?;
    let is_claimed = |found: &Identity| Adoption::of(&found.tags).claims().iter().any(&leaves);
    let Some(identity) = identity.filter(is_claimed) else {
        return Ok(());
    };
    let is_present = |name: &str| present.iter().any(|found| found.name == name);
    let tags = adoption::release(
        &adoption::retain_credentials(&identity.tags, is_present),
        leaves,
    );
    let id = id.clone();
    write(Write::SetTags { id, tags }).await.map(drop)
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
