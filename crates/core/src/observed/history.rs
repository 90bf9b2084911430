//! The steps that one pass has performed. No call is made twice in a pass, so this is also
//! where a stage finds the answer to what it planned earlier.

use azbind_api::v1alpha1::BindingStatus;

use crate::{
    arm::IdentityId,
    azure::{self, Identity, Response, Tags},
    cluster::{self, Answer, OutputKey},
    grants::{GrantId, LedgerId},
    step::{Outcome, Read, Step, Write},
};

type AzureResult = Result<Response, azure::Failure>;
type ClusterResult = Result<Answer, cluster::Failure>;

#[derive(Clone, Debug, Default)]
pub(crate) struct History(Vec<(Step, Outcome)>);

impl History {
    pub(super) fn push(&mut self, step: Step, outcome: Outcome) {
        self.0.push((step, outcome));
    }

    pub fn azure_read(&self, wanted: &azure::Read) -> Option<&AzureResult> {
        let mut reads = self.azure_reads();
        reads.find_map(|(read, result)| (read == wanted).then_some(result))
    }

    pub fn azure_write(&self, wanted: &azure::Write) -> Option<&AzureResult> {
        let mut writes = self.azure_writes();
        writes.find_map(|(write, result)| (write == wanted).then_some(result))
    }

    pub fn cluster_read(&self, wanted: &cluster::Read) -> Option<&ClusterResult> {
        self.newest_first().find_map(|entry| match entry {
            (Step::Read(Read::Cluster(read)), Outcome::Cluster(result)) if read == wanted => {
                Some(result)
            }
            _ => None,
        })
    }

    pub fn cluster_write(&self, wanted: &cluster::Write) -> Option<&ClusterResult> {
        // An apply holds the time, so it is recognised by its object.
        if let cluster::Write::Apply { key, .. } = wanted {
            return self.apply(key);
        }
        let mut writes = self.cluster_writes();
        writes.find_map(|(write, result)| (write == wanted).then_some(result))
    }

    pub fn apply(&self, wanted: &OutputKey) -> Option<&ClusterResult> {
        self.cluster_writes().find_map(|entry| match entry {
            (cluster::Write::Apply { key, .. }, result) if key == wanted => Some(result),
            _ => None,
        })
    }

    /// The status that this pass last stored.
    pub fn written_status(&self) -> Option<&BindingStatus> {
        self.cluster_writes().find_map(|entry| match entry {
            (cluster::Write::Status(status), Ok(_)) => Some(&**status),
            _ => None,
        })
    }

    pub fn created_identities(&self) -> impl Iterator<Item = &Identity> {
        self.azure_writes().filter_map(|(_, result)| match result {
            Ok(Response::Created(identity)) => Some(identity),
            _ => None,
        })
    }

    /// Whether the read was made, and none of the identity's credentials has been deleted since.
    pub fn has_read_after_credential_deletion(
        &self,
        wanted: &azure::Read,
        id: &IdentityId,
    ) -> bool {
        let last = self.newest_first().find_map(|(step, _)| match step {
            Step::Read(Read::Azure { read, .. }) if read == wanted => Some(true),
            Step::Write(
                Write::Azure {
                    write: azure::Write::DeleteCredential { identity, .. },
                    ..
                },
                _,
            ) if identity == id => Some(false),
            _ => None,
        });
        last == Some(true)
    }

    pub fn has_tagged(&self, identity: &IdentityId) -> bool {
        self.tag_writes(identity).any(|(_, result)| result.is_ok())
    }

    /// Whether this pass has removed the grant, or found nothing to remove.
    pub fn has_removed(&self, id: &LedgerId) -> bool {
        let write = azure::Write::DeleteGrant(GrantId::Ledger(id.clone()));
        matches!(
            self.azure_write(&write),
            Some(Ok(Response::Done | Response::Absent { .. }))
        )
    }

    /// Newest first.
    pub fn tag_writes(&self, identity: &IdentityId) -> impl Iterator<Item = (&Tags, &AzureResult)> {
        self.azure_writes().filter_map(move |entry| match entry {
            (azure::Write::SetTags { id, tags }, result) if id == identity => Some((tags, result)),
            _ => None,
        })
    }

    /// The identity as this pass read it, before any write of its own.
    pub fn identity_as_read(&self, id: &IdentityId) -> Option<&Identity> {
        match self.azure_read(&azure::Read::Identity(id.clone()))? {
            Ok(Response::Identity(identity)) => identity.as_ref(),
            _ => None,
        }
    }

    /// Whether this pass has read this very resource.
    pub fn has_read(&self, read: &azure::Read) -> bool {
        self.azure_read(read).is_some_and(Result::is_ok)
    }

    /// Whether a search in this pass found one of the binding's credentials on the identity.
    pub fn has_found_credential_on(&self, id: &IdentityId) -> bool {
        self.azure_reads().any(|(_, result)| match result {
            Ok(Response::OwnedCredentials(found)) => found.iter().any(|(on, _)| on == id),
            _ => false,
        })
    }

    pub fn failed_azure_reads(&self) -> impl Iterator<Item = (&azure::Read, &azure::Failure)> {
        (self.azure_reads()).filter_map(|(read, result)| Some((read, result.as_ref().err()?)))
    }

    pub fn azure_writes(&self) -> impl Iterator<Item = (&azure::Write, &AzureResult)> {
        self.newest_first().filter_map(|entry| match entry {
            (Step::Write(Write::Azure { write, .. }, _), Outcome::Azure(result)) => {
                Some((write, result))
            }
            _ => None,
        })
    }

    pub fn cluster_writes(&self) -> impl Iterator<Item = (&cluster::Write, &ClusterResult)> {
        self.newest_first().filter_map(|entry| match entry {
            (Step::Write(Write::Cluster(write), _), Outcome::Cluster(result)) => {
                Some((write, result))
            }
            _ => None,
        })
    }

    fn azure_reads(&self) -> impl Iterator<Item = (&azure::Read, &AzureResult)> {
        self.newest_first().filter_map(|entry| match entry {
            (Step::Read(Read::Azure { read, .. }), Outcome::Azure(result)) => Some((read, result)),
            _ => None,
        })
    }

    fn newest_first(&self) -> impl Iterator<Item = &(Step, Outcome)> {
        self.0.iter().rev()
    }
}
