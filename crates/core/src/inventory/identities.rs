//! The identities on which a binding has written, or is about to.

use jiff::Timestamp;

use crate::{
    arm::{ClientId, IdentityId, PrincipalId},
    azure::Identity,
    bound::BoundIdentity,
    grants::{GrantId, GrantKey},
    marks::Account,
    request::Ownership,
};

/// One entry of `status.inventory`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub profile: String,
    pub id: IdentityId,
    pub ownership: Ownership,
    /// When azbind was sure that nobody else had adopted it at the same time.
    pub adopted_at: Option<Timestamp>,
    /// Both are set once the identity has been seen in Azure.
    pub client_id: Option<ClientId>,
    pub principal: Option<PrincipalId>,
    /// Principals that it had before it was deleted in Azure, until their grants are removed.
    pub former_principals: Vec<PrincipalId>,
    pub accounts: Vec<Account>,
    pub grants: Vec<GrantRecord>,
    /// It has gained a group or an app role, and pods are yet to be restarted for that.
    pub has_new_claims: bool,
    /// The keys of the users' tags that azbind put on it.
    pub tag_keys: Vec<String>,
    /// When its last credential or grant fell into place.
    pub complete_since: Option<Timestamp>,
    /// When another identity replaced it.
    pub retiring_since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GrantRecord {
    pub key: GrantKey,
    /// Where it is stored, if it was adopted under an id that azbind did not derive.
    pub adopted_id: Option<GrantId>,
    /// It has been seen in Azure, and not only attempted.
    pub confirmed: bool,
}

impl Record {
    pub fn new(bound: &BoundIdentity) -> Self {
        Self {
            profile: bound.profile.name.clone(),
            id: bound.id.clone(),
            ownership: bound.ownership,
            adopted_at: None,
            client_id: None,
            principal: None,
            former_principals: Vec::new(),
            accounts: Vec::new(),
            grants: Vec::new(),
            has_new_claims: false,
            tag_keys: Vec::new(),
            complete_since: None,
            retiring_since: None,
        }
    }

    /// Takes the ids that Azure shows. A principal that they replace may have left grants behind.
    pub fn set_ids(&mut self, identity: &Identity) {
        let principal = identity.principal_id;
        if let Some(former) = self.principal.replace(principal)
            && former != principal
        {
            insert(&mut self.former_principals, former);
            (self.complete_since, self.adopted_at) = (None, None);
            // A confirmed entry would be put back into the ledger, but the new one starts empty.
            (self.grants.iter_mut()).for_each(|g| g.confirmed &= g.key.as_ledger().is_none());
        }
        self.former_principals.retain(|former| *former != principal);
        self.client_id = Some(identity.client_id);
    }

    pub fn grant(&self, key: &GrantKey) -> Option<&GrantRecord> {
        self.grants.iter().find(|record| record.key == *key)
    }

    pub fn grant_keys(&self) -> impl Iterator<Item = &GrantKey> {
        self.grants.iter().map(|record| &record.key)
    }

    pub fn add_grant(&mut self, key: GrantKey, confirmed: bool) {
        match self.grants.iter_mut().find(|record| record.key == key) {
            Some(record) => record.confirmed |= confirmed,
            None => {
                self.grants.push(GrantRecord {
                    key,
                    adopted_id: None,
                    confirmed,
                });
                // Status has two lists, and is read back in this order.
                self.grants
                    .sort_by_key(|record| record.key.as_ledger().is_some());
            }
        }
    }

    /// Like `add_grant`, for one that may have been adopted under its own id.
    pub fn add_grant_at(&mut self, key: GrantKey, id: &GrantId, confirmed: bool) {
        let is_derived = self.principal.is_none_or(|of| key.id(of) == *id);
        let adopted_id = (!is_derived).then(|| id.clone());
        self.add_grant(key.clone(), confirmed);
        if let Some(record) = self.grants.iter_mut().find(|record| record.key == key)
            && record.adopted_id != adopted_id
        {
            (record.adopted_id, record.confirmed) = (adopted_id, confirmed);
        }
    }

    /// Where the grant of the present principal is stored.
    pub fn id_of(&self, key: &GrantKey) -> Option<GrantId> {
        let adopted = self.grant(key).and_then(|record| record.adopted_id.clone());
        adopted.or(Some(key.id(self.principal?)))
    }

    /// The key stays while it is needed to find a former principal's grant.
    pub fn forget_grant(&mut self, key: &GrantKey) {
        if self.former_principals.is_empty() {
            self.grants.retain(|record| record.key != *key);
        }
    }

    pub fn is_confirmed(&self, key: &GrantKey) -> bool {
        self.grant(key).is_some_and(|record| record.confirmed)
    }

    pub fn has_ledger(&self) -> bool {
        self.grant_keys().any(|key| key.as_ledger().is_some())
    }

    /// The recorded grant of the present principal that has this id.
    pub fn key_of(&self, id: &GrantId) -> Option<&GrantKey> {
        (self.grant_keys()).find(|key| self.id_of(key).as_ref() == Some(id))
    }

    /// Whether status has followed the identity while it was being set up. Otherwise it may have
    /// been found again after status was lost, with a past that is unknown.
    pub fn was_set_up(&self) -> bool {
        self.complete_since.is_some()
            || !self.grants.is_empty()
            || self.ownership == Ownership::Created && !self.accounts.is_empty()
    }
}

/// At most one record for each identity, in the order in which they were made.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Records(Vec<Record>);

impl Records {
    pub fn iter(&self) -> impl Iterator<Item = &Record> {
        self.0.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Record> {
        self.0.iter_mut()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, id: &IdentityId) -> Option<&Record> {
        self.0.iter().find(|record| record.id == *id)
    }

    pub fn get_mut(&mut self, id: &IdentityId) -> Option<&mut Record> {
        self.0.iter_mut().find(|record| record.id == *id)
    }

    pub fn principal_of(&self, id: &IdentityId) -> Option<PrincipalId> {
        self.get(id)?.principal
    }

    /// The identity's record, which is made if need be, with the profile and ownership given.
    pub fn upsert(&mut self, bound: &BoundIdentity) -> &mut Record {
        let found = self.0.iter().position(|record| record.id == bound.id);
        let index = found.unwrap_or_else(|| {
            self.0.push(Record::new(bound));
            self.0.len() - 1
        });
        let record = &mut self.0[index];
        record.profile.clone_from(&bound.profile.name);
        record.ownership = bound.ownership;
        record.adopted_at = record.adopted_at.filter(|_| bound.adopts());
        record
    }

    pub fn retain(&mut self, keep: impl FnMut(&Record) -> bool) {
        self.0.retain(keep);
    }
}

impl FromIterator<Record> for Records {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut distinct = Self::default();
        for record in records {
            if distinct.get(&record.id).is_none() {
                distinct.0.push(record);
            }
        }
        distinct
    }
}

/// Adds to a list that is used as a set. Status keeps the order, so that it does not change.
pub(crate) fn insert<T: PartialEq>(set: &mut Vec<T>, item: T) {
    if !set.contains(&item) {
        set.push(item);
    }
}
