//! Which marks `retiredIssuers` removes where no binding is left to do it. Identities always stay.

use std::collections::BTreeSet;

use crate::{
    adoption::Adoption,
    azure::Credential,
    azure_profile::Profile,
    marks::{Claim, cluster_made_credential},
};

/// Some retired issuers, as far as their marks were made under one cluster name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RetiredIssuers {
    cluster: String,
    issuers: Vec<String>,
}

impl RetiredIssuers {
    /// Leaves out any issuer that this cluster still uses; `profiles` are all of its profiles.
    pub fn new(profile: &Profile, profiles: &[Profile]) -> Self {
        let namesakes = (profiles.iter().chain([profile]))
            .filter(|other| other.spec.cluster_name == profile.spec.cluster_name);
        let in_use: BTreeSet<_> = namesakes.map(|other| &other.issuer).collect();
        let retired = profile.spec.retired_issuers.iter();
        Self {
            cluster: profile.spec.cluster_name.clone(),
            issuers: retired
                .filter(|issuer| !in_use.contains(issuer))
                .cloned()
                .collect(),
        }
    }

    pub fn issuers(&self) -> &[String] {
        &self.issuers
    }

    pub fn made_credential(&self, credential: &Credential, on: &Adoption) -> bool {
        cluster_made_credential(&self.cluster, on.marked_name(&credential.name))
            && self.issuers.contains(&credential.issuer)
    }

    pub fn made_claim(&self, claim: &Claim) -> bool {
        claim.owner.cluster == self.cluster
            && self.issuers.iter().any(|issuer| claim.is_from(issuer))
    }
}
