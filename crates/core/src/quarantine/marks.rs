//! Whose a mark in Azure is, as a quarantine sees it under one profile.

use std::{collections::BTreeSet, iter};

use super::round::Round;
use crate::{
    adoption::Adoption,
    azure::{Credential, Identity},
    azure_profile::Profile,
    grants::Held,
    marks::{self, Account, Claim, Claims, Owner},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Holder {
    /// With the binding's name, if that is known.
    Quarantined(Option<String>),
    OtherBinding(Owner),
    OtherCluster(Owner),
    /// No binding has marked it.
    Nobody,
}

#[derive(Clone, Copy)]
pub(super) struct Marks<'a> {
    pub round: &'a Round,
    pub profile: &'a Profile,
}

impl Marks<'_> {
    /// What a retired issuer has left counts as this cluster's.
    fn issuers(&self) -> impl Iterator<Item = &str> {
        iter::once(&*self.profile.issuer).chain(self.profile.retired_issuers())
    }

    pub fn covers(&self, owner: &Owner) -> bool {
        owner.cluster == self.profile.spec.cluster_name
            && (self.round.quarantine).covers(&owner.namespace, &owner.binding)
    }

    fn holder_of_claim(&self, claim: &Claim) -> Holder {
        let is_here = self.issuers().any(|issuer| claim.is_from(issuer));
        self.holder(claim.owner.clone(), is_here)
    }

    fn holder(&self, owner: Owner, is_here: bool) -> Holder {
        match (is_here, self.covers(&owner)) {
            (false, _) => Holder::OtherCluster(owner),
            (true, false) => Holder::OtherBinding(owner),
            (true, true) => Holder::Quarantined(Some(owner.binding)),
        }
    }

    pub fn is_cut(&self, claim: &Claim) -> bool {
        matches!(self.holder_of_claim(claim), Holder::Quarantined(_))
    }

    /// The quarantined bindings that claim the grant.
    pub fn claimants(&self, held: &Held) -> BTreeSet<String> {
        let cut = held.claims().iter().filter(|claim| self.is_cut(claim));
        cut.map(|claim| claim.owner.binding.clone()).collect()
    }

    /// Who keeps a grant with these claims. A quarantined binding does only if nobody else does.
    pub fn holder_of_grant(&self, claims: &Claims) -> Holder {
        let holders = claims.iter().map(|claim| self.holder_of_claim(claim));
        let holder = holders.min_by_key(|holder| matches!(holder, Holder::Quarantined(_)));
        holder.unwrap_or(Holder::Nobody)
    }

    /// The quarantined binding whose identity it is.
    pub fn owner_of(&self, identity: &Identity) -> Option<String> {
        let owner = Owner::from_tags(&identity.tags).filter(|owner| self.covers(owner))?;
        Some(owner.binding)
    }

    /// A credential's name has only a hash of its owner, so each known one is tried. `claimants`
    /// are the quarantined bindings that the identity's grants have named.
    pub fn holder_of_credential(
        &self,
        credential: &Credential,
        on: &Identity,
        claimants: &BTreeSet<String>,
    ) -> Holder {
        let Self { round, profile } = self;
        let adoption = Adoption::of(&on.tags);
        let name = adoption.marked_name(&credential.name);
        if !marks::cluster_made_credential(&profile.spec.cluster_name, name) {
            return Holder::Nobody;
        }
        let is_here = self.issuers().any(|issuer| issuer == credential.issuer);
        let named = (round.quarantine.spec.bindings.iter())
            .chain(round.own_holds().flat_map(|hold| &hold.bindings))
            .chain(claimants);
        let mut owners = (Owner::from_tags(&on.tags).into_iter())
            .chain(named.map(|name| profile.owner(round.namespace(), name)))
            .chain((round.bindings.iter()).map(|b| profile.owner(b.namespace(), b.name())));
        if let Some(owner) = owners.find(|owner| owner.made_credential(name)) {
            // Its name still tells after somebody has edited the issuer.
            let was_made_for =
                |issuer: &str| owner.made_credential_for(name, issuer, &credential.subject);
            return match is_here || self.issuers().any(was_made_for) {
                false if !was_made_for(&credential.issuer) => Holder::Nobody,
                is_here => self.holder(owner, is_here),
            };
        }
        let account = Account::from_subject(&credential.subject);
        let trusts_namespace = account.is_some_and(|it| it.namespace == round.namespace());
        match is_here && trusts_namespace && round.quarantine.spec.bindings.is_empty() {
            true => Holder::Quarantined(None),
            false => Holder::Nobody,
        }
    }
}
