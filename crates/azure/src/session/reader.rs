//! A session as the search by marks uses it.

use azbind_core::{
    arm::{PrincipalId, Scope},
    azure::{Failure, Read, Response},
    discover::Reader,
    grants::{Held, Kind, Place},
};

use super::Session;
use crate::{pace::Caller, scopes, transport::or_empty};

/// Reads through a session on behalf of one caller.
pub struct SessionReader {
    session: Session,
    caller: Caller,
}

impl SessionReader {
    pub fn new(session: Session, caller: Caller) -> Self {
        Self { session, caller }
    }
}

impl Reader for SessionReader {
    async fn read(&self, read: &Read) -> Result<Response, Failure> {
        self.session.read(read, &self.caller).await
    }

    async fn grants_of(&self, principal: PrincipalId, place: &Place) -> Result<Vec<Held>, Failure> {
        let api = self.session.api(place.kind().names().list, &self.caller);
        let grants = &self.session.0.resources.grants;
        grants.list_of(api, principal, place).await
    }

    async fn places(&self, kind: Kind, subscription: &Scope) -> Result<Vec<Place>, Failure> {
        let api = self.session.api("list_resources", &self.caller);
        or_empty(scopes::places(api, kind, subscription).await)
    }

    async fn subscriptions(&self) -> Result<Vec<Scope>, Failure> {
        let api = self.session.api("list_subscriptions", &self.caller);
        Ok(scopes::subscriptions(api).await?)
    }

    async fn management_groups(&self) -> Result<Vec<Scope>, Failure> {
        let api = self.session.api("list_management_groups", &self.caller);
        Ok(scopes::management_groups(api).await?)
    }
}
