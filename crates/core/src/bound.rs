//! An identity as one binding sees it, and which of the marks on it are that binding's.

use azbind_api::v1alpha1::WorkloadIdentityBinding;

use crate::{
    adoption::Adoption,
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
    /// What its tags, as last seen, say of an adoption by this binding.
    pub adoption: Adoption,
}

impl<'a> BoundIdentity<'a> {
    pub fn new(
        binding: &WorkloadIdentityBinding,
        profile: &'a Profile,
        id: IdentityId,
        ownership: Ownership,
        last_seen: Option<&Identity>,
    ) -> Self {
        let claim = claim_of(binding, profile);
        let own = last_seen.filter(|seen| claim.owner.judge(&seen.tags) == Tagged::Ours);
        Self {
            profile,
            id,
            ownership,
            claim,
            adoption: own.map(|own| Adoption::of(&own.tags)).unwrap_or_default(),
        }
    }

    pub fn owner(&self) -> &Owner {
        &self.claim.owner
    }

    pub fn is_borrowed(&self) -> bool {
        self.ownership == Ownership::Borrowed
    }

    /// Whether the binding takes over what it finds on the identity and asks for.
    pub fn adopts(&self) -> bool {
        self.ownership == Ownership::Adopted
    }

    /// Whether the tags say that the binding has adopted it, in this cluster.
    pub fn is_adopted_here(&self) -> bool {
        self.adoption.claims().contains(&self.claim)
    }

    /// Whether it was somebody else's before. Status can be forged, so its marks count too.
    pub fn has_foreign_past(&self) -> bool {
        self.adopts() || !self.adoption.claims().is_empty()
    }

    /// The credential by which the identity trusts the account.
    pub fn credential_for(&self, account: &Account) -> Credential {
        let (issuer, subject) = (self.profile.issuer.clone(), account.subject());
        Credential {
            name: (self.adoption).stored_name(self.owner().credential_name(&issuer, &subject)),
            issuer,
            subject,
            audiences: vec![self.profile.spec.audience.clone()],
        }
    }

    /// Whether the binding made or adopted the credential for this account, whatever it trusts now.
    pub fn made_for(&self, credential: &Credential, account: &Account) -> bool {
        self.is_named_for(credential, &self.profile.issuer, &account.subject())
    }

    fn is_named_for(&self, credential: &Credential, issuer: &str, subject: &str) -> bool {
        let name = self.adoption.marked_name(&credential.name);
        self.owner().made_credential_for(name, issuer, subject)
    }

    /// Whether no binding made the credential, nor has this one adopted it.
    pub fn is_foreign(&self, credential: &Credential) -> bool {
        !marks::is_azbind_credential(self.adoption.marked_name(&credential.name))
    }

    /// Whether the credential is this binding's, in this cluster. Its name shows that even after
    /// somebody has edited it.
    pub fn made(&self, credential: &Credential) -> bool {
        let name = self.adoption.marked_name(&credential.name);
        self.owner().made_credential(name) && !self.made_in_another_cluster(credential)
    }

    /// Like `made`, but not for one that was edited to another issuer: that could be another
    /// cluster's.
    pub fn certainly_made(&self, credential: &Credential) -> bool {
        let issuer = &self.profile.issuer;
        self.made(credential)
            && (credential.issuer == *issuer
                || self.is_named_for(credential, issuer, &credential.subject))
    }

    /// Whether this binding made the credential in another cluster with the same name.
    pub fn made_in_another_cluster(&self, credential: &Credential) -> bool {
        let (issuer, subject) = (&credential.issuer, &credential.subject);
        *issuer != self.profile.issuer && self.is_named_for(credential, issuer, subject)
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
