//! What `retiredIssuers` removes where no binding is left to do it. Identities always stay.

use std::collections::BTreeSet;

use azbind_api::policy::PolicySpec;

use super::{
    azure::{Assignment, Call},
    profile::Profile,
};
use crate::{
    adoption::Adoption,
    arm::{IdentityId, Scope},
    azure::Credential,
    discover::{self, RetiredIssuers},
    grants::{self, Release},
};

#[derive(Clone, Debug, PartialEq, Eq)]
#[deprecated = "the operator removes these marks by itself"]
pub struct Sweep(RetiredIssuers);

impl Sweep {
    pub fn new(profile: &Profile, profiles: &[Profile]) -> Self {
        let profiles: Vec<_> = profiles.iter().map(Profile::current).collect();
        Self(RetiredIssuers::new(&profile.current(), &profiles))
    }

    pub fn issuers(&self) -> &[String] {
        self.0.issuers()
    }

    pub fn distrust(&self, identity: &IdentityId, credential: &Credential) -> Option<Call> {
        (self.0.made_credential(credential, &Adoption::default())).then(|| Call::DeleteCredential {
            identity: identity.clone(),
            name: credential.name.clone(),
        })
    }

    pub fn release(&self, assignment: &Assignment) -> Option<Call> {
        let held = assignment.clone().held();
        let released = grants::release(&held, |claim| self.0.made_claim(claim))?;
        Some(match released {
            Release::Keep(kept) => Call::PutAssignment(Assignment {
                claims: kept.claims().clone(),
                ..assignment.clone()
            }),
            Release::Delete => Call::DeleteAssignment(assignment.id.clone()),
        })
    }
}

#[deprecated = "the operator and `azbind orphans` choose where to search"]
pub fn places<'a>(
    profile: &Profile,
    policies: impl IntoIterator<Item = &'a PolicySpec>,
) -> BTreeSet<Scope> {
    let policies: Vec<_> = policies.into_iter().map(|p| p.clone().into()).collect();
    discover::named_scopes(&profile.current(), &policies)
}
