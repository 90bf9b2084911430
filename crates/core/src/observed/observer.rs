//! Questions about Azure and the cluster. Each is answered from what has been observed, or plans
//! the read that will answer it.

use std::{cell::RefCell, sync::Arc, time::Duration};

use azbind_api::v1alpha1::WorkloadIdentityBinding;
use jiff::Timestamp;

use super::{
    cache::{Check, Observed},
    fresh::{Fresh, FreshCredentials, FreshGrant, FreshIdentity, FreshObject},
    history::History,
    recent_writes::RecentWrites,
    repairs::Repairs,
};
use crate::{
    arm::{IdentityId, PrincipalId, RoleId, Scope},
    azure::{self, Concern, Credential, Freshness, Identity, Response, Target, TargetId},
    azure_profile::Profile,
    blocked::{Access, Blocked, Progress, ProgressExt},
    bound::BoundIdentity,
    cluster::{self, Answer, OutputKey},
    grants::{GrantId, Held, Place},
    marks::Owner,
    step::Read,
    usage::Usage,
};

/// Role names and a group's region almost never change.
const STABLE: Duration = Duration::from_secs(3600);

/// Asking changes nothing, so stages share one of these. It collects the reads that they lacked.
pub(crate) struct Observer<'a> {
    observed: &'a Observed,
    planned: RefCell<Vec<Read>>,
}

/// The pass itself.
impl<'a> Observer<'a> {
    pub fn new(observed: &'a Observed) -> Self {
        Self {
            observed,
            planned: RefCell::default(),
        }
    }

    pub fn history(&self) -> &'a History {
        self.observed.history()
    }

    pub fn repairs(&self) -> &'a Repairs {
        &self.observed.repairs
    }

    pub fn recent_writes(&self) -> &'a RecentWrites {
        &self.observed.recent_writes
    }

    /// How old a read of this pass can be. A pass may wait in the pacer for minutes.
    pub fn age_of_reads(&self, now: Timestamp) -> Duration {
        let age = now.duration_since(self.observed.pass_began.unwrap_or(now));
        age.try_into().unwrap_or_default()
    }

    pub fn is_drift_check(&self) -> bool {
        self.observed.check != Check::Skip
    }

    pub fn has_planned_reads(&self) -> bool {
        !self.planned.borrow().is_empty()
    }

    pub fn take_planned_reads(&self) -> Vec<Read> {
        self.planned.take()
    }

    /// A forced check accepts no shared answer.
    pub fn freshness(&self, usually: Duration) -> Freshness {
        match self.observed.check {
            Check::Forced => Freshness::NOW,
            Check::Due | Check::Skip => Freshness(usually),
        }
    }

    /// Half an interval, so that each drift check gets a newer listing than the last.
    pub fn listing_freshness(&self, profile: &Profile) -> Freshness {
        self.freshness(profile.resync_interval() / 2)
    }

    fn azure(&self, profile: &Profile, read: azure::Read) -> Progress<&'a Response> {
        match self.history().azure_read(&read) {
            Some(result) => result.as_ref().map_err(|failure| {
                Blocked::azure_failed(Access::Read, &read, read.needed_role(), failure)
            }),
            None => Err(self.plan_azure(profile, read)),
        }
    }

    fn plan_azure(&self, profile: &Profile, read: azure::Read) -> Blocked {
        let blocked = Blocked::planned(Access::Read, &read);
        let profile = profile.name.clone();
        self.plan(Read::Azure { profile, read });
        blocked
    }

    fn cluster(&self, read: cluster::Read) -> Progress<&'a Answer> {
        if let Some(result) = self.history().cluster_read(&read) {
            let failed = |failure| Blocked::cluster_failed(Access::Read, &read, failure);
            return result.as_ref().map_err(failed);
        }
        let blocked = Blocked::planned(Access::Read, &read);
        self.plan(Read::Cluster(read));
        Err(blocked)
    }

    fn plan(&self, read: Read) {
        let mut planned = self.planned.borrow_mut();
        if !planned.contains(&read) {
            planned.push(read);
        }
    }

    /// Repeats a read that this pass made before it deleted one of the identity's credentials.
    fn read_after_credential_deletion(&self, bound: &BoundIdentity, read: azure::Read) -> Progress {
        if (self.history()).has_read_after_credential_deletion(&read, &bound.id) {
            return Ok(());
        }
        Err(self.plan_azure(bound.profile, read))
    }

    /// Makes a listing, unless the same one has been made since the last drift check.
    fn list(&self, profile: &Profile, listing: azure::Read) -> Progress {
        let mut done = self.observed.listings.iter();
        if done.any(|done| done.lists_the_same_as(&listing)) {
            return Ok(());
        }
        self.azure(profile, listing).map(drop)
    }
}

/// Identities.
impl<'a> Observer<'a> {
    /// The identity as last seen. `recorded` is the principal that status has for it.
    pub fn identity(
        &self,
        bound: &BoundIdentity,
        recorded: Option<PrincipalId>,
    ) -> Progress<Option<&'a Identity>> {
        let (facts, id) = (&self.observed.identities, &bound.id);
        if recorded.is_some() {
            let may_be_tagged = bound.adopts() || bound.profile.group.contains(id.scope());
            if let Some(group) = id.scope().group().filter(|_| may_be_tagged)
                && facts.current(id).is_none()
            {
                // If the listing fails, the read below says why.
                (self.list_own_identities(bound.profile, group, bound.owner())).ignore_failure()?;
            }
            // A listing can be minutes old, so it is believed only where it brings no news.
            if let Some(Some(identity)) = facts.current(id)
                && Some(identity.principal_id) == recorded
            {
                return Ok(Some(identity));
            }
        }
        Ok(self.fresh_identity(bound)?.value())
    }

    pub fn fresh_identity(&self, bound: &BoundIdentity) -> Progress<FreshIdentity<'a>> {
        let id = &bound.id;
        self.azure(bound.profile, azure::Read::Identity(id.clone()))?;
        Ok(Fresh::new(id.clone(), self.observed.identities.last(id)))
    }

    /// Whether a read has shown another ledger than the binding wrote, and was put down to lag.
    pub fn is_ledger_disputed(&self, id: &IdentityId) -> bool {
        self.observed.identities.is_disputed(id)
    }

    /// When a read of the identity's tags can no longer lag behind a write of azbind's.
    pub fn tags_in_doubt_until(&self, id: &IdentityId) -> Option<Timestamp> {
        if self.history().created_identities().any(|new| new.id == *id) {
            return None;
        }
        let uncertain = self.recent_writes().tags_uncertain_until(id);
        uncertain.max(self.observed.identities.contradiction_ends(id))
    }

    /// Adds those in the scope that are tagged for the owner to the known identities.
    pub fn list_own_identities(&self, profile: &Profile, scope: Scope, owner: &Owner) -> Progress {
        let listing = azure::Read::Identities {
            scope,
            concern: concern(owner, None),
            freshness: self.listing_freshness(profile),
        };
        self.list(profile, listing)
    }

    pub fn known_identity(&self, id: &IdentityId) -> Option<&'a Identity> {
        self.observed.identities.last(id)
    }

    pub fn known_identities(&self) -> impl Iterator<Item = &'a Identity> + use<'a> {
        self.observed.identities.present().map(|(_, found)| found)
    }

    /// Those in a group or subscription that bear no binding's tags.
    pub fn foreign_identities(&self, profile: &Profile, scope: Scope) -> Progress<&'a [Identity]> {
        let listing = azure::Read::Identities {
            scope,
            concern: Concern::Foreign,
            freshness: self.listing_freshness(profile),
        };
        match self.azure(profile, listing)? {
            Response::Identities(listed) => Ok(listed),
            _ => Err(Blocked::unexpected_response()),
        }
    }

    /// Whether azbind created the principal since the last drift check. It then has only the
    /// grants that azbind has written.
    pub fn is_new(&self, principal: PrincipalId) -> bool {
        self.observed.new_principal == Some(principal)
    }

    /// The region for new identities.
    pub fn location(&self, profile: &Profile) -> Progress<String> {
        if let Some(location) = &profile.spec.location {
            return Ok(location.clone());
        }
        let read = azure::Read::Location {
            group: profile.group.clone(),
            freshness: self.freshness(STABLE),
        };
        match self.azure(profile, read)? {
            Response::Location(location) => Ok(location.clone()),
            _ => Err(Blocked::unexpected_response()),
        }
    }
}

/// Federated credentials.
impl<'a> Observer<'a> {
    pub fn credentials(&self, bound: &BoundIdentity) -> Progress<Vec<&'a Credential>> {
        // Only its tags tell an adopted credential from somebody else's.
        if bound.adopts() && self.observed.identities.current(&bound.id).is_none() {
            self.fresh_identity(bound)?;
        }
        let listing = azure::Read::Credentials(bound.id.clone());
        if self.observed.listings.contains(&listing) {
            return Ok(self.known_credentials(&bound.id));
        }
        Ok(self.fresh_credentials(bound)?.value())
    }

    pub fn fresh_credentials(&self, bound: &BoundIdentity) -> Progress<FreshCredentials<'a>> {
        let id = &bound.id;
        if !self.history().created_identities().any(|new| new.id == *id) {
            self.azure(bound.profile, azure::Read::Credentials(id.clone()))?;
        }
        Ok(Fresh::new(id.clone(), self.known_credentials(id)))
    }

    /// The credentials as listed after the last one that this pass has deleted.
    pub fn remaining_credentials(&self, bound: &BoundIdentity) -> Progress<Vec<&'a Credential>> {
        self.read_after_credential_deletion(bound, azure::Read::Credentials(bound.id.clone()))?;
        Ok(self.fresh_credentials(bound)?.value())
    }

    /// Whether a read or a write since the last drift check has shown this very credential, or
    /// its absence.
    pub fn knows_credential(&self, identity: &IdentityId, name: &str) -> bool {
        let key = (identity.clone(), name.into());
        self.observed.credentials.current(&key).is_some()
    }

    pub fn known_credentials(&self, identity: &IdentityId) -> Vec<&'a Credential> {
        let present = self.observed.credentials.present();
        let own = present.filter(|((on, _), _)| on == identity);
        own.map(|(_, found)| found).collect()
    }

    /// The credentials that the owner made on any of the identities.
    pub fn owned_credentials(
        &self,
        profile: &Profile,
        owner: Owner,
        among: Vec<IdentityId>,
        freshness: Freshness,
    ) -> Progress<&'a [(IdentityId, Credential)]> {
        let search = azure::Read::OwnedCredentials {
            among,
            owner,
            freshness,
        };
        match self.azure(profile, search)? {
            Response::OwnedCredentials(found) => Ok(found),
            _ => Err(Blocked::unexpected_response()),
        }
    }
}

/// Grants.
impl<'a> Observer<'a> {
    /// The grant as last seen. A listing may still show what was revoked, so it is believed only
    /// with `trust_listings`.
    pub fn grant(
        &self,
        profile: &Profile,
        id: &GrantId,
        trust_listings: bool,
    ) -> Progress<Option<&'a Held>> {
        let facts = &self.observed.grants;
        match facts.current(id) {
            Some(known) if trust_listings || !facts.is_only_listed(id) => Ok(known),
            _ => Ok(self.fresh_grant(profile, id)?.value()),
        }
    }

    /// Like `grant`, but makes the listing that may spare the read.
    pub fn listed_grant(
        &self,
        bound: &BoundIdentity,
        principal: PrincipalId,
        id: &GrantId,
        trust_listings: bool,
    ) -> Progress<Option<&'a Held>> {
        if trust_listings && self.observed.grants.current(id).is_none() {
            let freshness = self.listing_freshness(bound.profile);
            // A read of the same place would fail as well.
            self.list_grants(bound, Some(principal), id.place(), freshness)?;
        }
        self.grant(bound.profile, id, trust_listings)
    }

    pub fn fresh_grant(&self, profile: &Profile, id: &GrantId) -> Progress<FreshGrant<'a>> {
        self.azure(profile, azure::Read::Grant(id.clone()))?;
        Ok(Fresh::new(id.clone(), self.known_grant(id)))
    }

    /// The grant as read after the last credential that this pass has deleted.
    pub fn remaining_grant(&self, bound: &BoundIdentity, id: &GrantId) -> Progress<FreshGrant<'a>> {
        self.read_after_credential_deletion(bound, azure::Read::Grant(id.clone()))?;
        self.fresh_grant(bound.profile, id)
    }

    /// A principal that this pass created has no grants but those that it wrote, so no read is
    /// needed. `None` for any other principal.
    pub fn grant_of_created(&self, principal: PrincipalId, id: &GrantId) -> Option<FreshGrant<'a>> {
        let mut created = self.history().created_identities();
        (created.any(|new| new.principal_id == principal))
            .then(|| Fresh::new(id.clone(), self.known_grant(id)))
    }

    /// When a read that contradicts the binding's own write of the grant can no longer be lag.
    pub fn grant_in_doubt_until(&self, id: &GrantId) -> Option<Timestamp> {
        self.observed.grants.contradiction_ends(id)
    }

    pub fn known_grant(&self, id: &GrantId) -> Option<&'a Held> {
        self.observed.grants.last(id)
    }

    /// Every grant that a listing, read or write has shown.
    pub fn known_grants(&self) -> impl Iterator<Item = &'a Held> + use<'a> {
        self.observed.grants.present().map(|(_, held)| held)
    }

    /// Adds those at the place that the owner claims, or the principal holds, to the known grants.
    pub fn list_grants(
        &self,
        bound: &BoundIdentity,
        principal: Option<PrincipalId>,
        place: Place,
        freshness: Freshness,
    ) -> Progress {
        let listing = azure::Read::Grants {
            place,
            concern: concern(bound.owner(), principal),
            freshness,
        };
        self.list(bound.profile, listing)
    }

    /// Like `list_grants`, but as they are now, however recently they were listed.
    pub fn relist_grants(
        &self,
        bound: &BoundIdentity,
        principal: PrincipalId,
        place: Place,
    ) -> Progress {
        let listing = azure::Read::Grants {
            place,
            concern: concern(bound.owner(), Some(principal)),
            freshness: Freshness::NOW,
        };
        self.azure(bound.profile, listing).map(drop)
    }

    /// Adds the roles that the owner claims at any of the scopes to the known grants.
    pub fn list_claimed_roles(
        &self,
        profile: &Profile,
        owner: Owner,
        scopes: Vec<Scope>,
    ) -> Progress {
        let search = azure::Read::ClaimedRoles {
            scopes,
            owner,
            // What it finds also vouches for grants, so it must be as fresh as other listings.
            freshness: self.listing_freshness(profile),
        };
        self.azure(profile, search).map(drop)
    }

    /// `None` when it does not exist.
    pub fn target(
        &self,
        profile: &Profile,
        id: &TargetId,
        freshness: Freshness,
    ) -> Progress<Option<&'a Target>> {
        let id = id.clone();
        match self.azure(profile, azure::Read::Target { id, freshness })? {
            Response::Target(found) => Ok(found.as_ref()),
            _ => Err(Blocked::unexpected_response()),
        }
    }

    /// `None` when no role has this name.
    pub fn role_id(
        &self,
        profile: &Profile,
        name: &str,
        scope: &Scope,
    ) -> Progress<Option<RoleId>> {
        let read = azure::Read::Role {
            name: name.into(),
            scope: scope.clone(),
            freshness: self.freshness(STABLE),
        };
        match self.azure(profile, read)? {
            Response::Role(id) => Ok(*id),
            _ => Err(Blocked::unexpected_response()),
        }
    }
}

/// The cluster, which is read anew in every pass.
impl<'a> Observer<'a> {
    /// The object as read, or as this pass has applied it.
    pub fn object(&self, key: &OutputKey) -> Progress<FreshObject<'a>> {
        let reply = match self.history().apply(key) {
            Some(Ok(applied)) => applied,
            _ => self.cluster(cluster::Read::Object(key.clone()))?,
        };
        match reply {
            Answer::Object(object) => Ok(Fresh::new(key.clone(), object.as_ref())),
            _ => Err(Blocked::unexpected_response()),
        }
    }

    /// The objects to which the binding has applied something.
    pub fn outputs(&self) -> Progress<&'a [OutputKey]> {
        match self.cluster(cluster::Read::Outputs)? {
            Answer::Outputs(keys) => Ok(keys),
            _ => Err(Blocked::unexpected_response()),
        }
    }

    /// Those that are not being deleted, this one included, in the order in which they arrived.
    pub fn namespace_bindings(&self) -> Progress<Vec<&'a WorkloadIdentityBinding>> {
        self.live_bindings(cluster::Read::NamespaceBindings)
    }

    /// Those that are not being deleted, this one included.
    pub fn all_bindings(&self) -> Progress<Vec<&'a WorkloadIdentityBinding>> {
        self.live_bindings(cluster::Read::AllBindings)
    }

    pub fn all_bindings_even_deleted(&self) -> Progress<Vec<&'a WorkloadIdentityBinding>> {
        self.bindings(cluster::Read::AllBindings)
    }

    fn live_bindings(&self, listing: cluster::Read) -> Progress<Vec<&'a WorkloadIdentityBinding>> {
        let mut bindings = self.bindings(listing)?;
        bindings.retain(|binding| !binding.is_deleting());
        Ok(bindings)
    }

    fn bindings(&self, listing: cluster::Read) -> Progress<Vec<&'a WorkloadIdentityBinding>> {
        match self.cluster(listing)? {
            Answer::Bindings(listed) => Ok(listed.iter().map(Arc::as_ref).collect()),
            _ => Err(Blocked::unexpected_response()),
        }
    }

    pub fn usage(&self) -> Progress<&'a Usage> {
        match self.cluster(cluster::Read::Usage)? {
            Answer::Usage(usage) => Ok(usage),
            _ => Err(Blocked::unexpected_response()),
        }
    }

    /// Whether the bindings' CRD is being deleted.
    pub fn is_uninstalling(&self) -> Progress<bool> {
        let reply = self.cluster(cluster::Read::Definition)?;
        Ok(matches!(reply, Answer::Uninstalling(true)))
    }
}

fn concern(owner: &Owner, principal: Option<PrincipalId>) -> Concern {
    Concern::Binding {
        owner: owner.clone(),
        principals: principal.into_iter().collect(),
    }
}
