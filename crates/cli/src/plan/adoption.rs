//! What a write of tags adopts or hands back, and what an adoption leaves unmanaged.

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use azbind_core::{
    adoption::Adoption,
    arm::IdentityId,
    azure::{Identity, Tags, Write},
    discover,
    grants::{GrantId, LedgerId},
    preview, reconcile,
};

use super::report::{Change, Verb};
use crate::grant_names::unmanaged_title;

/// How the marks on an identity differ before and after one write.
pub(super) struct Retagging<'a> {
    before: &'a Identity,
    after: Identity,
    /// Every write of the plan to Azure.
    writes: Vec<&'a Write>,
}

impl<'a> Retagging<'a> {
    /// `None` unless the identity is adopted before or after it.
    pub fn new(before: &'a Identity, tags: &Tags, writes: &'a [preview::Change]) -> Option<Self> {
        let after = Identity {
            tags: tags.clone(),
            ..before.clone()
        };
        let writes = writes.iter().filter_map(|change| match &change.write {
            reconcile::Write::Azure { write, .. } => Some(write),
            reconcile::Write::Cluster(_) => None,
        });
        (claims(before) + claims(&after) > 0).then(|| Self {
            before,
            after,
            writes: writes.collect(),
        })
    }

    /// The identity itself, and its credentials.
    pub fn changes(&self) -> Vec<Change> {
        let id = &self.before.id;
        let mut changes = Vec::new();
        for (verb, without, with) in self.directions() {
            if claims(with) > claims(without) {
                let summary = format!("{} in {}", id.name(), id.group_name());
                changes.push(Change::new(verb, "identity", id, summary));
            }
            let (without, with) = (Adoption::of(&without.tags), Adoption::of(&with.tags));
            for name in with.credential_names() {
                let delete = Write::DeleteCredential {
                    identity: id.clone(),
                    name: name.into(),
                };
                if without.credential_names().all(|other| other != name)
                    && !self.writes.contains(&&delete)
                {
                    let id = format!("{id}/federatedIdentityCredentials/{name}");
                    changes.push(Change::new(verb, "credential", id, name));
                }
            }
        }
        changes
    }

    /// The grants that enter or leave the ledger, and are not themselves given or taken.
    pub fn grants(&self) -> Vec<(Verb, LedgerId)> {
        let mut grants = Vec::new();
        for (verb, without, with) in self.directions() {
            let (principal, without) = (with.principal_id, discover::ledger_of(without));
            for (key, _) in discover::ledger_of(with).iter() {
                let id = LedgerId {
                    principal,
                    key: key.clone(),
                };
                if without.claims(key).is_empty() && !self.is_written(&GrantId::Ledger(id.clone()))
                {
                    grants.push((verb, id));
                }
            }
        }
        grants
    }

    /// Each verb, with the identity without and with the marks that it is about.
    fn directions(&self) -> [(Verb, &Identity, &Identity); 2] {
        [
            (Verb::Adopt, self.before, &self.after),
            (Verb::HandBack, &self.after, self.before),
        ]
    }

    fn is_written(&self, id: &GrantId) -> bool {
        self.writes.iter().any(|write| match write {
            Write::PutGrant(held) => held.id() == *id,
            other => other.deleted_grant().as_ref() == Some(id),
        })
    }
}

fn claims(identity: &Identity) -> usize {
    Adoption::of(&identity.tags).claims().iter().count()
}

/// What the identity holds beside what the binding has just adopted.
pub(super) fn unmanaged(after: &WorkloadIdentityBinding, changes: &[Change]) -> Vec<Change> {
    let mut adopted = changes
        .iter()
        .filter(|c| (c.action, c.kind) == (Verb::Adopt, "identity"));
    let Some((adopted, status)) = adopted.next().zip(after.status.as_ref()) else {
        return Vec::new();
    };
    let home = adopted
        .id
        .parse()
        .ok()
        .as_ref()
        .map(IdentityId::subscription);
    let listed = (status.unmanaged_grants.iter()).map(|e| (&*e.id, unmanaged_title(e, home)));
    let more = status
        .more_unmanaged_grants
        .map(|n| (&*adopted.id, format!("{n} more")));
    let leave = |(id, what)| Change::new(Verb::Leave, "unmanaged", id, what);
    listed.chain(more).map(leave).collect()
}
