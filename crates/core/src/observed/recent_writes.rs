//! What the bindings of one operator have just written to Azure.
//!
//! Bindings that share an identity rewrite the same list of claims, which has no ETag. Locking the
//! identity is not enough: the second binding's read may not show the first one's write yet, and
//! would undo it. So each pass corrects its reads with the writes of the passes before it.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::timers::after;
use crate::{
    arm::IdentityId,
    azure::{Credential, Failure, FailureKind, Read, Response, Write},
    grants::{GrantId, Held, Release, release},
    marks::Claim,
};

/// The writes that reads may still lag behind, oldest first.
#[derive(Clone, Debug, Default)]
pub struct RecentWrites {
    entries: Vec<Arc<Entry>>,
    /// Until then, reads may also lag behind the writes of an earlier process.
    incomplete_until: Option<Timestamp>,
    /// The binding whose pass this copy serves.
    reader: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Author {
    /// Tells a binding from an earlier one with the same name, which had the same claim.
    pub uid: Option<String>,
    pub claim: Claim,
}

#[derive(Debug)]
struct Entry {
    author: Author,
    write: Write,
    /// False when the write got no clear answer, and may or may not have taken effect.
    is_certain: bool,
    lag_ends: Timestamp,
}

impl RecentWrites {
    /// For a process that has just begun to lead.
    pub fn new(lag: Duration, now: Timestamp) -> Self {
        Self {
            incomplete_until: Some(after(now, lag)),
            ..Self::default()
        }
    }

    /// Adds the writes of a pass.
    pub fn extend(&mut self, newer: Self, now: Timestamp) {
        self.entries.retain(|entry| now < entry.lag_ends);
        self.entries.extend(newer.entries);
    }

    /// A copy for the pass of the binding with this uid.
    pub(crate) fn for_pass(&self, uid: Option<String>, now: Timestamp) -> Self {
        let entries = self.entries.iter().filter(|entry| now < entry.lag_ends);
        Self {
            entries: entries.cloned().collect(),
            incomplete_until: self.incomplete_until.filter(|&end| now < end),
            reader: uid,
        }
    }

    pub(crate) fn push(
        &mut self,
        author: Author,
        write: &Write,
        result: &Result<Response, Failure>,
        lag_ends: Timestamp,
    ) {
        // No other binding reads an identity that one has just made.
        if matches!(write, Write::CreateIdentity { .. }) {
            return;
        }
        let is_certain = match result {
            Ok(Response::Queued(_) | Response::Absent { .. }) => return,
            Ok(response) => !matches!(response, Response::Accepted(_)),
            Err(failure) if failure.kind == FailureKind::Unavailable => false,
            Err(_) => return,
        };
        self.entries.push(Arc::new(Entry {
            author,
            write: write.clone(),
            is_certain,
            lag_ends,
        }));
    }

    /// What other bindings are certain to have written.
    pub(super) fn by_others(&self) -> impl Iterator<Item = &Write> {
        let entries = self.entries.iter();
        let theirs = entries.filter(|entry| entry.is_certain && self.is_by_another(entry));
        theirs.map(|entry| &entry.write)
    }

    /// When reads of the grant can no longer lag behind a write that is not known for certain.
    pub(crate) fn uncertain_until(&self, id: &GrantId) -> Option<Timestamp> {
        self.lag_ends(|entry| entry.is_on_grant(id) && !entry.is_certain)
    }

    /// The same, less the binding's own writes.
    pub(crate) fn others_uncertain_until(&self, id: &GrantId) -> Option<Timestamp> {
        self.lag_ends(|entry| {
            entry.is_on_grant(id) && !entry.is_certain && self.is_by_another(entry)
        })
    }

    /// When reads of the identity's tags can no longer lag behind a write that the binding does
    /// not know for certain.
    pub(super) fn tags_uncertain_until(&self, identity: &IdentityId) -> Option<Timestamp> {
        self.lag_ends(|entry| {
            matches!(&entry.write, Write::SetTags { id, .. } if id == identity)
                && (!entry.is_certain || self.is_by_another(entry))
        })
    }

    /// An earlier process may have made such a write too.
    fn lag_ends(&self, concerns: impl Fn(&Entry) -> bool) -> Option<Timestamp> {
        let entries = self.entries.iter().filter(|entry| concerns(entry));
        let ends = entries.map(|entry| entry.lag_ends);
        ends.chain(self.incomplete_until).max()
    }

    /// Makes the response show the writes. If that changes it, gives the time at which a read
    /// will tell lag from drift.
    pub(super) fn correct(&self, read: &Read, response: &mut Response) -> Option<Timestamp> {
        match (read, response) {
            (Read::Grant(id), Response::Grant(held)) => {
                self.replay(held, |entry| entry.is_on_grant(id), Entry::apply_to_grant)
            }
            (Read::Credentials(id), Response::Credentials(listed)) => self.replay(
                listed,
                |entry| entry.is_on_credentials(id),
                Entry::apply_to_credentials,
            ),
            _ => None,
        }
    }

    /// A binding remembers its own writes, so these are replayed only along with another's.
    fn replay<T: Clone + PartialEq>(
        &self,
        value: &mut T,
        concerns: impl Fn(&Entry) -> bool,
        apply: impl Fn(&Entry, &mut T),
    ) -> Option<Timestamp> {
        let entries = (self.entries.iter()).filter(|entry| entry.is_certain && concerns(entry));
        entries.clone().find(|entry| self.is_by_another(entry))?;
        let as_read = value.clone();
        entries.clone().for_each(|entry| apply(entry, value));
        let lag_ends = entries.map(|entry| entry.lag_ends).max();
        lag_ends.filter(|_| *value != as_read)
    }

    fn is_by_another(&self, entry: &Entry) -> bool {
        entry.author.uid != self.reader
    }
}

impl Entry {
    fn is_on_grant(&self, id: &GrantId) -> bool {
        match &self.write {
            Write::PutGrant(held) => held.id() == *id,
            Write::DeleteGrant(deleted) => deleted == id,
            _ => false,
        }
    }

    fn is_on_credentials(&self, id: &IdentityId) -> bool {
        matches!(
            &self.write,
            Write::PutCredential { identity, .. } | Write::DeleteCredential { identity, .. }
                if identity == id
        )
    }

    /// Only the author's claim is replayed, since another cluster may have written as well.
    fn apply_to_grant(&self, grant: &mut Option<Held>) {
        let claim = &self.author.claim;
        *grant = match (&self.write, grant.take()) {
            (Write::DeleteGrant(GrantId::Ledger(_)), _) => None,
            // Another cluster may have deleted it. A claim that is lost comes back with that
            // cluster's next check, but one that is brought back would stay for ever.
            (Write::PutGrant(written), None) => {
                match release(written, |other| !other.is_from_cluster_of(claim)) {
                    Some(Release::Keep(own)) => Some(own),
                    Some(Release::Delete) => None,
                    None => Some(written.clone()),
                }
            }
            (Write::PutGrant(written), Some(seen)) if written.claims().contains(claim) => {
                Some(written.with_claims(seen.claims().with(claim.clone())))
            }
            (_, Some(seen)) => match release(&seen, |other| other == claim) {
                Some(Release::Keep(rest)) => Some(rest),
                // The read is so old that it lacks the claims which the author left in place.
                Some(Release::Delete) => self.written_grant(),
                None => Some(seen),
            },
            (_, None) => None,
        };
    }

    fn written_grant(&self) -> Option<Held> {
        match &self.write {
            Write::PutGrant(held) => Some(held.clone()),
            _ => None,
        }
    }

    fn apply_to_credentials(&self, listed: &mut Vec<Credential>) {
        match &self.write {
            Write::PutCredential { credential, .. } if !listed.contains(credential) => {
                listed.retain(|other| other.name != credential.name);
                listed.push(credential.clone());
            }
            Write::DeleteCredential { name, .. } => listed.retain(|other| other.name != *name),
            _ => {}
        }
    }
}
