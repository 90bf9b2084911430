//! An identity as one binding sees it, and which of the marks on it are that binding's.

use azbind_api::v1alpha1::WorkloadIdentityBinding;

use crate::{
    arm::IdentityId,
    azure::{Credential, Identity},
    azure_profile::Profile,
    marks::{self, Account, Claim, ISSUER_TAG, Owner, Tagged},
    request::Ownership,
};

/// An identity that a binding uses, is building or is retiring.
#[derive(Clone, Debug)]
pub(crate) struct BoundIdentity<'a> {
    pub profile: &'a Profile,
    pub id: IdentityId,
    pub ownership: Ownership,
    pub claim: Claim,
}

impl<'a> BoundIdentity<'a> {
    pub fn new(
        binding: &WorkloadIdentityBinding,
        profile: &'a Profile,
        id: IdentityId,
        ownership: Ownership,
    ) -> Self {
        Self {
            profile,
            id,
            ownership,
            claim: claim_of(binding, profile),
        }
    }

    pub fn owner(&self) -> &Owner {
        &self.claim.owner
    }

    pub fn is_borrowed(&self) -> bool {
        self.ownership == Ownership::Borrowed
    }

    /// The credential by which the identity trusts the account.
    pub fn credential_for(&self, account: &Account) -> Credential {
        let (issuer, subject) = (self.profile.issuer.clone(), account.subject());
        Credential {
            name: self.owner().credential_name(&issuer, &subject),
            issuer,
            subject,
            audiences: vec![self.profile.spec.audience.clone()],
        }
    }

    /// Whether the credential is this binding's, in this cluster. Its name shows that even after
    /// somebody has edited it.
    pub fn made(&self, credential: &Credential) -> bool {
        self.owner().made_credential(&credential.name) && !self.made_in_another_cluster(credential)
    }

    /// Like `made`, but not for one that was edited to another issuer: that could be another
    /// cluster's.
    pub fn certainly_made(&self, credential: &Credential) -> bool {
        let Credential { name, subject, .. } = credential;
        let issuer = &self.profile.issuer;
        self.made(credential)
            && (credential.issuer == *issuer
                || self.owner().made_credential_for(name, issuer, subject))
    }

    /// Whether this binding made the credential in another cluster with the same name.
    pub fn made_in_another_cluster(&self, credential: &Credential) -> bool {
        let Credential {
            name,
            issuer,
            subject,
            ..
        } = credential;
        *issuer != self.profile.issuer && self.owner().made_credential_for(name, issuer, subject)
    }

    /// Whether the tags say that the binding, in this cluster, has not finished with the identity.
    pub fn is_tagged_in_use(&self, identity: &Identity) -> bool {
        let issuer = marks::issuer_digest(&self.profile.issuer);
        self.owner().judge(&identity.tags) == Tagged::Ours
            && marks::tag(&identity.tags, ISSUER_TAG) == Some(&issuer)
    }

    /// Whether the claim goes when the binding gives up a grant: its own, and those that it made
    /// in clusters that are gone.
    pub fn withdraws(&self, claim: &Claim) -> bool {
        *claim == self.claim
            || claim.owner == *self.owner()
                && self.profile.retired_issuers().any(|i| claim.is_from(i))
    }
}

pub(crate) fn claim_of(binding: &WorkloadIdentityBinding, profile: &Profile) -> Claim {
    let owner = profile.owner(binding.namespace(), binding.name());
    Claim::new(owner, &profile.issuer)
}
