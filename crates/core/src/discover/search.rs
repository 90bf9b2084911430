//! Lists identities, credentials and grants. A failure in one place does not end
//! the search of the others: it is returned as a gap, for the caller to weigh.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::{
    reader::{Gap, Listing, Reader},
    walk::{Nested, Walk},
};
use crate::{
    arm::{IdentityId, PrincipalId, Scope},
    azure::{
        Concern, Credential, Failure, FailureKind, Freshness, Identity, Read, Response, Write,
    },
    grants::{GrantId, Held, Kind, Place, Release, release},
    marks::Claim,
};

/// Calls are paced anyway, so this only hides their latency.
const AT_ONCE: usize = 8;

/// The result of a search through places of type `P`.
#[derive(Clone, Debug)]
pub struct Found<T, P> {
    /// Each once, in the order of their ids.
    pub items: Vec<T>,
    /// The outermost places that could be listed.
    pub listed: Vec<P>,
    pub gaps: Vec<Gap>,
}

impl<T, P> Found<T, P> {
    /// For a caller that has no use for a partial answer.
    pub fn complete(self) -> Result<Vec<T>, Gap> {
        self.gaps.into_iter().next().map_or(Ok(self.items), Err)
    }
}

impl Found<Held, Place> {
    /// Whether a listing showed a grant from below its place. Azure documents that only for
    /// listings by principal, so without this proof the caller needs [`grants_of`] as well.
    pub fn reaches_down(&self) -> bool {
        self.items.iter().any(|held| {
            let place = held.id().place();
            (self.listed.iter()).any(|outer| *outer != place && outer.contains(&place))
        })
    }
}

/// The identities in those of the scopes that can hold any.
pub async fn identities(reader: &impl Reader, scopes: &BTreeSet<Scope>) -> Found<Identity, Scope> {
    let holds_identities = |scope: &Scope| {
        scope.subscription().map(Scope::of_subscription).as_ref() == Some(scope)
            || scope.group().as_ref() == Some(scope)
            || IdentityId::try_from(scope.clone()).is_ok()
    };
    let mut scopes = scopes.clone();
    scopes.retain(holds_identities);
    let list = |scope: Scope| async move {
        let read = match IdentityId::try_from(scope.clone()) {
            Ok(id) => Read::Identity(id),
            Err(_) => Read::Identities {
                scope: scope.clone(),
                concern: Concern::Everything,
                freshness: Freshness::NOW,
            },
        };
        match reader.read(&read).await {
            Ok(Response::Identity(found)) => Ok(Vec::from_iter(found)),
            Ok(Response::Identities(found)) => Ok(found),
            other => Err(Listing::Identities(scope).failed(failure_of(other))),
        }
    };
    list_outermost(scopes, list, |identity: &Identity| identity.id.clone()).await
}

pub(crate) async fn read_identity(
    reader: &impl Reader,
    id: &IdentityId,
) -> Result<Option<Identity>, Failure> {
    match reader.read(&Read::Identity(id.clone())).await {
        Ok(Response::Identity(found)) => Ok(found),
        other => Err(failure_of(other)),
    }
}

pub(crate) async fn read_grant(
    reader: &impl Reader,
    id: &GrantId,
) -> Result<Option<Held>, Failure> {
    match reader.read(&Read::Grant(id.clone())).await {
        Ok(Response::Grant(found)) => Ok(found),
        other => Err(failure_of(other)),
    }
}

pub async fn credentials(reader: &impl Reader, of: &IdentityId) -> Result<Vec<Credential>, Gap> {
    match reader.read(&Read::Credentials(of.clone())).await {
        Ok(Response::Credentials(found)) => Ok(found),
        other => Err(Listing::Credentials(of.clone()).failed(failure_of(other))),
    }
}

/// Every principal's role assignments in the scopes.
pub async fn grants(reader: &impl Reader, scopes: &BTreeSet<Scope>) -> Found<Held, Place> {
    grants_at(reader, scopes.iter().cloned().map(Place::ArmRole).collect()).await
}

/// Every principal's grants in the vaults or the Cosmos DB accounts of the subscriptions.
pub async fn resource_grants(
    reader: &impl Reader,
    kind: Kind,
    subscriptions: impl IntoIterator<Item = &Scope>,
) -> Found<Held, Place> {
    let (mut places, mut gaps) = (BTreeSet::new(), Vec::new());
    for scope in subscriptions {
        match reader.places(kind, scope).await {
            Ok(found) => places.extend(found),
            Err(failure) => gaps.push(Listing::Places(kind, scope.clone()).failed(failure)),
        }
    }
    let mut found = grants_at(reader, places).await;
    found.gaps.append(&mut gaps);
    found
}

async fn grants_at(reader: &impl Reader, places: BTreeSet<Place>) -> Found<Held, Place> {
    let list = |place: Place| async move {
        let read = Read::Grants {
            place: place.clone(),
            concern: Concern::Everything,
            freshness: Freshness::NOW,
        };
        match reader.read(&read).await {
            // Of two with one id, the last is kept, and azbind's is listed first.
            Ok(Response::Grants(found)) => Ok(found.into_iter().rev().collect()),
            other => Err(Listing::Grants(place).failed(failure_of(other))),
        }
    };
    list_outermost(places, list, Held::id).await
}

/// One principal's grants in the places.
pub async fn grants_of(
    reader: &impl Reader,
    principal: PrincipalId,
    places: &[Place],
) -> Found<Held, Place> {
    let list = |place: Place| async move {
        let found = reader.grants_of(principal, &place).await;
        found.map_err(|failure| Listing::Grants(place).failed(failure))
    };
    list_outermost(places.iter().cloned().collect(), list, Held::id).await
}

/// The write that takes the claims off a grant, unless they have gone already.
///
/// The grant is read again, since there is no ETag and another claim may have been added since it
/// was listed.
pub async fn plan_release(
    reader: &impl Reader,
    id: &GrantId,
    leaves: impl Fn(&Claim) -> bool,
) -> Result<Option<Write>, Failure> {
    let current = read_grant(reader, id).await.map_err(|failure| Failure {
        detail: format!("cannot {}: {failure}", Read::Grant(id.clone())),
        ..failure
    })?;
    let released = current.and_then(|held| release(&held, leaves));
    Ok(released.map(|released| match released {
        Release::Keep(held) => Write::PutGrant(held),
        Release::Delete => Write::DeleteGrant(id.clone()),
    }))
}

/// Lists each place, unless one around it could be listed.
async fn list_outermost<P, T, Id, F>(
    places: BTreeSet<P>,
    list: impl Fn(P) -> F,
    id: fn(&T) -> Id,
) -> Found<T, P>
where
    P: Nested + Clone,
    Id: Ord,
    F: Future<Output = Result<Vec<T>, Gap>>,
{
    let mut walk = Walk::new(places);
    let (mut items, mut listed, mut gaps) = (BTreeMap::new(), Vec::new(), Vec::new());
    loop {
        let batch = walk.next_batch(AT_ONCE);
        if batch.is_empty() {
            break;
        }
        let listings = Vec::from_iter(batch.iter().cloned().map(&list));
        for (place, result) in batch.into_iter().zip(join_all(listings).await) {
            match result {
                Ok(found) => {
                    items.extend(found.into_iter().map(|item| (id(&item), item)));
                    walk.mark_listed(place.clone());
                    listed.push(place);
                }
                Err(gap) => gaps.push(gap),
            }
        }
    }
    Found {
        items: items.into_values().collect(),
        listed,
        gaps,
    }
}

/// A response of the wrong type must not pass for an empty one.
fn failure_of(result: Result<Response, Failure>) -> Failure {
    let mismatch = || Failure::new(FailureKind::Unavailable, "the reply does not fit the call");
    result.err().unwrap_or_else(mismatch)
}
