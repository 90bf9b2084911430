//! A tenant in memory, with listings that can be made to fail.

use std::sync::Mutex;

use azbind_core::{
    arm::{IdentityId, PrincipalId, Scope},
    azure::{Credential, Failure, FailureKind, Identity, Read, Response, Write},
    discover::{Listing, Reader},
    grants::{Held, Kind, Place},
};

use crate::fixtures::TENANT;

#[derive(Default)]
pub struct Azure {
    pub subscriptions: Vec<Scope>,
    pub management_groups: Vec<Scope>,
    pub identities: Vec<Identity>,
    /// Listings go on showing those that have been deleted, as they do under lag.
    pub credentials: Vec<(IdentityId, Credential)>,
    pub grants: Vec<Held>,
    pub failing: Vec<(Listing, FailureKind)>,
    /// A listing of all principals' grants shows none from below its scope.
    pub stops_at_scope: bool,
    pub grants_are_locked: bool,
    /// Only recorded, not carried out.
    pub writes: Mutex<Vec<Write>>,
}

impl Azure {
    pub fn write(&self, write: &Write) -> anyhow::Result<()> {
        let is_locked = self.grants_are_locked && matches!(write, Write::DeleteGrant(_));
        anyhow::ensure!(!is_locked, "the scope is locked");
        self.writes.lock().unwrap().push(write.clone());
        Ok(())
    }

    fn list<T: Clone>(
        &self,
        listing: Listing,
        all: &[T],
        is_shown: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>, Failure> {
        match self.failing.iter().find(|(failing, _)| *failing == listing) {
            Some(&(_, kind)) => Err(Failure::new(kind, kind.reason())),
            None => Ok(all.iter().filter(|item| is_shown(item)).cloned().collect()),
        }
    }
}

impl Reader for Azure {
    async fn read(&self, read: &Read) -> Result<Response, Failure> {
        Ok(match read {
            Read::Identity(id) => {
                Response::Identity(self.identities.iter().find(|i| i.id == *id).cloned())
            }
            Read::Identities { scope, .. } => {
                let is_within = |found: &Identity| scope.contains(found.id.scope());
                let listing = Listing::Identities(scope.clone());
                Response::Identities(self.list(listing, &self.identities, is_within)?)
            }
            Read::Credentials(id) => {
                let listing = Listing::Credentials(id.clone());
                let found = self.list(listing, &self.credentials, |(on, _)| on == id)?;
                Response::Credentials(found.into_iter().map(|(_, found)| found).collect())
            }
            Read::Grant(id) => Response::Grant(self.grants.iter().find(|g| g.id() == *id).cloned()),
            Read::Grants { place, .. } => {
                let is_shown = |held: &Held| {
                    let at = held.id().place();
                    at == *place || !self.stops_at_scope && place.contains(&at)
                };
                Response::Grants(self.list(
                    Listing::Grants(place.clone()),
                    &self.grants,
                    is_shown,
                )?)
            }
            other => panic!("no need to {other}"),
        })
    }

    async fn grants_of(&self, principal: PrincipalId, place: &Place) -> Result<Vec<Held>, Failure> {
        let is_root = place.to_string().ends_with(TENANT);
        self.list(Listing::Grants(place.clone()), &self.grants, |held| {
            held.principal() == principal && (is_root || place.contains(&held.id().place()))
        })
    }

    async fn places(&self, kind: Kind, _: &Scope) -> Result<Vec<Place>, Failure> {
        let places = self.grants.iter().map(|held| held.id().place());
        Ok(places.filter(|place| place.kind() == kind).collect())
    }

    async fn subscriptions(&self) -> Result<Vec<Scope>, Failure> {
        self.list(Listing::Subscriptions, &self.subscriptions, |_| true)
    }

    async fn management_groups(&self) -> Result<Vec<Scope>, Failure> {
        self.list(Listing::ManagementGroups, &self.management_groups, |_| true)
    }
}
